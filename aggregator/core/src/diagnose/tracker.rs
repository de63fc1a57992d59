//! From findings to problems: waiting before one opens, and holding it before it is resolved.

use std::cmp::{Ordering, Reverse};
use std::collections::{BTreeMap, HashMap, HashSet};
use std::time::Duration;

use ibscope_common::PortId;

use super::pass::Finding;
use super::{Pass, Signal};
use crate::model::{EventKind, MonotonicTime, Now, Problem};

#[derive(Clone, Debug)]
pub struct Open {
    pub problem: Problem,
    /// The kind and id of its latest event, until the notifiers have had that. A silence holds it back.
    pub untold: Option<(EventKind, u64)>,
    pub was_told: bool,
    pub rearms: Vec<(PortId, Signal)>,
    pub(crate) weight: f64,
    pub(crate) last_found: MonotonicTime,
}

impl Open {
    pub fn last_found(&self) -> MonotonicTime {
        self.last_found
    }
}

pub enum Change {
    Opened(String),
    Worsened(String),
    /// With why, unless it simply went away.
    Resolved(Box<Open>, Option<&'static str>),
}

#[derive(Clone, Default)]
pub struct Tracker {
    open: BTreeMap<String, Open>,
    /// Each finding that is not yet a problem, with when it was first made.
    waiting: HashMap<String, (MonotonicTime, Problem)>,
}

impl Tracker {
    pub fn get(&self, id: &str) -> Option<&Open> {
        self.open.get(id)
    }

    pub fn get_mut(&mut self, id: &str) -> Option<&mut Open> {
        self.open.get_mut(id)
    }

    pub fn all(&self) -> &BTreeMap<String, Open> {
        &self.open
    }

    pub fn all_mut(&mut self) -> impl Iterator<Item = &mut Open> {
        self.open.values_mut()
    }

    pub fn restore(&mut self, open: Open) {
        self.open.insert(open.problem.id.clone(), open);
    }

    /// With no change to tell of.
    pub fn retain(&mut self, is_kept: impl Fn(&str) -> bool) {
        self.open.retain(|id, _| is_kept(id));
        self.waiting.clear();
    }

    /// What has been found, and has not lasted long enough to be a problem.
    pub fn unconfirmed(&self) -> impl Iterator<Item = &Problem> {
        self.waiting.values().map(|(_, problem)| problem)
    }

    /// Keeps every problem of the fabric open at least until `time`, and then for as long as any is held.
    pub fn hold_until(&mut self, time: MonotonicTime) {
        for open in self.open.values_mut().filter(|open| !open.problem.kind.is_of_the_aggregator()) {
            open.last_found = open.last_found.max(time);
        }
    }

    /// Worst first.
    pub fn ranked(&self) -> Vec<&Problem> {
        let mut ranked: Vec<&Open> = self.open.values().collect();
        ranked.sort_by(|one, other| rank((&one.problem, one.weight), (&other.problem, other.weight)));
        ranked.into_iter().map(|open| &open.problem).collect()
    }

    /// `is_hidden` tells a problem that cannot be seen at present from one that has gone.
    pub fn update(
        &mut self,
        pass: Pass,
        hold: Duration,
        is_hidden: impl Fn(&Problem) -> bool,
        now: Now,
    ) -> Vec<Change> {
        let (mut changes, mut found, mut waiting) = (Vec::new(), HashSet::new(), HashMap::new());
        for Finding { mut problem, patience, weight, rearms } in pass.found {
            let id = problem.id.clone();
            if !found.insert(id.clone()) {
                continue;
            }
            if let Some(open) = self.open.get_mut(&id) {
                if problem.severity > open.problem.severity {
                    changes.push(Change::Worsened(id));
                }
                // It keeps its worst severity, so that one near a limit does not notify again and again.
                let severity = problem.severity.max(open.problem.severity);
                open.problem = Problem {
                    severity,
                    since: open.problem.since.min(now.wall),
                    silenced: open.problem.silenced.take(),
                    jobs: std::mem::take(&mut open.problem.jobs),
                    ..problem
                };
                open.problem.add_jobs([]);
                open.weight = weight;
                open.last_found = open.last_found.max(now.monotonic);
                continue;
            }
            let (first, since) = self
                .waiting
                .get(&id)
                .map_or((now.monotonic, problem.since), |(first, earlier)| (*first, earlier.since));
            problem.since = since;
            if now.monotonic.since(first) < patience {
                waiting.insert(id, (first, problem));
            } else {
                changes.push(Change::Opened(id.clone()));
                self.open.insert(
                    id,
                    Open { problem, untold: None, was_told: false, rearms, weight, last_found: now.monotonic },
                );
            }
        }
        self.waiting = waiting;
        let gone = self.open.extract_if(.., |id, open| {
            if !found.contains(id) && is_hidden(&open.problem) {
                open.last_found = open.last_found.max(now.monotonic);
            }
            open.problem.recovering = open.last_found < now.monotonic;
            !found.contains(id) && (pass.superseded.contains(id) || now.monotonic.since(open.last_found) > hold)
        });
        let why = |id: &String| pass.superseded.contains(id).then_some("now part of another problem");
        changes.extend(gone.map(|(id, open)| Change::Resolved(Box::new(open), why(&id))));
        changes
    }

    pub fn close(&mut self, why: &'static str, is_meant: impl Fn(&Problem) -> bool) -> Vec<Change> {
        let closed = self.open.extract_if(.., |_, open| is_meant(&open.problem));
        closed.map(|(_, open)| Change::Resolved(Box::new(open), Some(why))).collect()
    }
}

impl Pass {
    /// All that was found, worst first, with no waiting: for a scan, which has only this pass.
    pub fn into_problems(mut self) -> Vec<Problem> {
        self.found.sort_by(|one, other| rank((&one.problem, one.weight), (&other.problem, other.weight)));
        self.found.into_iter().map(|finding| finding.problem).collect()
    }
}

fn rank((one, one_weight): (&Problem, f64), (other, other_weight): (&Problem, f64)) -> Ordering {
    let class =
        |problem: &Problem| (problem.silenced.is_some(), problem.recovering, Reverse(problem.severity), problem.kind);
    class(one).cmp(&class(other)).then(other_weight.total_cmp(&one_weight)).then(one.since.cmp(&other.since))
}
