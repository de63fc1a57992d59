//! What is cabled to what, as a file or the fabric has it.

use std::collections::HashMap;
use std::fmt;

use ibscope_common::topology::{NodeKind, Topology};
use ibscope_common::{Guid, PortId, StatedRate};
use serde::Serialize;

use crate::model::{Location, PortName};
use crate::topology::names::{Naming, shorten_switch_names};

#[derive(Clone, Debug)]
pub(super) struct Device {
    /// Its node's first, and then its ports'.
    pub guids: Vec<Guid>,
    pub naming: Naming,
    /// Its kind and its number of ports, which a sheet does not tell.
    pub node: Option<(NodeKind, u8)>,
}

/// A port as a source has it. Only its node can tell which number some of these are.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum StatedPort {
    Named(PortName),
    /// That of the host's adapter with this number, from 1.
    OfAdapter(u8),
    /// The only one that its node has.
    Unstated,
}

impl fmt::Display for StatedPort {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Named(name) => name.fmt(f),
            Self::OfAdapter(number) => number.fmt(f),
            Self::Unstated => f.write_str("1"),
        }
    }
}

/// A device, by its place in the list, and a port.
pub(super) type StatedEnd = (usize, StatedPort);

#[derive(Clone, Debug)]
pub(super) struct Cable {
    pub ends: [StatedEnd; 2],
    pub rate: StatedRate,
    pub locations: Option<Box<[Location; 2]>>,
    /// In a sheet, and otherwise 0.
    pub line: usize,
}

/// A row of a sheet that takes no part in a comparison.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct UnreadRow {
    pub line: usize,
    pub cause: String,
    /// And not of what the plan is compared with.
    pub is_of_plan: bool,
}

/// How well a source tells devices apart, from worst to best.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Detail {
    #[default]
    Names,
    /// `ibnetdiscover -p` knows an adapter only by its ports' GUIDs.
    Ports,
    Nodes,
}

#[derive(Clone, Debug, Default)]
pub struct Cabling {
    pub(super) devices: Vec<Device>,
    pub(super) cables: Vec<Cable>,
    pub(super) detail: Detail,
    /// The rest is only of a sheet.
    pub(super) reading: Option<String>,
    pub(super) unread: Vec<UnreadRow>,
    /// A link at one of these may be in the sheet, for all that is known.
    pub(super) ends_of_unread: Vec<StatedEnd>,
    /// What a host's adapters 1, 2 and so on are called, if the user has said.
    pub(super) adapters: Vec<String>,
}

impl Cabling {
    /// `naming` gives a node's name and its other names. Links inside switches are no cables.
    pub fn of(topology: &Topology, naming: impl Fn(Guid) -> (String, Vec<String>)) -> Self {
        let (mut cabling, mut places) = (Self { detail: Detail::Nodes, ..Self::default() }, HashMap::new());
        let is_real =
            |end: &PortId| topology.nodes.get(&end.guid).is_some_and(|node| node.kind != NodeKind::Aggregation);
        for mut link in topology.links().filter(|link| link.iter().all(is_real)) {
            link.sort_by_key(|end| topology.nodes[&end.guid].kind);
            let ends = link.map(|end| {
                let place = places.entry(end.guid).or_insert_with(|| {
                    let ((name, aliases), node) = (naming(end.guid), &topology.nodes[&end.guid]);
                    let of_ports = node.ports.values().map(|port| port.guid).filter(|&guid| guid != end.guid);
                    cabling.devices.push(Device {
                        guids: [end.guid].into_iter().chain(of_ports).collect(),
                        naming: Naming::with_aliases(name, aliases, node),
                        node: Some((node.kind, node.port_count)),
                    });
                    cabling.devices.len() - 1
                });
                (*place, StatedPort::Named(PortName::Number(end.port)))
            });
            let rate = topology.port(link[0]).and_then(|port| port.rate).map(StatedRate::from).unwrap_or_default();
            cabling.cables.push(Cable { ends, rate, locations: None, line: 0 });
        }
        shorten_switch_names(cabling.devices.iter_mut().map(|device| &mut device.naming));
        cabling
    }

    /// Whether its devices are the ones to be looked up among those of `other`.
    pub(super) fn is_vaguer_than(&self, other: &Self) -> bool {
        self.detail <= other.detail
    }

    pub fn cable_count(&self) -> usize {
        self.cables.len()
    }

    /// Which columns of a sheet were taken for what.
    pub fn reading(&self) -> Option<String> {
        self.reading.clone()
    }

    pub fn unread_rows(&self) -> &[UnreadRow] {
        &self.unread
    }
}
