//! The switches by tier, in few enough groups to be drawn.

mod groups;

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashMap};

use axum::http::StatusCode;
use clap::ValueEnum;
pub use groups::Grouping;
use groups::{Grouper, Members};
use ibscope_common::{Guid, PortId};
use ibscope_core::model::{End, LinkId, split_switch_name};
use ibscope_core::monitor::Monitor;
use serde::Serialize;
use utoipa::ToSchema;

use super::condition::{Condition, Conditions};
use super::links::{self, LinkView};
use super::{Failure, Parameters};
use crate::daemon::Shared;

#[derive(Debug, Serialize, ToSchema)]
pub struct FabricMap {
    /// From the lowest tier, in the order in which to draw them.
    pub groups: Vec<Group>,
    pub bundles: Vec<Bundle>,
    /// The name of the group that `open` has opened.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub opened: Option<String>,
    /// Those that tell something of this fabric.
    #[serde(skip)]
    pub groupings: Vec<Grouping>,
}

#[derive(Debug, Serialize, ToSchema)]
pub struct Group {
    /// 1 for leaves.
    pub tier: usize,
    /// Of its rack or its chassis, or else made of its switches' names.
    pub name: String,
    pub switches: Vec<MapSwitch>,
}

impl Group {
    /// A link inside the group counts twice.
    pub fn condition(&self) -> Condition {
        let mut whole = Condition::default();
        self.switches.iter().for_each(|switch| whole.add(switch.condition));
        whole
    }
}

#[derive(Debug, Serialize, ToSchema)]
pub struct MapSwitch {
    pub guid: Guid,
    pub name: String,
    /// Without what the vendor puts around it. The chips of a director all have the same.
    pub short_name: String,
    /// What the commands call it.
    #[serde(skip)]
    pub title: String,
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
    #[serde(skip)]
    pub links: Vec<LinkId>,
}

/// The switches that `select` names, or that have the hosts that it names.
fn selected(monitor: &Monitor, grouper: &Grouper, parameters: &Parameters) -> Result<BTreeSet<Guid>, Failure> {
    let (subnet, selection) = (monitor.subnet(), parameters.selection(monitor)?);
    let hosts = selection.named().filter(|&(guid, _)| !subnet.is_switch(guid));
    let leaves: BTreeSet<Guid> =
        hosts.flat_map(|(guid, _)| subnet.cabled_ports(guid)).map(|(_, peer)| peer.guid).collect();
    let is_selected = |guid: &Guid| selection.contains(PortId::new(*guid, 0)) || leaves.contains(guid);
    Ok(grouper.tiers.keys().copied().filter(is_selected).collect())
}

/// The group of the whole map that has this switch.
fn group_of(grouper: &Grouper, switch: Guid) -> Result<Members, Failure> {
    let all = grouper.group(&grouper.tiers.keys().copied().collect(), &BTreeSet::new());
    let found = all.into_iter().find(|group| group.guids().any(|guid| guid == switch));
    found.ok_or_else(|| Failure(StatusCode::NOT_FOUND, format!("no switch has the GUID {switch}")))
}

/// With `select` or `open`, only those switches and the switches next to them.
pub fn map(shared: &Shared, parameters: &Parameters) -> Result<FabricMap, Failure> {
    let (monitor, grouping) = (shared.monitor(), parameters.one("group", |typed| Grouping::from_str(typed, true))?);
    let grouper = Grouper::new(&monitor, grouping.unwrap_or_default());
    let opened = parameters.one("open", str::parse)?.map(|switch| group_of(&grouper, switch)).transpose()?;
    let alone: BTreeSet<Guid> = opened.iter().flat_map(Members::guids).collect();
    let chosen = if opened.is_some() { alone.clone() } else { selected(&monitor, &grouper, parameters)? };
    let shown = chosen.iter().flat_map(|guid| grouper.tiers[guid].neighbours.iter().chain([guid])).copied().collect();

    let switch = |end: &End| MapSwitch {
        guid: end.guid,
        name: end.name.clone(),
        short_name: split_switch_name(&end.name).map_or(&end.name[..], |(bare, _)| bare).to_owned(),
        title: end.node_name().to_owned(),
        hosts: grouper.tiers[&end.guid].hosts,
        condition: Condition::default(),
    };
    let group = |members: Members| Group {
        tier: members.tier,
        name: members.name(),
        switches: members.switches.iter().map(switch).collect(),
    };
    let mut groups: Vec<Group> = grouper.group(&shown, &alone).into_iter().map(group).collect();
    let bundles = add_links(&monitor, &Conditions::new(&monitor, shared.clock.now()), &mut groups);
    let groupings = Grouping::value_variants().iter().copied().filter(|&one| grouper.can_group_by(one)).collect();
    Ok(FabricMap { groups, bundles, opened: opened.as_ref().map(Members::name), groupings })
}

/// Gives each switch the condition of its links and its hosts, and returns the links between the groups.
fn add_links(monitor: &Monitor, conditions: &Conditions, groups: &mut [Group]) -> Vec<Bundle> {
    let (subnet, mut places, mut bundles) = (monitor.subnet(), HashMap::new(), BTreeMap::new());
    for (index, group) in groups.iter_mut().enumerate() {
        places.extend(group.switches.iter().enumerate().map(|(place, switch)| (switch.guid, [index, place])));
        group.switches.iter_mut().for_each(|switch| switch.condition = conditions.of_node(switch.guid));
    }
    for (&id, _) in subnet.links().iter().filter(|(_, link)| !link.retired) {
        let ends = id.map(|end| places.get(&end.guid));
        if ends == [None, None] {
            continue;
        }
        let condition = conditions.of_link(id);
        for (own, &[group, place]) in (0..2).filter_map(|end| Some((end, ends[end]?))) {
            let switch = &mut groups[group].switches[place].condition;
            switch.add(condition);
            if !subnet.is_switch(id[1 - own].guid) {
                switch.add(conditions.of_port(PortId::new(id[1 - own].guid, 0)));
            }
        }
        if let [Some(&[one, _]), Some(&[other, _])] = ends
            && one != other
        {
            let groups = [one.min(other), one.max(other)];
            let empty = Bundle { groups, condition: Condition::default(), links: Vec::new() };
            let bundle = bundles.entry(groups).or_insert(empty);
            bundle.condition.add(condition);
            bundle.links.push(id);
        }
    }
    bundles.into_values().collect()
}

/// The worst first.
pub fn links_of(shared: &Shared, bundle: &Bundle, limit: usize) -> Vec<LinkView> {
    let (monitor, now) = (shared.monitor(), shared.clock.now());
    let (conditions, mut ids) = (Conditions::new(&monitor, now), bundle.links.clone());
    ids.sort_by_cached_key(|&id| {
        let Condition { severity, silenced, links_down, links_unread, .. } = conditions.of_link(id);
        Reverse((severity, silenced, links_down, links_unread))
    });
    ids.into_iter().take(limit).filter_map(|id| links::at(&monitor, monitor.switch_first(id)[0], now)).collect()
}
