//! Making a topology of the SA's records, which name each other by LID.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use ibscope_common::mad::sa::{LinkRecord, NodeRecord, PortInfoRecord};
use ibscope_common::topology::{NodeKind, PortState};
use ibscope_common::{Guid, Lid, PortId};
use ibscope_core::model::{DiscoveryError, DiscoveryResult, link_id};

use super::describe::{node_of, port_of};

/// By a switch's LID and port.
pub type Routed = BTreeMap<(Lid, u8), BTreeSet<Lid>>;

#[derive(Default)]
pub struct Records {
    pub nodes: Vec<NodeRecord>,
    pub ports: Vec<PortInfoRecord>,
    pub links: Vec<LinkRecord>,
}

fn lid_port(record: &NodeRecord) -> PortId {
    let is_switch = record.info.kind() == Some(NodeKind::Switch);
    PortId::new(record.info.guid(), if is_switch { 0 } else { record.info.local_port })
}

impl Records {
    /// The tables are not read at one instant. This leaves out each LID that has not got the same
    /// one owner in `later`, the node table read once more.
    pub fn drop_unsteady(&mut self, later: &[NodeRecord]) {
        let mut owners: HashMap<u16, [Vec<PortId>; 2]> = HashMap::new();
        for (time, records) in [&self.nodes[..], later].into_iter().enumerate() {
            for record in records.iter() {
                owners.entry(record.lid.get()).or_default()[time].push(lid_port(record));
            }
        }
        let is_unsteady = |lid: u16| {
            !Lid(lid).is_unicast()
                || owners.get(&lid).is_some_and(|[before, after]| before.len() != 1 || before != after)
        };
        self.nodes.retain(|record| !is_unsteady(record.lid.get()));
        self.links.retain(|link| !link.ends().iter().any(|(lid, _)| is_unsteady(lid.0)));
    }

    /// Nothing marks a table that was cut between two records, but whole ones account for each other.
    /// Returns the port that has `own_guid`.
    pub fn check_whole(&self, own_guid: Guid) -> Result<PortId, DiscoveryError> {
        let lids: HashSet<Lid> = self.nodes.iter().map(|record| Lid(record.lid.get())).collect();
        let ports: HashSet<(Lid, u8)> = self.ports.iter().map(|record| (Lid(record.lid.get()), record.port)).collect();
        let links: HashSet<[(Lid, u8); 2]> = self.links.iter().map(|link| link.ends()).collect();
        let own = self.nodes.iter().find(|record| record.info.port_guid.get() == own_guid.0);
        let own = own.filter(|_| links.iter().flatten().all(|(lid, _)| lids.contains(lid)));
        let own = own.ok_or(DiscoveryError::CutShort("nodes"))?;
        let has_own = links.iter().any(|[(lid, _), _]| lid.0 == own.lid.get());
        if !has_own || !links.iter().all(|&[near, far]| links.contains(&[far, near])) {
            return Err(DiscoveryError::CutShort("links"));
        }
        if !links.iter().flatten().all(|end| ports.contains(end)) {
            return Err(DiscoveryError::CutShort("ports"));
        }
        Ok(lid_port(own))
    }

    /// The active ports that no link starts at, by their switch's LID.
    pub fn unlinked_switch_ports(&self) -> BTreeMap<Lid, BTreeSet<u8>> {
        let switches: HashSet<u16> =
            self.nodes.iter().filter(|node| lid_port(node).port == 0).map(|node| node.lid.get()).collect();
        let (linked, mut unlinked) = (self.linked(), BTreeMap::<Lid, BTreeSet<u8>>::new());
        for record in self.ports.iter().filter(|record| record.port != 0 && switches.contains(&record.lid.get())) {
            if record.info.state() == PortState::Active && !linked.contains(&(Lid(record.lid.get()), record.port)) {
                unlinked.entry(Lid(record.lid.get())).or_default().insert(record.port);
            }
        }
        unlinked
    }

    /// A port to which a switch sends the LIDs of one adapter, and no others, is cabled to it.
    pub fn link_adapters(&mut self, routed: &Routed) {
        let adapters =
            self.nodes.iter().filter(|node| lid_port(node).port != 0).map(|node| (node.lid.get(), lid_port(node).port));
        let (adapters, linked) = (adapters.collect::<HashSet<_>>(), self.linked());
        let ports = self.ports.iter().filter(|record| adapters.contains(&(record.lid.get(), record.port)));
        let ports: HashMap<Lid, &PortInfoRecord> = ports.map(|record| (Lid(record.lid.get()), record)).collect();
        self.links.extend(routed.iter().filter_map(|(&(switch, from_port), lids)| {
            let (&first, &last) = lids.first().zip(lids.last())?;
            let own = ports
                .get(&first)
                .filter(|own| last.0 - first.0 < 1 << own.info.lmc() && !linked.contains(&(first, own.port)))?;
            Some(LinkRecord { from_lid: switch.0.into(), from_port, to_port: own.port, to_lid: own.lid })
        }));
    }

    fn linked(&self) -> HashSet<(Lid, u8)> {
        self.links.iter().flat_map(|link| link.ends()).collect()
    }

    pub fn discovery(&self) -> DiscoveryResult {
        let mut discovery = DiscoveryResult::default();
        let ports: HashMap<_, _> =
            self.ports.iter().map(|record| ((record.lid.get(), record.port), &record.info)).collect();
        let mut ids = HashMap::new();
        for record in self.nodes.iter().filter(|record| record.info.kind().is_some()) {
            let (lid, own) = (record.lid.get(), lid_port(record));
            let Some(own_info) = ports.get(&(lid, own.port)) else { continue };
            let node = discovery.topology.nodes.entry(own.guid);
            let node = node.or_insert_with(|| node_of(&record.info, record.description.bytes()));
            for number in own.port..=if node.is_switch() { node.port_count } else { own.port } {
                if let Some(info) = ports.get(&(lid, number)) {
                    node.ports.insert(number, port_of(&record.info, number, info, own_info));
                    if number != 0 {
                        ids.insert((Lid(lid), number), PortId::new(own.guid, number));
                    }
                }
            }
        }
        let mut unpaired: HashSet<PortId> = ids
            .values()
            .copied()
            .filter(|&id| discovery.topology.port(id).is_some_and(|port| port.state.has_link()))
            .collect();
        for link in &self.links {
            if let [Some(&near), Some(&far)] = link.ends().map(|end| ids.get(&end).filter(|id| unpaired.contains(id)))
                && near != far
            {
                unpaired.remove(&near);
                unpaired.remove(&far);
                discovery.links.push(link_id(near, far));
            }
        }
        discovery.links.sort_unstable();
        let is_hiding = |id: &&PortId| {
            discovery.topology.nodes[&id.guid].is_switch()
                && discovery.topology.port(**id).is_some_and(|port| port.state == PortState::Active)
        };
        discovery.hidden = unpaired.iter().filter(is_hiding).count();
        discovery
    }
}
