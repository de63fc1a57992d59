//! The agents: which are connected, which ports each reads, and what each is to be told.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::time::Duration;

use foldhash::HashMap;
use ibscope_common::sysfs::PciePaths;
use ibscope_common::topology::NodeKind;
use ibscope_common::wire::{Batch, HostPort};
use ibscope_common::{Guid, PortId};

use super::messages::{Connection, Greeting, Order};
use super::policy::HANDOVER_INTERVALS;
use super::stats::IngestStats;
use crate::counters::{Ledger, Reader};
use crate::format::RecordWriter;
use crate::model::{CopyOnWrite, MonotonicTime};
use crate::topology::{Agent, Agents, Claim, HostPcie, Subnet, sanitize};

/// Between two orders to read, to one agent.
const READ_ORDER_GAP: Duration = Duration::from_millis(200);
/// For an agent to notice that the aggregator has restarted, and to connect again.
const RECONNECTION_TIME: Duration = Duration::from_secs(5);
/// How long the first sweep waits for the first batch of each agent that is connected.
const FIRST_BATCH_TIME: Duration = Duration::from_secs(2);

/// An order to read out of turn, which is waiting or was given lately.
#[derive(Clone, Default)]
struct ReadOrder {
    not_before: MonotonicTime,
    is_waiting: bool,
    trap: Option<u16>,
}

pub struct Connected {
    /// An older connection with the same certificate.
    pub replaces: Option<Connection>,
    pub has_rebooted: bool,
}

/// A batch that has not been seen before.
pub struct NewBatch {
    /// It was made in the boot that its agent runs in now.
    pub is_of_this_boot: bool,
    /// It is the first to say that its agent has dropped batches.
    pub begins_drops: bool,
}

#[derive(Clone, Default)]
pub struct AgentConnections {
    agents: CopyOnWrite<Agents>,
    pcie: HostPcie,
    by_name: CopyOnWrite<HashMap<String, Connection>>,
    names: CopyOnWrite<HashMap<Connection, String>>,
    /// The ports that each agent has been told to ignore.
    ignored: CopyOnWrite<HashMap<Connection, Vec<PortId>>>,
    /// Those whose agents can read vendor registers.
    register_readers: CopyOnWrite<HashSet<Connection>>,
    /// Until when each port is left to its agent.
    leases: CopyOnWrite<HashMap<PortId, MonotonicTime>>,
    read_orders: BTreeMap<String, ReadOrder>,
    expects_replay: bool,
    /// When batches were first taken.
    opened: Option<MonotonicTime>,
    /// The connections that were waiting then, and have delivered nothing yet.
    waiting_to_deliver: CopyOnWrite<HashSet<Connection>>,
    repeated_batches: u64,
    refused_readings: u64,
    unsaved: BTreeSet<String>,
}

impl AgentConnections {
    pub fn new(agents: Agents, pcie: HostPcie) -> Self {
        Self { agents: agents.into(), pcie, ..Self::default() }
    }

    pub fn pcie(&self) -> &HostPcie {
        &self.pcie
    }

    pub fn set_pcie_paths(&mut self, connection: Connection, paths: PciePaths) {
        let Some(name) = self.name_of(connection) else { return };
        self.pcie.set_paths(&name, paths);
        self.review_accepted_pcie(&name);
    }

    pub fn accept_pcie(&mut self, adapter: Guid) {
        let Some((name, agent)) = self.agents.owner(adapter) else { return };
        agent.own_ports().filter(|port| port.id.guid == adapter).for_each(|port| self.pcie.accept(name, port));
    }

    pub fn follow_accepted_pcie(&mut self, primarys: Vec<(Guid, u64)>) {
        self.pcie.accepted.replace_all(primarys);
    }

    fn review_accepted_pcie(&mut self, name: &str) {
        for port in self.agents.get(name).into_iter().flat_map(Agent::own_ports) {
            self.pcie.drop_acceptance_if_exceeded(name, port);
        }
    }

    pub fn agents(&self) -> &Agents {
        &self.agents
    }

    pub fn is_connected(&self, agent: &str) -> bool {
        self.by_name.contains_key(agent)
    }

    pub fn name_of(&self, connection: Connection) -> Option<String> {
        self.names.get(&connection).cloned()
    }

    /// Of the agent that the adapter belongs to.
    pub fn connection_of(&self, adapter: Guid) -> Option<Connection> {
        self.by_name.get(self.agents.owner(adapter)?.0).copied()
    }

    pub fn register_reader_of(&self, adapter: Guid) -> Option<Connection> {
        self.connection_of(adapter).filter(|connection| self.register_readers.contains(connection))
    }

    /// Whether the port is left to its agent, and not swept.
    pub fn is_leased(&self, port: PortId, now: MonotonicTime) -> bool {
        self.leases.get(&port).is_some_and(|&until| until > now)
    }

    /// `others`, with what is counted here.
    pub fn stats(&self, others: IngestStats) -> IngestStats {
        IngestStats { repeated_batches: self.repeated_batches, refused_readings: self.refused_readings, ..others }
    }

    pub fn connect(&mut self, connection: Connection, greeting: &Greeting, now: MonotonicTime) -> Connected {
        let replaces = self.by_name.insert(greeting.name.clone(), connection);
        if let Some(older) = replaces {
            self.names.remove(&older);
        }
        self.names.insert(connection, greeting.name.clone());
        if greeting.reads_registers {
            self.register_readers.insert(connection);
        }
        let agent = self.agent_to_change(&greeting.name);
        let has_rebooted = agent.boot.is_some_and(|earlier| earlier != greeting.boot);
        agent.host_name = sanitize(&greeting.host_name);
        agent.software = sanitize(&greeting.software);
        agent.boot = Some(greeting.boot);
        agent.certificate_expires = greeting.certificate_expires;
        agent.heard = now;
        agent.left = None;
        if has_rebooted {
            agent.booted = Some(now);
        }
        Connected { replaces, has_rebooted }
    }

    pub fn note_goodbye(&mut self, name: &str, now: MonotonicTime) {
        self.agent_to_change(name).left.get_or_insert(now);
    }

    pub fn disconnect(&mut self, connection: Connection) {
        self.ignored.remove(&connection);
        self.register_readers.remove(&connection);
        if let Some(name) = self.names.remove(&connection) {
            self.by_name.remove(&name);
        }
    }

    /// `None` if the batch was delivered before.
    pub fn note_batch(&mut self, name: &str, batch: &Batch, arrived: MonotonicTime) -> Option<NewBatch> {
        let agent = self.agent_to_change(name);
        agent.heard = arrived;
        let is_new_run = agent.marks.iter().all(|mark| mark.run != batch.id.run);
        if !agent.mark(batch.id) {
            self.repeated_batches += 1;
            return None;
        }
        let begins_drops = batch.dropped > 0 && (agent.dropped == 0 || is_new_run);
        agent.dropped = batch.dropped;
        Some(NewBatch { is_of_this_boot: agent.boot == Some(batch.boot), begins_drops })
    }

    pub fn refuse_reading(&mut self) {
        self.refused_readings += 1;
    }

    /// `None` unless the port is an adapter's, and is cabled to this subnet.
    pub fn claim(&mut self, name: &str, port: PortId, subnet: &Subnet) -> Option<Claim> {
        if subnet.kind(port.guid) != Some(NodeKind::Adapter) || subnet.peer(port).is_none() {
            return None;
        }
        Some(self.agents.claim(name, port.guid))
    }

    /// Returns whether that changes a name.
    pub fn set_inventory(&mut self, name: &str, inventory: Vec<HostPort>) -> bool {
        let agent = self.agent_to_change(name);
        let label = |port: &HostPort| (port.id, port.device.clone());
        let renames = !agent.inventory.iter().map(label).eq(inventory.iter().map(label));
        agent.set_inventory(inventory);
        self.review_accepted_pcie(name);
        renames
    }

    pub fn renew_lease(&mut self, port: PortId, interval: Duration, now: MonotonicTime) {
        self.leases.insert(port, now + interval * HANDOVER_INTERVALS);
    }

    /// Leaves to the agents the ports that they were reading, so that what they have kept
    /// meanwhile is applied before the sweep could make it stale.
    pub fn wait_for_replay(&mut self, ledger: &Ledger, interval: Duration, now: MonotonicTime) {
        self.expects_replay = true;
        for (port, _) in ledger.all_totals().filter(|(_, totals)| totals.reader() != Reader::Sweep) {
            self.renew_lease(port, interval, now + RECONNECTION_TIME);
        }
    }

    pub fn is_open_to_batches(&self) -> bool {
        self.opened.is_some()
    }

    /// The time for replays begins anew, however long the discovery has taken.
    pub fn open_to_batches(&mut self, ledger: &Ledger, interval: Duration, now: MonotonicTime) {
        self.opened = Some(now);
        self.waiting_to_deliver = self.names.keys().copied().collect::<HashSet<_>>().into();
        if self.expects_replay {
            self.wait_for_replay(ledger, interval, now);
        }
    }

    /// Whether ports may still be left to agents that have not come back, or have only just been taken from them.
    pub fn may_await_replay(&self, interval: Duration, now: MonotonicTime) -> bool {
        self.expects_replay
            && self
                .opened
                .is_none_or(|opened| now.since(opened) < RECONNECTION_TIME + interval * (HANDOVER_INTERVALS + 1))
    }

    pub fn awaits_first_batches(&self, now: MonotonicTime) -> bool {
        !self.waiting_to_deliver.is_empty() && self.opened.is_some_and(|opened| now.since(opened) < FIRST_BATCH_TIME)
    }

    pub fn note_delivery(&mut self, connection: Connection) {
        if self.waiting_to_deliver.contains(&connection) {
            self.waiting_to_deliver.remove(&connection);
        }
    }

    /// The host's ports that are another aggregator's or have never had a cable, unless its agent knows them.
    pub fn order_to_ignore(&mut self, connection: Connection, subnet: &Subnet) -> Option<Order> {
        let inventory = &self.agents.get(self.names.get(&connection)?)?.inventory;
        let foreign: Vec<PortId> =
            inventory.iter().map(|port| port.id).filter(|&port| subnet.peer(port).is_none()).collect();
        if foreign == self.ignored.get(&connection).map_or(&[][..], Vec::as_slice) {
            return None;
        }
        self.ignored.insert(connection, foreign.clone());
        Some(Order::Ignore(foreign))
    }

    /// Has the adapter's agent read at once, if it has one. Its answer also shows that its host is up.
    pub fn order_read(&mut self, adapter: Guid, trap: Option<u16>) {
        if let Some((name, _)) = self.agents.owner(adapter) {
            let order = self.read_orders.entry(name.to_owned()).or_default();
            order.is_waiting = true;
            order.trap = trap.or(order.trap);
        }
    }

    pub fn due_read_orders(&mut self, now: MonotonicTime) -> Vec<(Connection, Order)> {
        let due: Vec<_> = self.read_orders.extract_if(.., |_, order| now >= order.not_before).collect();
        let mut orders = Vec::new();
        for (name, order) in due.into_iter().filter(|(_, order)| order.is_waiting) {
            let Some(&connection) = self.by_name.get(&name) else { continue };
            orders.push((connection, Order::Read(order.trap)));
            self.read_orders.insert(name, ReadOrder { not_before: now + READ_ORDER_GAP, ..ReadOrder::default() });
        }
        orders
    }

    /// Lets any agent claim the adapter. Returns whether one had it.
    pub fn release(&mut self, adapter: Guid) -> bool {
        let Some(owner) = self.agents.release(adapter) else { return false };
        self.unsaved.insert(owner);
        self.pcie.accepted.remove(&adapter);
        self.leases.retain(|port, _| port.guid != adapter);
        true
    }

    /// Removes the agents that are away and have no adapter, and returns their names.
    pub fn remove_idle(&mut self) -> Vec<String> {
        let removed = self.agents.remove_idle(|name| !self.by_name.contains_key(name));
        self.unsaved.extend(removed.iter().cloned());
        for name in &removed {
            self.pcie.paths.remove(name);
        }
        removed
    }

    pub fn has_unsaved(&self) -> bool {
        !self.unsaved.is_empty() || self.pcie.has_unsaved()
    }

    pub fn save(&mut self, records: &mut RecordWriter) {
        records.pcie(&mut self.pcie);
        for name in records.wanted(self.agents.all().map(|(name, _)| name.to_owned()), &mut self.unsaved) {
            records.agent(&name, self.agents.get(&name));
        }
    }

    fn agent_to_change(&mut self, name: &str) -> &mut Agent {
        self.unsaved.insert(name.to_owned());
        self.agents.entry(name)
    }
}

#[cfg(test)]
mod tests {
    use ibscope_common::wire::BootId;

    use super::*;
    use crate::fixtures::{at, host, leaf, subnet};

    fn connect(part: &mut AgentConnections, connection: u64, boot: u128) -> (Option<Connection>, bool) {
        let greeting = Greeting {
            name: "node2".to_owned(),
            host_name: "node2".to_owned(),
            software: "1".to_owned(),
            boot: BootId(boot),
            certificate_expires: None,
            reads_registers: false,
        };
        let Connected { replaces, has_rebooted } = part.connect(Connection(connection), &greeting, at(1).monotonic);
        (replaces, has_rebooted)
    }

    #[test]
    fn orders_go_to_the_newest_connection_of_an_adapters_owner_and_are_spaced_out() {
        let (mut part, subnet, now) = (AgentConnections::default(), subnet(), at(2).monotonic);
        assert_eq!(connect(&mut part, 1, 7), (None, false));
        let claims = [("node2", host(2)), ("other", host(2)), ("node2", leaf(1, 1))];
        assert_eq!(
            claims.map(|(name, port)| part.claim(name, port, &subnet)),
            [Some(Claim::New), Some(Claim::Rival), None]
        );
        assert_eq!(connect(&mut part, 2, 8), (Some(Connection(1)), true));
        part.disconnect(Connection(1));

        part.order_read(host(2).guid, Some(129));
        part.order_read(host(2).guid, None);
        assert_eq!(part.due_read_orders(now), [(Connection(2), Order::Read(Some(129)))]);
        part.order_read(host(2).guid, None);
        assert_eq!(part.due_read_orders(now), []);
        assert_eq!(part.due_read_orders(now + READ_ORDER_GAP), [(Connection(2), Order::Read(None))]);
    }
}
