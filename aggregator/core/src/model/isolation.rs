//! What automatic isolation has made of each bad link. All of it is stored as it is, so its fields are fixed.

use ibscope_common::PortId;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// Who has made a change that no operator asked for.
pub const AUTOMATIC_USER: &str = "ibscope";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum IsolationStage {
    /// It waits to see whether other links go bad with it.
    Noticed,
    Refused,
    Advised,
    /// Its port is being disabled.
    Isolating,
    Isolated,
    /// It is a host's link, and Slurm is being told to drain the host.
    Draining,
    Drained,
    Probation,
    Resuming,
    /// An operator has said to leave it alone.
    Exempt,
}

impl IsolationStage {
    /// Whether nothing has been done to the link or its host.
    pub fn is_untouched(self) -> bool {
        matches!(self, Self::Noticed | Self::Refused | Self::Advised)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct IsolationRecord {
    /// The switch's port that is, or would be, disabled.
    pub port: PortId,
    pub stage: IsolationStage,
    /// When it came to that stage.
    pub since: Timestamp,
    pub bad_since: Timestamp,
    /// The id, summary and evidence of the problem, as they were when it was last decided on.
    pub problem: String,
    pub cause: String,
    pub evidence: Vec<String>,
    /// Why the next step is not taken.
    pub refusal: Option<String>,
    /// Each is told once.
    pub told_refusals: Vec<String>,
    pub failed_probations: u32,
    /// What shows that it has been repaired, until it is enabled.
    pub repair: Option<String>,
    pub exempt_until: Option<Timestamp>,
    pub drain: Option<Drain>,
}

impl IsolationRecord {
    /// For the event of an act.
    pub fn grounds(&self) -> String {
        [&self.cause].into_iter().chain(&self.evidence).map(String::as_str).collect::<Vec<_>>().join(". ")
    }
}

/// A node is resumed only while it has exactly this reason.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Drain {
    pub host: String,
    pub reason: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Pause {
    pub user: String,
    pub since: Timestamp,
    /// `None` until an operator ends it.
    pub until: Option<Timestamp>,
    pub reason: Option<String>,
}

/// What holds for all links.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct IsolationControl {
    pub pause: Option<Pause>,
    /// The acts of the last hour, each with whether it was a drain.
    pub acts: Vec<(Timestamp, bool)>,
}
