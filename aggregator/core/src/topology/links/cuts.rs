//! What the subnet would be without some of its links.

use std::collections::BTreeMap;

use ibscope_common::PortId;
use ibscope_common::mad::DirectedPath;
use ibscope_common::topology::NodeKind;

use super::Subnet;
use super::reach::shortest_paths;

pub struct Cut {
    /// The ways that are left, from our port.
    pub paths: BTreeMap<PortId, DirectedPath>,
    /// The switches and adapter ports that would be apart from the larger part of the subnet.
    pub apart: Vec<PortId>,
}

impl Subnet {
    pub fn without_links_at(&self, ports: &[PortId]) -> Cut {
        let paths = shortest_paths(self, ports);
        let real =
            self.reachable_lid_ports().filter(|lid_port| self.kind(lid_port.guid) != Some(NodeKind::Aggregation));
        let (with_us, others): (Vec<PortId>, Vec<PortId>) = real.partition(|lid_port| paths.contains_key(lid_port));
        Cut { paths, apart: if with_us.len() < others.len() { with_us } else { others } }
    }
}
