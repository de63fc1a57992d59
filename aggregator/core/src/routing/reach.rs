//! Following every route from a host to a host. Routes to one LID join, so each switch is passed once for each LID.

use std::collections::{BTreeMap, BTreeSet};

use ibscope_common::PortId;

use super::finding::RoutingFinding;
use super::routes::{Destination, Next, Routes};
use crate::model::{ProblemKind, counted, some_of};
use crate::topology::Names;

const MAX_CUT_OFF: usize = 1_000;

/// Where a route ends: at a switch, or at one of its ports.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Ending {
    Delivered,
    Unread,
    NoEntry(usize),
    NoLink(usize, u8),
    WrongPort(usize, u8),
    /// With the least switch of the loop.
    Loop(usize),
}

struct Breakage {
    paths: u64,
    example: (PortId, Destination),
    cut_off: BTreeSet<PortId>,
}

/// A set of a switch's ports.
#[derive(Clone, Copy, Default)]
pub struct PortSet([u64; 4]);

impl PortSet {
    fn insert(&mut self, port: u8) {
        self.0[usize::from(port / 64)] |= 1 << (port % 64);
    }

    pub fn first_from(self, first: usize) -> Option<u8> {
        (first..256).find(|port| self.0[port / 64] >> (port % 64) & 1 == 1).map(|port| port as u8)
    }
}

/// Of the routes that arrive, over one port to another switch.
#[derive(Clone, Copy, Default)]
pub struct TrunkUse {
    pub lids: u32,
    /// What it would have if its switch spread each LID over all the ports that are as near to that.
    pub even_share: f64,
    /// The ports by which those routes leave the next switch for a third.
    pub onward: PortSet,
}

pub struct Reach {
    pub paths: u64,
    /// By switch and port.
    pub trunks: Vec<Vec<TrunkUse>>,
    broken: BTreeMap<Ending, Breakage>,
}

/// What is known of each switch, for the LID that is being followed.
struct Walk {
    /// `None` while the switch is on the route that is being followed, or has not been reached.
    endings: Vec<Option<Ending>>,
    is_reached: Vec<bool>,
    route: Vec<usize>,
    /// How many LIDs of the present leaf each switch passes on.
    passed_on: Vec<u32>,
}

impl Reach {
    pub fn of(routes: &Routes) -> Self {
        let count = routes.switch_count();
        let trunks = (0..count).map(|switch| vec![TrunkUse::default(); routes.port_range(switch)]).collect();
        let mut reach = Self { paths: 0, trunks, broken: BTreeMap::new() };
        let leaves: Vec<usize> = (0..count).filter(|&switch| routes.hosts_on(switch).len() > 0).collect();
        let mut walk = Walk {
            endings: vec![None; count],
            is_reached: vec![false; count],
            route: Vec::new(),
            passed_on: vec![0; count],
        };
        for of_a_leaf in routes.destinations().chunk_by(|one, other| one.leaf == other.leaf) {
            for &to in of_a_leaf {
                walk.endings.fill(None);
                walk.is_reached.fill(false);
                for &leaf in &leaves {
                    reach.follow_from(leaf, to, routes, &mut walk);
                }
            }
            reach.share_evenly(routes, of_a_leaf[0].leaf, &mut walk.passed_on);
        }
        reach
    }

    fn follow_from(&mut self, leaf: usize, to: Destination, routes: &Routes, walk: &mut Walk) {
        let senders = (routes.hosts_on(leaf).len() - usize::from(leaf == to.leaf)) as u64;
        if senders == 0 {
            return;
        }
        let ending = walk.follow(leaf, to, routes);
        for switch in walk.route.drain(..) {
            walk.endings[switch] = Some(ending);
            if ending == Ending::Delivered && self.note_use(switch, to, routes) {
                walk.passed_on[switch] += 1;
            }
        }
        self.paths += senders;
        if ending > Ending::Unread
            && let Some(sender) = routes.hosts_on(leaf).find(|&host| host != to.host)
        {
            let new = || Breakage { paths: 0, example: (sender, to), cut_off: BTreeSet::new() };
            let breakage = self.broken.entry(ending).or_insert_with(new);
            breakage.paths += senders;
            if breakage.cut_off.len() < MAX_CUT_OFF {
                breakage.cut_off.insert(to.host);
            }
        }
    }

    /// Returns whether the route goes on to another switch.
    fn note_use(&mut self, switch: usize, to: Destination, routes: &Routes) -> bool {
        let onward = |switch: usize| {
            let port = routes.table(switch).exit(to.lid)?;
            if let Next::Switch(neighbour, _) = routes.next(switch, port) { Some((port, neighbour)) } else { None }
        };
        let Some((port, neighbour)) = onward(switch) else { return false };
        let trunk = &mut self.trunks[switch][usize::from(port)];
        trunk.lids += 1;
        if let Some((port, _)) = onward(neighbour) {
            trunk.onward.insert(port);
        }
        true
    }

    fn share_evenly(&mut self, routes: &Routes, leaf: usize, passed_on: &mut [u32]) {
        let distances = routes.distances_to(leaf);
        for (switch, lids) in passed_on.iter_mut().map(std::mem::take).enumerate().filter(|&(_, lids)| lids > 0) {
            let nearer = || routes.trunks(switch).filter(|&(_, neighbour, _)| distances[neighbour] < distances[switch]);
            let share = f64::from(lids) / nearer().count() as f64;
            nearer().for_each(|(port, ..)| self.trunks[switch][usize::from(port)].even_share += share);
        }
    }

    pub fn broken_paths(&self) -> u64 {
        self.broken.values().map(|breakage| breakage.paths).sum()
    }

    /// Those that break the most paths first.
    pub fn findings(&self, routes: &Routes, names: &Names) -> Vec<RoutingFinding> {
        let mut broken: Vec<_> = self.broken.iter().collect();
        broken.sort_by_key(|(_, breakage)| std::cmp::Reverse(breakage.paths));
        broken.into_iter().filter_map(|(&ending, breakage)| breakage.finding(ending, routes, names)).collect()
    }
}

impl Walk {
    /// Leaves in `route` the switches that were not passed before.
    fn follow(&mut self, mut switch: usize, to: Destination, routes: &Routes) -> Ending {
        loop {
            if let Some(ending) = self.endings[switch] {
                return ending;
            } else if std::mem::replace(&mut self.is_reached[switch], true) {
                let in_loop = self.route.iter().copied().skip_while(|&passed| passed != switch);
                return Ending::Loop(in_loop.min().unwrap_or(switch));
            }
            self.route.push(switch);
            let table = routes.table(switch);
            let Some(port) = table.exit(to.lid) else {
                return if table.exits.is_some() { Ending::NoEntry(switch) } else { Ending::Unread };
            };
            switch = match routes.next(switch, port) {
                Next::Switch(neighbour, _) => neighbour,
                host if host.has_lid(to.lid) => return Ending::Delivered,
                Next::Nothing if port != 0 => return Ending::NoLink(switch, port),
                _ => return Ending::WrongPort(switch, port),
            };
        }
    }
}

impl Breakage {
    fn finding(&self, ending: Ending, routes: &Routes, names: &Names) -> Option<RoutingFinding> {
        let (from, to) = self.example;
        let at = |switch, port, what: &str| {
            let end = routes.port(switch, port);
            (ProblemKind::Unroutable, vec![end], format!("{} {what}", names.end(end)))
        };
        let (kind, ends, fault) = match ending {
            Ending::Delivered | Ending::Unread => return None,
            Ending::NoEntry(switch) => at(switch, 0, "lacks entries in its table"),
            Ending::NoLink(switch, port) => at(switch, port, "has routes but no link"),
            Ending::WrongPort(switch, port) => at(switch, port, "gets packets that are meant for other ports"),
            Ending::Loop(first) => {
                let exits = exits_of_loop(routes, first, to);
                let fault = format!("Packets go round in a loop, out of {}", some_of(names.ends(&exits)));
                (ProblemKind::ForwardingLoop, exits, fault)
            }
        };
        let (paths, from, lid, host) = (counted(self.paths, "path"), names.end(from), to.lid, names.end(to.host));
        let summary = format!("{fault}. That breaks {paths}, as from {from} to {host} (LID {lid})");
        Some(RoutingFinding {
            cut_off: self.cut_off.iter().copied().collect(),
            ..RoutingFinding::new(kind, ends, summary)
        })
    }
}

fn exits_of_loop(routes: &Routes, first: usize, to: Destination) -> Vec<PortId> {
    let exit_of = |switch: usize| Some((switch, routes.table(switch).exit(to.lid)?));
    let after = |&(switch, port): &(usize, u8)| match routes.next(switch, port) {
        Next::Switch(neighbour, _) if neighbour != first => exit_of(neighbour),
        _ => None,
    };
    std::iter::successors(exit_of(first), after).map(|(switch, port)| routes.port(switch, port)).collect()
}
