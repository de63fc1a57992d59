//! The aggregator's state, and what it makes of each thing that happens.
//!
//! It does no I/O and takes time as an argument: inputs go in, and actions and commits come out.
//! Each part keeps its own fields, borrows what it reads and returns what changed. Only `handlers`
//! changes a part.

mod agent_connections;
mod commit_queue;
mod counters;
mod diagnosis;
mod discovery;
mod event_log;
mod handlers;
mod inventory;
mod messages;
mod policy;
mod port_control;
mod queries;
mod request;
mod stats;
mod trap_text;

use ibscope_common::wire::BootId;
pub use messages::{Action, Connection, Delivery, Greeting, Input, Order};
pub use policy::Policy;
pub use request::{Forgotten, Refusal, Reply, Request, RequestId, ResetState};
pub use stats::IngestStats;

use self::agent_connections::AgentConnections;
use self::commit_queue::CommitQueue;
use self::counters::Counters;
use self::diagnosis::Diagnosis;
use self::discovery::Discovery;
use self::event_log::EventLog;
use self::inventory::Inventory;
use self::port_control::PortControl;
use crate::format::State;
use crate::topology::Subnet;

pub struct Monitor {
    policy: Policy,
    /// The aggregator's own, which is stored with its clock.
    boot: BootId,
    inventory: Inventory,
    discovery: Discovery,
    counters: Counters,
    connections: AgentConnections,
    diagnosis: Diagnosis,
    event_log: EventLog,
    port_control: PortControl,
    commits: CommitQueue,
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
        let mut event_log = EventLog::new(last_event, state.silences, state.outbox);
        event_log.configure_notifiers(&policy.notifiers);
        let mut monitor = Self {
            policy,
            boot,
            inventory: Inventory::new(Subnet::restore(state.nodes, state.links, state.info)),
            discovery: Discovery::new(state.began),
            counters: Counters::new(state.ledger),
            connections: AgentConnections::new(state.agents),
            diagnosis: Diagnosis::new(state.problems, state.evidence),
            event_log,
            port_control: PortControl::new(state.disabled, state.resets),
            commits: CommitQueue::default(),
            actions: Vec::new(),
        };
        monitor.refresh_names();
        monitor
    }
}
