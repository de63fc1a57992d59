//! Hosts whose adapters are on other leaves than the same adapters of their neighbours.

use std::collections::{BTreeMap, BTreeSet};

use ibscope_common::{Guid, PortId};

use super::finding::RoutingFinding;
use crate::model::{ProblemKind, counted, some_of};
use crate::topology::{Names, Subnet};

/// The hosts that are cabled alike must be so many times as many as the odd ones.
const MAJORITY: usize = 3;

/// The leaf of each port of a host, by the adapter's name and the port's number.
type Cabling = BTreeMap<(String, u8), Guid>;

/// Each host's ports, in the order of its cabling.
fn hosts_by_cabling(subnet: &Subnet, names: &Names) -> BTreeMap<Cabling, Vec<Vec<PortId>>> {
    let mut groups: BTreeMap<Cabling, Vec<Vec<PortId>>> = BTreeMap::new();
    for &first in subnet.nodes().keys().filter(|&&node| !subnet.is_switch(node)) {
        let adapters = names.adapters_of_host(first);
        if adapters[0] != first {
            continue;
        }
        let cabled = adapters.iter().flat_map(|&adapter| subnet.cabled_ports(adapter));
        let rails: BTreeMap<_, _> =
            cabled.map(|(own, peer)| ((names.device(own.guid), own.port), (own, peer.guid))).collect();
        if rails.len() > 1 {
            let ports = rails.values().map(|&(own, _)| own).collect();
            groups.entry(rails.into_iter().map(|(rail, (_, leaf))| (rail, leaf)).collect()).or_default().push(ports);
        }
    }
    groups
}

/// Whether they have the same adapters, and either half of those on the same leaves or all on the same set of them.
fn are_neighbours(one: &Cabling, other: &Cabling) -> bool {
    let same = one.values().zip(other.values()).filter(|(one, other)| one == other).count();
    let leaves = |cabling: &Cabling| cabling.values().copied().collect::<BTreeSet<_>>();
    one.keys().eq(other.keys()) && (2 * same >= one.len() || leaves(one) == leaves(other))
}

pub fn findings(subnet: &Subnet, names: &Names) -> Vec<RoutingFinding> {
    let groups = hosts_by_cabling(subnet, names);
    let mut by_leaf: BTreeMap<Guid, Vec<(&Cabling, usize)>> = BTreeMap::new();
    for (cabling, hosts) in groups.iter().filter(|(_, hosts)| hosts.len() >= MAJORITY) {
        cabling.values().for_each(|&leaf| by_leaf.entry(leaf).or_default().push((cabling, hosts.len())));
    }
    let mut findings = Vec::new();
    for (own, hosts) in groups.iter().filter(|(_, hosts)| hosts.len() < MAJORITY) {
        let nearby = own.values().filter_map(|leaf| by_leaf.get(leaf)).flatten();
        let neighbours =
            nearby.filter(|&&(other, count)| count >= MAJORITY * hosts.len() && are_neighbours(own, other));
        let Some(&(usual, count)) = neighbours.max_by_key(|&&(_, count)| count) else { continue };
        for ports in hosts {
            let rails = ports.iter().zip(own.values().zip(usual.values())).filter(|(_, (own, usual))| own != usual);
            let leaf = |&guid: &Guid| names.node(guid);
            let odd = some_of(rails.clone().map(|(&port, (own, usual))| {
                format!("{} is on {} and not on {}", names.end(port), leaf(own), leaf(usual))
            }));
            let summary =
                format!("{} is cabled unlike {}: {odd}", names.host(ports[0].guid), counted(count, "neighbour"));
            findings.push(RoutingFinding::new(ProblemKind::OddRails, rails.map(|(&port, _)| port).collect(), summary));
        }
    }
    findings
}
