//! The tables of all switches at one time, with the links that they were made for.

use std::collections::BTreeMap;
use std::sync::Arc;

use ibscope_common::mad::forwarding::UnicastBlock;
use ibscope_common::topology::{NodeKind, PortState};
use ibscope_common::{Guid, Lid, PortId};
use serde::{Deserialize, Serialize};

use crate::topology::Subnet;

/// A switch that has not changed is shared between readings.
pub type Tables = BTreeMap<Guid, Arc<SwitchTable>>;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct SwitchTable {
    pub links: SwitchLinks,
    /// The port for each LID, from 0. `None` if the table could not be read.
    pub exits: Option<Vec<u8>>,
}

/// Those that are up, by the switch's port. It is stored.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct SwitchLinks {
    pub lid: Lid,
    pub to_switches: Vec<(u8, PortId)>,
    /// With the port's first LID, and its LMC.
    pub to_hosts: Vec<(u8, PortId, Lid, u8)>,
}

impl SwitchLinks {
    /// A host's port that is not active, or whose LID is in doubt, has a problem of its own and is left out.
    pub fn of(subnet: &Subnet, switch: Guid) -> Self {
        let lid = subnet.port(PortId::new(switch, 0)).map(|port| port.lid).unwrap_or_default();
        let mut links = Self { lid, ..Self::default() };
        for (own, peer) in subnet.cabled_ports(switch).filter(|&(own, _)| subnet.is_up(own)) {
            match (subnet.kind(peer.guid), subnet.port(peer)) {
                (Some(NodeKind::Switch), _) => links.to_switches.push((own.port, peer)),
                (Some(NodeKind::Adapter | NodeKind::Router), Some(port))
                    if port.state == PortState::Active && port.lid.is_unicast() && !subnet.is_ambiguous(peer) =>
                {
                    links.to_hosts.push((own.port, peer, port.lid, port.lmc));
                }
                _ => {}
            }
        }
        links
    }
}

impl SwitchTable {
    pub fn new(links: SwitchLinks, blocks: Option<BTreeMap<u16, UnicastBlock>>) -> Self {
        let flatten = |blocks: BTreeMap<u16, UnicastBlock>| {
            let mut exits = Vec::new();
            for (lid, port) in blocks.into_iter().flat_map(|(number, block)| block.entries(number)) {
                exits.resize(exits.len().max(usize::from(lid.0) + 1), UnicastBlock::NO_ROUTE);
                exits[usize::from(lid.0)] = port;
            }
            exits.shrink_to_fit();
            exits
        };
        Self { links, exits: blocks.map(flatten) }
    }

    pub fn exit(&self, lid: Lid) -> Option<u8> {
        self.exits.as_ref()?.get(usize::from(lid.0)).copied().filter(|&port| port != UnicastBlock::NO_ROUTE)
    }
}
