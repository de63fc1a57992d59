//! The tables with their switches numbered, so that a route is followed with no search.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::sync::{Arc, OnceLock};

use ibscope_common::{Guid, Lid, PortId};

use super::tables::{SwitchTable, Tables};

/// What is on a port of a switch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Next {
    Nothing,
    /// Its number, and its port.
    Switch(usize, u8),
    /// With its first LID, and how many it has.
    Host(PortId, Lid, u16),
}

impl Next {
    pub fn has_lid(self, lid: Lid) -> bool {
        matches!(self, Self::Host(_, first, count) if lid.0.wrapping_sub(first.0) < count)
    }
}

/// One LID of a host's port.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Destination {
    pub lid: Lid,
    pub host: PortId,
    /// The number of the switch that it is on.
    pub leaf: usize,
}

struct Switch {
    guid: Guid,
    table: Arc<SwitchTable>,
    /// By port.
    next: Vec<Next>,
    /// The links from each switch to this one.
    distances: OnceLock<Vec<u8>>,
}

#[derive(Default)]
pub struct Routes {
    switches: Vec<Switch>,
    numbers: HashMap<Guid, usize>,
    /// Those of one leaf stand together.
    destinations: Vec<Destination>,
    is_adaptive: bool,
}

impl Routes {
    pub const FAR: u8 = u8::MAX;

    /// With `is_adaptive`, a packet may also take any port that is on a shortest path.
    pub fn new(tables: &Tables, is_adaptive: bool) -> Self {
        let numbers: HashMap<Guid, usize> = tables.keys().copied().zip(0..).collect();
        let (mut switches, mut by_lid) = (Vec::new(), BTreeMap::new());
        for (leaf, (&guid, table)) in tables.iter().enumerate() {
            let mut next = Vec::new();
            let mut attach = |port: u8, what: Next| {
                next.resize(next.len().max(usize::from(port) + 1), Next::Nothing);
                next[usize::from(port)] = what;
            };
            for &(port, peer) in &table.links.to_switches {
                attach(port, numbers.get(&peer.guid).map_or(Next::Nothing, |&number| Next::Switch(number, peer.port)));
            }
            for &(port, host, first, lmc) in &table.links.to_hosts {
                let count = 1 << lmc.min(7);
                attach(port, Next::Host(host, first, count));
                // The planes of one port have one LID.
                for lid in (first.0..first.0.saturating_add(count)).map(Lid) {
                    by_lid.entry(lid).or_insert(Destination { lid, host, leaf });
                }
            }
            switches.push(Switch { guid, table: table.clone(), next, distances: OnceLock::new() });
        }
        let mut destinations: Vec<Destination> = by_lid.into_values().collect();
        destinations.sort_by_key(|destination| destination.leaf);
        Self { switches, numbers, destinations, is_adaptive }
    }

    pub fn is_adaptive(&self) -> bool {
        self.is_adaptive
    }

    pub fn switch_count(&self) -> usize {
        self.switches.len()
    }

    pub fn number_of(&self, switch: Guid) -> Option<usize> {
        self.numbers.get(&switch).copied()
    }

    pub fn port(&self, switch: usize, port: u8) -> PortId {
        PortId::new(self.switches[switch].guid, port)
    }

    pub fn table(&self, switch: usize) -> &SwitchTable {
        &self.switches[switch].table
    }

    pub fn destinations(&self) -> &[Destination] {
        &self.destinations
    }

    pub fn unread(&self) -> impl Iterator<Item = Guid> {
        self.switches.iter().filter(|switch| switch.table.exits.is_none()).map(|switch| switch.guid)
    }

    pub fn next(&self, switch: usize, port: u8) -> Next {
        self.switches[switch].next.get(usize::from(port)).copied().unwrap_or(Next::Nothing)
    }

    /// One more than its highest port that has a link.
    pub fn port_range(&self, switch: usize) -> usize {
        self.switches[switch].next.len()
    }

    /// Each port to another switch, with that switch and its port.
    pub fn trunks(&self, switch: usize) -> impl Iterator<Item = (u8, usize, u8)> {
        (0..=u8::MAX).zip(&self.switches[switch].next).filter_map(|(port, next)| match *next {
            Next::Switch(neighbour, far) => Some((port, neighbour, far)),
            _ => None,
        })
    }

    pub fn hosts_on(&self, switch: usize) -> impl ExactSizeIterator<Item = PortId> {
        self.table(switch).links.to_hosts.iter().map(|&(_, host, ..)| host)
    }

    /// The links from each switch to `leaf`, or `FAR`.
    pub fn distances_to(&self, leaf: usize) -> &[u8] {
        self.switches[leaf].distances.get_or_init(|| {
            let mut distances = vec![Self::FAR; self.switches.len()];
            distances[leaf] = 0;
            let mut pending = VecDeque::from([leaf]);
            while let Some(switch) = pending.pop_front() {
                for (_, neighbour, _) in self.trunks(switch) {
                    if distances[neighbour] == Self::FAR && distances[switch] < Self::FAR - 1 {
                        distances[neighbour] = distances[switch] + 1;
                        pending.push_back(neighbour);
                    }
                }
            }
            distances
        })
    }

    pub fn is_on_a_shortest_path(&self, switch: usize, port: u8, leaf: usize) -> bool {
        let distances = self.distances_to(leaf);
        matches!(self.next(switch, port), Next::Switch(neighbour, _) if distances[neighbour] < distances[switch])
    }

    /// Whether a packet for `to` may leave the switch by that port.
    pub fn may_use(&self, switch: usize, port: u8, to: Destination) -> bool {
        self.table(switch).exit(to.lid) == Some(port)
            || (self.is_adaptive && self.is_on_a_shortest_path(switch, port, to.leaf))
    }
}
