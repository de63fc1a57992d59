//! Leaves that have fewer uplinks than the others of their pod, or many more hosts for them.

use std::collections::BTreeMap;

use ibscope_common::{Guid, PortId};

use super::finding::RoutingFinding;
use crate::model::{ProblemKind, counted};
use crate::topology::{Names, Subnet};

/// Against the median leaf of its pod. What all leaves have is the fabric's design.
const MORE_OVERSUBSCRIBED: f64 = 1.5;

#[derive(Clone, Copy, Default)]
pub struct Leaf {
    guid: Guid,
    /// Its pod, and its chip.
    like: (Guid, u16),
    hosts: usize,
    uplinks_cabled: usize,
    uplinks_up: usize,
    /// Bits a second: of the hosts, of the uplinks that are up, and of all uplinks at their best.
    host_rate: u64,
    uplink_rate: u64,
    cabled_uplink_rate: u64,
}

impl Leaf {
    pub fn oversubscription(&self) -> Option<f64> {
        (self.uplink_rate > 0).then(|| self.host_rate as f64 / self.uplink_rate as f64)
    }
}

/// Those that can be reached, and have a tier above them.
pub fn leaves(subnet: &Subnet) -> Vec<Leaf> {
    let tiers = subnet.switch_tiers();
    let leaf = |guid: Guid| {
        let mut leaf = Leaf { guid, like: (tiers[&guid].family, subnet.node(guid)?.device_id), ..Leaf::default() };
        for (own, peer) in subnet.cabled_ports(guid).filter(|&(own, peer)| !subnet.is_internal([own, peer])) {
            let link = subnet.link_at(own)?;
            let [rate, best] =
                [link.rate, link.best.or(link.rate)].map(|rate| rate.map_or(0, |rate| rate.bits_per_second()));
            match tiers.get(&peer.guid) {
                None => {
                    leaf.hosts += 1;
                    leaf.host_rate += rate;
                }
                Some(above) if above.tier > 1 => {
                    leaf.uplinks_cabled += 1;
                    leaf.cabled_uplink_rate += best;
                    leaf.uplinks_up += usize::from(link.up);
                    leaf.uplink_rate += if link.up { rate } else { 0 };
                }
                Some(_) => {}
            }
        }
        (leaf.uplinks_cabled > 0 && subnet.is_reachable(PortId::new(guid, 0))).then_some(leaf)
    };
    tiers.iter().filter(|(_, switch)| switch.tier == 1).filter_map(|(&guid, _)| leaf(guid)).collect()
}

pub fn findings(leaves: &[Leaf], names: &Names) -> Vec<RoutingFinding> {
    let mut pods: BTreeMap<(Guid, u16), Vec<Leaf>> = BTreeMap::new();
    for &leaf in leaves {
        pods.entry(leaf.like).or_default().push(leaf);
    }
    let of_pod = |pod: &Vec<Leaf>| {
        let usual = Usual::of(pod);
        let finding = |leaf: &Leaf| usual.few_uplinks(leaf, names).or_else(|| usual.oversubscribed(leaf, names));
        pod.iter().filter_map(finding).collect::<Vec<_>>()
    };
    pods.values().flat_map(of_pod).collect()
}

/// The middle values of a pod's leaves.
struct Usual {
    uplinks: usize,
    /// How many leaves have just so many. It is 0 unless half of them do.
    leaves: usize,
    hosts: usize,
    oversubscription: f64,
}

impl Usual {
    fn of(pod: &[Leaf]) -> Self {
        let sorted = |value: fn(&Leaf) -> f64| {
            let mut values: Vec<f64> = pod.iter().map(value).collect();
            values.sort_by(f64::total_cmp);
            values
        };
        let uplinks = sorted(|leaf| leaf.uplinks_cabled as f64)[pod.len() / 2] as usize;
        let leaves = pod.iter().filter(|leaf| leaf.uplinks_cabled == uplinks).count();
        Self {
            uplinks,
            leaves: if 2 * leaves >= pod.len() { leaves } else { 0 },
            hosts: sorted(|leaf| leaf.hosts as f64)[pod.len() / 2] as usize,
            oversubscription: sorted(|leaf| leaf.oversubscription().unwrap_or(f64::MAX))[(pod.len() - 1) / 2],
        }
    }

    fn few_uplinks(&self, leaf: &Leaf, names: &Names) -> Option<RoutingFinding> {
        // A leaf for a few servers is often given only a few uplinks.
        let is_small =
            2 * leaf.uplinks_cabled <= self.uplinks && leaf.hosts * self.uplinks <= self.hosts * leaf.uplinks_cabled;
        if self.leaves == 0 || leaf.uplinks_up >= self.uplinks || is_small {
            return None;
        }
        let switch = PortId::new(leaf.guid, 0);
        let down = match leaf.uplinks_cabled - leaf.uplinks_up {
            0 => String::new(),
            down => format!(" up and {down} down"),
        };
        let (has, usual) = (counted(leaf.uplinks_up, "uplink"), self.uplinks);
        let summary = format!("{} has {has}{down}, where most leaves of its pod have {usual}", names.end(switch));
        let is_explained = leaf.uplinks_cabled >= self.uplinks;
        Some(RoutingFinding { is_explained, ..RoutingFinding::new(ProblemKind::FewUplinks, vec![switch], summary) })
    }

    fn oversubscribed(&self, leaf: &Leaf, names: &Names) -> Option<RoutingFinding> {
        let limit = MORE_OVERSUBSCRIBED * self.oversubscription.max(1.0);
        let (switch, ratio) = (PortId::new(leaf.guid, 0), leaf.oversubscription().filter(|&ratio| ratio >= limit)?);
        let (name, usual) = (names.end(switch), self.oversubscription);
        let summary =
            format!("{name} is oversubscribed {ratio:.1} to 1, and the median leaf of its pod {usual:.1} to 1");
        let is_explained = (leaf.host_rate as f64) < limit * leaf.cabled_uplink_rate as f64;
        Some(RoutingFinding { is_explained, ..RoutingFinding::new(ProblemKind::Oversubscribed, vec![switch], summary) })
    }
}
