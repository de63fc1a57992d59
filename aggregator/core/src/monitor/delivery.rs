//! Agents coming, going and delivering batches.

use std::time::Duration;

use ibscope_common::PortId;
use ibscope_common::counter::CounterSet;
use ibscope_common::topology::NodeKind;
use ibscope_common::wire::{Batch, BootId, ClockOffset, HostPort, PortReading};

use super::{Action, HANDOVER_INTERVALS, Monitor};
use crate::counters::{Reader, Stamp};
use crate::model::{EventKind, MonotonicTime, Now};
use crate::topology::{Claim, sanitize};

/// Tells one connection from every other since the aggregator started.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Connection(pub u64);

/// Between two orders to read, to one agent.
const ASKING_GAP: Duration = Duration::from_millis(200);

#[derive(Default)]
pub struct Ask {
    not_before: MonotonicTime,
    is_waiting: bool,
    trap: Option<u16>,
}

pub struct Greeting {
    /// From its certificate.
    pub name: String,
    pub host_name: String,
    pub software: String,
    pub boot: BootId,
    pub certificate_expires: Option<i64>,
}

pub struct Delivery {
    pub batch: Batch,
    pub sent: Duration,
    pub offset: ClockOffset,
    pub arrived: MonotonicTime,
}

impl Monitor {
    pub(super) fn connected(&mut self, connection: Connection, greeting: Greeting, now: Now) {
        let name = greeting.name;
        if let Some(older) = self.connections.insert(name.clone(), connection) {
            self.connection_names.remove(&older);
            self.actions.push(Action::Replace(older));
        }
        self.connection_names.insert(connection, name.clone());
        let agent = self.agents.entry(&name);
        (agent.host_name, agent.software) = (sanitize(&greeting.host_name), sanitize(&greeting.software));
        (agent.heard, agent.left, agent.certificate_expires) = (now.monotonic, None, greeting.certificate_expires);
        if agent.boot.replace(greeting.boot).is_some_and(|earlier| earlier != greeting.boot) {
            agent.booted = Some(now.monotonic);
            self.record_event(
                EventKind::HostRebooted,
                &self.agents.ports_of(&name),
                format!("{name} has rebooted"),
                now,
            );
        }
        self.unsaved.agents.insert(name);
    }

    pub(super) fn said_goodbye(&mut self, connection: Connection, now: Now) {
        let Some(name) = self.connection_names.get(&connection).cloned() else { return };
        self.agents.entry(&name).left.get_or_insert(now.monotonic);
        self.record_event(
            EventKind::AgentStopped,
            &self.agents.ports_of(&name),
            format!("The agent of {name} was stopped"),
            now,
        );
        self.unsaved.agents.insert(name);
    }

    /// Has the port's agent read at once, if it has one. Its answer also shows that its host is up.
    pub(super) fn ask_agent(&mut self, port: PortId, trap: Option<u16>) {
        if let Some((name, _)) = self.agents.owner(port.guid) {
            let ask = self.asks.entry(name.to_owned()).or_default();
            (ask.is_waiting, ask.trap) = (true, trap.or(ask.trap));
        }
    }

    pub(super) fn send_asks(&mut self, now: Now) {
        self.asks.retain(|name, ask| {
            if now.monotonic < ask.not_before {
                return true;
            }
            let Some(&connection) = self.connections.get(name).filter(|_| ask.is_waiting) else { return false };
            self.actions.push(Action::Read(connection, ask.trap));
            *ask = Ask { not_before: now.monotonic + ASKING_GAP, ..Ask::default() };
            true
        });
    }

    pub(super) fn disconnected(&mut self, connection: Connection) {
        self.ignored.remove(&connection);
        if let Some(name) = self.connection_names.remove(&connection) {
            self.connections.remove(&name);
        }
    }

    pub(super) fn delivered(&mut self, connection: Connection, delivery: Delivery, now: Now) {
        let Some(name) = self.connection_names.get(&connection).cloned() else { return };
        let Delivery { batch, sent, offset, arrived } = delivery;
        self.unsaved.acknowledgements.insert(connection, batch.id);
        let agent = self.agents.entry(&name);
        agent.heard = arrived;
        if !agent.mark(batch.id) {
            self.stats.repeated_batches += 1;
            return;
        }
        let this_boot = agent.boot == Some(batch.boot);
        let began_to_drop = std::mem::replace(&mut agent.dropped, batch.dropped) == 0 && batch.dropped > 0;
        if began_to_drop {
            let summary = format!("{name} ran out of spool, and thinned out its oldest samples");
            self.record_event(EventKind::BatchesDropped, &self.agents.ports_of(&name), summary, now);
        }
        if let Some(inventory) = batch.inventory {
            self.take_inventory(&name, inventory);
        }
        // The offset of the moment is the better one, but holds only for the present boot.
        let (offset, sent) = if this_boot { (Some(offset), Some(sent)) } else { (batch.offset, None) };
        for PortReading { port, access, snapshot } in batch.readings {
            let Some(offset) = offset.filter(|_| self.may_report(&name, port)) else {
                self.stats.refused_readings += 1;
                continue;
            };
            let stamp = Stamp::of_agent(Reader::Agent { boot: batch.boot, access }, &snapshot, offset, sent, arrived);
            // A port whose error counters the agent cannot read is better left to the sweep.
            if (snapshot.reading.present() & CounterSet::ERRORS).is_empty() {
                continue;
            }
            let patience = self.policy.interval * HANDOVER_INTERVALS;
            if self.count(port, stamp, &snapshot, true, now) || now.monotonic.since(stamp.latest) < self.policy.interval
            {
                self.held.insert(port, now.monotonic + patience);
                self.read_errors.remove(&port);
            }
        }
        self.tell_what_to_ignore(connection, &name);
        self.unsaved.agents.insert(name);
    }

    /// The host's other ports are another aggregator's, or have never had a cable.
    fn tell_what_to_ignore(&mut self, connection: Connection, name: &str) {
        let ports = self.agents.all().get(name).into_iter().flat_map(|agent| &agent.inventory).map(|port| port.id);
        let foreign: Vec<PortId> = ports.filter(|&port| self.subnet.peer(port).is_none()).collect();
        if self.discovered.is_some() && foreign != self.ignored.get(&connection).map_or(&[][..], Vec::as_slice) {
            self.actions.push(Action::Ignore(connection, foreign.clone()));
            self.ignored.insert(connection, foreign);
        }
    }

    fn take_inventory(&mut self, name: &str, inventory: Vec<HostPort>) {
        for reported in &inventory {
            let known = self.subnet.port(reported.id).map(|port| (Some(port.state), Some(port.lid)));
            let is_up = self.subnet.link_at(reported.id).map(|link| link.up);
            let differs =
                known != Some((reported.state, reported.lid)) || is_up != reported.state.map(|state| state.has_link());
            if self.may_report(name, reported.id) && differs {
                self.rescan_link(reported.id, true);
            }
        }
        let agent = self.agents.entry(name);
        let label = |port: &HostPort| (port.id, port.device.clone());
        self.names_are_stale |= !agent.inventory.iter().map(label).eq(inventory.iter().map(label));
        agent.set_inventory(inventory);
    }

    /// Only ports that are cabled to this subnet, of an adapter that no other agent has reported.
    fn may_report(&mut self, name: &str, port: PortId) -> bool {
        if self.subnet.kind(port.guid) != Some(NodeKind::Adapter) || self.subnet.peer(port).is_none() {
            return false;
        }
        let claim = self.agents.claim(name, port.guid);
        self.names_are_stale |= claim == Claim::New;
        claim != Claim::Rival
    }
}
