//! Passing the open problems from a primary to its standby, so that a takeover neither pages again nor resolves them.

use std::collections::BTreeSet;

use super::Diagnosis;
use crate::diagnose::{Counted, Open, Rules};
use crate::model::{End, EventKind, MonotonicTime, Problem, ProblemKind};
use crate::monitor::handover::HandedProblem;

impl Diagnosis {
    /// `waiting` are the ids of those that a notifier has still to send.
    pub fn hand_over(&self, waiting: &BTreeSet<&str>) -> Vec<HandedProblem> {
        let is_of_the_fabric =
            |open: &&Open| !open.problem.kind.is_of_the_aggregator() && open.problem.kind != ProblemKind::MadLoss;
        let counted = |port| {
            let series = self.evidence.all().get(&port).into_iter().flatten();
            series.filter_map(move |(&signal, series)| Some((port, signal, series.after(MonotonicTime(i64::MIN))?)))
        };
        let handed = |open: &Open| HandedProblem {
            problem: open.problem.clone(),
            was_told: open.was_told && open.untold.is_none() && !waiting.contains(open.problem.id.as_str()),
            evidence: open.problem.ends.iter().map(End::id).flat_map(counted).collect(),
        };
        self.problems.all().values().filter(is_of_the_fabric).map(handed).collect()
    }

    /// In place of all our own problems and evidence. `theirs` is the primary's clock, and `now` ours.
    pub fn follow(&mut self, handed: Vec<HandedProblem>, rules: &Rules, theirs: MonotonicTime, now: MonotonicTime) {
        let ids: BTreeSet<String> = handed.iter().map(|one| one.problem.id.clone()).collect();
        self.unsaved_problems.extend(self.problems.all().keys().filter(|&id| !ids.contains(id)).cloned());
        self.problems.retain(|id| ids.contains(id));
        self.forget_evidence(self.evidence.all().keys().copied().collect::<Vec<_>>());
        let mut taken = BTreeSet::new();
        for HandedProblem { problem, was_told, evidence } in handed {
            let rearms = evidence.iter().map(|&(port, signal, _)| (port, signal)).collect();
            for (port, signal, counted) in
                evidence.into_iter().filter(|&(port, signal, _)| taken.insert((port, signal)))
            {
                let [from, to] = [counted.from, counted.to].map(|time| now - theirs.since(time));
                self.evidence.add(port, signal, Counted { from, to, ..counted }, rules);
            }
            if self
                .problems
                .get(&problem.id)
                .is_none_or(|known| (known.problem.severity, known.was_told) != (problem.severity, was_told))
            {
                self.unsaved_problems.insert(problem.id.clone());
            }
            let untold = (!was_told).then_some((EventKind::ProblemOpened, 0));
            self.problems.restore(Open { problem, untold, was_told, rearms, weight: 0.0, last_found: now });
        }
    }

    /// They count as found until `time`.
    pub fn hold_problems(&mut self, is_meant: impl Fn(&Problem) -> bool, time: MonotonicTime) {
        for open in self.problems.all_mut().filter(|open| is_meant(&open.problem)) {
            open.last_found = open.last_found.max(time);
        }
    }
}
