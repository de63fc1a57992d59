//! What follows from the links that are up: the way to each node, who has which LID, and what is unusual.

use std::collections::{BTreeMap, HashMap, HashSet, VecDeque};
use std::sync::Arc;

use ibscope_common::mad::DirectedPath;
use ibscope_common::topology::Port;
use ibscope_common::{Guid, Lid, PortId};

use super::Subnet;
use crate::model::{Hints, LinkId};

#[derive(Default)]
pub struct Reach {
    /// By the port that holds the LID.
    pub paths: BTreeMap<PortId, DirectedPath>,
    pub duplicate_lids: BTreeMap<Lid, Vec<PortId>>,
    pub sharing_lids: HashSet<PortId>,
    /// The ports of each planarized port, in order, by each of them.
    pub planes: HashMap<PortId, Vec<PortId>>,
    pub lid_ports: HashMap<Lid, PortId>,
    pub port_guids: HashMap<Guid, PortId>,
    pub zero_lids: Vec<PortId>,
    pub managers: Vec<PortId>,
    pub unusual: Vec<LinkId>,
    pub hints: Arc<Hints>,
}

impl Reach {
    pub fn of(subnet: &Subnet) -> Self {
        let paths = shortest_paths(subnet, &[]);
        let mut owners: HashMap<Lid, PortId> = HashMap::with_capacity(paths.len());
        let mut duplicate_lids: BTreeMap<Lid, Vec<PortId>> = BTreeMap::new();
        let mut sharing_lids = HashSet::new();
        let planes = planes_of(subnet);
        for &lid_port in paths.keys() {
            for lid in subnet.port(lid_port).into_iter().flat_map(Port::lids) {
                let first = *owners.entry(lid).or_insert(lid_port);
                // With LMC, two ports that overlap do so in many LIDs, and are listed for one.
                if first != lid_port
                    && !planes.get(&lid_port).is_some_and(|own| own.contains(&first))
                    && sharing_lids.insert(lid_port)
                {
                    sharing_lids.insert(first);
                    duplicate_lids.entry(lid).or_insert_with(|| vec![first]).push(lid_port);
                }
            }
        }
        let switches = paths.keys().filter(|lid_port| lid_port.port == 0).map(|lid_port| lid_port.guid).collect();
        let those = |test: fn(&Port) -> bool| {
            paths.keys().copied().filter(|&lid_port| subnet.port(lid_port).is_some_and(test)).collect()
        };
        let lid_ports = subnet.nodes().iter().flat_map(|(&guid, node)| {
            let own = node.ports.iter().take(if node.is_switch() { 1 } else { usize::MAX });
            own.map(move |(&number, port)| (port.guid, PortId::new(guid, node.lid_holder(number))))
        });
        let is_unusual =
            |&(&id, link): &(&LinkId, _)| !subnet.is_settled(id, link) || subnet.shortfall(id, link).is_some();
        Self {
            lid_ports: owners,
            port_guids: lid_ports.collect(),
            zero_lids: those(|port| port.lid == Lid(0)),
            managers: those(|port| port.runs_a_manager),
            unusual: subnet
                .links
                .iter()
                .filter(|(_, link)| !link.retired)
                .filter(is_unusual)
                .map(|(&id, _)| id)
                .collect(),
            hints: Arc::new(Hints { peers: HashMap::clone(&subnet.peers), switches }),
            paths,
            duplicate_lids,
            sharing_lids,
            planes,
        }
    }
}

/// The planes of an XDR port are ports of one node, with one GUID and one LID.
fn planes_of(subnet: &Subnet) -> HashMap<PortId, Vec<PortId>> {
    let mut planes = HashMap::new();
    for (&guid, node) in subnet.nodes().iter().filter(|(_, node)| !node.is_switch() && node.ports.len() > 1) {
        let mut alike: HashMap<(Guid, Lid), Vec<PortId>> = HashMap::new();
        for (&number, port) in node.ports.iter().filter(|(_, port)| port.lid.is_unicast()) {
            alike.entry((port.guid, port.lid)).or_default().push(PortId::new(guid, number));
        }
        for ports in alike.into_values().filter(|ports| ports.len() > 1) {
            planes.extend(ports.iter().map(|&port| (port, ports.clone())));
        }
    }
    planes
}

/// Over the links that are up, but for those at the `avoided` ports.
pub(super) fn shortest_paths(subnet: &Subnet, avoided: &[PortId]) -> BTreeMap<PortId, DirectedPath> {
    let mut paths: BTreeMap<_, _> =
        subnet.info.origin.map(|origin| (origin, DirectedPath::default())).into_iter().collect();
    let mut pending: VecDeque<PortId> = paths.keys().copied().collect();
    while let Some(lid_port) = pending.pop_front() {
        let path = paths[&lid_port].clone();
        let exits = subnet.cabled_ports(lid_port.guid).filter(|&(near, _)| lid_port.port == 0 || near == lid_port);
        for (near, far) in exits {
            let next = subnet.lid_port(far);
            if !paths.contains_key(&next)
                && !avoided.contains(&near)
                && !avoided.contains(&far)
                && subnet.is_up(near)
                && let Some(path) = path.then(near.port)
            {
                paths.insert(next, path);
                if next.port == 0 {
                    pending.push_back(next);
                }
            }
        }
    }
    paths
}
