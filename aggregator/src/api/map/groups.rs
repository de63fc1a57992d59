//! Which switches are drawn as one.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use ibscope_common::Guid;
use ibscope_core::model::{End, natural_order, split_switch_name};
use ibscope_core::monitor::Monitor;
use ibscope_core::topology::{SwitchTiers, hostlist};

/// Up to this many switches in a tier, each is a pod of its own.
const FEW_SWITCHES: usize = 16;
const MAX_PODS_OF_A_TIER: usize = 40;
/// As a group's name. A longer one is given by its first and its last switch.
const LONGEST_LIST: usize = 28;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum, serde::Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Grouping {
    #[default]
    Pod,
    Rack,
    Chassis,
}

/// Some switches of one tier, in the order of their names.
pub struct Members {
    pub tier: usize,
    /// Of their rack or their chassis.
    place: Option<String>,
    pub switches: Vec<End>,
}

impl Members {
    pub fn name(&self) -> String {
        match (&self.place, &self.switches[..]) {
            (Some(place), _) => place.clone(),
            (None, [only]) => only.node_name().to_owned(),
            (None, [first, .., last]) => {
                let list = hostlist::compress(self.switches.iter().map(|switch| switch.node_name().to_owned()));
                if list.len() <= LONGEST_LIST {
                    list
                } else {
                    format!("{} … {}", first.node_name(), last.node_name())
                }
            }
            (None, []) => String::new(),
        }
    }

    pub fn guids(&self) -> impl Iterator<Item = Guid> {
        self.switches.iter().map(|switch| switch.guid)
    }
}

#[derive(PartialEq, Eq, Hash)]
enum Key {
    Alone(Guid),
    Pod(Guid),
    Place(String),
}

pub struct Grouper<'a> {
    monitor: &'a Monitor,
    pub tiers: SwitchTiers,
    /// The rack or the chassis of each switch that has one.
    places: HashMap<Guid, String>,
}

/// A director's chips have one system GUID.
fn chassis(monitor: &Monitor, tiers: &SwitchTiers) -> HashMap<Guid, String> {
    let mut systems: BTreeMap<Guid, Vec<Guid>> = BTreeMap::new();
    for (&guid, node) in tiers.keys().filter_map(|guid| Some((guid, monitor.subnet().node(*guid)?))) {
        systems.entry(node.system_guid).or_default().push(guid);
    }
    let directors = systems.into_iter().filter(|(system, chips)| *system != Guid(0) && chips.len() > 1);
    let mut taken = BTreeSet::new();
    let named = directors.flat_map(|(system, chips)| {
        let first = monitor.names().shown(chips[0]);
        let name = split_switch_name(&first).map(|(bare, _)| bare.to_owned()).filter(|name| taken.insert(name.clone()));
        let name = name.unwrap_or_else(|| system.to_string());
        chips.into_iter().map(move |chip| (chip, format!("chassis {name}")))
    });
    named.collect()
}

fn places(monitor: &Monitor, tiers: &SwitchTiers, grouping: Grouping) -> HashMap<Guid, String> {
    let rack = |&guid: &Guid| Some((guid, format!("rack {}", monitor.names().node(guid).location?.rack?)));
    match grouping {
        Grouping::Pod => HashMap::new(),
        Grouping::Rack => tiers.keys().filter_map(rack).collect(),
        Grouping::Chassis => chassis(monitor, tiers),
    }
}

impl<'a> Grouper<'a> {
    pub fn new(monitor: &'a Monitor, grouping: Grouping) -> Self {
        let tiers = monitor.subnet().switch_tiers();
        Self { monitor, places: places(monitor, &tiers, grouping), tiers }
    }

    /// Whether any switch is known to be in a rack, or in a chassis. All are in pods.
    pub fn can_group_by(&self, grouping: Grouping) -> bool {
        grouping == Grouping::Pod || !places(self.monitor, &self.tiers, grouping).is_empty()
    }

    /// From the lowest tier. Each of `alone` is a group of its own, and what has no rack or chassis goes by its pod.
    pub fn group(&self, shown: &BTreeSet<Guid>, alone: &BTreeSet<Guid>) -> Vec<Members> {
        let mut tiers: BTreeMap<usize, Vec<End>> = BTreeMap::new();
        for &guid in shown {
            tiers.entry(self.tiers[&guid].tier).or_default().push(self.monitor.names().node(guid));
        }
        let (mut groups, mut indices) = (Vec::new(), HashMap::<Guid, usize>::new());
        for (tier, switches) in tiers {
            let mut of_tier = self.group_tier(tier, switches, alone);
            // Each stands beside those that it is cabled to, so that few lines cross.
            of_tier.sort_by_cached_key(|group| {
                let below =
                    group.guids().flat_map(|own| &self.tiers[&own].neighbours).filter_map(|next| indices.get(next));
                let (sum, count) = below.fold((0, 0), |(sum, count), index| (sum + index, count + 1));
                sum / count.max(1)
            });
            if self.places.is_empty() && !of_tier.iter().flat_map(Members::guids).any(|guid| alone.contains(&guid)) {
                of_tier = merged(of_tier);
            }
            for group in of_tier {
                indices.extend(group.guids().map(|guid| (guid, groups.len())));
                groups.push(group);
            }
        }
        groups
    }

    fn group_tier(&self, tier: usize, mut switches: Vec<End>, alone: &BTreeSet<Guid>) -> Vec<Members> {
        switches.sort_by(|one, other| natural_order(&one.name, &other.name));
        let are_few = switches.iter().filter(|own| !self.places.contains_key(&own.guid)).count() <= FEW_SWITCHES;
        let (mut indices, mut groups) = (HashMap::new(), Vec::new());
        for switch in switches {
            let place = self.places.get(&switch.guid).filter(|_| !alone.contains(&switch.guid)).cloned();
            let key = match &place {
                Some(place) => Key::Place(place.clone()),
                None if are_few || alone.contains(&switch.guid) => Key::Alone(switch.guid),
                None => Key::Pod(self.tiers[&switch.guid].family),
            };
            let index = *indices.entry(key).or_insert(groups.len());
            if index == groups.len() {
                groups.push(Members { tier, place, switches: Vec::new() });
            }
            groups[index].switches.push(switch);
        }
        groups
    }
}

/// Too many pods are joined with those next to them.
fn merged(mut pods: Vec<Members>) -> Vec<Members> {
    let in_each = pods.len().div_ceil(MAX_PODS_OF_A_TIER);
    let join = |some: &mut [Members]| Members {
        tier: some[0].tier,
        place: None,
        switches: some.iter_mut().flat_map(|pod| std::mem::take(&mut pod.switches)).collect(),
    };
    pods.chunks_mut(in_each).map(join).collect()
}
