//! Where the poller is to send its queries.

use std::sync::Arc;

use ibscope_common::topology::PortState;
use ibscope_common::{PortId, Rate, Width};

use super::Subnet;
use crate::model::{Hints, NodeAddress, Target};

impl Subnet {
    pub fn hints(&self) -> Arc<Hints> {
        self.reach.hints.clone()
    }

    /// How to address `ports`, which answer at one LID. `None` if no PMA query can be trusted to arrive.
    pub fn target(&self, lid_port: PortId, ports: Vec<u8>) -> Option<Target> {
        let port = self.port(lid_port).filter(|port| lid_port.port == 0 || port.state == PortState::Active)?;
        let usable = port.lid.is_unicast() && self.is_reachable(lid_port) && !self.is_ambiguous(lid_port);
        let shared_guid = self.reach.planes.contains_key(&lid_port).then_some(port.guid);
        (usable && self.counted_port(lid_port) == lid_port)
            .then_some(Target { shared_guid, ..Target::new(lid_port, port.lid, ports) })
    }

    /// Of the switch or adapter port that answers for `port`.
    pub fn address(&self, port: PortId) -> Option<NodeAddress> {
        let (lid_port, own) = (self.lid_port(port), self.port(self.lid_port(port))?);
        Some(NodeAddress { lid_port, port_guid: own.guid, lid: own.lid, path: self.path_to(lid_port)?.clone() })
    }

    /// The port whose counters cover `port`. A host counts all planes as one, and that goes to the first.
    pub fn counted_port(&self, port: PortId) -> PortId {
        self.reach.planes.get(&port).map_or(port, |planes| planes[0])
    }

    /// The rate of all that the port counts: its link's, or the sum of its planes'.
    pub fn counted_rate(&self, port: PortId) -> Option<Rate> {
        let Some(planes) = self.reach.planes.get(&port) else { return self.link_at(port)?.rate };
        let rates = || planes.iter().filter_map(|&plane| self.link_at(plane)?.rate);
        let lanes: u32 = rates().map(|rate| u32::from(rate.width.lanes())).sum();
        let width = Width::ALL.into_iter().find(|width| u32::from(width.lanes()) >= lanes)?;
        Some(Rate::new(width, rates().map(|rate| rate.speed).max()?))
    }

    /// The ports worth reading at one LID. A link that is down still counts its retries.
    pub fn counted_ports(&self, lid_port: PortId) -> Vec<u8> {
        let Some(switch) = self.node(lid_port.guid).filter(|node| node.is_switch()) else { return vec![lid_port.port] };
        let in_use = |&port: &u8| {
            self.peers.contains_key(&PortId::new(lid_port.guid, port))
                || switch.ports.get(&port).is_some_and(|port| port.state.has_link())
        };
        (1..=switch.port_count).filter(in_use).collect()
    }
}
