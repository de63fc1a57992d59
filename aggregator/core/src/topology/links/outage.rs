//! What the subnet would be without some of its switches.

use std::collections::{BTreeSet, HashMap, VecDeque};

use ibscope_common::topology::NodeKind;
use ibscope_common::{Guid, PortId};

use super::Subnet;

/// Of the ports of adapters and routers that can be reached now.
pub struct Outage {
    /// Those that would be apart from the larger part of the subnet.
    pub apart: Vec<PortId>,
    /// Those of the rest that have a shortest path to another leaf through one of the switches.
    pub rerouted: Vec<PortId>,
    /// Into how many the leaves that are left would fall.
    pub parts: usize,
}

/// The hops from one switch to each, over none of those that are `avoided`.
fn distances(neighbours: &[Vec<usize>], from: usize, avoided: &BTreeSet<usize>) -> Vec<Option<u32>> {
    let mut hops = vec![None; neighbours.len()];
    hops[from] = Some(0);
    let mut pending = VecDeque::from([from]);
    while let Some(switch) = pending.pop_front() {
        for &next in &neighbours[switch] {
            if hops[next].is_none() && !avoided.contains(&next) {
                hops[next] = hops[switch].map(|hops| hops + 1);
                pending.push_back(next);
            }
        }
    }
    hops
}

/// Whether each switch has a shortest path from the one with these `hops` that leads through one of `gone`.
fn behind(neighbours: &[Vec<usize>], hops: &[Option<u32>], gone: &BTreeSet<usize>) -> Vec<bool> {
    let (mut is_behind, mut pending) = (vec![false; neighbours.len()], Vec::from_iter(gone.iter().copied()));
    while let Some(switch) = pending.pop() {
        for &next in &neighbours[switch] {
            if hops[next] > hops[switch] && !std::mem::replace(&mut is_behind[next], true) {
                pending.push(next);
            }
        }
    }
    is_behind
}

impl Subnet {
    pub fn without_switches(&self, gone: &BTreeSet<Guid>) -> Outage {
        // In order, so that the same of two equal parts is always taken as the larger.
        let switches = Vec::from_iter(self.switches_in_reach().collect::<BTreeSet<Guid>>());
        let places: HashMap<Guid, usize> = switches.iter().copied().zip(0..).collect();
        let gone: BTreeSet<usize> = gone.iter().filter_map(|guid| places.get(guid).copied()).collect();
        let peers = |switch: Guid| self.cabled_ports(switch).filter(|&(own, _)| self.is_up(own)).map(|(_, peer)| peer);
        let neighbours: Vec<Vec<usize>> = switches
            .iter()
            .map(|&switch| {
                Vec::from_iter(
                    peers(switch).filter_map(|peer| places.get(&peer.guid).copied()).collect::<BTreeSet<_>>(),
                )
            })
            .collect();
        let is_an_endpoint = |peer: &PortId| matches!(self.kind(peer.guid), Some(NodeKind::Adapter | NodeKind::Router));
        let endpoints: Vec<Vec<PortId>> =
            switches.iter().map(|&switch| peers(switch).filter(is_an_endpoint).collect()).collect();
        let leaves: Vec<usize> =
            (0..switches.len()).filter(|switch| !endpoints[*switch].is_empty() && !gone.contains(switch)).collect();

        let (mut unplaced, mut parts) = (leaves.clone(), Vec::<Vec<usize>>::new());
        while let Some(&first) = unplaced.first() {
            let hops = distances(&neighbours, first, &gone);
            parts.push(unplaced.extract_if(.., |leaf| hops[*leaf].is_some()).collect());
        }
        let part_count = parts.len();
        let largest = parts
            .into_iter()
            .max_by_key(|part| part.iter().map(|&leaf| endpoints[leaf].len()).sum::<usize>())
            .unwrap_or_default();
        let is_rerouted = |&&leaf: &&usize| {
            let is_behind = behind(&neighbours, &distances(&neighbours, leaf, &BTreeSet::new()), &gone);
            leaves.iter().any(|&other| is_behind[other])
        };
        let apart = (0..switches.len()).filter(|switch| largest.binary_search(switch).is_err());
        Outage {
            parts: part_count,
            apart: apart.flat_map(|switch| endpoints[switch].clone()).collect(),
            rerouted: largest.iter().filter(is_rerouted).flat_map(|&leaf| endpoints[leaf].clone()).collect(),
        }
    }
}
