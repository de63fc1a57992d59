//! The switches by tier, in few enough groups to be drawn.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use ibscope_common::{Guid, PortId};
use ibscope_core::model::{Severity, natural_order, split_switch_name};
use ibscope_core::monitor::Monitor;
use serde::Serialize;
use utoipa::ToSchema;

use super::usage::rounded_share;
use super::{Failure, Parameters};
use crate::daemon::Shared;

/// Up to this many switches in a tier, each is a group of its own.
const FEW_SWITCHES: usize = 16;
const MAX_GROUPS_OF_A_TIER: usize = 40;

#[derive(Debug, Serialize, ToSchema)]
pub struct FabricMap {
    /// From the lowest tier, and from the left.
    pub groups: Vec<Group>,
    pub bundles: Vec<Bundle>,
}

#[derive(Debug, Serialize, ToSchema)]
pub struct Group {
    /// 1 for leaves.
    pub tier: usize,
    pub switches: Vec<MapSwitch>,
}

#[derive(Debug, Serialize, ToSchema)]
pub struct MapSwitch {
    pub guid: Guid,
    pub name: String,
    /// Without what the vendor puts around it.
    pub short_name: String,
    pub hosts: usize,
    #[serde(flatten)]
    pub condition: Condition,
}

/// All links between two groups.
#[derive(Debug, Serialize, ToSchema)]
pub struct Bundle {
    /// Their places in `groups`.
    pub groups: [usize; 2],
    #[serde(flatten)]
    pub condition: Condition,
}

/// Of some links together.
#[derive(Clone, Copy, Debug, Default, Serialize, ToSchema)]
pub struct Condition {
    pub links: usize,
    /// Of their worst problem that is not silenced.
    pub severity: Option<Severity>,
    /// Of the fullest.
    pub utilisation: Option<f64>,
}

impl Condition {
    fn add(&mut self, other: Self) {
        self.links += other.links;
        self.severity = self.severity.max(other.severity);
        self.utilisation = self.utilisation.into_iter().chain(other.utilisation).reduce(f64::max);
    }
}

/// With `select`, only those switches, or those of the selected hosts, and the switches next to them.
pub fn map(shared: &Shared, parameters: &Parameters) -> Result<FabricMap, Failure> {
    let (monitor, now) = (shared.monitor(), shared.clock.now());
    let (subnet, selection) = (monitor.subnet(), parameters.selection(&monitor)?);
    let switch_tiers = subnet.switch_tiers();
    let behind =
        selection.named().filter(|&(guid, _)| !subnet.is_switch(guid)).flat_map(|(guid, _)| subnet.cabled_ports(guid));
    let behind: BTreeSet<Guid> = behind.map(|(_, peer)| peer.guid).collect();
    let chosen =
        switch_tiers.iter().filter(|(guid, _)| selection.contains(PortId::new(**guid, 0)) || behind.contains(guid));
    let shown: BTreeSet<Guid> = chosen.flat_map(|(guid, own)| own.neighbours.iter().chain([guid])).copied().collect();

    let mut tiers: BTreeMap<usize, Vec<MapSwitch>> = BTreeMap::new();
    for guid in shown {
        let (name, own) = (monitor.names().end(PortId::new(guid, 0)).name, &switch_tiers[&guid]);
        let short_name = split_switch_name(&name).map_or(&name[..], |(bare, _)| bare).to_owned();
        tiers.entry(own.tier).or_default().push(MapSwitch {
            guid,
            name,
            short_name,
            hosts: own.hosts,
            condition: Condition::default(),
        });
    }
    let (mut groups, mut places) = (Vec::<Group>::new(), HashMap::<Guid, [usize; 2]>::new());
    for (tier, switches) in tiers {
        let mut families = into_families(switches, |guid| switch_tiers[&guid].family);
        // Each stands over those that it is cabled to, so that few lines cross.
        families.sort_by_cached_key(|family| {
            let below =
                family.iter().flat_map(|own| &switch_tiers[&own.guid].neighbours).filter_map(|next| places.get(next));
            let (sum, count) = below.fold((0, 0), |(sum, count), place| (sum + place[0], count + 1));
            sum / count.max(1)
        });
        let merged = families.len().div_ceil(MAX_GROUPS_OF_A_TIER);
        for some in families.chunks_mut(merged) {
            let switches: Vec<MapSwitch> = some.iter_mut().flat_map(std::mem::take).collect();
            places.extend(switches.iter().enumerate().map(|(place, own)| (own.guid, [groups.len(), place])));
            groups.push(Group { tier, switches });
        }
    }

    let (severities, mut bundles) = (severities(&monitor), BTreeMap::<[usize; 2], Condition>::new());
    for (&id, link) in subnet.links().iter().filter(|(_, link)| !link.retired) {
        let severity = |port| severities.get(&port).copied();
        let of_whole = |end: PortId| severity(PortId::new(end.guid, 0));
        let ends = id.map(|end| places.get(&end.guid));
        let utilisation = monitor.utilisation(id, link, now).and_then(rounded_share);
        let condition = Condition { links: 1, severity: severity(id[0]).max(severity(id[1])), utilisation };
        for (own, &[group, place]) in (0..2).filter_map(|end| Some((end, ends[end]?))) {
            let of_host = of_whole(id[1 - own]).filter(|_| !subnet.is_switch(id[1 - own].guid));
            let severity = condition.severity.max(of_whole(id[own])).max(of_host);
            groups[group].switches[place].condition.add(Condition { severity, ..condition });
        }
        if let [Some(&[one, _]), Some(&[other, _])] = ends
            && one != other
        {
            bundles.entry([one.min(other), one.max(other)]).or_default().add(condition);
        }
    }
    Ok(FabricMap {
        groups,
        bundles: bundles.into_iter().map(|(groups, condition)| Bundle { groups, condition }).collect(),
    })
}

/// All in the order of their names.
fn into_families(mut switches: Vec<MapSwitch>, family: impl Fn(Guid) -> Guid) -> Vec<Vec<MapSwitch>> {
    switches.sort_by(|one, other| natural_order(&one.name, &other.name));
    let (are_few, mut places, mut families) = (switches.len() <= FEW_SWITCHES, HashMap::new(), Vec::new());
    for switch in switches {
        let place = *places.entry(if are_few { switch.guid } else { family(switch.guid) }).or_insert(families.len());
        families.resize_with(families.len().max(place + 1), Vec::new);
        families[place].push(switch);
    }
    families
}

fn severities(monitor: &Monitor) -> HashMap<PortId, Severity> {
    let heard = monitor.problems().ranked().into_iter().filter(|problem| problem.silenced.is_none());
    let mut worst = HashMap::new();
    for (end, severity) in heard.flat_map(|problem| problem.ends.iter().map(|end| (end.id(), problem.severity))) {
        worst.insert(end, severity.max(worst.get(&end).copied().unwrap_or_default()));
    }
    worst
}
