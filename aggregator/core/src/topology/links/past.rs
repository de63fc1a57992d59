//! The subnet as a plain topology: now, or as it was.

use std::collections::{HashMap, HashSet};

use ibscope_common::topology::Topology;
use ibscope_common::{Guid, PortId, Rate};
use jiff::Timestamp;

use super::{RatePeriods, Subnet};
use crate::model::{Event, EventKind, LinkId};

impl Subnet {
    /// The nodes that can be reached, and the links between them that are up.
    pub fn topology_now(&self) -> Topology {
        self.topology_of(self.links.iter().filter(|(_, link)| link.up).map(|(&id, link)| (id, link.rate)).collect())
    }

    /// With the links that are down, and the nodes that cannot be reached.
    pub fn topology_as_cabled(&self) -> Topology {
        let mut topology = Topology::clone(&self.topology);
        for (&id, link) in self.links.iter().filter(|(_, link)| !link.retired) {
            topology.connect(id, link.rate);
        }
        topology
    }

    /// `later` has the link events after `time`, oldest first. Descriptions and LIDs are the latest known.
    pub fn topology_at(&self, time: Timestamp, later: &[Event]) -> Topology {
        self.topology_of(self.links_up_at(time, later))
    }

    /// Whether they could be reached or not, each with its rate of that time.
    pub fn links_up_at(&self, time: Timestamp, later: &[Event]) -> Vec<(LinkId, Option<Rate>)> {
        let mut was_up: HashMap<LinkId, bool> = HashMap::new();
        for (link, event) in later.iter().filter_map(|event| Some((event.link()?, event))) {
            // A summed event is the last of so many ups and downs in turn.
            was_up.entry(link).or_insert((event.kind == EventKind::LinkDown) == (event.count % 2 == 1));
        }
        let (at, ids) = (time.as_millisecond(), self.links.keys().copied().collect::<Vec<_>>());
        let periods = RatePeriods::of(self, &ids);
        // A link that is forgotten while it is out of reach goes down with no event.
        let up = self.links.iter().filter(|(id, link)| {
            was_up.get(*id).copied().unwrap_or(link.up || (link.since > time && link.rate.is_some()))
        });
        up.filter_map(|(&id, _)| Some((id, periods.at(id, at)?.rate))).collect()
    }

    fn topology_of(&self, links: Vec<(LinkId, Option<Rate>)>) -> Topology {
        let mut exits: HashMap<PortId, Vec<PortId>> = HashMap::new();
        for (near, far) in links.iter().flat_map(|&([one, other], _)| [(one, other), (other, one)]) {
            exits.entry(self.lid_port(near)).or_default().push(self.lid_port(far));
        }
        let mut pending: Vec<PortId> = self.info.origin.into_iter().collect();
        let mut reached: HashSet<PortId> = pending.iter().copied().collect();
        while let Some(lid_port) = pending.pop() {
            pending.extend(exits.remove(&lid_port).into_iter().flatten().filter(|&next| reached.insert(next)));
        }
        let nodes: HashSet<Guid> = reached.iter().map(|lid_port| lid_port.guid).collect();
        let mut topology =
            Topology { nodes: nodes.into_iter().filter_map(|guid| Some((guid, self.node(guid)?.clone()))).collect() };
        for port in topology.nodes.values_mut().flat_map(|node| node.ports.values_mut()) {
            port.rate = None;
        }
        for (ends, rate) in links.into_iter().filter(|(ends, _)| reached.contains(&self.lid_port(ends[0]))) {
            topology.connect(ends, rate);
        }
        topology
    }
}
