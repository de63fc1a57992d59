//! The answer of the routes that change the hardware.

use ibscope_common::PortId;
use ibscope_core::model::{ChangeOutcome, End};
use ibscope_core::monitor::Monitor;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Intervention {
    pub dry_run: bool,
    pub ports: Vec<PortOutcome>,
    /// What else it does.
    pub warnings: Vec<String>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct PortOutcome {
    #[serde(flatten)]
    pub end: End,
    pub peer: Option<End>,
    /// Or would be, in a dry run.
    pub changed: bool,
    pub error: Option<String>,
    /// `None` from 0.1.0.
    #[serde(default)]
    pub outcome: Option<Outcome>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Applied,
    /// It was as wanted already.
    Unchanged,
    Failed,
    /// It was sent, and nothing has shown whether it was done.
    Unknown,
}

impl PortOutcome {
    /// By name.
    pub fn all(monitor: &Monitor, outcomes: impl IntoIterator<Item = (PortId, ChangeOutcome)>) -> Vec<Self> {
        let mut all: Vec<Self> = outcomes.into_iter().map(|(port, outcome)| Self::of(monitor, port, outcome)).collect();
        all.sort_by(|one, other| one.end.order(&other.end));
        all
    }

    fn of(monitor: &Monitor, port: PortId, outcome: ChangeOutcome) -> Self {
        let (outcome, error) = match outcome {
            ChangeOutcome::Applied => (Outcome::Applied, None),
            ChangeOutcome::Unchanged => (Outcome::Unchanged, None),
            ChangeOutcome::Failed(cause) => (Outcome::Failed, Some(cause)),
            ChangeOutcome::Unknown(cause) => (Outcome::Unknown, Some(cause)),
        };
        Self {
            end: monitor.names().end(port),
            peer: monitor.subnet().peer(port).map(|peer| monitor.names().end(peer)),
            changed: outcome == Outcome::Applied,
            error,
            outcome: Some(outcome),
        }
    }
}
