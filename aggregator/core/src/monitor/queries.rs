//! What may be read of the monitor.

use std::time::Duration;

use ibscope_common::PortId;
use ibscope_common::counter::CounterSet;
use ibscope_common::wire::Access;

use super::Monitor;
use super::agent_connections::AgentConnections;
use super::counters::Counters;
use super::diagnosis::Diagnosis;
use super::discovery::Discovery;
use super::event_log::EventLog;
use super::inventory::Inventory;
use super::isolation::Isolation;
use super::jobs::Jobs;
use super::observation::ObservedTimes;
use super::pair::Pair;
use super::policy::Policy;
use super::port_control::PortControl;
use super::route_watch::RouteWatch;
use super::stats::IngestStats;
use crate::counters::Ledger;
use crate::diagnose::Tracker;
use crate::model::{LinkId, Now};
use crate::physical::PhysicalLayer;
use crate::topology::{Agents, Link, Names, Selection, SelectorError, Subnet};

impl Monitor {
    pub fn policy(&self) -> &Policy {
        &self.policy
    }

    pub fn subnet(&self) -> &Subnet {
        self.inventory.subnet()
    }

    pub fn names(&self) -> &Names {
        self.inventory.names()
    }

    pub fn agents(&self) -> &Agents {
        self.connections.agents()
    }

    pub fn ledger(&self) -> &Ledger {
        self.counters.ledger()
    }

    pub fn problems(&self) -> &Tracker {
        self.diagnosis.problems()
    }

    pub fn inventory(&self) -> &Inventory {
        &self.inventory
    }

    pub fn discovery(&self) -> &Discovery {
        &self.discovery
    }

    pub fn counters(&self) -> &Counters {
        &self.counters
    }

    pub fn connections(&self) -> &AgentConnections {
        &self.connections
    }

    pub fn diagnosis(&self) -> &Diagnosis {
        &self.diagnosis
    }

    pub fn event_log(&self) -> &EventLog {
        &self.event_log
    }

    pub fn physical(&self) -> &PhysicalLayer {
        &self.physical
    }

    pub fn jobs(&self) -> &Jobs {
        &self.jobs
    }

    pub fn routes(&self) -> &RouteWatch {
        &self.routes
    }

    pub fn port_control(&self) -> &PortControl {
        &self.port_control
    }

    pub fn isolation(&self) -> &Isolation {
        &self.isolation
    }

    pub fn pair(&self) -> &Pair {
        &self.pair
    }

    pub fn stats(&self) -> IngestStats {
        let stats = IngestStats { unstored: self.event_log.dropped(), ..self.counters.stats() };
        self.commits.stats(self.connections.stats(stats))
    }

    pub fn select(&self, selectors: &[String]) -> Result<Selection, SelectorError> {
        Selection::resolve(selectors, self.subnet(), self.names(), self.agents())
    }

    /// With the hosts and ports of its lists that match nothing.
    pub fn select_with_unmatched(&self, selectors: &[String]) -> Result<(Selection, Vec<String>), SelectorError> {
        Selection::resolve_with_unmatched(selectors, self.subnet(), self.names(), self.agents())
    }

    /// A link's ends in the order in which they are shown.
    pub fn switch_first(&self, link: LinkId) -> [PortId; 2] {
        self.names().switch_first(self.subnet(), link)
    }

    /// How long a reading stays the latest word on its port.
    pub fn freshness(&self) -> Duration {
        self.counters.freshness(&self.policy)
    }

    pub fn observed(&self) -> &ObservedTimes {
        &self.observed
    }

    /// Why the fabric cannot be seen, while it cannot.
    pub fn blindness(&self) -> Option<String> {
        self.discovery.blindness(self.subnet())
    }

    /// The subnet managers that answer as master, or `None` while that is not known.
    pub fn masters(&self) -> Option<Vec<PortId>> {
        self.discovery.masters(self.subnet(), self.counters.sweeps().last.as_ref())
    }

    /// Bytes a second in one direction of a link.
    pub fn traffic(&self, from: PortId, to: PortId, now: Now) -> Option<f64> {
        self.counters.throughput().traffic(self.subnet(), from, to, now.monotonic - self.freshness())
    }

    /// The share of time in which a port could not send.
    pub fn stalled(&self, port: PortId, now: Now) -> Option<f64> {
        self.counters.throughput().stalled(self.subnet(), port, now.monotonic - self.freshness())
    }

    /// The share of its rate that a link carries in its fuller direction.
    pub fn utilisation(&self, [one, other]: LinkId, link: &Link, now: Now) -> Option<f64> {
        let bytes =
            [self.traffic(one, other, now), self.traffic(other, one, now)].into_iter().flatten().reduce(f64::max);
        Some(bytes.filter(|_| link.up)? * 8.0 / link.rate?.bits_per_second() as f64)
    }

    /// What a reset of the port would clear. An agent that reads sysfs may see other traffic than the PMA does.
    pub fn resettable(&self, port: PortId, now: Now) -> CounterSet {
        if self.subnet().is_ambiguous(port) || !self.subnet().is_reachable(port) {
            return CounterSet::NONE;
        }
        match self.ledger().port_totals(port).and_then(|totals| totals.reader().access()) {
            Some(Access::Umad) if self.connections.is_leased(port, now.monotonic) => CounterSet::ALL,
            Some(_) => CounterSet::ALL - CounterSet::TRAFFIC,
            None => CounterSet::ALL,
        }
    }
}
