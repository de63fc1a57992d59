//! What each node is called, and which ones a name selects.

mod map;
mod matcher;
mod naming;

use std::borrow::Cow;
use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use ibscope_common::{Guid, PortId};
pub use map::NameMap;
pub use matcher::{Ambiguous, Candidate, Matcher};
pub use naming::{Naming, shorten_switch_names};

use super::agents::Agents;
use super::links::Subnet;
use crate::model::{End, LinkId, Location, natural_order, split_switch_name};

const MAX_ADAPTERS_OF_A_HOST: usize = 32;

#[derive(Clone, Default)]
pub struct Names {
    nodes: Arc<HashMap<Guid, Naming>>,
    /// Each host's adapters, in order.
    hosts: Arc<HashMap<String, Vec<Guid>>>,
    /// Made when a selector first needs it.
    matcher: Arc<OnceLock<Matcher<Guid>>>,
    /// From the cabling sheet. Port 0 has its node's rack and unit.
    pub(crate) locations: Arc<HashMap<PortId, Location>>,
}

/// Each host's adapters. A name that separate machines have, as from one image, is no host's.
fn group_by_host(subnet: &Subnet, agents: &Agents, names: &mut HashMap<Guid, Naming>) -> HashMap<String, Vec<Guid>> {
    let mut hosts: HashMap<String, Vec<Guid>> = HashMap::new();
    for (&guid, host) in subnet.nodes().keys().filter_map(|guid| Some((guid, names.get(guid)?.host.clone()?))) {
        hosts.entry(host).or_default().push(guid);
    }
    // One host has no two cards of one device name.
    let has_twins = |adapters: &[Guid]| {
        let described = adapters.iter().filter(|&&guid| {
            agents.owner(guid).is_none()
                && names[&guid].shown.contains(' ')
                && subnet.cabled_ports(guid).next().is_some()
        });
        let card = |guid: Guid| {
            subnet.node(guid).map(|node| node.system_guid).filter(|&system| system != Guid(0)).unwrap_or(guid)
        };
        let mut cards = HashMap::new();
        described
            .into_iter()
            .any(|&guid| cards.insert(&names[&guid].shown, card(guid)).is_some_and(|other| other != card(guid)))
    };
    let shared: Vec<Guid> = hosts
        .extract_if(|_, adapters| {
            adapters.len() > MAX_ADAPTERS_OF_A_HOST || (adapters.len() > 1 && has_twins(adapters))
        })
        .flat_map(|(_, adapters)| adapters)
        .collect();
    // An agent's name is vouched for by its certificate.
    for guid in shared.into_iter().filter(|&guid| agents.owner(guid).is_none()) {
        names.entry(guid).and_modify(Naming::drop_host);
    }
    hosts
}

fn add_guid(naming: &mut Naming, guid: Guid) {
    naming.short =
        split_switch_name(&naming.shown).filter(|_| naming.host.is_none()).map(|(bare, _)| format!("{bare} ({guid})"));
    naming.shown = format!("{} ({guid})", naming.shown);
}

impl Names {
    pub fn of(subnet: &Subnet, agents: &Agents, map: &NameMap) -> Self {
        let all = subnet.nodes().iter().map(|(&guid, node)| (guid, Naming::of(guid, node, agents, map)));
        let (replaced, mut names): (HashMap<Guid, Naming>, HashMap<Guid, Naming>) =
            all.partition(|&(guid, _)| subnet.successor(guid).is_some());
        let hosts = group_by_host(subnet, agents, &mut names);
        shorten_switch_names(names.values_mut());
        let uses = naming::count(names.values().map(|naming| naming.shown.clone()));
        for (&guid, naming) in names.iter_mut().filter(|(_, naming)| uses[&naming.shown] > 1) {
            add_guid(naming, guid);
        }
        // The name stays with the place.
        for (guid, mut naming) in replaced {
            add_guid(&mut naming, guid);
            names.insert(guid, Naming { host: None, aliases: Vec::new(), ..naming });
        }
        Self { nodes: Arc::new(names), hosts: Arc::new(hosts), ..Self::default() }
    }

    pub fn matcher(&self, subnet: &Subnet) -> &Matcher<Guid> {
        self.matcher.get_or_init(|| {
            Matcher::new(self.iter().map(|(id, naming)| Candidate {
                id,
                is_switch: subnet.is_switch(id),
                is_gone: subnet.cabled_ports(id).next().is_none(),
                names: naming.all(),
            }))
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
        self.known_host(adapter).map_or_else(|| self.shown(adapter).into_owned(), str::to_owned)
    }

    /// `None` if its name tells no host, as a factory's description does not.
    pub fn known_host(&self, adapter: Guid) -> Option<&str> {
        self.nodes.get(&adapter)?.host.as_deref().filter(|&host| self.hosts.contains_key(host))
    }

    /// What tells an adapter from the others of its host, as in `mlx5_0`.
    pub fn device(&self, adapter: Guid) -> String {
        self.shown(adapter).rsplit(' ').next().unwrap_or_default().to_owned()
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

    /// The ports that the cabling sheet gives a cable's label, each with that.
    pub fn cable_labels(&self) -> impl Iterator<Item = (PortId, &str)> {
        self.locations.iter().filter_map(|(&port, location)| Some((port, location.cable.as_deref()?)))
    }

    pub fn ends(&self, ports: &[PortId]) -> Vec<End> {
        ports.iter().map(|&port| self.end(port)).collect()
    }

    /// A node as a whole.
    pub fn node(&self, guid: Guid) -> End {
        self.end(PortId::new(guid, 0))
    }

    pub fn end(&self, port: PortId) -> End {
        let naming = self.nodes.get(&port.guid);
        let location = self.locations.get(&port).or_else(|| self.locations.get(&PortId::new(port.guid, 0)));
        End {
            guid: port.guid,
            port: port.port,
            name: self.shown(port.guid).into_owned(),
            short_name: naming.and_then(|naming| naming.short.clone()),
            label: naming.and_then(|naming| naming.front_panel.label(port.port)),
            location: location.cloned().map(Box::new),
        }
    }

    pub fn shown(&self, node: Guid) -> Cow<'_, str> {
        self.nodes.get(&node).map_or_else(|| node.to_string().into(), |naming| naming.shown.as_str().into())
    }
}
