//! What one pass finds.

use std::time::Duration;

use foldhash::HashSet;
use ibscope_common::physical::Module;
use ibscope_common::{Guid, PortId};

use super::evidence::Signal;
use crate::model::{End, Problem};
use crate::physical::{PartRole, Suspicion};

pub struct Finding {
    pub problem: Problem,
    /// How long it must go on being found before it is a problem.
    pub patience: Duration,
    /// Ranks it among those of its kind and severity.
    pub weight: f64,
    /// The evidence that goes when it is resolved, so that only new trouble opens it again.
    pub rearms: Vec<(PortId, Signal)>,
}

#[derive(Default)]
pub struct Pass {
    pub found: Vec<Finding>,
    /// The ids of problems that have turned out to be part of another.
    pub superseded: HashSet<String>,
    /// Evidence that a finding accounts for, and that must not outlast it as a problem of its own.
    pub accounted_for: Vec<(PortId, Signal)>,
    /// Nodes that are down, and will make noise as they come back.
    pub down_nodes: Vec<Guid>,
    pub part_notes: Vec<PartNote>,
}

/// What a finding says of a part. It counts only once the finding is a problem.
pub struct PartNote {
    pub problem: String,
    pub module: Module,
    pub port: PortId,
    pub verdict: PartVerdict,
}

pub enum PartVerdict {
    Fault(PartRole, Suspicion),
    /// What moving it has shown, and that in words.
    Traced(Suspicion, String),
}

impl Finding {
    /// `PORT` at the end of a command in the action stands for an end of the link.
    pub(super) fn set_action(&mut self, action: String) {
        let port = self.problem.ends.iter().map(End::as_argument).min_by_key(String::len).unwrap_or_default();
        let action = action.replace(" PORT`", &format!(" {port}`"));
        let whereabouts = End::whereabouts(&self.problem.ends).filter(|_| self.problem.kind.is_of_hardware());
        self.problem.action = match whereabouts {
            Some(whereabouts) => format!("{whereabouts}. {action}"),
            None => action,
        };
    }
}
