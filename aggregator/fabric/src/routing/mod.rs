//! Where the switches' tables lead: from one port to another, and over one link.

mod crossing;
mod trace;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

pub use crossing::{Crossing, crossing};
use ibscope_common::mad::MadError;
use ibscope_common::mad::forwarding::UnicastBlock;
use ibscope_common::topology::NodeKind;
use ibscope_common::{Guid, Lid, PortId};
use ibscope_core::model::NodeAddress;
use ibscope_core::routing::{SwitchTable, Tables};
use ibscope_core::topology::Subnet;
pub use trace::{Fault, Trace, trace};

use crate::poll::Poller;

enum TableSource {
    Switch(NodeAddress),
    Stored(Arc<SwitchTable>),
}

/// What following a route needs of the subnet, so that the monitor is not held while switches are asked.
pub struct Map {
    /// Over the links that are up.
    peers: BTreeMap<PortId, PortId>,
    switches: HashMap<Guid, TableSource>,
    /// The ports of hosts and routers, by each of their LIDs.
    hosts: BTreeMap<Lid, PortId>,
}

impl Map {
    pub fn of(subnet: &Subnet) -> Self {
        let up = subnet
            .links()
            .iter()
            .filter(|(_, link)| link.up)
            .flat_map(|(&[one, other], _)| [(one, other), (other, one)]);
        let switches = subnet.reachable_lid_ports().filter(|lid_port| subnet.is_switch(lid_port.guid));
        let is_host =
            |lid_port: &PortId| matches!(subnet.kind(lid_port.guid), Some(NodeKind::Adapter | NodeKind::Router));
        let lids =
            |lid_port| subnet.port(lid_port).into_iter().flat_map(|port| port.lids()).map(move |lid| (lid, lid_port));
        Self {
            peers: up.collect(),
            switches: switches
                .filter_map(|switch| Some((switch.guid, TableSource::Switch(subnet.address(switch)?))))
                .collect(),
            hosts: subnet.reachable_lid_ports().filter(is_host).flat_map(lids).collect(),
        }
    }

    /// Enough to follow one route in them.
    pub fn of_stored(tables: &Tables) -> Self {
        let mut peers = BTreeMap::new();
        for (&switch, table) in tables {
            let to_hosts = table.links.to_hosts.iter().map(|&(port, host, ..)| (port, host));
            for (port, peer) in to_hosts.chain(table.links.to_switches.iter().copied()) {
                peers.extend([(PortId::new(switch, port), peer), (peer, PortId::new(switch, port))]);
            }
        }
        let switches = tables.iter().map(|(&switch, table)| (switch, TableSource::Stored(table.clone()))).collect();
        Self { peers, switches, hosts: BTreeMap::new() }
    }

    /// As if there were no other hosts.
    pub fn among(mut self, is_meant: impl Fn(PortId) -> bool) -> Self {
        self.hosts.retain(|_, &mut host| is_meant(host));
        self
    }

    pub fn is_trunk(&self, port: PortId) -> bool {
        self.peers.get(&port).is_some_and(|peer| [port, *peer].iter().all(|end| self.switches.contains_key(&end.guid)))
    }

    /// The port by which a switch sends each of `lids` on. One that it has no route for is left out.
    async fn exits(&self, poller: &Poller, switch: Guid, lids: &BTreeSet<Lid>) -> Result<BTreeMap<Lid, u8>, MadError> {
        let address = match self.switches.get(&switch) {
            Some(TableSource::Switch(address)) => address,
            Some(TableSource::Stored(table)) if table.exits.is_some() => {
                return Ok(lids.iter().filter_map(|&lid| Some((lid, table.exit(lid)?))).collect());
            }
            _ => return Err(MadError::Timeout),
        };
        let numbers = lids.iter().map(|lid| lid.0 / UnicastBlock::LIDS).collect();
        let blocks = poller.unicast(address, Some(&numbers)).await?;
        let exit =
            |lid: Lid| Some(blocks.get(&(lid.0 / UnicastBlock::LIDS))?.0[usize::from(lid.0 % UnicastBlock::LIDS)]);
        Ok(lids
            .iter()
            .filter_map(|&lid| Some((lid, exit(lid).filter(|&port| port != UnicastBlock::NO_ROUTE)?)))
            .collect())
    }

    fn links_of(&self, node: Guid) -> impl Iterator<Item = (PortId, PortId)> {
        self.peers.range(PortId::new(node, 0)..=PortId::new(node, u8::MAX)).map(|(&near, &far)| (near, far))
    }
}
