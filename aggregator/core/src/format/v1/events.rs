//! Events and problems. Tagged ones have the same layout, with names in place of the numbers of kinds.

use std::convert::Infallible;

use ibscope_common::Guid;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::model::{self, End, EventKind, ProblemKind};

/// Each is stored as its place here.
const EVENT_KINDS: [EventKind; 18] = [
    EventKind::LinkDown,
    EventKind::LinkUp,
    EventKind::CountersCleared,
    EventKind::OutsideReset,
    EventKind::HostRebooted,
    EventKind::SmChanged,
    EventKind::BatchesDropped,
    EventKind::AgentStopped,
    EventKind::LinkBounced,
    EventKind::Trap,
    EventKind::ProblemOpened,
    EventKind::ProblemWorsened,
    EventKind::ProblemResolved,
    EventKind::Forgotten,
    EventKind::SilenceChanged,
    EventKind::PortChanged,
    EventKind::CountersReset,
    EventKind::Test,
];
const PROBLEM_KINDS: [ProblemKind; 22] = [
    ProblemKind::NoMasterSm,
    ProblemKind::MultipleMasterSms,
    ProblemKind::SwitchDown,
    ProblemKind::DuplicateGuid,
    ProblemKind::DuplicateLid,
    ProblemKind::Flapping,
    ProblemKind::BitErrors,
    ProblemKind::LinkDown,
    ProblemKind::HostDown,
    ProblemKind::MadLoss,
    ProblemKind::Degraded,
    ProblemKind::Congestion,
    ProblemKind::Unresponsive,
    ProblemKind::ZeroLid,
    ProblemKind::StuckInInit,
    ProblemKind::Threshold,
    ProblemKind::HotLink,
    ProblemKind::RivalClaim,
    ProblemKind::Saturated,
    ProblemKind::Store,
    ProblemKind::Certificate,
    ProblemKind::Miscabled,
];

pub fn has_event_kind(kind: EventKind) -> bool {
    EVENT_KINDS.contains(&kind)
}

pub fn has_problem_kind(kind: ProblemKind) -> bool {
    PROBLEM_KINDS.contains(&kind)
}

/// How a kind is stored: as its number, or as its name.
pub trait KindCode: Sized {
    /// Why a kind may have no code.
    type Missing;

    fn of_event(kind: EventKind) -> Result<Self, Self::Missing>;
    fn of_problem(kind: ProblemKind) -> Result<Self, Self::Missing>;
    fn event_kind(&self) -> EventKind;
    fn problem_kind(&self) -> ProblemKind;
}

pub struct NotInV1;

impl KindCode for u32 {
    type Missing = NotInV1;

    fn of_event(kind: EventKind) -> Result<Self, Self::Missing> {
        Ok(EVENT_KINDS.iter().position(|&known| known == kind).ok_or(NotInV1)? as u32)
    }

    fn of_problem(kind: ProblemKind) -> Result<Self, Self::Missing> {
        Ok(PROBLEM_KINDS.iter().position(|&known| known == kind).ok_or(NotInV1)? as u32)
    }

    fn event_kind(&self) -> EventKind {
        EVENT_KINDS.get(*self as usize).copied().unwrap_or_else(|| EventKind::from_name(&format!("kind_{self}")))
    }

    fn problem_kind(&self) -> ProblemKind {
        PROBLEM_KINDS.get(*self as usize).copied().unwrap_or_else(|| ProblemKind::from_name(&format!("kind_{self}")))
    }
}

impl KindCode for String {
    type Missing = Infallible;

    fn of_event(kind: EventKind) -> Result<Self, Self::Missing> {
        Ok(kind.name().to_owned())
    }

    fn of_problem(kind: ProblemKind) -> Result<Self, Self::Missing> {
        Ok(kind.name().to_owned())
    }

    fn event_kind(&self) -> EventKind {
        EventKind::from_name(self)
    }

    fn problem_kind(&self) -> ProblemKind {
        ProblemKind::from_name(self)
    }
}

#[derive(Serialize, Deserialize)]
enum Severity {
    Info,
    Warning,
    Critical,
}

impl From<model::Severity> for Severity {
    fn from(severity: model::Severity) -> Self {
        match severity {
            model::Severity::Info => Self::Info,
            model::Severity::Warning => Self::Warning,
            model::Severity::Critical => Self::Critical,
        }
    }
}

impl From<Severity> for model::Severity {
    fn from(severity: Severity) -> Self {
        match severity {
            Severity::Info => Self::Info,
            Severity::Warning => Self::Warning,
            Severity::Critical => Self::Critical,
        }
    }
}

/// Each with its GUID, port and name.
#[derive(Serialize, Deserialize)]
struct Ends(Vec<(Guid, u8, String)>);

impl From<Vec<End>> for Ends {
    fn from(ends: Vec<End>) -> Self {
        Self(ends.into_iter().map(|End { guid, port, name, .. }| (guid, port, name)).collect())
    }
}

impl From<Ends> for Vec<End> {
    fn from(ends: Ends) -> Self {
        ends.0.into_iter().map(|(guid, port, name)| End::named(ibscope_common::PortId::new(guid, port), name)).collect()
    }
}

#[derive(Serialize, Deserialize)]
pub struct Problem<K> {
    id: String,
    kind: K,
    severity: Severity,
    summary: String,
    evidence: Vec<String>,
    action: String,
    since: Timestamp,
    resolved: Option<Timestamp>,
    ends: Ends,
    affected: Ends,
    recovering: bool,
    silenced: Option<String>,
}

impl<K: KindCode> Problem<K> {
    pub fn of(problem: &model::Problem) -> Result<Self, K::Missing> {
        let model::Problem {
            jobs: _,
            remarks: _,
            id,
            kind,
            severity,
            summary,
            evidence,
            action,
            since,
            resolved,
            ends,
            affected,
            recovering,
            silenced,
        } = problem.clone();
        Ok(Self {
            id,
            kind: K::of_problem(kind)?,
            severity: severity.into(),
            summary,
            evidence,
            action,
            since,
            resolved,
            ends: ends.into(),
            affected: affected.into(),
            recovering,
            silenced,
        })
    }
}

impl<K: KindCode> From<Problem<K>> for model::Problem {
    fn from(problem: Problem<K>) -> Self {
        let Problem {
            id,
            kind,
            severity,
            summary,
            evidence,
            action,
            since,
            resolved,
            ends,
            affected,
            recovering,
            silenced,
        } = problem;
        Self {
            jobs: Vec::new(),
            remarks: Default::default(),
            id,
            kind: kind.problem_kind(),
            severity: severity.into(),
            summary,
            evidence,
            action,
            since,
            resolved,
            ends: ends.into(),
            affected: affected.into(),
            recovering,
            silenced,
        }
    }
}

#[derive(Serialize, Deserialize)]
pub struct Event<K> {
    id: u64,
    time: Timestamp,
    kind: K,
    severity: Severity,
    summary: String,
    ends: Ends,
    count: u64,
    trap: Option<u16>,
    problem: Option<Problem<K>>,
}

impl<K: KindCode> Event<K> {
    pub fn of(event: &model::Event) -> Result<Self, K::Missing> {
        let &model::Event { id, time, kind, severity, ref summary, ref ends, count, trap, ref problem } = event;
        let problem = match problem {
            Some(problem) => Some(Problem::of(problem)?),
            None => None,
        };
        Ok(Self {
            id,
            time,
            kind: K::of_event(kind)?,
            severity: severity.into(),
            summary: summary.clone(),
            ends: ends.clone().into(),
            count,
            trap,
            problem,
        })
    }
}

impl<K: KindCode> From<Event<K>> for model::Event {
    fn from(event: Event<K>) -> Self {
        let Event { id, time, kind, severity, summary, ends, count, trap, problem } = event;
        let problem = problem.map(|problem| Box::new(problem.into()));
        Self {
            id,
            time,
            kind: kind.event_kind(),
            severity: severity.into(),
            summary,
            ends: ends.into(),
            count,
            trap,
            problem,
        }
    }
}
