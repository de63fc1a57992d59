//! The switches' forwarding tables: shortest paths, spread over equal ones by LID.

use std::collections::{HashMap, VecDeque};

use ibscope_common::mad::forwarding::UnicastBlock;
use ibscope_common::topology::PortState;
use ibscope_common::{Guid, Lid, PortId};

use crate::Fabric;
use crate::subnet::Subnet;

impl Fabric {
    /// Overrides one entry of a switch's table. MADs still arrive as if it were right.
    pub fn set_route(&self, switch: Guid, lid: Lid, port: u8) {
        self.subnet().wrong_routes.insert((switch, lid), port);
    }
}

impl Subnet {
    pub fn unicast_block(&mut self, switch: Guid, number: u16) -> UnicastBlock {
        let mut routes = self.routes.take().unwrap_or_else(|| self.find_routes());
        let block = std::array::from_fn(|index| {
            let lid = Lid(number.wrapping_mul(UnicastBlock::LIDS) | index as u16);
            let mut right = || {
                let owner = *routes.owners.get(&lid)?;
                let last = if owner.port == 0 { owner } else { self.peer(owner)? };
                if last.guid == switch {
                    return Some(last.port);
                }
                let hops = routes.distances.entry(last.guid).or_insert_with(|| self.distances_to(last.guid));
                let nearer = hops.get(&switch)? - 1;
                let exits: Vec<u8> = self
                    .neighbours(switch)
                    .filter(|(_, next)| hops.get(next) == Some(&nearer))
                    .map(|(port, _)| port)
                    .collect();
                exits.get(usize::from(lid.0) % exits.len().max(1)).copied()
            };
            self.wrong_routes.get(&(switch, lid)).copied().or_else(&mut right).unwrap_or(UnicastBlock::NO_ROUTE)
        });
        self.routes = Some(routes);
        UnicastBlock(block)
    }

    pub fn highest_lid(&mut self) -> u16 {
        let routes = self.routes.take().unwrap_or_else(|| self.find_routes());
        self.routes.insert(routes).highest_lid
    }

    /// The switches on a switch's active links.
    fn neighbours(&self, switch: Guid) -> impl Iterator<Item = (u8, Guid)> {
        let active = self.topology.nodes[&switch].ports.iter().filter(|(_, port)| port.state == PortState::Active);
        let peers = active.filter_map(|(&number, port)| port.peer.map(|PortId { guid, .. }| (number, guid)));
        peers.filter(|(_, peer)| self.topology.nodes[peer].is_switch())
    }

    fn distances_to(&self, last: Guid) -> HashMap<Guid, u32> {
        let (mut hops, mut pending) = (HashMap::from([(last, 0)]), VecDeque::from([(last, 0)]));
        while let Some((switch, distance)) = pending.pop_front() {
            for (_, next) in self.neighbours(switch) {
                hops.entry(next).or_insert_with(|| {
                    pending.push_back((next, distance + 1));
                    distance + 1
                });
            }
        }
        hops
    }
}
