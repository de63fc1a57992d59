//! The state of the simulated subnet, and how a MAD finds its way through it.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use ibscope_common::counter::Counter;
use ibscope_common::mad::{Address, Class, Mad, Received, Route, method};
use ibscope_common::topology::{PortState, Topology};
use ibscope_common::{Guid, Lid, PortId};

use crate::counters::PortCounts;
use crate::hardware::{SimDevice, SimEnd};
use crate::models::{Administrator, Locks, PmaModel, SumModel};
use crate::shortest_paths::ShortestPaths;

/// What the fabric has been asked to do.
#[derive(Clone, Debug, Default)]
pub struct Statistics {
    pub smps: u64,
    pub pma_queries: u64,
    pub tables: u64,
    pub m_key_violations: u64,
    /// Sets that reached a device, other than the SA.
    pub sets: u64,
    /// Those that the SA delivered, and the responses to them.
    pub reports: u64,
    pub report_responses: u64,
    /// The most requests that one sender ever had outstanding: SMPs, PMA queries, and at one node.
    pub most_smps: usize,
    pub most_pma_queries: usize,
    pub most_at_one_node: usize,
}

/// The same for Mellanox's class.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct VendorStatistics {
    pub mads: u64,
    pub key_violations: u64,
}

/// Mellanox's class travels as that of the counters does.
pub fn travelling_class(mad: &Mad) -> Option<Class> {
    mad.class().or(mad.is_vendors().then_some(Class::Performance))
}

/// How one node differs from a healthy, modern one.
#[derive(Clone, Default)]
pub struct Behaviour {
    pub pma: PmaModel,
    pub sum: SumModel,
    pub silent: bool,
    /// The switches' tables do not lead to it.
    pub unrouted: bool,
    /// The host's driver has let go of the device.
    pub removed: bool,
    pub reported_guid: Option<Guid>,
    /// Of the paths to it.
    pub service_level: u8,
    pub extra_latency: Duration,
    /// The share of the SMPs for it that it drops, and counts as `vl15_dropped`.
    pub vl15_loss: f64,
}

pub struct Subnet {
    /// A port's `peer` is its cable, whether or not the link is up.
    pub topology: Topology,
    pub behaviours: HashMap<Guid, Behaviour>,
    /// Boxed, so that the benchmarks do not charge a doubling of the table to the aggregator.
    pub counts: HashMap<PortId, Box<PortCounts>>,
    /// The manager that the ports have been told of.
    pub manager: PortId,
    /// Those that answer as master.
    pub masters: Vec<PortId>,
    pub administrator: Administrator,
    pub locks: Locks,
    pub manager_started: Duration,
    pub latency: Duration,
    pub loss: f64,
    pub random: fastrand::Rng,
    pub statistics: Statistics,
    pub vendor_statistics: VendorStatistics,
    /// Queries of counters and registers that were not on the service level of their path.
    pub wrong_service_levels: u64,
    /// The umad devices that are open.
    pub open_ports: usize,
    /// `None` when the subnet runs on the host's clock.
    pub virtual_now: Option<Duration>,
    /// Derived from the topology, and dropped whenever that changes.
    pub routes: Option<Routes>,
    pub wrong_routes: HashMap<(Guid, Lid), u8>,
    pub ends: HashMap<PortId, SimEnd>,
    pub devices: HashMap<Guid, SimDevice>,
    /// The ends whose signal may be bad enough for symbol errors.
    pub losing: HashSet<PortId>,
    /// For the spread, noise and errors of cables.
    pub cable_random: fastrand::Rng,
}

pub struct Routes {
    pub owners: HashMap<Lid, PortId>,
    pub highest_lid: u16,
    /// Made when a table is first read.
    pub paths: Option<ShortestPaths>,
    /// Switches that can reach each other share a number.
    islands: HashMap<Guid, usize>,
}

impl Subnet {
    pub fn now(&self) -> Duration {
        self.virtual_now.unwrap_or_else(ibscope_common::uptime)
    }

    pub fn behaviour(&self, node: Guid) -> Behaviour {
        self.behaviours.get(&node).cloned().unwrap_or_default()
    }

    /// A port's counters, up to date.
    pub fn counts(&mut self, port: PortId) -> &mut PortCounts {
        if self.losing.contains(&port) {
            self.settle_signal(port);
        }
        let (now, has_link) = (self.now(), self.peer(port).is_some());
        let counts = self.counts.entry(port).or_default();
        counts.settle(now, has_link);
        counts
    }

    /// The other end of a link that is up.
    pub fn peer(&self, port: PortId) -> Option<PortId> {
        self.topology.port(port).filter(|port| port.state.has_link())?.peer
    }

    /// Gives a LID to each port that needs one and has none, as a subnet manager would.
    pub fn assign_lids(&mut self) {
        let used: HashSet<Lid> = self.topology.ports().flat_map(|(_, port)| port.lids()).collect();
        let mut free = (1..0xC000).map(Lid).filter(|lid| !used.contains(lid));
        for node in self.topology.nodes.values_mut() {
            let is_switch = node.is_switch();
            for (&number, port) in &mut node.ports {
                if (number == 0) == is_switch && !port.lid.is_unicast() {
                    (port.lid, port.lmc) = (free.next().unwrap_or_default(), 0);
                }
            }
        }
    }

    /// The port by which a MAD from `origin` enters its destination.
    pub fn route(&mut self, origin: PortId, to: &Address, mad: &Mad) -> Option<PortId> {
        match to.route {
            Route::Directed(_) => self.follow(origin, mad.hops()),
            Route::Lid(lid) => {
                let routes = self.routes.take().unwrap_or_else(|| self.find_routes());
                let island = |port: PortId| {
                    let active = self.topology.port(port).is_some_and(|port| port.state == PortState::Active);
                    routes
                        .islands
                        .get(&port.guid)
                        .or_else(|| routes.islands.get(&self.peer(port).filter(|_| active)?.guid))
                };
                let reachable = |&target: &PortId| {
                    target == origin
                        || self.peer(origin) == Some(target)
                        || (island(origin).is_some() && island(origin) == island(target))
                };
                let target = routes
                    .owners
                    .get(&lid)
                    .copied()
                    .filter(reachable)
                    .filter(|target| !self.behaviour(target.guid).unrouted);
                self.routes = Some(routes);
                target
            }
        }
    }

    fn follow(&self, origin: PortId, hops: &[u8]) -> Option<PortId> {
        let mut at = origin;
        for (index, &out) in hops.iter().enumerate() {
            if !self.topology.nodes.get(&at.guid)?.is_switch() && (index > 0 || out != origin.port) {
                return None;
            }
            at = self.peer(PortId::new(at.guid, out))?;
        }
        Some(at)
    }

    pub fn find_routes(&self) -> Routes {
        let owners: HashMap<Lid, PortId> =
            self.topology.ports().flat_map(|(id, port)| port.lids().map(move |lid| (lid, id))).collect();
        let mut islands = HashMap::new();
        for (island, &first) in self.topology.nodes.keys().enumerate() {
            let mut pending = vec![first];
            while let Some(guid) = pending.pop() {
                let node =
                    self.topology.nodes.get(&guid).filter(|node| node.is_switch() && !islands.contains_key(&guid));
                let Some(node) = node else { continue };
                islands.insert(guid, island);
                let active = node.ports.values().filter(|port| port.state == PortState::Active);
                pending.extend(active.filter_map(|port| Some(port.peer?.guid)));
            }
        }
        Routes { highest_lid: owners.keys().max().map_or(0, |lid| lid.0), owners, islands, paths: None }
    }

    /// The answer to a MAD that reached `at`, unless it or its answer is lost.
    pub fn answer(&mut self, from: PortId, at: PortId, to: &Address, mad: &Mad) -> Option<Received> {
        let (behaviour, class) = (self.behaviour(at.guid), travelling_class(mad)?);
        // An adapter that has hung passes on nothing that its host sends, either.
        if behaviour.silent
            || self.behaviour(from.guid).silent
            || self.random.f64() < self.loss / 2.0
            || !self.lets_in(from, at, to, mad)
        {
            return None;
        }
        if class.is_smp() && self.random.f64() < behaviour.vl15_loss {
            self.counts(PortId::new(at.guid, at.port.max(1))).count(Counter::Vl15Dropped, 1);
            return None;
        }
        self.statistics.sets += u64::from(mad.method == method::SET && class != Class::Administration);
        self.wrong_service_levels +=
            u64::from(class == Class::Performance && to.service_level != behaviour.service_level);
        let answer = match class {
            Class::Administration => self.answer_sa(from, at, mad),
            Class::Performance if mad.is_vendors() => self.answer_vendor(at.guid, mad).map(Received::Mad),
            Class::Performance => self.answer_pma(at, to, mad).map(Received::Mad),
            Class::LidRoutedSmp | Class::DirectedSmp if mad.method == method::SET => {
                self.change_port(PortId::new(at.guid, mad.modifier.get() as u8), &mad.get());
                self.answer_smp(at, mad).map(Received::Mad)
            }
            Class::LidRoutedSmp | Class::DirectedSmp => self.answer_smp(at, mad).map(Received::Mad),
        };
        answer.filter(|_| self.random.f64() >= self.loss / 2.0)
    }
}
