//! What is cabled to what, as a plan has it or as it is, and how two such differ.

mod compare;
mod sheet;

use std::collections::HashMap;

pub use compare::{Difference, Differences, Plug, compare};
use ibscope_common::text::Mistake;
use ibscope_common::topology::{NodeKind, Topology};
use ibscope_common::{Guid, PortId, Speed, Width};

use super::names::{NameMap, name_node};

#[derive(Clone, Debug, Default)]
struct Device {
    /// Its node's first, and then its ports'.
    guids: Vec<Guid>,
    name: String,
    /// What a plan may call it, its name included.
    aliases: Vec<String>,
    /// Where a sheet first has it.
    line: Option<usize>,
}

/// A device, by its place in the list, and a port.
type Socket = (usize, u8);

#[derive(Clone, Debug)]
struct Cable {
    ends: [Socket; 2],
    width: Option<Width>,
    speed: Option<Speed>,
}

/// How well a source tells devices apart, from worst to best.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
enum Detail {
    #[default]
    Names,
    /// `ibnetdiscover -p` knows an adapter only by its ports' GUIDs.
    Ports,
    Nodes,
}

#[derive(Clone, Debug, Default)]
pub struct Cabling {
    devices: Vec<Device>,
    cables: Vec<Cable>,
    detail: Detail,
}

impl Cabling {
    pub fn parse(source: &str, map: &NameMap) -> Result<Self, Mistake> {
        let topology = match Topology::parse(source) {
            Err(Mistake { line: None, .. }) => return sheet::parse(source),
            parsed => parsed?,
        };
        let named = Self::of(&topology, |guid| {
            let naming = name_node(guid, &topology.nodes[&guid], &Default::default(), map);
            (naming.shown, naming.aliases)
        });
        let is_listing = topology.nodes.values().all(|node| node.vendor_id == 0 && node.system_guid == Guid(0));
        Ok(Self { detail: if is_listing { Detail::Ports } else { Detail::Nodes }, ..named })
    }

    /// `naming` gives a node's name and its other names. Links inside switches are no cables.
    pub fn of(topology: &Topology, naming: impl Fn(Guid) -> (String, Vec<String>)) -> Self {
        let (mut cabling, mut places) = (Self { detail: Detail::Nodes, ..Self::default() }, HashMap::new());
        let is_real =
            |end: &PortId| topology.nodes.get(&end.guid).is_some_and(|node| node.kind != NodeKind::Aggregation);
        for mut link in topology.links().filter(|link| link.iter().all(is_real)) {
            link.sort_by_key(|end| topology.nodes[&end.guid].kind);
            let ends = link.map(|end| {
                let place = places.entry(end.guid).or_insert_with(|| {
                    let (name, mut aliases) = naming(end.guid);
                    aliases.push(name.clone());
                    let of_ports =
                        topology.nodes[&end.guid].ports.values().map(|port| port.guid).filter(|&guid| guid != end.guid);
                    cabling.devices.push(Device {
                        guids: [end.guid].into_iter().chain(of_ports).collect(),
                        name,
                        aliases,
                        line: None,
                    });
                    cabling.devices.len() - 1
                });
                (*place, end.port)
            });
            let rate = topology.port(link[0]).and_then(|port| port.rate);
            cabling.cables.push(Cable { ends, width: rate.map(|rate| rate.width), speed: rate.map(|rate| rate.speed) });
        }
        cabling
    }

    /// Whether its devices are the ones to be looked up among those of `other`.
    pub fn is_vaguer_than(&self, other: &Self) -> bool {
        self.detail <= other.detail
    }

    pub fn cable_count(&self) -> usize {
        self.cables.len()
    }
}

#[cfg(test)]
mod tests;
