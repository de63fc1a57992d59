//! What Slurm's commands tell.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::run::JobRun;
use crate::model::Drain;

/// Each has the time at which its command was started.
#[derive(Debug)]
pub enum SlurmReport {
    /// All the jobs that the controller has: those that run, and those that ended in the last minutes.
    Queue(Timestamp, Vec<JobRun>),
    /// From the accounting, those that have ended up to then.
    Accounted(Timestamp, Vec<JobRun>),
    /// A host list of the nodes that are off to save power, or are on their way down or up.
    PoweredDown(Timestamp, String),
}

/// The time of the last report of each kind. It is stored.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct SlurmProgress {
    pub queue: Option<Timestamp>,
    pub accounted: Option<Timestamp>,
    pub nodes: Option<Timestamp>,
    pub powered_down: String,
}

/// For Slurm, about one node.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum NodeOrder {
    Drain(Drain),
    Resume(Drain),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum NodeOutcome {
    Done,
    /// Slurm was told nothing, for this reason.
    LeftAlone(String),
    /// Slurm may or may not have done it.
    Failed(String),
}
