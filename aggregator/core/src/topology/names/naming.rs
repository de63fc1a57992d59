//! The names of one node, from the name map, its agent and its description.

use std::collections::HashMap;
use std::hash::Hash;

use ibscope_common::Guid;
use ibscope_common::text::printable;
use ibscope_common::topology::{Node, NodeKind};

use super::map::NameMap;
use crate::model::{FrontPanel, split_switch_name};
use crate::topology::agents::Agents;

/// The first words of descriptions that a vendor, or a host with no name yet, has left.
const NO_HOSTS: [&str; 9] =
    ["localhost", "(none)", "unknown", "mellanox", "nvidia", "qlogic", "intel", "voltaire", "infinipath"];

#[derive(Clone, Debug, Default)]
pub struct Naming {
    /// Safe to print.
    pub shown: String,
    pub short: Option<String>,
    /// The host that an adapter is in, as far as can be told.
    pub(super) host: Option<String>,
    /// What else a selector may call it.
    pub aliases: Vec<String>,
    pub front_panel: FrontPanel,
}

/// As in "node01 mlx5_0", unless the host has not replaced its adapter's factory description.
fn host_in(description: &str) -> Option<&str> {
    let host = description.split(' ').next()?;
    let is_generic =
        NO_HOSTS.iter().any(|generic| host.split('.').next().is_some_and(|short| short.eq_ignore_ascii_case(generic)));
    (!is_generic && host.contains(char::is_alphanumeric) && !description.ends_with("Mellanox Technologies"))
        .then_some(host)
}

impl Naming {
    pub fn of(guid: Guid, node: &Node, agents: &Agents, map: &NameMap) -> Self {
        let agent = agents.owner(guid);
        let by_agent = agent.map(|(host, agent)| match agent.inventory.iter().find(|port| port.id.guid == guid) {
            Some(port) => format!("{host} {}", port.device),
            None => host.to_owned(),
        });
        let described = Some(printable(&node.description)).filter(|text| !text.is_empty());
        let mut aliases: Vec<String> =
            [map.get(guid).map(str::to_owned), by_agent, described].into_iter().flatten().collect();
        let shown = aliases.first().cloned().unwrap_or_else(|| guid.to_string());
        let short = |name: &String| match node.kind {
            NodeKind::Adapter => host_in(name).map(str::to_owned),
            NodeKind::Switch => split_switch_name(name).map(|(bare, _)| bare.to_owned()),
            _ => None,
        };
        let shorter: Vec<String> = aliases.iter().filter_map(short).collect();
        let host = agent.map(|(host, _)| host).or(shorter.first().map(String::as_str));
        let host = host.filter(|&host| node.kind == NodeKind::Adapter && host != "localhost").map(str::to_owned);
        aliases.extend(host.as_ref().and_then(|host| Some(host.split_once('.')?.0.to_owned())));
        aliases.extend(shorter);
        Self { shown, short: None, host, aliases, front_panel: FrontPanel::of(node) }
    }

    pub fn bare(shown: String) -> Self {
        Self { shown, ..Self::default() }
    }

    pub fn with_aliases(shown: String, aliases: Vec<String>, node: &Node) -> Self {
        Self { aliases, front_panel: FrontPanel::of(node), ..Self::bare(shown) }
    }

    /// Its host's name has turned out to be one that separate machines share.
    pub(super) fn drop_host(&mut self) {
        let Some(host) = self.host.take() else { return };
        let short = host.split('.').next().unwrap_or_default();
        self.aliases.retain(|alias| *alias != host && alias != short);
    }

    pub fn all(&self) -> Vec<&str> {
        self.aliases.iter().chain([&self.shown]).chain(&self.short).map(String::as_str).collect()
    }
}

/// Gives each switch the shortest name that no other node has.
pub fn shorten_switch_names<'a>(namings: impl IntoIterator<Item = &'a mut Naming>) {
    let namings: Vec<&mut Naming> = namings.into_iter().collect();
    let own = |naming: &Naming| {
        naming.aliases.iter().map(|alias| alias.to_lowercase()).collect::<std::collections::BTreeSet<_>>()
    };
    if !namings.iter().any(|naming| naming.shown.contains(';')) {
        return;
    }
    let uses = count(namings.iter().flat_map(|naming| own(naming)));
    let with_chip = |naming: &Naming| split_switch_name(&naming.shown).map(|(bare, chip)| format!("{bare}/{chip}"));
    let uses_with_chip = count(namings.iter().filter_map(|naming| Some(with_chip(naming)?.to_lowercase())));
    for naming in namings {
        let Some((bare, _)) =
            split_switch_name(&naming.shown).filter(|&(bare, _)| naming.aliases.iter().any(|alias| alias == bare))
        else {
            continue;
        };
        naming.short = match uses.get(&bare.to_lowercase()) {
            Some(1) => Some(bare.to_owned()),
            _ => with_chip(naming).filter(|name| uses_with_chip.get(&name.to_lowercase()) == Some(&1)),
        };
    }
}

pub(super) fn count<T: Eq + Hash>(items: impl Iterator<Item = T>) -> HashMap<T, u32> {
    let mut counts = HashMap::new();
    for item in items {
        *counts.entry(item).or_default() += 1;
    }
    counts
}
