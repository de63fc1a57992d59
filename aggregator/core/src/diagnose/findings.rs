//! What the rules of one pass share, and how each writes a finding.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use ibscope_common::PortId;
use ibscope_common::counter::{Counter, CounterSet};

use super::downs::Downs;
use super::evidence::Evidence;
use super::own_health::{OwnCertificates, StoreErrors};
use super::pass::{Finding, Pass};
use super::presence::{RebootGrace, has_returned};
use super::suspects::Suspects;
use super::tracker::Tracker;
use super::view::FabricView;
use super::{Rules, Signal};
use crate::model::{End, LinkId, MonotonicTime, Now, Problem, ProblemKind, Severity, link_id, word};
use crate::topology::{Names, Subnet};

/// What the diagnosis keeps from one pass to the next.
#[derive(Clone, Copy)]
pub struct PriorState<'a> {
    pub evidence: &'a Evidence,
    pub downs: &'a Downs,
    pub suspects: &'a Suspects,
    pub problems: &'a Tracker,
    pub reboot_grace: &'a RebootGrace,
    pub store_errors: &'a StoreErrors,
    pub certificates: Option<&'a OwnCertificates>,
}

pub struct Findings<'a> {
    pub fabric: &'a FabricView<'a>,
    pub prior: PriorState<'a>,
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
    pub fn new(fabric: &'a FabricView<'a>, prior: PriorState<'a>, now: Now) -> Self {
        let (subnet, rules) = (fabric.subnet, fabric.rules);
        Self {
            fabric,
            prior,
            subnet,
            rules,
            now,
            pass: Pass::default(),
            explained: HashSet::new(),
            erring: HashMap::new(),
        }
    }

    pub fn finish(mut self) -> Pass {
        self.pass.found.retain(|finding| self.rules.is_on(finding.problem.kind));
        self.pass
    }

    pub fn name(&self, port: PortId) -> End {
        self.fabric.names.end(port)
    }

    /// As in "leaf01/3 and node01 mlx5_0/1".
    pub fn names(&self, ports: &[PortId]) -> String {
        self.fabric.names.joined(ports)
    }

    /// A port, and the other end of its link if it has one.
    pub fn link(&self, port: PortId) -> Vec<PortId> {
        self.subnet.with_peer(port).collect()
    }

    pub fn is_explained(&self, port: PortId) -> bool {
        self.subnet.peer(port).is_some_and(|peer| self.explained.contains(&link_id(port, peer)))
    }

    pub fn account_for(&mut self, ports: &[PortId], counters: &[Counter]) {
        for &port in ports.iter() {
            *self.erring.entry(port).or_default() |= counters.iter().copied().collect();
        }
    }

    pub fn is_accounted_for(&self, port: PortId, counter: Counter) -> bool {
        self.erring.get(&port).is_some_and(|counters| counters.contains(counter))
    }

    pub fn is_open(&self, kind: ProblemKind, key: PortId) -> bool {
        self.prior.problems.get(&id(kind, key)).is_some()
    }

    /// Long enough for a state to have been read afresh several times. Half an interval is taken
    /// off, so that it does not depend on which of two nearly simultaneous things comes first.
    pub fn confirmation(&self) -> Duration {
        self.fabric.sweep_period.mul_f64(f64::from(self.rules.confirm_intervals) - 0.5)
    }

    /// For what a second reading of the registers must confirm. A scan has only one.
    pub fn until_confirmed(&self, is_confirmed: bool) -> Duration {
        if is_confirmed || self.fabric.one_pass { Duration::ZERO } else { Duration::MAX }
    }

    /// While one of the ends is starting, a finding keeps a problem open but opens none.
    pub fn unless_starting(&self, ends: &[PortId], patience: Duration) -> Duration {
        let (fabric, now) = (self.fabric, self.now.monotonic);
        let is_starting = |end: &PortId| {
            self.prior.reboot_grace.is_starting(fabric, end.guid, now) && !has_returned(fabric, end.guid, now)
        };
        if ends.iter().any(is_starting) { Duration::MAX } else { patience }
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
            jobs: Vec::new(),
            remarks: Default::default(),
        };
        let finding = Finding { problem, patience: Duration::ZERO, weight: 0.0, rearms: Vec::new() };
        Draft { finding, into: &mut self.pass.found, names: self.fabric.names, now: self.now }
    }
}

/// A finding that is being written. Its action ends it.
#[must_use]
pub struct Draft<'a> {
    finding: Finding,
    into: &'a mut Vec<Finding>,
    names: &'a Names,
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
            ports.into_iter().take(Problem::MAX_AFFECTED).map(|port| self.names.end(port)).collect();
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
        self.finding.set_action(action.into());
        self.into.push(self.finding);
    }
}
