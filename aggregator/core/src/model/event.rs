use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::end::{End, LinkId, link_id};
use super::kind::kinds;
use super::problem::{Problem, Severity};

/// For what an operator does to many ports at once.
pub const MAX_ENDS_OF_AN_EVENT: usize = 64;

/// Something that happened, with the names of that time.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Event {
    /// Rises with each event.
    pub id: u64,
    pub time: Timestamp,
    #[serde(deserialize_with = "EventKind::read_any")]
    pub kind: EventKind,
    pub severity: Severity,
    pub summary: String,
    pub ends: Vec<End>,
    /// More than 1 if it also stands for earlier ones like it, which were not recorded.
    pub count: u64,
    pub trap: Option<u16>,
    pub problem: Option<Box<Problem>>,
}

impl Event {
    /// Its id is given when it is recorded.
    pub fn new(kind: EventKind, time: Timestamp, ends: Vec<End>, summary: String) -> Self {
        let is_bad = matches!(
            kind,
            EventKind::LinkDown
                | EventKind::LinkBounced
                | EventKind::SwitchRebooted
                | EventKind::BatchesDropped
                | EventKind::PortChangeFailed
                | EventKind::PortChangeUnconfirmed
        ) || kind.is_told_as_a_problem();
        let severity = if is_bad { Severity::Warning } else { Severity::Info };
        Self { id: 0, time, kind, severity, summary, ends, count: 1, trap: None, problem: None }
    }

    pub fn of_problem(kind: EventKind, id: u64, problem: Problem, time: Timestamp) -> Self {
        let (severity, summary, ends) = (problem.severity, problem.summary.clone(), problem.ends.clone());
        Self { id, time, kind, severity, summary, ends, count: 1, trap: None, problem: Some(Box::new(problem)) }
    }

    /// The link that a link's event is of.
    pub fn link(&self) -> Option<LinkId> {
        if let [one, other] = &self.ends[..] { Some(link_id(one.id(), other.id())) } else { None }
    }

    pub fn involved(&self) -> impl Iterator<Item = &End> {
        self.ends.iter().chain(self.problem.iter().flat_map(|problem| &problem.affected))
    }
}

kinds! {
    EventKind {
        LinkDown = "link_down",
        LinkUp = "link_up",
        CountersCleared = "counters_cleared",
        OutsideReset = "outside_reset",
        HostRebooted = "host_rebooted",
        SmChanged = "sm_changed",
        BatchesDropped = "batches_dropped",
        AgentStopped = "agent_stopped",
        LinkBounced = "link_bounced",
        Trap = "trap",
        ProblemOpened = "problem_opened",
        ProblemWorsened = "problem_worsened",
        ProblemResolved = "problem_resolved",
        Forgotten = "forgotten",
        SilenceChanged = "silence_changed",
        PortChanged = "port_changed",
        CountersReset = "counters_reset",
        PortChangeFailed = "port_change_failed",
        PortChangeUnconfirmed = "port_change_unconfirmed",
Replaced = "replaced",
        DownReason = "down_reason",
        CableReplaced = "cable_replaced",
        FaultTraced = "fault_traced",
        SwitchRebooted = "switch_rebooted",
        FirmwareChanged = "firmware_changed",
        IsolationAdvised = "isolation_advised",
        IsolationRefused = "isolation_refused",
        LinkIsolated = "link_isolated",
        NodeDrained = "node_drained",
        NodeResumed = "node_resumed",
        ProbationStarted = "probation_started",
        ProbationPassed = "probation_passed",
        IsolationChanged = "isolation_changed",
        ProblemAcknowledged = "problem_acknowledged",
        ProblemNoted = "problem_noted",
        RoleChanged = "role_changed",
        /// Only sent, by `ibscope notify test`.
        #[value(skip)]
        Test = "test",
    }
}

impl EventKind {
    pub fn is_a_down(self) -> bool {
        matches!(self, Self::LinkDown | Self::LinkBounced)
    }

    /// These steps of isolation open no problem, so a notifier that gets every problem gets them too.
    pub fn is_told_as_a_problem(self) -> bool {
        matches!(self, Self::IsolationAdvised | Self::IsolationRefused | Self::NodeDrained)
    }

    pub fn is_of_isolation(self) -> bool {
        self.is_told_as_a_problem()
            || matches!(
                self,
                Self::LinkIsolated
                    | Self::NodeResumed
                    | Self::ProbationStarted
                    | Self::ProbationPassed
                    | Self::IsolationChanged
            )
    }

    pub fn is_of_a_problem(self) -> bool {
        matches!(self, Self::ProblemOpened | Self::ProblemWorsened | Self::ProblemResolved)
    }
}
