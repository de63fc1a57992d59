//! The aggregator's state, and what it makes of each thing that happens.
//!
//! It does no I/O and takes time as an argument: inputs go in, and actions and records come out.

mod counting;
mod delivery;
mod records;
mod schedule;
mod surveys;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use counting::Load;
pub use counting::Tallies;
pub use delivery::{Connection, Delivery, Greeting};
use ibscope_common::PortId;
use ibscope_common::counter::CounterSet;
use ibscope_common::topology::NodeKind;
use ibscope_common::wire::{BatchId, BootId};
use jiff::Timestamp;
use records::Unsaved;
use schedule::Schedule;
pub use schedule::SweepStatus;

use crate::agents::Agents;
use crate::clock::{Now, Steady};
use crate::event::{Event, EventKind};
use crate::ledger::Ledger;
use crate::links::Subnet;
use crate::name_map::NameMap;
use crate::names::Names;
use crate::poll::{Job, Report, Trouble};
use crate::selector::{Selection, SelectorError};

/// Intervals without a usable reading from a port's agent after which the sweep reads the port.
const HANDOVER_INTERVALS: u32 = 3;

#[derive(Clone, Debug)]
pub struct Policy {
    pub interval: Duration,
    pub discover_every: Duration,
    pub swept_kinds: Vec<NodeKind>,
    pub clears: bool,
    pub name_map: NameMap,
}

pub enum Input {
    Fabric(Box<Report>),
    Connected(Connection, Greeting),
    Delivered(Connection, Box<Delivery>),
    Disconnected(Connection),
}

#[derive(Debug)]
pub enum Action {
    Poll(Job),
    Acknowledge(Connection, BatchId),
    Clear(Connection, PortId, CounterSet),
    /// A newer connection has the same certificate.
    Replace(Connection),
}

pub struct Monitor {
    pub policy: Policy,
    pub subnet: Subnet,
    pub ledger: Ledger,
    pub agents: Agents,
    pub names: Names,
    /// The latest traffic of each port.
    loads: HashMap<PortId, Load>,
    /// Why the sweep could not read all ports at a LID holder, and since when.
    pub troubles: BTreeMap<PortId, (Trouble, Timestamp)>,
    pub sweeps: SweepStatus,
    pub tallies: Tallies,
    /// Why the local port cannot be used, while it cannot.
    pub fabric_error: Option<String>,
    pub discovered: Option<Timestamp>,
    connections: HashMap<String, Connection>,
    connection_names: HashMap<Connection, String>,
    /// Until when each port is left to its agent.
    held: HashMap<PortId, Steady>,
    schedule: Schedule,
    unsaved: Unsaved,
    actions: Vec<Action>,
    names_are_stale: bool,
    next_event: u64,
    boot: BootId,
}

impl Monitor {
    /// `boot` is the aggregator's own, which is stored with its clock.
    pub fn new(policy: Policy, boot: BootId) -> Self {
        Self {
            policy,
            subnet: Subnet::default(),
            ledger: Ledger::default(),
            agents: Agents::default(),
            names: Names::default(),
            loads: HashMap::new(),
            troubles: BTreeMap::new(),
            sweeps: SweepStatus::default(),
            tallies: Tallies::default(),
            fabric_error: None,
            discovered: None,
            connections: HashMap::new(),
            connection_names: HashMap::new(),
            held: HashMap::new(),
            schedule: Schedule::default(),
            unsaved: Unsaved::default(),
            actions: Vec::new(),
            names_are_stale: false,
            next_event: 1,
            boot,
        }
    }

    pub fn handle(&mut self, input: Input, now: Now) {
        match input {
            Input::Fabric(report) => match *report {
                Report::Discovered(result) => self.discovered(result, now),
                Report::Surveyed(focus, survey) => self.surveyed(&focus, survey, now),
                Report::Read(readout) => self.swept_holder(readout, now),
                Report::Swept(summary) => self.swept(summary, now),
                Report::ErrandsDone => self.schedule.counter_job_ended(),
            },
            Input::Connected(connection, greeting) => self.connected(connection, greeting, now),
            Input::Delivered(connection, delivery) => self.delivered(connection, *delivery, now),
            Input::Disconnected(connection) => self.disconnected(connection),
        }
    }

    /// Starts whatever has come due, and returns all that is to be done.
    pub fn act(&mut self, now: Now) -> Vec<Action> {
        self.refresh_names();
        self.start_due_jobs(now);
        std::mem::take(&mut self.actions)
    }

    pub fn select(&self, selectors: &[String]) -> Result<Selection, SelectorError> {
        Selection::resolve(selectors, &self.subnet, &self.names, &self.agents)
    }

    pub fn is_connected(&self, agent: &str) -> bool {
        self.connections.contains_key(agent)
    }

    pub fn is_held_by_agent(&self, port: PortId, now: Now) -> bool {
        self.held.get(&port).is_some_and(|&until| until > now.steady)
    }

    /// How long a reading stays the latest word on its port.
    pub fn freshness(&self) -> Duration {
        self.policy.interval.max(self.sweeps.last_duration()) * HANDOVER_INTERVALS
    }

    /// The id of the newest event, or 0.
    pub fn last_event(&self) -> u64 {
        self.next_event - 1
    }

    fn refresh_names(&mut self) {
        if std::mem::take(&mut self.names_are_stale) {
            self.names = Names::of(&self.subnet, &self.agents, &self.policy.name_map);
        }
    }

    /// The names of `ports`, as in "leaf01/3 and node01 mlx5_0/1".
    fn named(&self, ports: &[PortId]) -> String {
        ports.iter().map(|&port| self.names.end(port).to_string()).collect::<Vec<_>>().join(" and ")
    }

    fn record_event(&mut self, kind: EventKind, time: Timestamp, ports: &[PortId], summary: String) {
        let ends = ports.iter().map(|&port| self.names.end(port)).collect();
        tracing::debug!("{summary}");
        self.unsaved.add_event(Event { id: self.next_event, time, kind, summary, ends }, &mut self.tallies);
        self.next_event += 1;
    }
}
