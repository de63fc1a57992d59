use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::end::End;

/// The order ranks problems of one severity, and is part of the store: add at the end only.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, clap::ValueEnum, ToSchema,
)]
#[serde(rename_all = "snake_case")]
#[value(rename_all = "snake_case")]
pub enum ProblemKind {
    NoMasterSm,
    MultipleMasterSms,
    SwitchDown,
    DuplicateGuid,
    DuplicateLid,
    Flapping,
    BitErrors,
    LinkDown,
    HostDown,
    MadLoss,
    Degraded,
    Congestion,
    Unresponsive,
    ZeroLid,
    StuckInInit,
    Threshold,
    HotLink,
    RivalClaim,
    Saturated,
    Store,
    Certificate,
    Miscabled,
}

#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, clap::ValueEnum, ToSchema,
)]
#[serde(rename_all = "snake_case")]
pub enum Severity {
    #[default]
    Info,
    Warning,
    Critical,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Problem {
    /// The same for as long as the cause is, and again if it comes back.
    pub id: String,
    pub kind: ProblemKind,
    pub severity: Severity,
    pub summary: String,
    pub evidence: Vec<String>,
    pub action: String,
    pub since: Timestamp,
    pub resolved: Option<Timestamp>,
    /// The first is the end that counts the errors. There are none if it concerns the whole subnet.
    pub ends: Vec<End>,
    /// Some of the ports that suffer from it, and have no problem of their own for that.
    pub affected: Vec<End>,
    /// It is no longer seen, and will be resolved if it stays away.
    pub recovering: bool,
    /// The reason of the silence that mutes it.
    pub silenced: Option<String>,
}

impl Problem {
    pub fn involved(&self) -> impl Iterator<Item = &End> {
        self.ends.iter().chain(&self.affected)
    }
}
