//! What follows from the links that are up: the way to each node, and who shares a LID.

use std::collections::{BTreeMap, HashMap, HashSet, VecDeque};
use std::sync::Arc;

use ibscope_common::mad::DirectedPath;
use ibscope_common::topology::Port;
use ibscope_common::{Lid, PortId};

use super::Subnet;
use crate::poll::Hints;

#[derive(Default)]
pub struct Reach {
    /// By the port that holds the LID.
    pub paths: BTreeMap<PortId, DirectedPath>,
    pub duplicate_lids: BTreeMap<Lid, Vec<PortId>>,
    pub sharing_lids: HashSet<PortId>,
    pub hints: Arc<Hints>,
}

impl Reach {
    pub fn of(subnet: &Subnet) -> Self {
        let paths = shortest_paths(subnet);
        let mut owners: HashMap<Lid, PortId> = HashMap::with_capacity(paths.len());
        let mut duplicate_lids: BTreeMap<Lid, Vec<PortId>> = BTreeMap::new();
        let mut sharing_lids = HashSet::new();
        for &holder in paths.keys() {
            for lid in subnet.port(holder).into_iter().flat_map(Port::lids) {
                let first = *owners.entry(lid).or_insert(holder);
                // With LMC, two ports that overlap do so in many LIDs, and are listed for one.
                if first != holder && sharing_lids.insert(holder) {
                    sharing_lids.insert(first);
                    duplicate_lids.entry(lid).or_insert_with(|| vec![first]).push(holder);
                }
            }
        }
        let switches = paths.keys().filter(|holder| holder.port == 0).map(|holder| holder.guid).collect();
        Self { paths, duplicate_lids, sharing_lids, hints: Arc::new(Hints { peers: subnet.peers.clone(), switches }) }
    }
}

fn shortest_paths(subnet: &Subnet) -> BTreeMap<PortId, DirectedPath> {
    let mut paths: BTreeMap<_, _> =
        subnet.outline.origin.map(|origin| (origin, DirectedPath::default())).into_iter().collect();
    let mut pending: VecDeque<PortId> = paths.keys().copied().collect();
    while let Some(holder) = pending.pop_front() {
        let path = paths[&holder].clone();
        let exits = subnet.cabled_ports(holder.guid).filter(|&(near, _)| holder.port == 0 || near == holder);
        for (near, far) in exits {
            let next = subnet.holder(far);
            if !paths.contains_key(&next)
                && subnet.link_at(near).is_some_and(|link| link.up)
                && let Some(path) = path.then(near.port)
            {
                paths.insert(next, path);
                pending.extend((next.port == 0).then_some(next));
            }
        }
    }
    paths
}
