//! Which switches are leaves, spines and cores, and which belong together, from the cabling alone.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use ibscope_common::Guid;
use ibscope_common::topology::NodeKind;

use super::Subnet;

#[derive(Default)]
pub struct SwitchTier {
    /// 1 for a leaf.
    pub tier: usize,
    /// The same for the switches of a tier that are cabled into one pod, or one plane of the core.
    pub family: Guid,
    pub hosts: usize,
    pub neighbours: BTreeSet<Guid>,
    trunks: usize,
}

pub type SwitchTiers = BTreeMap<Guid, SwitchTier>;

impl Subnet {
    /// Links that are down count too, so that a fault moves nothing.
    pub fn switch_tiers(&self) -> SwitchTiers {
        let mut all = SwitchTiers::new();
        for (&[one, other], _) in self.links.iter().filter(|(_, link)| !link.retired) {
            let ends = [one.guid, other.guid].map(|guid| (guid, self.kind(guid)));
            for [(near, _), (far, kind)] in
                [ends, [ends[1], ends[0]]].into_iter().filter(|ends| ends[0].1 == Some(NodeKind::Switch))
            {
                let own = all.entry(near).or_default();
                own.hosts += usize::from(matches!(kind, Some(NodeKind::Adapter | NodeKind::Router)));
                if kind == Some(NodeKind::Switch) && far != near {
                    own.trunks += 1;
                    own.neighbours.insert(far);
                }
            }
        }
        assign_tiers(&mut all);
        assign_families(&mut all);
        all
    }
}

/// A spine may have a few hosts, and so may a leaf. The full leaves are therefore found first.
fn assign_tiers(all: &mut SwitchTiers) {
    let leaves = |all: &SwitchTiers, is_leaf: &dyn Fn(&SwitchTier) -> bool| -> Vec<Guid> {
        all.iter().filter(|(_, own)| is_leaf(own)).map(|(&guid, _)| guid).collect()
    };
    let full = leaves(all, &|own| own.hosts * 3 >= own.trunks.max(1));
    spread(all, if full.is_empty() { leaves(all, &|own| own.hosts > 0) } else { full });
    // Any other leaf has the spines of a full one, where a core has a few in each pod.
    // One in a pod with no full leaf is found beyond the cores and its own spines.
    let is_leaf = |own: &SwitchTier| {
        let nearby = own.neighbours.first().into_iter().flat_map(|spine| &all[spine].neighbours);
        let is_twin = |other: &SwitchTier| other.tier == 1 && own.neighbours.is_subset(&other.neighbours);
        own.tier == 1
            || (own.tier > 4 && own.hosts > 0)
            || (own.tier == 3 && nearby.map(|other| &all[other]).any(is_twin))
    };
    spread(all, leaves(all, &is_leaf));
}

fn spread(all: &mut SwitchTiers, leaves: Vec<Guid>) {
    let mut tiers: BTreeMap<Guid, usize> = leaves.iter().map(|&leaf| (leaf, 1)).collect();
    let mut pending = VecDeque::from(leaves);
    while let Some(switch) = pending.pop_front() {
        let above = tiers[&switch] + 1;
        for &next in &all[&switch].neighbours {
            tiers.entry(next).or_insert_with(|| {
                pending.push_back(next);
                above
            });
        }
    }
    for (guid, own) in all.iter_mut() {
        own.tier = tiers.get(guid).copied().unwrap_or(1);
    }
}

/// A family is what hangs together through the tier below, or for leaves through the one above.
fn assign_families(all: &mut SwitchTiers) {
    let mut families: BTreeMap<(usize, Guid), Guid> = BTreeMap::new();
    for (&first, own) in all.iter() {
        let (upper, mut pending) = (own.tier.max(2), vec![first]);
        while let Some(switch) = pending.pop() {
            if (upper - 1..=upper).contains(&all[&switch].tier) && !families.contains_key(&(upper, switch)) {
                families.insert((upper, switch), first);
                pending.extend(&all[&switch].neighbours);
            }
        }
    }
    for (&guid, own) in all.iter_mut() {
        own.family = families[&(own.tier.max(2), guid)];
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Two pods of two leaves and two spines, and a core for each spine of a pod.
    #[test]
    fn a_leaf_with_one_host_is_no_core_and_a_core_with_one_is_no_leaf() {
        let cables = [[11, 21], [11, 22], [12, 21], [12, 22], [13, 23], [13, 24], [14, 23], [14, 24]];
        let mut all = SwitchTiers::new();
        for [one, other] in cables.into_iter().chain([[21, 31], [23, 31], [22, 32], [24, 32]]) {
            for (near, far) in [(one, other), (other, one)] {
                let hosts = [(11, 20), (12, 1), (13, 20), (14, 20), (31, 1)].into_iter().find(|own| own.0 == near);
                let own = all.entry(Guid(near)).or_default();
                own.hosts = hosts.map_or(0, |own| own.1);
                own.trunks = 20;
                own.neighbours.insert(Guid(far));
            }
        }
        assign_tiers(&mut all);
        assign_families(&mut all);
        assert!(all.iter().all(|(guid, own)| own.tier as u64 == guid.0 / 10));
        let families: Vec<u64> = all.values().map(|own| own.family.0).collect();
        assert_eq!(families, [11, 11, 13, 13, 11, 11, 13, 13, 31, 32]);
    }
}
