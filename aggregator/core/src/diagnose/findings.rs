//! What one pass finds, and what its rules share.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use ibscope_common::counter::{Counter, CounterSet};
use ibscope_common::{Guid, PortId};

use super::{Rules, Signal};
use crate::model::{End, LinkId, MonotonicTime, Now, Problem, ProblemKind, Severity, link_id, word};
use crate::monitor::Monitor;
use crate::topology::Subnet;

const MAX_AFFECTED: usize = 128;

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
}

pub struct Findings<'a> {
    pub monitor: &'a Monitor,
    pub subnet: &'a Subnet,
    pub rules: &'a Rules,
    pub now: Now,
    pub pass: Pass,
    /// Links whose state an earlier finding accounts for.
    pub explained: HashSet<LinkId>,
    /// The counters of each port that an earlier finding accounts for.
    erring: HashMap<PortId, CounterSet>,
}

pub fn id(kind: ProblemKind, key: impl std::fmt::Display) -> String {
    format!("{}:{key}", word(kind))
}

impl<'a> Findings<'a> {
    pub fn new(monitor: &'a Monitor, now: Now) -> Self {
        let (subnet, rules) = (&monitor.subnet, &monitor.policy.rules);
        Self { monitor, subnet, rules, now, pass: Pass::default(), explained: HashSet::new(), erring: HashMap::new() }
    }

    pub fn finish(mut self) -> Pass {
        self.pass.found.retain(|finding| self.rules.is_on(finding.problem.kind));
        self.pass
    }

    pub fn name(&self, port: PortId) -> End {
        self.monitor.names.end(port)
    }

    /// As in "leaf01/3 and node01 mlx5_0/1".
    pub fn names(&self, ports: &[PortId]) -> String {
        self.monitor.named(ports)
    }

    /// A port, and the other end of its link if it has one.
    pub fn link(&self, port: PortId) -> Vec<PortId> {
        [port].into_iter().chain(self.subnet.peer(port)).collect()
    }

    pub fn is_explained(&self, port: PortId) -> bool {
        self.subnet.peer(port).is_some_and(|peer| self.explained.contains(&link_id(port, peer)))
    }

    pub fn account_for(&mut self, ports: &[PortId], counters: &[Counter]) {
        ports.iter().for_each(|&port| *self.erring.entry(port).or_default() |= counters.iter().copied().collect());
    }

    pub fn is_accounted_for(&self, port: PortId, counter: Counter) -> bool {
        self.erring.get(&port).is_some_and(|counters| counters.contains(counter))
    }

    pub fn is_open(&self, kind: ProblemKind, key: PortId) -> bool {
        self.monitor.problems.get(&id(kind, key)).is_some()
    }

    /// Long enough for a state to have been read afresh several times. Half an interval is taken
    /// off, so that it does not depend on which of two nearly simultaneous things comes first.
    pub fn confirmation(&self) -> Duration {
        self.monitor.sweep_period().mul_f64(f64::from(self.rules.confirm_intervals) - 0.5)
    }

    /// Its id comes from its kind and first end.
    pub fn add(&mut self, kind: ProblemKind, severity: Severity, ends: &[PortId], summary: String) -> Draft<'_> {
        let problem = Problem {
            id: ends.first().map_or_else(|| id(kind, "subnet"), |end| id(kind, end)),
            kind,
            severity,
            summary,
            evidence: Vec::new(),
            action: String::new(),
            since: self.now.time(),
            resolved: None,
            ends: ends.iter().map(|&port| self.name(port)).collect(),
            affected: Vec::new(),
            recovering: false,
            silenced: None,
        };
        let finding = Finding { problem, patience: Duration::ZERO, weight: 0.0, rearms: Vec::new() };
        Draft { finding, into: &mut self.pass.found, monitor: self.monitor, now: self.now }
    }
}

/// A finding that is being written. Its action ends it.
#[must_use]
pub struct Draft<'a> {
    finding: Finding,
    into: &'a mut Vec<Finding>,
    monitor: &'a Monitor,
    now: Now,
}

impl Draft<'_> {
    fn with(mut self, change: impl FnOnce(&mut Finding)) -> Self {
        change(&mut self.finding);
        self
    }

    pub fn keyed(self, key: impl std::fmt::Display) -> Self {
        self.with(|finding| finding.problem.id = id(finding.problem.kind, key))
    }

    pub fn since(self, time: MonotonicTime) -> Self {
        let time = self.now.wall_at(time);
        self.with(|finding| finding.problem.since = time)
    }

    pub fn evidence(self, lines: impl IntoIterator<Item = String>) -> Self {
        self.with(|finding| finding.problem.evidence.extend(lines))
    }

    pub fn affected(self, ports: impl IntoIterator<Item = PortId>) -> Self {
        let mut ends: Vec<End> =
            ports.into_iter().take(MAX_AFFECTED).map(|port| self.monitor.names.end(port)).collect();
        ends.sort_by(End::order);
        self.with(|finding| finding.problem.affected = ends)
    }

    pub fn after(self, patience: Duration) -> Self {
        self.with(|finding| finding.patience = patience)
    }

    pub fn weight(self, weight: f64) -> Self {
        self.with(|finding| finding.weight = weight)
    }

    pub fn rearming(self, port: PortId, signals: impl IntoIterator<Item = Signal>) -> Self {
        self.with(|finding| finding.rearms = signals.into_iter().map(|signal| (port, signal)).collect())
    }

    pub fn action(mut self, action: impl Into<String>) {
        self.finding.problem.action = action.into();
        self.into.push(self.finding);
    }
}
