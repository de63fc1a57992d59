//! The switches' forwarding tables: shortest paths, spread over equal ones by LID.

use ibscope_common::mad::forwarding::UnicastBlock;
use ibscope_common::topology::PortState;
use ibscope_common::{Guid, Lid, PortId};

use crate::Fabric;
use crate::shortest_paths::ShortestPaths;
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
        let switches = self.topology.nodes.iter().filter(|(_, node)| node.is_switch()).map(|(&guid, _)| guid);
        ShortestPaths::new(&Vec::from_iter(switches), |switch| self.neighbours(switch))
    }
}
