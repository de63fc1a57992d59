//! Which ports a user means: a name, glob, host list, GUID, `lid:N` or address, with `/PORT`.

use std::collections::{BTreeSet, HashMap};
use std::net::IpAddr;

use ibscope_common::text::nearest;
use ibscope_common::{Guid, Lid, PortId};
use wildmatch::WildMatch;

use super::agents::Agents;
use super::hostlist;
use super::hostlist::HostListError;
use super::links::Subnet;
use super::names::Names;
use crate::model::End;

/// A glob, a LID, an address or a port's GUID is looked for in the whole fabric, while the engine waits.
const MAX_SEARCHES: usize = 1_000;
/// Ten times every name of the largest subnet.
const MAX_MATCHES: usize = 2_000_000;

#[derive(Debug, thiserror::Error)]
pub enum SelectorError {
    #[error("nothing matches {typed:?}{}", nearest.as_ref().map(|name| format!("; the nearest name is {name:?}")).unwrap_or_default())]
    NoMatch { typed: String, nearest: Option<String> },
    #[error("{0:?} has no port {1}")]
    NoPort(String, u8),
    #[error("{0:?} is not a LID; write lid:12 or lid:0xc")]
    BadLid(String),
    #[error("the selectors hold more than the limit of {MAX_SEARCHES} globs, LIDs, addresses and port GUIDs")]
    TooManySearches,
    #[error("the selectors name more than the limit of {} hosts", hostlist::MAX_HOSTS)]
    TooManyHosts,
    #[error("the globs together match more than the limit of {MAX_MATCHES} names")]
    TooManyMatches,
    #[error(transparent)]
    HostList(#[from] HostListError),
}

/// Whole nodes, as `None`, and single ports.
type Found = Vec<(Guid, Option<u8>)>;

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
        if selectors.is_empty() {
            return Ok((Self(None), Vec::new()));
        }
        let mut resolver =
            Resolver { subnet, agents, index: names.index(), searches: 0, hosts: 0, matches: 0, unmatched: Vec::new() };
        let mut selected = BTreeSet::new();
        for typed in selectors {
            let found = resolver.selector(typed.trim())?;
            if found.is_empty() {
                let shortest = names.iter().filter_map(|(_, naming)| naming.aliases.last());
                let candidates = shortest.chain(names.iter().map(|(_, naming)| &naming.shown)).map(String::as_str);
                let is_name = typed.parse::<IpAddr>().is_err() && lid_in(typed).is_none();
                let nearest = nearest(typed, candidates).filter(|_| is_name).map(str::to_owned);
                return Err(match split_port(typed).filter(|(node, _)| resolver.named(node).is_some()) {
                    Some((node, port)) => SelectorError::NoPort(node.to_owned(), port),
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

    /// As `concerns`, but one port of a switch does not stand for the switch.
    pub fn covers(&self, ends: &[End]) -> bool {
        self.0.is_none() || ends.iter().any(|end| self.contains_whole(end.id()))
    }

    pub fn contains_whole(&self, port: PortId) -> bool {
        self.0.as_ref().is_none_or(|selected| {
            [None, Some(port.port)].iter().any(|&number| selected.contains(&(port.guid, number)))
        })
    }

    /// What the selectors match, and those that match nothing: a node may be missing for a while.
    pub fn resolve_leniently(
        selectors: &[String],
        resolve: impl Fn(&[String]) -> Result<(Self, Vec<String>), SelectorError>,
    ) -> (Self, Vec<String>) {
        let (mut all, mut unmatched) = (BTreeSet::new(), Vec::new());
        for selector in selectors.chunks(1) {
            match resolve(selector) {
                Ok((found, missing)) => {
                    all.extend(found.0.into_iter().flatten());
                    unmatched.extend((!missing.is_empty()).then(|| hostlist::compress(missing)));
                }
                Err(_) => unmatched.extend_from_slice(selector),
            }
        }
        (Self((!selectors.is_empty()).then_some(all)), unmatched)
    }

    /// Port 0 stands for a whole switch, and is selected with any of its ports.
    pub fn contains(&self, port: PortId) -> bool {
        let Some(selected) = &self.0 else { return true };
        let mut of_node = selected.range((port.guid, None)..=(port.guid, Some(u8::MAX)));
        of_node.any(|&(_, number)| port.port == 0 || number.is_none_or(|number| number == port.port))
    }
}

struct Resolver<'a> {
    subnet: &'a Subnet,
    agents: &'a Agents,
    index: &'a HashMap<String, Vec<Guid>>,
    searches: usize,
    hosts: usize,
    matches: usize,
    unmatched: Vec<String>,
}

impl Resolver<'_> {
    /// A description may hold commas, brackets and slashes, so at each step the text is first
    /// tried whole as a name.
    fn selector(&mut self, typed: &str) -> Result<Found, SelectorError> {
        if let Some(found) = self.named(typed) {
            return Ok(found);
        }
        if let Some((node, port)) = split_port(typed).filter(|(node, _)| self.named(node).is_some()) {
            return Ok(self.narrow(self.named(node).unwrap_or_default(), port));
        }
        let (mut found, mut last_node) = (Found::new(), None);
        for item in hostlist::split(typed) {
            if let Some(named) = self.named(item) {
                found.extend(named);
                last_node = None;
                continue;
            }
            // As the 4 of leaf01/3,4.
            let further_ports = last_node.zip(port_list(item));
            let with_ports = item.rsplit_once('/').and_then(|(node, ports)| Some((node, port_list(ports)?)));
            let (node, ports) = further_ports.or(with_ports).unwrap_or((item, Vec::new()));
            last_node = (!ports.is_empty()).then_some(node);
            found.extend(self.ports_of(node, &ports)?);
        }
        Ok(found)
    }

    /// The whole nodes, if there are no `ports`.
    fn ports_of(&mut self, typed: &str, ports: &[u8]) -> Result<Found, SelectorError> {
        let known_unmatched = self.unmatched.len();
        let nodes = self.named(typed).map_or_else(|| self.nodes(typed), Ok)?;
        if nodes.is_empty() && self.unmatched.len() == known_unmatched {
            self.unmatched.push(typed.to_owned());
        }
        if ports.is_empty() || nodes.is_empty() {
            return Ok(nodes);
        }
        self.matches += nodes.len() * ports.len();
        if self.matches > MAX_MATCHES {
            return Err(SelectorError::TooManyMatches);
        }
        let mut found = Found::new();
        for &port in ports {
            let narrowed = self.narrow(nodes.clone(), port);
            // A glob is meant to match only what has the port.
            if narrowed.is_empty()
                || (typed.contains('[') && !typed.contains(['*', '?']) && narrowed.len() < nodes.len())
            {
                self.unmatched.push(format!("{typed}/{port}"));
            }
            found.extend(narrowed);
        }
        Ok(found)
    }

    fn narrow(&self, nodes: Found, port: u8) -> Found {
        let has_port = |guid| self.subnet.node(guid).is_some_and(|node| port <= node.port_count);
        nodes.into_iter().filter(|&(guid, _)| has_port(guid)).map(|(guid, _)| (guid, Some(port))).collect()
    }

    fn named(&self, name: &str) -> Option<Found> {
        Some(self.index.get(&name.to_lowercase())?.iter().map(|&guid| (guid, None)).collect())
    }

    fn nodes(&mut self, typed: &str) -> Result<Found, SelectorError> {
        let lower = typed.to_lowercase();
        if lower.starts_with("lid:") {
            self.count_search()?;
            let lid = lid_in(typed).ok_or_else(|| SelectorError::BadLid(typed.to_owned()))?;
            return Ok(self.subnet.lid_ports_of(lid).map(whole_or_port).collect());
        }
        if let Ok(address) = typed.parse::<IpAddr>() {
            self.count_search()?;
            let ports = self.agents.claimed_ports().filter(|port| port.addresses.contains(&address));
            let found: Found = ports.map(|port| whole_or_port(port.id)).collect();
            let neighbour = self.subnet.neighbours.get(&address).and_then(|&guid| self.subnet.port_with_guid(guid));
            return Ok(if found.is_empty() { neighbour.map(whole_or_port).into_iter().collect() } else { found });
        }
        let mut found = typed.parse().map_or(Ok(Found::new()), |guid| self.with_guid(guid))?;
        let is_a_guid = !found.is_empty();
        let names = hostlist::expand(&lower)?;
        self.hosts += names.len();
        if self.hosts > hostlist::MAX_HOSTS {
            return Err(SelectorError::TooManyHosts);
        }
        for name in names {
            if !name.contains(['*', '?']) {
                match self.named(&name) {
                    Some(named) => found.extend(named),
                    None if is_a_guid => {}
                    None => self.unmatched.push(name),
                }
                continue;
            }
            self.count_search()?;
            let (glob, earlier_matches) = (WildMatch::new(&name), self.matches);
            let matching = self.index.iter().filter(|(name, _)| glob.matches(name));
            found
                .extend(matching.flat_map(|(_, guids)| guids).inspect(|_| self.matches += 1).map(|&guid| (guid, None)));
            if self.matches == earlier_matches {
                self.unmatched.push(name);
            }
            if self.matches > MAX_MATCHES {
                return Err(SelectorError::TooManyMatches);
            }
        }
        Ok(found)
    }

    fn count_search(&mut self) -> Result<(), SelectorError> {
        self.searches += 1;
        if self.searches > MAX_SEARCHES { Err(SelectorError::TooManySearches) } else { Ok(()) }
    }

    /// A node's GUID, or that of an adapter's port.
    fn with_guid(&mut self, guid: Guid) -> Result<Found, SelectorError> {
        if self.subnet.node(guid).is_some() {
            return Ok(vec![(guid, None)]);
        }
        self.count_search()?;
        let ports =
            self.subnet.nodes().iter().flat_map(|(&node, facts)| facts.ports.iter().map(move |port| (node, port)));
        Ok(ports.filter(|(_, (_, port))| port.guid == guid).map(|(node, (&number, _))| (node, Some(number))).collect())
    }
}

pub fn lid_in(typed: &str) -> Option<Lid> {
    let lower = typed.trim().to_lowercase();
    let digits = lower.strip_prefix("lid:")?;
    digits.strip_prefix("0x").map_or_else(|| digits.parse(), |hex| u16::from_str_radix(hex, 16)).ok().map(Lid)
}

fn split_port(typed: &str) -> Option<(&str, u8)> {
    let (node, port) = typed.rsplit_once('/')?;
    Some((node, port.parse().ok()?))
}

/// As in `3`, `3-5` and `[3,5-7]`.
fn port_list(typed: &str) -> Option<Vec<u8>> {
    let bare = typed.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')).unwrap_or(typed);
    let mut ports = BTreeSet::new();
    for range in bare.split(',') {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        let range = first.trim().parse::<u8>().ok()?..=last.trim().parse().ok()?;
        ports.extend(Some(range).filter(|range| !range.is_empty())?);
    }
    Some(Vec::from_iter(ports))
}

fn whole_or_port(lid_port: PortId) -> (Guid, Option<u8>) {
    (lid_port.guid, Some(lid_port.port).filter(|&port| port != 0))
}
