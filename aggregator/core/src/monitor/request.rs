//! What an operator may ask for, and the replies. Each request gets exactly one.

use std::collections::BTreeMap;

use ibscope_common::PortId;
use ibscope_common::counter::CounterSet;
use ibscope_common::mad::port_change::PortChange;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::alerts::{Silence, SilenceError};
use crate::jobs::JobRun;
use crate::model::Problem;
use crate::model::{ChangeOutcome, End};
use crate::topology::Selection;
use crate::topology::SelectorError;
use jiff::Timestamp;

/// Tells one request from every other since the aggregator started.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct RequestId(pub u64);

impl RequestId {
    /// Of the changes that no operator asked for.
    pub(super) const AUTOMATIC: Self = Self(u64::MAX);
}

#[derive(Clone, Debug)]
pub enum Request {
    /// Retires what these selectors match. Totals and history are kept.
    Forget(Vec<String>),
    AddSilence(Silence),
    EndSilence(u64),
    ResetCounters {
        user: String,
        ports: Vec<PortId>,
    },
    ChangePorts(PortRequest),
    PostJob(PostedJob),
    Isolation {
        user: String,
        request: IsolationRequest,
    },
    /// On the problems with these ids.
    Remark {
        user: String,
        problems: Vec<String>,
        remark: Remark,
    },
    /// The other aggregator is off, so this one may act.
    Promote {
        user: String,
    },
    /// It comes with each question of a standby.
    NoteStandby(StandbyWord),
    /// Only shows that the monitor is being run.
    Ping,
}

#[derive(Debug)]
pub enum Reply {
    Forgotten(Forgotten),
    Silence(Silence),
    CountersReset(BTreeMap<PortId, ResetState>),
    PortsChanged(PortsChanged),
    Job(JobRun),
    /// Those that are isolated, and that the operator is now to enable.
    PortsToEnable(Vec<PortId>),
    Problems(Vec<Problem>),
    Done,
}

/// Why nothing was done.
#[derive(Debug, thiserror::Error)]
pub enum Refusal {
    #[error(transparent)]
    Selector(#[from] SelectorError),
    #[error(transparent)]
    Silence(#[from] SilenceError),
    #[error("that would do grave harm")]
    Harmful(Impact),
    #[error("the job {0:?} cannot be taken: {1}")]
    Job(String, String),
    #[error("too many changes of ports are waiting; try again when they have been made")]
    Busy,
    #[error("an automatic change is not made while it cannot be stored")]
    NotStored,
    #[error("an automatic change is not made while the master subnet manager is not known")]
    NoMaster,
    #[error("none of those links is isolated or waiting to be. To list those that are: ibscope isolation")]
    NotIsolated,
    #[error("this is a standby, and the primary is well. Do that on the primary at {0}")]
    Following(String),
    #[error("this standby only watches. If the primary is certainly off, let it act with: ibscope promote")]
    Watching,
    #[error("this aggregator is not part of a pair, so it needs no promotion")]
    NoPartner,
    #[error("the other aggregator, at {0}, is still running, and only one may be active. Stop it first")]
    PartnerIsWell(String),
    #[error("this is itself a standby; give --standby-of the address of the primary")]
    NotPrimary,
}

/// The start of a job, its end, or both. What is left out is as it was posted before.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct PostedJob {
    pub id: String,
    pub user: Option<String>,
    pub name: Option<String>,
    /// A host list.
    pub hosts: Option<String>,
    /// Now, for a job that is not running yet.
    pub start: Option<Timestamp>,
    pub end: Option<Timestamp>,
}

#[derive(Clone, Debug)]
pub struct PortRequest {
    /// Of switches.
    pub ports: Vec<PortId>,
    pub change: PortChange,
    pub requester: Requester,
    pub reason: Option<String>,
    pub dry_run: bool,
}

#[derive(Clone, Debug)]
pub enum Requester {
    /// With `force`, even a disable that does grave harm is made.
    Operator { user: String, force: bool },
    /// Nobody is watching, so it is refused in any doubt.
    Automatic,
}

/// What is lost while some links are down.
#[derive(Clone, Debug, Default)]
pub struct Impact {
    /// The switches and adapter ports that are apart from the larger part of the subnet.
    pub apart: Vec<PortId>,
    pub cuts_off_aggregator: bool,
    pub cuts_off_manager: bool,
}

impl Impact {
    pub fn switches_apart(&self) -> usize {
        self.apart.iter().filter(|lid_port| lid_port.port == 0).count()
    }

    pub fn is_grave(&self) -> bool {
        self.switches_apart() > 0 || self.cuts_off_aggregator || self.cuts_off_manager
    }
}

#[derive(Debug)]
pub struct PortsChanged {
    pub impact: Impact,
    pub outcomes: BTreeMap<PortId, ChangeOutcome>,
    /// The store failed or was too slow, and the changes were made without it.
    pub skipped_store: bool,
}

#[derive(Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct Forgotten {
    /// Those that were down, or could not be reached.
    pub retired_links: Vec<[End; 2]>,
    /// Those whose present rate is now taken as their own.
    pub accepted_links: Vec<[End; 2]>,
    /// Those that the next agent to report them may have.
    pub released_adapters: Vec<End>,
    pub removed_agents: Vec<String>,
    pub closed_problems: usize,
    /// What each of them said, worst first.
    #[serde(default)]
    pub closed_summaries: Vec<String>,
    /// The adapters whose present PCIe rate is now taken as their own.
    #[serde(default)]
    pub accepted_pcie: Vec<End>,
    /// Nothing was changed.
    #[serde(default)]
    pub dry_run: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ResetState {
    Ordered,
    /// For these counters.
    Sent(CounterSet),
    Done,
    Failed,
}

#[derive(Clone, Debug)]
pub enum IsolationRequest {
    /// Enables the links or resumes their hosts, and leaves them alone until then.
    Undo {
        selection: Selection,
        until: Timestamp,
    },
    Repaired(Selection),
    Pause {
        until: Option<Timestamp>,
        reason: Option<String>,
    },
    Resume,
}

/// What is left out stays as it is.
#[derive(Clone, Debug, Default)]
pub struct Remark {
    pub acknowledges: Option<bool>,
    pub ticket: Option<String>,
    pub note: Option<String>,
}

#[derive(Clone, Debug)]
pub struct StandbyWord {
    pub host: String,
    /// It has been promoted.
    pub acts: bool,
    /// Why it could not take over.
    pub fault: Option<String>,
}
