//! Which ports a user means: a name, glob, host list, GUID, `lid:N` or address, with `/PORT`.

mod resolver;

use resolver::Resolver;
pub use resolver::{SelectorError, lid_in};

use std::collections::BTreeSet;
use std::net::IpAddr;

use ibscope_common::text::nearest;
use ibscope_common::{Guid, PortId};

use super::agents::Agents;
use super::hostlist;
use super::links::Subnet;
use super::names::Names;
use crate::model::{End, Problem};

/// `None` selects everything.
#[derive(Clone, Debug, Default, serde::Serialize, serde::Deserialize, PartialEq, Eq)]
pub struct Selection(pub(crate) Option<BTreeSet<(Guid, Option<u8>)>>);

impl Selection {
    pub fn resolve(
        selectors: &[String],
        subnet: &Subnet,
        names: &Names,
        agents: &Agents,
    ) -> Result<Self, SelectorError> {
        Ok(Self::resolve_with_unmatched(selectors, subnet, names, agents)?.0)
    }

    /// With the hosts and ports of its lists that match nothing. A selector that matches nothing at all is an error.
    pub fn resolve_with_unmatched(
        selectors: &[String],
        subnet: &Subnet,
        names: &Names,
        agents: &Agents,
    ) -> Result<(Self, Vec<String>), SelectorError> {
        Self::resolve_by(Resolver::new(subnet, names, agents), selectors, names)
    }

    fn resolve_by(
        mut resolver: Resolver,
        selectors: &[String],
        names: &Names,
    ) -> Result<(Self, Vec<String>), SelectorError> {
        if selectors.is_empty() {
            return Ok((Self(None), Vec::new()));
        }
        let mut selected = BTreeSet::new();
        for typed in selectors {
            let found = resolver.selector(typed.trim())?;
            if found.is_empty() {
                let shortest = names.iter().filter_map(|(_, naming)| naming.aliases.last());
                let candidates = shortest.chain(names.iter().map(|(_, naming)| &naming.shown)).map(String::as_str);
                let is_name = typed.parse::<IpAddr>().is_err() && lid_in(typed).is_none();
                let nearest = nearest(typed, candidates).filter(|_| is_name).map(str::to_owned);
                return Err(match resolver.node_and_port(typed.trim())? {
                    Some((node, _, port)) => SelectorError::NoPort(node.to_owned(), port.to_string()),
                    None => SelectorError::NoMatch { typed: typed.clone(), nearest },
                });
            }
            selected.extend(found);
        }
        Ok((Self(Some(selected)), resolver.unmatched))
    }

    pub fn is_everything(&self) -> bool {
        self.0.is_none()
    }

    /// Each node that was named, with its port if that was. Nothing if all is selected.
    pub fn named(&self) -> impl Iterator<Item = (Guid, Option<u8>)> {
        self.0.iter().flatten().copied()
    }

    /// What has no ends concerns the whole fabric, and is selected only with all of it.
    pub fn concerns<'a>(&self, ends: impl IntoIterator<Item = &'a End>) -> bool {
        self.0.is_none() || ends.into_iter().any(|end| self.contains(end.id()))
    }

    pub fn is_hit_by(&self, problem: &Problem) -> bool {
        problem.may_affect_any_port() || self.concerns(problem.involved())
    }

    /// As `concerns`, but one port of a switch does not stand for the switch.
    pub fn covers(&self, ends: &[End]) -> bool {
        self.0.is_none() || ends.iter().any(|end| self.contains_whole(end.id()))
    }

    pub fn contains_whole(&self, port: PortId) -> bool {
        self.0.as_ref().is_none_or(|selected| {
            [None, Some(port.port)].iter().any(|&number| selected.contains(&(port.guid, number)))
        })
    }

    /// For the settings, where nobody would see an error. A node may be missing for a while, or get a namesake.
    /// Returns what the selectors match, and those that match nothing.
    pub fn resolve_leniently(
        selectors: &[String],
        subnet: &Subnet,
        names: &Names,
        agents: &Agents,
    ) -> (Self, Vec<String>) {
        let (mut all, mut unmatched) = (BTreeSet::new(), Vec::new());
        for selector in selectors.chunks(1) {
            let mut resolver = Resolver::new(subnet, names, agents);
            resolver.takes_namesakes = true;
            match Self::resolve_by(resolver, selector, names) {
                Ok((found, missing)) => {
                    all.extend(found.0.into_iter().flatten());
                    unmatched.extend((!missing.is_empty()).then(|| hostlist::compress(missing)));
                }
                Err(_) => unmatched.extend_from_slice(selector),
            }
        }
        (Self((!selectors.is_empty()).then_some(all)), unmatched)
    }

    /// With the same ports of the nodes that were in those places before.
    pub fn with_predecessors(mut self, subnet: &Subnet) -> Self {
        for (earlier, later) in subnet.replacements() {
            self.add_same_ports(later, earlier);
        }
        self
    }

    /// Selects of the node `to` what is selected of the node `of`.
    pub fn add_same_ports(&mut self, of: Guid, to: Guid) {
        let Some(selected) = &mut self.0 else { return };
        let same: Vec<_> = selected.range((of, None)..=(of, Some(u8::MAX))).map(|&(_, number)| (to, number)).collect();
        selected.extend(same);
    }

    pub fn of_node(guid: Guid) -> Self {
        Self(Some(BTreeSet::from([(guid, None)])))
    }

    pub fn of_port(port: PortId) -> Self {
        Self::of_ports([port])
    }

    pub fn of_ports(ports: impl IntoIterator<Item = PortId>) -> Self {
        Self(Some(ports.into_iter().map(|port| (port.guid, Some(port.port))).collect()))
    }

    /// Port 0 stands for a whole switch, and is selected with any of its ports.
    pub fn contains(&self, port: PortId) -> bool {
        let Some(selected) = &self.0 else { return true };
        let mut of_node = selected.range((port.guid, None)..=(port.guid, Some(u8::MAX)));
        of_node.any(|&(_, number)| port.port == 0 || number.is_none_or(|number| number == port.port))
    }
}
