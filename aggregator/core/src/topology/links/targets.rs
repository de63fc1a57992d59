//! Where the poller is to send its queries.

use std::sync::Arc;

use ibscope_common::PortId;
use ibscope_common::topology::PortState;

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
        usable.then_some(Target::new(lid_port, port.lid, ports))
    }

    /// Of the switch or adapter port that answers for `port`.
    pub fn address(&self, port: PortId) -> Option<NodeAddress> {
        let (lid_port, own) = (self.lid_port(port), self.port(self.lid_port(port))?);
        Some(NodeAddress { lid_port, port_guid: own.guid, lid: own.lid, path: self.path_to(lid_port)?.clone() })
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
