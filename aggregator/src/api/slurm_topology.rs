//! The fabric as the tree of switches that Slurm places jobs by.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use ibscope_common::topology::NodeKind;
use ibscope_common::{Guid, PortId};
use ibscope_core::model::{Caveat, natural_order, some_of};
use ibscope_core::monitor::Monitor;
use ibscope_core::topology::{Selection, hostlist};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Failure, Parameters, bad_request};
use crate::daemon::Shared;

const MAX_NAME_BYTES: usize = 60;

/// It has one of the two, each as a host list.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct SlurmSwitch {
    pub name: String,
    pub nodes: Option<String>,
    pub switches: Option<String>,
}

fn is_plain(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || b"_-.".contains(&byte)
}

/// The hosts of each switch, by their short names, and the adapters whose names tell no host. A host is on the
/// leaf of its first port: with all its rails, each leaf of a pod would seem as near to it as its own.
fn hosts_by_switch(monitor: &Monitor, selection: &Selection) -> (BTreeMap<Guid, BTreeSet<String>>, Vec<PortId>) {
    let (subnet, names) = (monitor.subnet(), monitor.names());
    let adapters = subnet.nodes().iter().filter(|(_, node)| node.kind == NodeKind::Adapter);
    let rails = adapters.flat_map(|(&adapter, _)| subnet.cabled_ports(adapter));
    let mut rails: Vec<(PortId, PortId)> = rails
        .filter(|&(own, peer)| subnet.is_switch(peer.guid) && (selection.contains(own) || selection.contains(peer)))
        .collect();
    rails
        .sort_by(|one, other| natural_order(&names.shown(one.0.guid), &names.shown(other.0.guid)).then(one.cmp(other)));
    let (mut hosts, mut placed, mut nameless) = (BTreeMap::<Guid, BTreeSet<String>>::new(), HashSet::new(), Vec::new());
    for (own, peer) in rails {
        match names
            .known_host(own.guid)
            .and_then(|host| host.split('.').next())
            .filter(|host| !host.is_empty() && host.bytes().all(is_plain))
        {
            Some(host) if placed.insert(host) => drop(hosts.entry(peer.guid).or_default().insert(host.to_owned())),
            Some(_) => {}
            None => nameless.push(own),
        }
    }
    (hosts, nameless)
}

#[derive(Default)]
struct Tree {
    switches: Vec<SlurmSwitch>,
    /// The places of the switches with nodes that are under each.
    leaves_under: Vec<BTreeSet<usize>>,
    taken_names: HashSet<String>,
}

impl Tree {
    fn push(
        &mut self,
        wanted_name: &str,
        nodes: Option<String>,
        switches: Option<String>,
        leaves: BTreeSet<usize>,
    ) -> usize {
        let plain: String = wanted_name
            .bytes()
            .take(MAX_NAME_BYTES)
            .map(|byte| if is_plain(byte) { char::from(byte) } else { '_' })
            .collect();
        let mut candidates = (1..).map(|number| if number == 1 { plain.clone() } else { format!("{plain}_{number}") });
        let name = candidates
            .find(|name| !name.is_empty() && self.taken_names.insert(name.to_lowercase()))
            .unwrap_or_default();
        self.switches.push(SlurmSwitch { name, nodes, switches });
        self.leaves_under.push(leaves);
        self.switches.len() - 1
    }

    fn add_leaf(&mut self, name: &str, hosts: BTreeSet<String>) -> usize {
        self.push(name, Some(hostlist::compress(hosts)), None, BTreeSet::from([self.switches.len()]))
    }

    /// Slurm wants only one of the switches that lead to the same leaves.
    fn add_above(&mut self, name: &str, children: &BTreeSet<usize>) -> Option<usize> {
        let leaves: BTreeSet<usize> = children.iter().flat_map(|&child| self.leaves_under[child].clone()).collect();
        let names = hostlist::compress(children.iter().map(|&child| self.switches[child].name.clone()));
        let known = self.leaves_under.iter().position(|others| *others == leaves);
        (!leaves.is_empty()).then(|| known.unwrap_or_else(|| self.push(name, None, Some(names), leaves)))
    }
}

/// From the leaves up. Links that are down count too, so that a host that is off keeps its place.
pub fn switches(shared: &Shared, parameters: &Parameters) -> Result<Vec<SlurmSwitch>, Failure> {
    let monitor = shared.monitor();
    let (mut hosts, nameless) = hosts_by_switch(&monitor, &parameters.selection(&monitor)?);
    let nameless = some_of(monitor.names().ends(&nameless));
    parameters.caveats.add(
        (!nameless.is_empty())
            .then(|| Caveat::note(format!("Left out, because their descriptions have no host name: {nameless}"))),
    );
    if hosts.is_empty() {
        return Err(bad_request("no host with a name is known to be on a switch"));
    }
    let tiers = monitor.subnet().switch_tiers();
    let name = |switch: Guid| monitor.names().node(switch).node_name().to_owned();
    let mut order: Vec<(usize, String, Guid)> =
        tiers.iter().map(|(&switch, own)| (own.tier, name(switch), switch)).collect();
    order.sort_by(|one, other| one.0.cmp(&other.0).then_with(|| natural_order(&one.1, &other.1)));
    let (mut tree, mut places, mut tops) = (Tree::default(), BTreeMap::<Guid, usize>::new(), BTreeSet::new());
    for (tier, name, switch) in order {
        let below = tiers[&switch].neighbours.iter().filter(|neighbour| tiers[neighbour].tier < tier);
        let mut children: BTreeSet<usize> = below.filter_map(|neighbour| places.get(neighbour).copied()).collect();
        let own_name = if children.is_empty() { name.clone() } else { format!("{name}-hosts") };
        children.extend(hosts.remove(&switch).map(|hosts| tree.add_leaf(&own_name, hosts)));
        if let Some(place) = tree.add_above(&name, &children) {
            tops.retain(|top| !children.contains(top));
            tops.insert(place);
            places.insert(switch, place);
        }
    }
    // Slurm runs no job on nodes that have no switch in common.
    tree.add_above("fabric", &tops);
    Ok(tree.switches)
}
