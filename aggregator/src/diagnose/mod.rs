//! What is wrong with the fabric, as one ranked list. It does no I/O.

mod identity;
mod reading;

use std::cmp::Reverse;

use ibscope_common::PortId;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::clock::Now;
use crate::monitor::Monitor;
use crate::names::End;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "snake_case")]
#[value(rename_all = "snake_case")]
pub enum ProblemKind {
    DuplicateGuid,
    DuplicateLid,
    ZeroLid,
    BitErrors,
    Unresponsive,
    RivalClaim,
    Saturated,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Severity {
    Warning,
    Critical,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Problem {
    /// The same for as long as the cause is.
    pub id: String,
    pub kind: ProblemKind,
    pub severity: Severity,
    pub summary: String,
    pub action: String,
    pub since: Timestamp,
    /// The first is the end that counts the errors.
    pub ends: Vec<End>,
}

struct Findings<'a> {
    monitor: &'a Monitor,
    now: Now,
    problems: Vec<Problem>,
}

impl Findings<'_> {
    fn name(&self, port: PortId) -> End {
        self.monitor.names.end(port)
    }

    /// A port, and the other end of its link if it has one.
    fn link(&self, port: PortId) -> Vec<PortId> {
        [port].into_iter().chain(self.monitor.subnet.peer(port)).collect()
    }

    fn add(
        &mut self,
        kind: ProblemKind,
        severity: Severity,
        ends: &[PortId],
        summary: String,
        action: impl Into<String>,
    ) {
        let id = format!("{}:{}", crate::units::word(kind), ends.first().map(PortId::to_string).unwrap_or_default());
        let ends = ends.iter().map(|&port| self.name(port)).collect();
        self.problems.push(Problem {
            id,
            kind,
            severity,
            summary,
            action: action.into(),
            since: self.now.time(),
            ends,
        });
    }
}

/// All that one pass can show, worst first.
pub fn problems(monitor: &Monitor, now: Now) -> Vec<Problem> {
    let mut findings = Findings { monitor, now, problems: Vec::new() };
    identity::examine(&mut findings);
    reading::examine(&mut findings);
    findings.problems.sort_by_key(|problem| (Reverse(problem.severity), problem.kind));
    findings.problems
}
