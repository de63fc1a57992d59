//! The aggregator's state, and what it makes of each thing that happens.
//!
//! It does no I/O and takes time as an argument: inputs go in, and actions and records come out.

mod counting;
mod delivery;
mod details;
mod interventions;
mod journal;
mod loads;
mod operating;
mod plan;
mod problems;
mod records;
mod schedule;
mod storms;
mod surveys;

mod traps;

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

pub use counting::{IngestStats, UnreadNode};
pub use delivery::{Connection, Delivery, Greeting};
use ibscope_common::PortId;
use ibscope_common::counter::CounterSet;
use ibscope_common::topology::NodeKind;
use ibscope_common::wire::{BatchId, BootId};
pub use interventions::{AdminDisable, LastReset, PortControl, ResetState};
use jiff::Timestamp;
pub use operating::Forgotten;
pub use records::MAX_UNSAVED_SAMPLES;
use records::Unsaved;
use schedule::Schedule;
pub use schedule::SweepStatus;

use crate::alerts::{DeliveryFailure, Group, NotifierPolicy, Outbox, Silences};
use crate::counters::Ledger;
use crate::diagnose::{Downs, Evidence, OwnCertificates, RebootGrace, Rules, StoreErrors, Tracker};
use crate::model::{Event, EventKind, Job, MonotonicTime, Now, OtherManager, Report, Source};
use crate::topology::cabling::Cabling;
use crate::topology::{Agents, NameMap, Names, Selection, SelectorError, Subnet};

/// Intervals without a usable reading from a port's agent after which the sweep reads the port.
const HANDOVER_INTERVALS: u32 = 3;
/// Each new agent changes a name, and all names are then made afresh.
const PAUSE_FOR_1000_NAMES: Duration = Duration::from_millis(100);

#[derive(Clone, Debug, Default)]
pub struct Policy {
    pub interval: Duration,
    pub discover_every: Duration,
    pub swept_kinds: Vec<NodeKind>,
    pub clears: bool,
    pub mad_retries: u32,
    /// For a scan, which has totals and no rates.
    pub one_pass: bool,
    pub name_map: NameMap,
    pub plan: Option<Arc<Cabling>>,
    pub rules: Rules,
    pub notifiers: Vec<Arc<NotifierPolicy>>,
}

pub enum Input {
    Fabric(Box<Report>),
    Connected(Connection, Greeting),
    Delivered(Connection, Box<Delivery>),
    Goodbye(Connection),
    Disconnected(Connection),
    /// How a notifier's delivery ended.
    Notified(String, Result<(), DeliveryFailure>),
}

#[derive(Debug)]
pub enum Action {
    Poll(Job),
    Acknowledge(Connection, BatchId),
    Clear(Connection, PortId, CounterSet),
    Reset(Connection, PortId),
    /// Because of this trap, or else a link.
    Read(Connection, Option<u16>),
    /// These ports of the agent are not cabled to this subnet.
    Ignore(Connection, Vec<PortId>),
    Notify(Group),
    /// A newer connection has the same certificate.
    Replace(Connection),
}

#[derive(Default)]
pub struct Monitor {
    pub policy: Policy,
    pub subnet: Subnet,
    pub ledger: Ledger,
    pub agents: Agents,
    pub names: Names,
    pub evidence: Evidence,
    pub reboot_grace: RebootGrace,
    pub problems: Tracker,
    pub silences: Silences,
    pub outbox: Outbox,
    /// The LID holders at which the sweep could not read all ports.
    pub read_errors: BTreeMap<PortId, UnreadNode>,
    pub traps: traps::TrapStatus,
    pub sweeps: SweepStatus,
    pub stats: IngestStats,
    /// Why the local port cannot be used, while it cannot.
    pub fabric_error: Option<String>,
    pub store_errors: StoreErrors,
    pub certificates: Option<OwnCertificates>,
    pub discovered: Option<Timestamp>,
    /// Why the last discovery failed, if the counters can still be read.
    pub discovery_error: Option<String>,
    pub source: Source,
    /// Active ports whose peer the SA does not show.
    pub hidden_peers: usize,
    connections: HashMap<String, Connection>,
    connection_names: HashMap<Connection, String>,
    /// The ports that each agent has been told to ignore.
    ignored: HashMap<Connection, Vec<PortId>>,
    /// Until when each port is left to its agent.
    held: HashMap<PortId, MonotonicTime>,
    /// The agents that are to read out of turn, or were lately.
    asks: BTreeMap<String, delivery::Ask>,
    /// Beside the one that our port names.
    pub other_managers: Vec<OtherManager>,
    pub sa_capabilities: Option<Vec<&'static str>>,
    /// The first discovery ever.
    pub began: Option<Timestamp>,
    pub interventions: PortControl,
    pub plan: plan::PlanState,
    loads: loads::Loads,
    details: details::DetailState,
    downs: Downs,
    storms: storms::Storms,
    throttle: journal::Throttle,
    passes: problems::Passes,
    schedule: Schedule,
    unsaved: Unsaved,
    actions: Vec<Action>,
    names_are_stale: bool,
    next_naming: MonotonicTime,
    next_event: u64,
    boot: BootId,
}

impl Monitor {
    /// `boot` is the aggregator's own, which is stored with its clock.
    pub fn new(policy: Policy, boot: BootId) -> Self {
        let mut monitor = Self { policy, boot, next_event: 1, names_are_stale: true, ..Self::default() };
        monitor.outbox.configure(&monitor.policy.notifiers);
        monitor
    }

    pub fn handle(&mut self, input: Input, now: Now) {
        match input {
            Input::Fabric(report) => match *report {
                Report::Discovered(result) => self.discovered(result, now),
                Report::Rescanned(target, discovery) => self.rescanned(&target, discovery, now),
                Report::Read(readings) => self.swept_lid_port(readings, now),
                Report::Swept(summary) => self.swept(summary, now),
                Report::CounterOpsDone => self.schedule.counter_job_ended(),
                Report::FecRead(details) => self.detailed(details, now),
                Report::FecDone => self.details.is_reading = false,
                Report::Managers(others) => (self.other_managers, self.schedule.is_asking_managers) = (others, false),
                Report::SaCapabilities(names) => self.sa_capabilities = names,
                Report::Subscribed(result) => self.subscribed(result),
                Report::Trapped(traps) => self.trapped(traps, now),
            },
            Input::Connected(connection, greeting) => self.connected(connection, greeting, now),
            Input::Delivered(connection, delivery) => self.delivered(connection, *delivery, now),
            Input::Disconnected(connection) => self.disconnected(connection),
            Input::Goodbye(connection) => self.said_goodbye(connection, now),
            Input::Notified(name, result) => self.outbox.delivered(&name, result, now),
        }
    }

    /// Starts whatever has come due, and returns all that is to be done.
    pub fn act(&mut self, now: Now) -> Vec<Action> {
        if now.monotonic >= self.next_naming && self.names_are_stale {
            self.next_naming = now.monotonic + PAUSE_FOR_1000_NAMES * (self.subnet.nodes().len() / 1_000) as u32;
            self.refresh_names();
        }
        self.reread_sources(now);
        self.start_due_jobs(now);
        self.send_asks(now);
        self.diagnose(now);
        let firing = || {
            let told = self.problems.all().values().filter(|open| open.was_told && open.problem.silenced.is_none());
            told.map(|open| Event::of_problem(EventKind::ProblemOpened, 0, open.problem.clone(), now.time())).collect()
        };
        self.actions.extend(self.outbox.take_due(firing, now.monotonic).into_iter().map(Action::Notify));
        std::mem::take(&mut self.actions)
    }

    pub fn select(&self, selectors: &[String]) -> Result<Selection, SelectorError> {
        Selection::resolve(selectors, &self.subnet, &self.names, &self.agents)
    }

    pub fn is_connected(&self, agent: &str) -> bool {
        self.connections.contains_key(agent)
    }

    pub fn is_held_by_agent(&self, port: PortId, now: Now) -> bool {
        self.held.get(&port).is_some_and(|&until| until > now.monotonic)
    }

    /// The time from one sweep to the next.
    pub fn sweep_period(&self) -> Duration {
        self.policy.interval.max(self.sweeps.last_duration())
    }

    /// How long a reading stays the latest word on its port.
    pub fn freshness(&self) -> Duration {
        self.sweep_period() * HANDOVER_INTERVALS
    }

    /// The id of the newest event, or 0.
    pub fn last_event(&self) -> u64 {
        self.next_event - 1
    }

    fn refresh_names(&mut self) {
        if std::mem::take(&mut self.names_are_stale) {
            self.plan.is_stale = true;
            self.names = Names::of(&self.subnet, &self.agents, &self.policy.name_map);
            let resolve = |selectors: &[String]| Selection::resolve(selectors, &self.subnet, &self.names, &self.agents);
            self.outbox.resolve_selectors(|selectors| Selection::resolve_leniently(selectors, resolve));
        }
    }

    /// The names of `ports`, as in "leaf01/3 and node01 mlx5_0/1".
    pub fn named(&self, ports: &[PortId]) -> String {
        ports.iter().map(|&port| self.names.end(port).to_string()).collect::<Vec<_>>().join(" and ")
    }
}
