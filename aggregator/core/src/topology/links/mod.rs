//! What is known of the subnet: every node and link that was ever seen, and how each is now.
//!
//! It does no I/O, and takes time as an argument.

mod cuts;
mod expectations;
mod expiry;
mod merge;
mod outage;
mod past;
mod rate_periods;
mod reach;
mod replacements;
mod targets;
mod tiers;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::net::IpAddr;
use std::sync::Arc;

pub use expectations::ExpectedRate;
use ibscope_common::mad::DirectedPath;
use ibscope_common::topology::{Node, NodeKind, Port, PortState, Topology};
use ibscope_common::{Guid, Lid, PortId, Rate};
use jiff::Timestamp;
pub use merge::Changes;
pub use rate_periods::{RatePeriod, RatePeriods};
use reach::Reach;
pub use replacements::Replacement;
pub use tiers::SwitchTiers;

use crate::model::{CopyOnWrite, Duplicate, LinkId, MonotonicTime, Now, SavedMap, link_id};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Link {
    /// As one of its ends last said.
    pub up: bool,
    /// When it came up or went down, or else when it was first seen.
    pub since: Timestamp,
    /// The same instant, on the clock that is never stepped.
    pub changed: MonotonicTime,
    /// When it was last up.
    pub rate: Option<Rate>,
    /// The fastest that it has been.
    pub best: Option<Rate>,
    /// One of its ends has since been cabled to something else, or an operator has said that it is gone.
    pub retired: bool,
    /// One for each time that its rate changed, or that it was retired.
    pub(crate) earlier: Vec<RatePeriod>,
}

impl Link {
    /// One that has never been up.
    fn new(now: Now) -> Self {
        Self {
            up: false,
            since: now.time(),
            changed: now.monotonic,
            rate: None,
            best: None,
            retired: false,
            earlier: Vec::new(),
        }
    }

    fn retire(&mut self, now: Now) {
        self.end_rate_period(now);
        self.retired = true;
    }

    /// Returns whether that was a change.
    fn set_up(&mut self, up: bool, now: Now) -> bool {
        let is_change = self.up != up;
        if is_change {
            self.up = up;
            self.since = now.time();
            self.changed = now.monotonic;
        }
        is_change
    }
}

/// What a discovery found that belongs to no one node or link.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct SubnetInfo {
    /// Our own port.
    pub origin: Option<PortId>,
    pub duplicates: Vec<Duplicate>,
}

/// What is known of links and nodes that no discovery shows.
#[derive(Clone, Default)]
pub struct Annotations {
    /// The rate that an operator has accepted, until the link runs faster.
    pub(crate) accepted_rates: SavedMap<LinkId, Rate>,
    /// The node that has taken each one's place.
    pub(crate) successors: SavedMap<Guid, Guid>,
}

#[derive(Clone, Default)]
pub struct Subnet {
    /// Each port as last read. Its `peer` is not set: `links` has that.
    topology: CopyOnWrite<Topology>,
    links: CopyOnWrite<BTreeMap<LinkId, Link>>,
    info: SubnetInfo,
    /// The other end of each port's present link, up or down.
    peers: CopyOnWrite<HashMap<PortId, PortId>>,
    /// Ports that have a link, but whose peer does not answer SMPs.
    silent_peers: BTreeSet<PortId>,
    /// Nodes that did not answer about all their ports when last asked.
    incomplete: BTreeSet<Guid>,
    /// The start of the discovery or rescan that last read each port, so that a slower one cannot undo it.
    read_in: CopyOnWrite<HashMap<PortId, MonotonicTime>>,
    reach: Arc<Reach>,
    /// A rescan has changed something since `reach` was made.
    is_reach_stale: bool,
    pub(crate) annotations: Annotations,
    /// What the site has stated.
    expected_rates: Arc<HashMap<LinkId, ExpectedRate>>,
    replacements: CopyOnWrite<replacements::Watch>,
    /// The port GUID at each IPoIB address that this host has talked to.
    pub neighbours: CopyOnWrite<HashMap<IpAddr, Guid>>,
}

impl Subnet {
    pub fn restore(
        nodes: BTreeMap<Guid, Node>,
        links: BTreeMap<LinkId, Link>,
        info: SubnetInfo,
        annotations: Annotations,
    ) -> Self {
        let present = links.iter().filter(|(_, link)| !link.retired);
        let peers: HashMap<_, _> = present.flat_map(|(&[one, other], _)| [(one, other), (other, one)]).collect();
        let mut subnet = Self {
            topology: Topology { nodes }.into(),
            replacements: replacements::Watch::of(&links).into(),
            annotations,
            links: links.into(),
            info,
            peers: peers.into(),
            ..Self::default()
        };
        subnet.reach = Arc::new(Reach::of(&subnet));
        subnet
    }

    pub fn nodes(&self) -> &BTreeMap<Guid, Node> {
        &self.topology.nodes
    }

    pub fn node(&self, guid: Guid) -> Option<&Node> {
        self.topology.nodes.get(&guid)
    }

    pub fn kind(&self, guid: Guid) -> Option<NodeKind> {
        Some(self.node(guid)?.kind)
    }

    pub fn is_switch(&self, guid: Guid) -> bool {
        self.kind(guid) == Some(NodeKind::Switch)
    }

    pub fn port(&self, port: PortId) -> Option<&Port> {
        self.topology.port(port)
    }

    pub fn links(&self) -> &BTreeMap<LinkId, Link> {
        &self.links
    }

    pub fn info(&self) -> &SubnetInfo {
        &self.info
    }

    pub fn silent_peers(&self) -> &BTreeSet<PortId> {
        &self.silent_peers
    }

    pub fn incomplete_nodes(&self) -> &BTreeSet<Guid> {
        &self.incomplete
    }

    /// The start of the discovery or rescan that last read the port.
    pub fn read_at(&self, port: PortId) -> Option<MonotonicTime> {
        self.read_in.get(&port).copied()
    }

    pub fn peer(&self, port: PortId) -> Option<PortId> {
        self.peers.get(&port).copied()
    }

    /// The port, and the other end of its link if it has one.
    pub fn with_peer(&self, port: PortId) -> impl Iterator<Item = PortId> + use<> {
        [port].into_iter().chain(self.peer(port))
    }

    pub fn is_up(&self, port: PortId) -> bool {
        self.link_at(port).is_some_and(|link| link.up)
    }

    /// The port's present link.
    pub fn link_at(&self, port: PortId) -> Option<&Link> {
        self.links.get(&link_id(port, self.peer(port)?))
    }

    /// The ports of a node that have a present link, with the other end of each.
    pub fn cabled_ports(&self, guid: Guid) -> impl Iterator<Item = (PortId, PortId)> {
        let ports = (1..=self.node(guid).map_or(0, |node| node.port_count)).map(move |port| PortId::new(guid, port));
        ports.filter_map(|port| Some((port, self.peer(port)?)))
    }

    /// Between a switch and the aggregation node inside it: there is no cable.
    pub fn is_internal(&self, link: LinkId) -> bool {
        link.iter().any(|end| self.kind(end.guid) == Some(NodeKind::Aggregation))
    }

    /// The port that has the LID at which `port` answers.
    pub fn lid_port(&self, port: PortId) -> PortId {
        PortId::new(port.guid, self.node(port.guid).map_or(port.port, |node| node.lid_holder(port.port)))
    }

    /// The way to a switch, or to an adapter's port, over links that are up.
    pub fn path_to(&self, port: PortId) -> Option<&DirectedPath> {
        self.reach.paths.get(&self.lid_port(port))
    }

    pub fn is_reachable(&self, port: PortId) -> bool {
        self.path_to(port).is_some()
    }

    /// Hosts do not count, since most may be powered down.
    pub fn reaches_most_switches(&self) -> bool {
        2 * self.reach.hints.switches.len() > self.nodes().values().filter(|node| node.is_switch()).count()
    }

    /// Every switch, as its port 0, and every other port that can be reached.
    pub fn reachable_lid_ports(&self) -> impl Iterator<Item = PortId> {
        self.reach.paths.keys().copied()
    }

    pub fn switches_in_reach(&self) -> impl Iterator<Item = Guid> {
        self.reach.hints.switches.iter().copied()
    }

    /// The reachable ports that answer at `lid`: one, in a healthy subnet.
    pub fn lid_ports_of(&self, lid: Lid) -> impl Iterator<Item = PortId> {
        self.reachable_lid_ports()
            .filter(move |&lid_port| self.port(lid_port).is_some_and(|port| port.lids().any(|own| own == lid)))
    }

    /// One of them, if there are several.
    pub fn lid_port_of(&self, lid: Lid) -> Option<PortId> {
        self.reach.lid_ports.get(&lid).copied()
    }

    /// By its own GUID, which need not be its node's. For a switch that is port 0.
    pub fn port_with_guid(&self, guid: Guid) -> Option<PortId> {
        self.reach.port_guids.get(&guid).copied()
    }

    /// Whether anything can be learnt of a port, or of the node that its port 0 stands for.
    pub fn can_see(&self, port: PortId) -> bool {
        self.is_reachable(port) || (port.port == 0 && !self.is_switch(port.guid))
    }

    /// The ports by which a directed route to `port` leaves each node.
    pub fn exits_to(&self, port: PortId) -> Vec<PortId> {
        self.path_to(port).map(|path| self.exits_along(path)).unwrap_or_default()
    }

    pub fn exits_along(&self, path: &DirectedPath) -> Vec<PortId> {
        let mut at = self.info.origin;
        let exit = |&port: &u8| {
            let exit = PortId::new(at?.guid, port);
            at = self.peer(exit);
            Some(exit)
        };
        path.hops().iter().map_while(exit).collect()
    }

    /// The present links that are down, not yet usable, or slower than they should be.
    pub fn unusual_links(&self) -> impl Iterator<Item = (LinkId, &Link)> {
        self.reach.unusual.iter().filter_map(|id| Some((*id, self.links.get(id)?)))
    }

    /// Whether there is nothing more for a link to become.
    pub fn is_settled(&self, id: LinkId, link: &Link) -> bool {
        let is_ready = |&end: &PortId| {
            let has_lid = self.port(self.lid_port(end)).is_some_and(|lid_port| lid_port.lid != Lid(0));
            has_lid && self.port(end).is_some_and(|port| port.state == PortState::Active)
        };
        link.up && link.rate.is_some() && id.iter().all(is_ready)
    }

    /// Reachable ports that the subnet manager has not given a LID.
    pub fn zero_lids(&self) -> &[PortId] {
        &self.reach.zero_lids
    }

    /// Reachable ports that say that a subnet manager runs on them.
    pub fn manager_ports(&self) -> &[PortId] {
        &self.reach.managers
    }

    /// Retires the selected links that are gone, and takes the rate of the rest as their own.
    /// Returns the links of each kind that this changed.
    pub fn forget(&mut self, is_selected: impl Fn(PortId) -> bool, now: Now) -> (Vec<LinkId>, Vec<LinkId>) {
        let selected = self.links.iter().filter(|(id, link)| !link.retired && id.iter().any(|&end| is_selected(end)));
        let (gone, mut there): (Vec<LinkId>, Vec<LinkId>) =
            selected.map(|(&id, _)| id).partition(|id| !self.links[id].up || !self.is_reachable(id[0]));
        there.retain(|&id| self.accept_rate(id));
        for &id in &gone {
            self.retire(id, now);
        }
        self.reach = Arc::new(Reach::of(self));
        (gone, there)
    }

    fn retire(&mut self, id: LinkId, now: Now) {
        self.links.entry(id).and_modify(|link| {
            link.set_up(false, now);
            link.retire(now);
        });
        for end in id {
            self.peers.remove(&end);
            self.silent_peers.remove(&end);
        }
        self.replacements.note_retired(id);
    }

    /// Groups of ports that answer at the same LID.
    pub fn duplicate_lids(&self) -> &BTreeMap<Lid, Vec<PortId>> {
        &self.reach.duplicate_lids
    }

    /// Whether a reading could be of another port, which has the same GUID or LID.
    pub fn is_ambiguous(&self, port: PortId) -> bool {
        self.info.duplicates.iter().any(|duplicate| duplicate.guid == port.guid)
            || (!self.reach.sharing_lids.is_empty() && self.reach.sharing_lids.contains(&self.lid_port(port)))
    }

    /// Whatever rate the link has next is meant.
    pub fn forget_best_rate(&mut self, id: LinkId) {
        self.links.entry(id).and_modify(|link| link.best = None);
    }
}
