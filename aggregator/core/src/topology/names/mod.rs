//! What each node is called, and which ones a name selects.

mod map;

use std::borrow::Cow;
use std::collections::HashMap;
use std::sync::OnceLock;

use ibscope_common::text::printable;
use ibscope_common::topology::{Node, NodeKind};
use ibscope_common::{Guid, PortId};
pub use map::NameMap;

use super::agents::Agents;
use super::links::Subnet;
use crate::model::{End, LinkId, natural_order};

const MAX_ADAPTERS_OF_A_HOST: usize = 32;

pub struct Naming {
    /// Unique, and safe to print.
    pub shown: String,
    /// The host that an adapter is in, as far as can be told.
    host: Option<String>,
    /// What else a selector may call it.
    pub aliases: Vec<String>,
}

#[derive(Default)]
pub struct Names {
    nodes: HashMap<Guid, Naming>,
    /// Each host's adapters, in order.
    hosts: HashMap<String, Vec<Guid>>,
    /// Made when a selector first needs it.
    index: OnceLock<HashMap<String, Vec<Guid>>>,
}

impl Names {
    pub fn of(subnet: &Subnet, agents: &Agents, map: &NameMap) -> Self {
        let mut names: HashMap<Guid, Naming> =
            subnet.nodes().iter().map(|(&guid, node)| (guid, name_node(guid, node, agents, map))).collect();
        let mut uses: HashMap<String, u32> = HashMap::new();
        for naming in names.values() {
            *uses.entry(naming.shown.clone()).or_default() += 1;
        }
        for (guid, naming) in names.iter_mut().filter(|(_, naming)| uses[&naming.shown] > 1) {
            naming.shown = format!("{} ({guid})", naming.shown);
        }
        let mut hosts: HashMap<String, Vec<Guid>> = HashMap::new();
        for (&guid, host) in subnet.nodes().keys().filter_map(|guid| Some((guid, names[guid].host.clone()?))) {
            hosts.entry(host).or_default().push(guid);
        }
        // So many adapters with one name have a factory description, not a host in common.
        hosts.retain(|_, adapters| adapters.len() <= MAX_ADAPTERS_OF_A_HOST);
        Self { nodes: names, hosts, index: OnceLock::new() }
    }

    /// By every name, in lower case.
    pub fn index(&self) -> &HashMap<String, Vec<Guid>> {
        self.index.get_or_init(|| {
            let mut index: HashMap<String, Vec<Guid>> = HashMap::new();
            for (guid, naming) in self.iter() {
                for name in naming.aliases.iter().chain([&naming.shown]) {
                    index.entry(name.to_lowercase()).or_default().push(guid);
                }
            }
            index
        })
    }

    pub fn iter(&self) -> impl Iterator<Item = (Guid, &Naming)> {
        self.nodes.iter().map(|(&guid, naming)| (guid, naming))
    }

    /// A node's name, and what else a selector may call it.
    pub fn all_of(&self, node: Guid) -> (String, Vec<String>) {
        (
            self.end(PortId::new(node, 0)).name,
            self.nodes.get(&node).map(|naming| naming.aliases.clone()).unwrap_or_default(),
        )
    }

    /// The name of an adapter's host, or else of the adapter.
    pub fn host(&self, adapter: Guid) -> String {
        let host = self.nodes.get(&adapter).and_then(|naming| naming.host.clone());
        host.filter(|host| self.hosts.contains_key(host)).unwrap_or_else(|| self.end(PortId::new(adapter, 0)).name)
    }

    /// In order, and never none: `adapter` is among them.
    pub fn adapters_of_host(&self, adapter: Guid) -> Vec<Guid> {
        let of_host = self.nodes.get(&adapter).and_then(|naming| self.hosts.get(naming.host.as_ref()?));
        of_host.cloned().unwrap_or_else(|| vec![adapter])
    }

    /// As in "leaf01/3 and node01 mlx5_0/1".
    pub fn joined(&self, ports: &[PortId]) -> String {
        ports.iter().map(|&port| self.end(port).to_string()).collect::<Vec<_>>().join(" and ")
    }

    /// A link's ends in the order in which they are shown.
    pub fn switch_first(&self, subnet: &Subnet, [one, other]: LinkId) -> [PortId; 2] {
        let kinds = subnet.kind(one.guid).cmp(&subnet.kind(other.guid));
        let names = || natural_order(&self.shown(one.guid), &self.shown(other.guid));
        if kinds.then_with(names).then(one.cmp(&other)).is_le() { [one, other] } else { [other, one] }
    }

    pub fn ends(&self, ports: &[PortId]) -> Vec<End> {
        ports.iter().map(|&port| self.end(port)).collect()
    }

    pub fn end(&self, port: PortId) -> End {
        End { guid: port.guid, port: port.port, name: self.shown(port.guid).into_owned() }
    }

    pub fn shown(&self, node: Guid) -> Cow<'_, str> {
        self.nodes.get(&node).map_or_else(|| node.to_string().into(), |naming| naming.shown.as_str().into())
    }
}

pub fn name_node(guid: Guid, node: &Node, agents: &Agents, map: &NameMap) -> Naming {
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
        // As in "node01 mlx5_0", unless the host has not replaced its adapter's factory description.
        NodeKind::Adapter if !name.ends_with("Mellanox Technologies") => Some(name.split(' ').next()?.to_owned()),
        NodeKind::Switch => bare_switch_name(name).map(str::to_owned),
        _ => None,
    };
    let shorter: Vec<String> = aliases.iter().filter_map(short).collect();
    let host = agent.map(|(host, _)| host).or(shorter.first().map(String::as_str));
    let host = host.filter(|&host| node.kind == NodeKind::Adapter && host != "localhost").map(str::to_owned);
    aliases.extend(host.as_ref().and_then(|host| Some(host.split_once('.')?.0.to_owned())));
    aliases.extend(shorter);
    Naming { shown, host, aliases }
}

/// As in "MF0;leaf01:MQM8700/U1".
pub fn bare_switch_name(name: &str) -> Option<&str> {
    Some(name.split_once(';')?.1.split_once(':')?.0)
}
