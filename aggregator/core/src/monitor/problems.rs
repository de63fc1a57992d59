//! Running the diagnosis, and telling of the problems that it opens and resolves.

use std::time::Duration;

use ibscope_common::PortId;

use super::Monitor;
use crate::diagnose;
use crate::diagnose::{Change, Signal};
use crate::model::{Event, EventKind, MonotonicTime, Now, Problem, counted, word};

const PASS_EVERY: Duration = Duration::from_secs(1);
/// After a link has changed. It lets the traps of one blow arrive together.
const SOONEST_PASS: Duration = Duration::from_millis(100);
/// So that a fabric with thousands of problems still spends little of its time on them.
const PAUSE_FOR_EACH_FINDING: Duration = Duration::from_micros(200);
const TIDY_EVERY: Duration = Duration::from_secs(60);

#[derive(Default)]
pub struct Passes {
    earliest: MonotonicTime,
    due: MonotonicTime,
    next_tidying: MonotonicTime,
}

impl Passes {
    pub fn hurry(&mut self, now: MonotonicTime) {
        self.bring_forward(now + SOONEST_PASS);
    }

    pub fn bring_forward(&mut self, time: MonotonicTime) {
        self.due = self.due.min(time);
    }
}

impl Monitor {
    pub(super) fn diagnose(&mut self, now: Now) {
        if now.monotonic < self.passes.due.max(self.passes.earliest) || self.policy.one_pass {
            return;
        }
        self.passes.due = now.monotonic + PASS_EVERY.min(self.policy.interval);
        self.release_events(false, now);
        self.tidy(now);
        if self.sweeps.count == 0 || self.fabric_error.is_some() {
            // Nothing can be seen, which is not the same as nothing being wrong.
            self.problems.hold_until(now.monotonic + self.freshness());
            let changes = self.problems.update(diagnose::examine_self(self, now), Duration::MAX, |_| true, now);
            self.record_changes(changes, now);
        } else {
            self.judge_downs(now);
            self.compare_with_plan(now);
            let mut pass = diagnose::examine(self, now);
            self.passes.earliest = now.monotonic + PAUSE_FOR_EACH_FINDING * pass.found.len() as u32;
            pass.accounted_for.iter().for_each(|&(port, signal)| self.evidence.forget(port, |kept| kept == signal));
            self.reboot_grace.note_down(std::mem::take(&mut pass.down_nodes), now.monotonic);
            let (subnet, hold) = (&self.subnet, self.sweep_period() * self.policy.rules.hold_intervals);
            let is_hidden = |problem: &Problem| {
                !problem.ends.is_empty() && !problem.ends.iter().any(|end| subnet.can_see(end.id()))
            };
            let changes = self.problems.update(pass, hold, is_hidden, now);
            self.record_changes(changes, now);
        }
        self.announce_problems(now);
    }

    /// Evidence changes with every sample, so it is stored only now and then.
    fn tidy(&mut self, now: Now) {
        if now.monotonic >= self.passes.next_tidying {
            self.passes.next_tidying = now.monotonic + TIDY_EVERY;
            self.evidence.expire(&self.policy.rules, now.monotonic);
            self.reboot_grace.expire(now.monotonic);
            self.interventions.expire(now.monotonic);
            self.unsaved.evidence.append(&mut self.evidence.changed);
            self.unsaved.silences |= self.silences.expire(now.wall);
        }
    }

    fn judge_downs(&mut self, now: Now) {
        let mut downs = std::mem::take(&mut self.downs);
        for down in diagnose::judge_downs(&mut downs, self, now.monotonic) {
            self.evidence.add(down.link[0], Signal::Downs, down.downs, &self.policy.rules);
            if down.untold > 0 {
                let ends = self.switch_first(down.link);
                let summary = format!(
                    "The link between {} went down {}{} between two looks at it",
                    self.named(&ends),
                    down.downs.at_least(),
                    counted(down.untold, "time")
                );
                self.record_event(EventKind::LinkBounced, &ends, summary, now);
            }
        }
        self.downs = downs;
    }

    pub(super) fn record_changes(&mut self, changes: Vec<Change>, now: Now) {
        if !changes.is_empty() {
            self.unsaved.evidence.append(&mut self.evidence.changed);
        }
        for change in changes {
            let (kind, id) = match change {
                Change::Opened(id) => (EventKind::ProblemOpened, id),
                Change::Worsened(id) => (EventKind::ProblemWorsened, id),
                Change::Resolved(open, why) => {
                    self.resolve(*open, why, now);
                    continue;
                }
            };
            let Some(problem) = self.problems.get(&id).map(|open| open.problem.clone()) else { continue };
            tracing::warn!("{} {}: {}", word(problem.severity), word(problem.kind), problem.summary);
            let event = self.store_event(Event::of_problem(kind, 0, problem, now.time()));
            self.problems.get_mut(&id).into_iter().for_each(|open| open.untold = Some((kind, event)));
            self.unsaved.problems.insert(id);
        }
    }

    fn resolve(&mut self, open: diagnose::Open, why: Option<&str>, now: Now) {
        open.rearms.iter().for_each(|&(port, signal)| self.evidence.forget(port, |kept| kept == signal));
        self.unsaved.problems.insert(open.problem.id.clone());
        let problem = Problem { resolved: Some(now.time()), recovering: false, ..open.problem };
        let mut event = Event::of_problem(EventKind::ProblemResolved, self.next_event, problem, now.time());
        event.summary = format!("Resolved{}: {}", why.map(|why| format!(", {why}")).unwrap_or_default(), event.summary);
        tracing::info!("{}", event.summary);
        // Whoever was told of it is told that it is over, even if it has been silenced since.
        if open.was_told {
            self.outbox.offer(&event, now.monotonic);
        }
        self.store_event(event);
    }

    /// Offers to the notifiers each problem that they have not had, unless it is silenced.
    pub(super) fn announce_problems(&mut self, now: Now) {
        for open in self.problems.all_mut() {
            open.problem.silenced = self.silences.reason_for_problem(&open.problem, now.wall).map(str::to_owned);
            if let Some((kind, id)) = open.untold.take_if(|_| open.problem.silenced.is_none()) {
                open.was_told = true;
                self.outbox.offer(&Event::of_problem(kind, id, open.problem.clone(), now.time()), now.monotonic);
                self.unsaved.problems.insert(open.problem.id.clone());
            }
        }
    }

    /// The subnet managers that answer as master, or `None` while that is not known.
    pub fn masters(&self) -> Option<Vec<PortId>> {
        let origin = self.subnet.info().origin?;
        // With our own link down, nothing answers.
        self.subnet.reachable_lid_ports().find(|&lid_port| lid_port != origin)?;
        let ours = self.sweeps.last.as_ref()?.manager.clone().ok()?.filter(|manager| manager.is_master);
        let mut masters: Vec<PortId> =
            self.other_managers.iter().filter(|other| other.is_master).map(|other| other.port).collect();
        masters.extend(
            ours.map(|manager| self.subnet.lid_port_of(manager.lid).unwrap_or(PortId::new(manager.port_guid, 0))),
        );
        masters.sort_unstable();
        masters.dedup();
        Some(masters)
    }
}
