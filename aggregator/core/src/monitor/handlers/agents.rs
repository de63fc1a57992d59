//! Agents coming, going and delivering batches.

use ibscope_common::PortId;
use ibscope_common::counter::CounterSet;
use ibscope_common::pma::Snapshot;
use ibscope_common::wire::{HostPort, PortReading};

use crate::counters::{Reader, Stamp};
use crate::model::{EventKind, Now, counted};
use crate::monitor::Monitor;
use crate::monitor::messages::{Action, Connection, Delivery, Greeting};
use crate::topology::Claim;

impl Monitor {
    /// Call it once after a start, if agents can connect.
    pub fn wait_for_replay(&mut self, now: Now) {
        self.connections.wait_for_replay(self.counters.ledger(), self.policy.interval, now.monotonic);
    }

    /// Until the fabric has been discovered, a reading would be refused as that of an unknown port.
    pub(super) fn open_to_batches(&mut self, now: Now) {
        if !self.connections.is_open_to_batches()
            && self.discovery.status().discovered.is_some()
            && self.blindness().is_none()
        {
            self.connections.open_to_batches(self.counters.ledger(), self.policy.interval, now.monotonic);
        }
    }

    pub(super) fn connected(&mut self, connection: Connection, greeting: &Greeting, now: Now) {
        let connected = self.connections.connect(connection, greeting, now.monotonic);
        if let Some(older) = connected.replaces {
            self.actions.push(Action::Replace(older));
        }
        if connected.has_rebooted {
            let name = &greeting.name;
            self.record_agent_event(EventKind::HostRebooted, name, format!("{name} has rebooted"), now);
        }
    }

    pub(super) fn said_goodbye(&mut self, connection: Connection, now: Now) {
        let Some(name) = self.connections.name_of(connection) else { return };
        self.connections.note_goodbye(&name, now.monotonic);
        self.record_agent_event(EventKind::AgentStopped, &name, format!("The agent of {name} was stopped"), now);
    }

    pub(super) fn delivered(&mut self, connection: Connection, delivery: Delivery, now: Now) {
        let Some(name) = self.connections.name_of(connection) else { return };
        let Delivery { batch, sent, offset, arrived } = delivery;
        self.connections.note_delivery(connection);
        self.commits.acknowledge(connection, batch.id);
        let Some(new) = self.connections.note_batch(&name, &batch, arrived) else { return };
        if new.begins_drops {
            let summary =
                format!("{name} has dropped {}: its spool was full, or damaged", counted(batch.dropped, "batch"));
            self.record_agent_event(EventKind::BatchesDropped, &name, summary, now);
        }
        if let Some(inventory) = batch.inventory {
            self.take_inventory(&name, inventory);
        }
        // The offset of the moment is the better one, but holds only for the present boot.
        let (offset, sent) = if new.is_of_this_boot { (Some(offset), Some(sent)) } else { (batch.offset, None) };
        for PortReading { port, access, snapshot } in batch.readings {
            let Some(offset) = offset.filter(|_| self.may_report(&name, port)) else {
                self.connections.refuse_reading();
                continue;
            };
            let stamp = Stamp::of_agent(Reader::Agent { boot: batch.boot, access }, &snapshot, offset, sent, arrived);
            self.take_agent_reading(port, stamp, &snapshot, now);
        }
        if self.discovery.status().discovered.is_some()
            && let Some(order) = self.connections.order_to_ignore(connection, self.inventory.subnet())
        {
            self.actions.push(Action::Order(connection, order));
        }
    }

    fn take_agent_reading(&mut self, port: PortId, stamp: Stamp, snapshot: &Snapshot, now: Now) {
        // A port whose error counters the agent cannot read is better left to the sweep.
        if (snapshot.reading.present() & CounterSet::ERRORS).is_empty() {
            return;
        }
        let is_applied = self.count(port, stamp, snapshot, true, now);
        if is_applied || now.monotonic.since(stamp.latest) < self.policy.interval {
            self.connections.renew_lease(port, self.policy.interval, now.monotonic);
            self.counters.node_was_read(port);
        }
    }

    fn take_inventory(&mut self, name: &str, inventory: Vec<HostPort>) {
        for reported in &inventory {
            let known = self.subnet().port(reported.id).map(|port| (Some(port.state), Some(port.lid)));
            let is_up = self.subnet().link_at(reported.id).map(|link| link.up);
            let differs =
                known != Some((reported.state, reported.lid)) || is_up != reported.state.map(|state| state.has_link());
            if self.may_report(name, reported.id) && differs {
                self.discovery.rescan_link(self.inventory.subnet(), reported.id);
            }
        }
        if self.connections.set_inventory(name, inventory) {
            self.inventory.mark_names_stale();
        }
    }

    /// Only ports that are cabled to this subnet, of an adapter that no other agent has reported.
    fn may_report(&mut self, name: &str, port: PortId) -> bool {
        let claim = self.connections.claim(name, port, self.inventory.subnet());
        if claim == Some(Claim::New) {
            self.inventory.mark_names_stale();
        }
        claim.is_some_and(|claim| claim != Claim::Rival)
    }

    fn record_agent_event(&mut self, kind: EventKind, name: &str, summary: String, now: Now) {
        self.record_event(kind, &self.agents().ports_of(name), summary, now);
    }
}
