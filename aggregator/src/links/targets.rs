//! Where the poller is to send its queries.

use std::sync::Arc;

use ibscope_common::PortId;
use ibscope_common::topology::PortState;

use super::Subnet;
use crate::poll::{Hints, Place, Target};

impl Subnet {
    pub fn hints(&self) -> Arc<Hints> {
        self.reach.hints.clone()
    }

    /// How to address `ports`, which share a holder. `None` if no PMA query can be trusted to arrive.
    pub fn target(&self, holder: PortId, ports: Vec<u8>) -> Option<Target> {
        let port = self.port(holder).filter(|port| holder.port == 0 || port.state == PortState::Active)?;
        let usable = port.lid.is_unicast() && self.is_reachable(holder) && !self.is_ambiguous(holder);
        usable.then_some(Target::new(holder, port.lid, ports))
    }

    /// Of the switch or adapter port that answers for `port`.
    pub fn place(&self, port: PortId) -> Option<Place> {
        let (holder, own) = (self.holder(port), self.port(self.holder(port))?);
        Some(Place { holder, port_guid: own.guid, lid: own.lid, path: self.path_to(holder)?.clone() })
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
