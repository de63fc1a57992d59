//! The aggregator's state, and what it makes of each thing that happens.
//!
//! It does no I/O and takes time as an argument: inputs go in, and actions and commits come out.
//! Each part keeps its own fields, borrows what it reads and returns what changed. Only `handlers`
//! changes a part.

mod agent_connections;
mod caveats;
mod commit_queue;
mod counters;
mod diagnosis;
mod discovery;
mod event_log;
mod fitness;
mod handlers;
mod handover;
mod inventory;
mod isolation;
mod job_exposure;
mod jobs;
mod messages;
mod observation;
mod pair;
mod policy;
mod port_control;
mod queries;
mod register_schedule;
mod remarks;
mod request;
mod route_watch;
mod stats;
mod trap_text;

pub use handover::Handover;
use ibscope_common::wire::BootId;
pub use inventory::Inventory;
pub use messages::{Action, Connection, Delivery, Greeting, Input, Order};
use observation::ObservedTimes;
pub use policy::Policy;
pub use register_schedule::has_registers;
pub use request::{
    Forgotten, Impact, IsolationRequest, PortRequest, PortsChanged, PostedJob, Refusal, Remark, Reply, Request,
    RequestId, Requester, ResetState, StandbyWord,
};
pub use stats::IngestStats;
use std::sync::Arc;

use self::agent_connections::AgentConnections;
use self::commit_queue::CommitQueue;
use self::counters::Counters;
use self::diagnosis::Diagnosis;
use self::discovery::Discovery;
use self::event_log::EventLog;
use self::isolation::Isolation;
use self::job_exposure::JobExposure;
use self::jobs::Jobs;
use self::pair::Pair;
use self::port_control::PortControl;
use self::register_schedule::RegisterSchedule;
use self::remarks::ProblemRemarks;
use self::route_watch::RouteWatch;
use crate::diagnose::PowerSaving;
use crate::format::{Record, State};
use crate::model::CopyOnWrite;
use crate::physical::PhysicalLayer;
use crate::topology::Subnet;

pub struct Monitor {
    policy: CopyOnWrite<Policy>,
    /// The aggregator's own, which is stored with its clock.
    boot: BootId,
    inventory: CopyOnWrite<Inventory>,
    discovery: CopyOnWrite<Discovery>,
    counters: CopyOnWrite<Counters>,
    connections: CopyOnWrite<AgentConnections>,
    diagnosis: CopyOnWrite<Diagnosis>,
    event_log: CopyOnWrite<EventLog>,
    port_control: CopyOnWrite<PortControl>,
    isolation: CopyOnWrite<Isolation>,
    remarks: ProblemRemarks,
    pair: Pair,
    physical: CopyOnWrite<PhysicalLayer>,
    registers: RegisterSchedule,
    jobs: CopyOnWrite<Jobs>,
    exposure: JobExposure,
    power_saving: Arc<PowerSaving>,
    routes: RouteWatch,
    observed: ObservedTimes,
    commits: CommitQueue,
    /// What a later version has stored.
    unknown_records: Vec<Record>,
    actions: Vec<Action>,
}

impl Monitor {
    /// With nothing known yet.
    pub fn new(policy: Policy, boot: BootId) -> Self {
        Self::resume(policy, boot, State::default())
    }

    /// Carries on from what was stored.
    pub fn resume(policy: Policy, boot: BootId, state: State) -> Self {
        let last_event = state.progress.map_or(0, |progress| progress.next_event.saturating_sub(1));
        let mut event_log = EventLog::new(last_event, state.silences, state.outbox, state.folded_downs);
        event_log.configure_notifiers(&policy.notifiers);
        let pair = Pair::new(policy.primary.clone(), state.pair);
        event_log.set_muted(pair.is_following());
        let mut physical = state.physical;
        physical.period = policy.physical_interval;
        let mut monitor = Self {
            policy: policy.into(),
            physical: physical.into(),
            registers: RegisterSchedule::default(),
            jobs: Jobs::new(state.running_jobs, state.slurm).into(),
            exposure: JobExposure::default(),
            power_saving: Arc::default(),
            routes: RouteWatch::default(),
            boot,
            inventory: Inventory::new(Subnet::restore(state.nodes, state.links, state.info, state.annotations)).into(),
            discovery: Discovery::new(state.began).into(),
            counters: Counters::new(state.ledger, state.unlinked_ports).into(),
            connections: AgentConnections::new(state.agents, state.pcie).into(),
            diagnosis: Diagnosis::new(state.problems, state.evidence).into(),
            event_log: event_log.into(),
            port_control: PortControl::new(state.disabled, state.port_intents, state.resets).into(),
            isolation: Isolation::new(state.isolation, state.isolation_control).into(),
            remarks: ProblemRemarks::new(state.remarks),
            pair,
            observed: ObservedTimes::new(state.observed, state.gaps),
            commits: CommitQueue::default(),
            unknown_records: state.unknown,
            actions: Vec::new(),
        };
        monitor.refresh_names();
        monitor.add_remarks_to_problems();
        monitor
    }

    /// The state as it is now, for a query to read at its own pace. It takes no time, whatever the size of the fabric.
    pub fn snapshot(&self) -> Self {
        Self {
            policy: self.policy.clone(),
            boot: self.boot,
            inventory: self.inventory.clone(),
            discovery: self.discovery.clone(),
            counters: self.counters.clone(),
            connections: self.connections.clone(),
            diagnosis: self.diagnosis.clone(),
            event_log: self.event_log.clone(),
            port_control: self.port_control.clone(),
            isolation: self.isolation.clone(),
            remarks: self.remarks.clone(),
            pair: self.pair.clone(),
            physical: self.physical.clone(),
            registers: RegisterSchedule::default(),
            jobs: self.jobs.clone(),
            exposure: JobExposure::default(),
            power_saving: self.power_saving.clone(),
            routes: self.routes.clone(),
            observed: self.observed.clone(),
            commits: self.commits.stats_only(),
            unknown_records: Vec::new(),
            actions: Vec::new(),
        }
    }

    /// The same of the inventory alone. It changes seldom, so it may be kept for long.
    pub fn inventory_snapshot(&self) -> CopyOnWrite<Inventory> {
        self.inventory.clone()
    }
}
