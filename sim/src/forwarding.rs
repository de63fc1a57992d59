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
        let paths = routes.paths.get_or_insert_with(|| self.shortest_paths());
        let block = std::array::from_fn(|index| {
            let lid = Lid(number.wrapping_mul(UnicastBlock::LIDS) | index as u16);
            let mut right = || {
                let owner = *routes.owners.get(&lid)?;
                let last = if owner.port == 0 { owner } else { self.peer(owner)? };
                if last.guid == switch { Some(last.port) } else { paths.exit(switch, last.guid, lid) }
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

    fn shortest_paths(&self) -> ShortestPaths {
        let switches = || self.topology.nodes.iter().filter(|(_, node)| node.is_switch()).map(|(&guid, _)| guid);
        let places: HashMap<Guid, usize> = switches().zip(0..).collect();
        let neighbours = |switch| self.neighbours(switch).map(|(port, next)| (port, places[&next])).collect();
        ShortestPaths { neighbours: switches().map(neighbours).collect(), hops: vec![Vec::new(); places.len()], places }
    }
}

/// Switches go by their places, since a large fabric's tables have tens of millions of entries.
pub struct ShortestPaths {
    places: HashMap<Guid, usize>,
    neighbours: Vec<Vec<(u8, usize)>>,
    /// To each switch that has been asked about, from every one.
    hops: Vec<Vec<u8>>,
}

impl ShortestPaths {
    fn exit(&mut self, switch: Guid, last: Guid, lid: Lid) -> Option<u8> {
        let (switch, last) = (*self.places.get(&switch)?, *self.places.get(&last)?);
        if self.hops[last].is_empty() {
            self.hops[last] = self.hops_to(last);
        }
        let hops = &self.hops[last];
        let exits = self.neighbours[switch].iter().filter(|&&(_, next)| hops[next] < hops[switch]);
        let count = exits.clone().count();
        exits.map(|&(port, _)| port).nth(usize::from(lid.0) % count.max(1))
    }

    fn hops_to(&self, last: usize) -> Vec<u8> {
        let (mut hops, mut pending) = (vec![u8::MAX; self.neighbours.len()], VecDeque::from([last]));
        hops[last] = 0;
        while let Some(switch) = pending.pop_front() {
            for &(_, next) in &self.neighbours[switch] {
                if hops[next] > hops[switch].saturating_add(1) {
                    hops[next] = hops[switch] + 1;
                    pending.push_back(next);
                }
            }
        }
        hops
    }
}
