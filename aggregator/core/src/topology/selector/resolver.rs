//! From the text of one selector to nodes and ports.

use crate::model::{FrontPanel, PortName};
use crate::topology::agents::Agents;
use crate::topology::hostlist;
use crate::topology::hostlist::HostListError;
use crate::topology::links::Subnet;
use crate::topology::names::{Ambiguous, Names};
use ibscope_common::{Guid, Lid, PortId};
use std::collections::BTreeSet;
use std::net::IpAddr;
use wildmatch::WildMatch;

/// A glob, a LID, an address or a port's GUID is looked for in the whole fabric, while the engine waits.
const MAX_SEARCHES: usize = 1_000;
/// Ten times every name of the largest subnet.
const MAX_MATCHES: usize = 2_000_000;

#[derive(Debug, thiserror::Error)]
pub enum SelectorError {
    #[error("nothing matches {typed:?}{}", nearest.as_ref().map(|name| format!("; the nearest name is {name:?}")).unwrap_or_default())]
    NoMatch { typed: String, nearest: Option<String> },
    #[error("{0:?} has no port {1}")]
    NoPort(String, String),
    #[error("{typed:?} could be {:?} or {:?}; write one of those, or a GUID", both[0], both[1])]
    Ambiguous { typed: String, both: [String; 2] },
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

pub struct Resolver<'a> {
    subnet: &'a Subnet,
    agents: &'a Agents,
    names: &'a Names,
    searches: usize,
    hosts: usize,
    matches: usize,
    pub unmatched: Vec<String>,
    /// A name that several nodes have is then no mistake.
    pub takes_namesakes: bool,
}

impl<'a> Resolver<'a> {
    pub fn new(subnet: &'a Subnet, names: &'a Names, agents: &'a Agents) -> Self {
        Self { subnet, agents, names, searches: 0, hosts: 0, matches: 0, unmatched: Vec::new(), takes_namesakes: false }
    }

    /// A description may hold commas, brackets and slashes, so at each step the text is first
    /// tried whole as a name.
    pub fn selector(&mut self, typed: &str) -> Result<Found, SelectorError> {
        if let Some(found) = self.named(typed)? {
            return Ok(found);
        }
        if let Some((_, nodes, port)) = self.node_and_port(typed)? {
            return Ok(self.narrow(nodes, port));
        }
        let (mut found, mut last_node) = (Found::new(), None);
        for item in hostlist::split(typed) {
            if let Some(named) = self.named(item)? {
                found.extend(named);
                last_node = None;
                continue;
            }
            let is_label = |port: &PortName| port.cage().is_some();
            let with_label = || {
                splits(item, &['/'])
                    .filter_map(|(node, port)| Some((node, vec![PortName::parse(port).filter(is_label)?])))
                    .last()
            };
            let with_ports = || item.rsplit_once('/').and_then(|(node, ports)| Some((node, port_list(ports)?)));
            // As the 4 of leaf01/3,4.
            let further_ports =
                last_node.zip(port_list(item).or_else(|| Some(vec![PortName::parse(item).filter(is_label)?])));
            let spelled = self.node_and_port(item)?.map(|(node, _, port)| (node, vec![port]));
            let (node, ports) =
                further_ports.or(spelled).or_else(with_label).or_else(with_ports).unwrap_or((item, Vec::new()));
            last_node = (!ports.is_empty()).then_some(node);
            found.extend(self.ports_of(node, &ports)?);
        }
        Ok(found)
    }

    /// A name and one port, however they are joined.
    pub fn node_and_port<'t>(&self, typed: &'t str) -> Result<Option<(&'t str, Found, PortName)>, SelectorError> {
        for (node, port) in splits(typed, &['/', ':', ' ']) {
            // Port 0 stands for a whole switch, and "3,0" is a list.
            let port = port
                .parse()
                .ok()
                .map(PortName::Number)
                .or_else(|| PortName::parse(port).filter(|_| !port.contains(',')));
            if let Some(port) = port
                && let Some(nodes) = self.named(node)?
            {
                return Ok(Some((node, nodes, port)));
            }
        }
        Ok(None)
    }

    /// The whole nodes, if there are no `ports`.
    fn ports_of(&mut self, typed: &str, ports: &[PortName]) -> Result<Found, SelectorError> {
        let known_unmatched = self.unmatched.len();
        let nodes = self.named(typed)?.map_or_else(|| self.nodes(typed), Ok)?;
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

    fn narrow(&self, nodes: Found, port: PortName) -> Found {
        let number = |guid| {
            let node = self.subnet.node(guid)?;
            FrontPanel::of(node).number(port).filter(|&number| number <= node.port_count)
        };
        nodes.into_iter().filter_map(|(guid, _)| Some((guid, Some(number(guid)?)))).collect()
    }

    fn named(&self, name: &str) -> Result<Option<Found>, SelectorError> {
        let ambiguous = |Ambiguous(both): Ambiguous<Guid>| SelectorError::Ambiguous {
            typed: name.to_owned(),
            both: both.map(|guid| self.names.shown(guid).into_owned()),
        };
        let matcher = self.names.matcher(self.subnet);
        let nodes = match matcher.find(name) {
            Err(Ambiguous(both)) if self.takes_namesakes => {
                let namesakes = matcher.names().filter(|(known, _)| known.eq_ignore_ascii_case(name));
                namesakes.flat_map(|(_, guids)| guids).chain(both).collect()
            }
            found => found.map_err(ambiguous)?,
        };
        Ok((!nodes.is_empty()).then(|| nodes.into_iter().map(|guid| (guid, None)).collect()))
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
                match self.named(&name)? {
                    Some(named) => found.extend(named),
                    None if is_a_guid => {}
                    None => self.unmatched.push(name),
                }
                continue;
            }
            self.count_search()?;
            let (glob, earlier_matches) = (WildMatch::new(&name), self.matches);
            let matching = self.names.matcher(self.subnet).names().filter(|(name, _)| glob.matches(name));
            found.extend(matching.flat_map(|(_, guids)| guids).inspect(|_| self.matches += 1).map(|guid| (guid, None)));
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

/// From the right, and only as many as the longest name of a port has parts.
fn splits<'t>(typed: &'t str, separators: &'static [char]) -> impl Iterator<Item = (&'t str, &'t str)> {
    typed.rmatch_indices(separators).take(6).map(|(at, _)| (&typed[..at], &typed[at + 1..]))
}

/// As in `3`, `3-5` and `[3,5-7]`.
fn port_list(typed: &str) -> Option<Vec<PortName>> {
    let bare = typed.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')).unwrap_or(typed);
    let mut ports = BTreeSet::new();
    for range in bare.split(',') {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        let range = first.trim().parse::<u8>().ok()?..=last.trim().parse().ok()?;
        ports.extend(Some(range).filter(|range| !range.is_empty())?);
    }
    Some(ports.into_iter().map(PortName::Number).collect())
}

fn whole_or_port(lid_port: PortId) -> (Guid, Option<u8>) {
    (lid_port.guid, Some(lid_port.port).filter(|&port| port != 0))
}
