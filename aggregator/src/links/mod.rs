//! What is known of the subnet: every node and link that was ever seen, and how each is now.
//!
//! It does no I/O, and takes time as an argument.

mod merge;
mod reach;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use ibscope_common::mad::DirectedPath;
use ibscope_common::topology::{Node, NodeKind, Port, PortState, Topology};
use ibscope_common::{Guid, Lid, PortId, Rate};
use jiff::Timestamp;
use reach::Reach;
use serde::{Deserialize, Serialize};

use crate::clock::Steady;
use crate::poll::{Duplicate, Hints, Target};

/// The two ports of a link, the lesser first.
pub type LinkId = [PortId; 2];

pub fn link_id(one: PortId, other: PortId) -> LinkId {
    [one.min(other), one.max(other)]
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Link {
    /// As one of its ends last said.
    pub up: bool,
    /// When it came up or went down, or else when it was first seen.
    #[serde(with = "jiff::fmt::serde::timestamp::millisecond::required")]
    pub since: Timestamp,
    /// When it was last up.
    pub rate: Option<Rate>,
    /// One of its ends has since been cabled to something else.
    pub replaced: bool,
}

/// What a discovery found that belongs to no one node or link.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Outline {
    /// Our own port.
    pub origin: Option<PortId>,
    pub duplicates: Vec<Duplicate>,
}

#[derive(Default)]
pub struct Subnet {
    /// Each port as last read. Its `peer` is not set: `links` has that.
    topology: Topology,
    links: BTreeMap<LinkId, Link>,
    outline: Outline,
    /// The other end of each port's present link, up or down.
    peers: HashMap<PortId, PortId>,
    /// Ports that have a link, but whose peer does not answer SMPs.
    mute: BTreeSet<PortId>,
    /// Nodes that did not answer about all their ports when last asked.
    incomplete: BTreeSet<Guid>,
    /// The start of the survey that last read each port, so that a slower one cannot undo it.
    read_in: HashMap<PortId, Steady>,
    reach: Reach,
}

impl Subnet {
    pub fn restore(nodes: BTreeMap<Guid, Node>, links: BTreeMap<LinkId, Link>, outline: Outline) -> Self {
        let present = links.iter().filter(|(_, link)| !link.replaced);
        let peers = present.flat_map(|(&[one, other], _)| [(one, other), (other, one)]).collect();
        let mut subnet = Self { topology: Topology { nodes }, links, outline, peers, ..Self::default() };
        subnet.reach = Reach::of(&subnet);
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

    pub fn outline(&self) -> &Outline {
        &self.outline
    }

    pub fn mute_ports(&self) -> &BTreeSet<PortId> {
        &self.mute
    }

    pub fn incomplete_nodes(&self) -> &BTreeSet<Guid> {
        &self.incomplete
    }

    pub fn peer(&self, port: PortId) -> Option<PortId> {
        self.peers.get(&port).copied()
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
    pub fn holder(&self, port: PortId) -> PortId {
        PortId::new(port.guid, self.node(port.guid).map_or(port.port, |node| node.lid_holder(port.port)))
    }

    /// The way to a switch, or to an adapter's port, over links that are up.
    pub fn path_to(&self, port: PortId) -> Option<&DirectedPath> {
        self.reach.paths.get(&self.holder(port))
    }

    pub fn is_reachable(&self, port: PortId) -> bool {
        self.path_to(port).is_some()
    }

    /// Every switch, as its port 0, and every other port that can be reached.
    pub fn reachable_holders(&self) -> impl Iterator<Item = PortId> {
        self.reach.paths.keys().copied()
    }

    /// The reachable ports that answer at `lid`: one, in a healthy subnet.
    pub fn holders_of(&self, lid: Lid) -> impl Iterator<Item = PortId> {
        self.reachable_holders()
            .filter(move |&holder| self.port(holder).is_some_and(|port| port.lids().any(|own| own == lid)))
    }

    /// Groups of ports that answer at the same LID.
    pub fn duplicate_lids(&self) -> &BTreeMap<Lid, Vec<PortId>> {
        &self.reach.duplicate_lids
    }

    /// Whether a reading could be of another port, which has the same GUID or LID.
    pub fn is_ambiguous(&self, port: PortId) -> bool {
        self.outline.duplicates.iter().any(|duplicate| duplicate.guid == port.guid)
            || self.reach.sharing_lids.contains(&self.holder(port))
    }

    pub fn hints(&self) -> Arc<Hints> {
        self.reach.hints.clone()
    }

    /// How to address `ports`, which share a holder. `None` if no PMA query can be trusted to arrive.
    pub fn target(&self, holder: PortId, ports: Vec<u8>) -> Option<Target> {
        let port = self.port(holder).filter(|port| holder.port == 0 || port.state == PortState::Active)?;
        let usable = port.lid.is_unicast() && self.is_reachable(holder) && !self.is_ambiguous(holder);
        usable.then_some(Target { holder, lid: port.lid, ports, clears: Vec::new() })
    }

    /// The ports worth reading at a holder. A link that is down still counts its retries.
    pub fn counted_ports(&self, holder: PortId) -> Vec<u8> {
        let Some(switch) = self.node(holder.guid).filter(|node| node.is_switch()) else { return vec![holder.port] };
        let in_use = |&port: &u8| {
            self.peers.contains_key(&PortId::new(holder.guid, port))
                || switch.ports.get(&port).is_some_and(|port| port.state.has_link())
        };
        (1..=switch.port_count).filter(in_use).collect()
    }
}
