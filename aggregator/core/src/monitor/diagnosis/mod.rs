//! The evidence against each link, the passes that examine it, and the problems that they open.

mod gathering;
mod handover;

use std::collections::BTreeSet;
use std::mem;
use std::time::Duration;

use ibscope_common::PortId;

use crate::alerts::Silences;
use crate::diagnose;
use crate::diagnose::{
    Change, Downs, Evidence, FabricView, OwnCertificates, PartNote, Pass, PriorState, RebootGrace, Rules, Signal,
    StoreErrors, Suspects, Tracker,
};
use crate::format::RecordWriter;
use crate::model::{CopyOnWrite, Event, EventKind, MonotonicTime, Now, Problem};

const PASS_EVERY: Duration = Duration::from_secs(1);
/// So that a fabric with thousands of problems still spends little of its time on them.
const PAUSE_FOR_EACH_FINDING: Duration = Duration::from_micros(200);
const TIDY_EVERY: Duration = Duration::from_secs(60);

#[derive(Clone, Default)]
struct PassSchedule {
    earliest: MonotonicTime,
    due: MonotonicTime,
    next_tidying: MonotonicTime,
}

#[derive(Clone, Default)]
pub struct Diagnosis {
    evidence: CopyOnWrite<Evidence>,
    downs: Downs,
    suspects: CopyOnWrite<Suspects>,
    reboot_grace: RebootGrace,
    problems: CopyOnWrite<Tracker>,
    store_errors: StoreErrors,
    certificates: Option<OwnCertificates>,
    passes: PassSchedule,
    unsaved_problems: BTreeSet<String>,
    unsaved_evidence: BTreeSet<PortId>,
}

impl Diagnosis {
    pub fn new(problems: Tracker, evidence: Evidence) -> Self {
        Self { problems: problems.into(), evidence: evidence.into(), ..Self::default() }
    }

    pub fn problems(&self) -> &Tracker {
        &self.problems
    }

    pub fn evidence(&self) -> &Evidence {
        &self.evidence
    }

    pub fn suspects(&self) -> &Suspects {
        &self.suspects
    }

    pub fn store_errors(&self) -> &StoreErrors {
        &self.store_errors
    }

    pub fn certificates(&self) -> Option<&OwnCertificates> {
        self.certificates.as_ref()
    }

    pub fn set_certificates(&mut self, certificates: OwnCertificates) {
        self.certificates = Some(certificates);
    }

    pub fn set_commit_error(&mut self, error: Option<String>) {
        self.store_errors.commit_error = error;
    }

    pub fn set_archive_state(&mut self, error: Option<String>, damaged: Vec<String>) {
        self.store_errors.archive_error = error;
        self.store_errors.damaged = damaged;
    }

    pub fn bring_pass_forward(&mut self, time: MonotonicTime) {
        self.passes.due = self.passes.due.min(time);
    }

    /// Returns whether a pass is due, and then sets the time of the next.
    pub fn take_pass_turn(&mut self, interval: Duration, now: MonotonicTime) -> bool {
        if now < self.passes.due.max(self.passes.earliest) {
            return false;
        }
        self.passes.due = now + PASS_EVERY.min(interval);
        true
    }

    /// Drops what is too old to count, now and then. Returns whether it did.
    pub fn tidy_if_due(&mut self, rules: &Rules, now: MonotonicTime) -> bool {
        if now < self.passes.next_tidying {
            return false;
        }
        self.passes.next_tidying = now + TIDY_EVERY;
        self.evidence.expire(rules, now);
        self.reboot_grace.expire(now);
        self.save_evidence_soon();
        true
    }

    /// What is wrong now, with no waiting and no change to the problems.
    pub fn findings(&self, fabric: &FabricView, now: Now) -> Pass {
        diagnose::examine(fabric, self.prior_state(), now)
    }

    /// With what its problems say of parts.
    pub fn pass(&mut self, fabric: &FabricView, now: Now) -> (Vec<Change>, Vec<PartNote>) {
        let mut pass = self.findings(fabric, now);
        self.passes.earliest = now.monotonic + PAUSE_FOR_EACH_FINDING * pass.found.len() as u32;
        self.forget_signals(&pass.accounted_for);
        self.reboot_grace.note_down(mem::take(&mut pass.down_nodes), now.monotonic);
        let is_hidden = |problem: &Problem| {
            let is_out_of_reach =
                !problem.ends.is_empty() && !problem.ends.iter().any(|end| fabric.subnet.can_see(end.id()));
            // A link that is retrained opens no problem for a while, which must not end the one that it has.
            let is_retraining = |port: PortId| {
                let link = fabric.subnet.peer(port).map(|peer| [port, peer]).filter(|_| !fabric.subnet.is_up(port));
                link.is_some_and(|link| fabric.port_changes.awaits_training(link, now.monotonic))
            };
            !problem.kind.is_of_the_aggregator()
                && (is_out_of_reach
                    || problem.ends.iter().any(|end| is_retraining(end.id()))
                    || fabric.blindness.is_some()
                    || (problem.kind.is_of_the_routing() && fabric.routing.is_none())
                    || diagnose::is_unseen(fabric, problem, now.monotonic))
        };
        let mut part_notes = mem::take(&mut pass.part_notes);
        let changes = self.problems.update(pass, fabric.sweep_period * fabric.rules.hold_intervals, is_hidden, now);
        part_notes.retain(|note| self.problems.get(&note.problem).is_some());
        (self.note_changes(changes), part_notes)
    }

    /// Nothing of the fabric can be seen, which is not the same as nothing being wrong.
    pub fn pass_without_fabric(&mut self, fabric: &FabricView, now: Now) -> Vec<Change> {
        self.problems.hold_until(now.monotonic + fabric.freshness);
        let pass = diagnose::examine_self(fabric, self.prior_state(), now);
        // Before the first sweep it is not known yet whether the port works.
        let is_hidden = |problem: &Problem| !problem.kind.is_of_the_aggregator() || fabric.last_sweep.is_none();
        let changes = self.problems.update(pass, fabric.sweep_period * fabric.rules.hold_intervals, is_hidden, now);
        self.note_changes(changes)
    }

    pub fn close(&mut self, why: &'static str, is_meant: impl Fn(&Problem) -> bool) -> Vec<Change> {
        let changes = self.problems.close(why, is_meant);
        self.note_changes(changes)
    }

    /// The problem has had an event, of which the notifiers are still to be told.
    pub fn note_event(&mut self, problem: &str, kind: EventKind, event: u64) {
        if let Some(open) = self.problems.get_mut(problem) {
            open.untold = Some((kind, event));
        }
    }

    pub fn problem_mut(&mut self, id: &str) -> Option<&mut Problem> {
        self.problems.get(id)?;
        self.problems.get_mut(id).map(|open| &mut open.problem)
    }

    pub fn open_problems_mut(&mut self) -> impl Iterator<Item = &mut Problem> {
        self.problems.all_mut().map(|open| &mut open.problem)
    }

    /// Applies the silences. Returns an event for each problem that is neither silenced, told nor acknowledged.
    pub fn take_untold(&mut self, silences: &Silences, now: Now) -> Vec<Event> {
        let mut events = Vec::new();
        for open in self.problems.all_mut() {
            open.problem.silenced = silences.reason_for_problem(&open.problem, now.wall).map(str::to_owned);
            if let Some((kind, id)) = open.untold.take_if(|_| open.problem.silenced.is_none()) {
                open.was_told = true;
                let is_wanted = open.problem.remarks.acknowledged.is_none();
                events.extend(is_wanted.then(|| Event::of_problem(kind, id, open.problem.clone(), now.time())));
                self.unsaved_problems.insert(open.problem.id.clone());
            }
        }
        events
    }

    /// An event for each open problem that the notifiers have been told of, and that is not silenced.
    pub fn firing(&self, now: Now) -> Vec<Event> {
        let told = self.problems.all().values().filter(|open| open.was_told && open.problem.silenced.is_none());
        told.map(|open| Event::of_problem(EventKind::ProblemOpened, 0, open.problem.clone(), now.time())).collect()
    }

    /// Evidence changes with every sample, so it is stored only when this is called.
    pub fn save_evidence_soon(&mut self) {
        self.unsaved_evidence.append(&mut self.evidence.changed);
    }

    pub fn has_unsaved(&self) -> bool {
        !self.unsaved_problems.is_empty() || !self.unsaved_evidence.is_empty()
    }

    pub fn save(&mut self, records: &mut RecordWriter) {
        for id in records.wanted(self.problems.all().keys().cloned(), &mut self.unsaved_problems) {
            records.problem(&id, self.problems.get(&id));
        }
        for port in records.wanted(self.evidence.all().keys().copied(), &mut self.unsaved_evidence) {
            records.evidence(port, self.evidence.all().get(&port));
        }
    }

    fn prior_state(&self) -> PriorState<'_> {
        let Self { evidence, downs, suspects, problems, reboot_grace, store_errors, certificates, .. } = self;
        PriorState {
            evidence,
            downs,
            suspects,
            problems,
            reboot_grace,
            store_errors,
            certificates: certificates.as_ref(),
        }
    }

    fn note_changes(&mut self, changes: Vec<Change>) -> Vec<Change> {
        if !changes.is_empty() {
            self.save_evidence_soon();
        }
        for change in &changes {
            let id = match change {
                Change::Opened(id) | Change::Worsened(id) => id,
                Change::Resolved(open, _) => {
                    self.forget_signals(&open.rearms);
                    &open.problem.id
                }
            };
            self.unsaved_problems.insert(id.clone());
        }
        changes
    }

    fn forget_signals(&mut self, signals: &[(PortId, Signal)]) {
        for &(port, signal) in signals {
            self.evidence.forget(port, |kept| kept == signal);
        }
    }
}

#[cfg(test)]
mod tests {
    use ibscope_common::counter::{Counter, CounterSet};

    use super::*;
    use crate::counters::Interval;
    use crate::diagnose::PortChanges;
    use crate::fixtures::{at, host, leaf, subnet};
    use crate::topology::{Agents, NameMap, Names};

    /// With no agents, and nothing else to go on.
    fn pass(diagnosis: &mut Diagnosis, now: Now) -> Vec<Change> {
        let subnet = subnet();
        let fabric = FabricView {
            isolation: &Default::default(),
            partner_fault: None,
            pcie: &Default::default(),
            physical: &Default::default(),
            interval: Duration::from_secs(10),
            local_port: "",
            blindness: None,
            has_seen_fabric: true,
            unlinked_ports: &Default::default(),
            rules: &Rules::default(),
            one_pass: false,
            mad_retries: 0,
            subnet: &subnet,
            names: &Names::of(&subnet, &Agents::default(), &NameMap::default()),
            agents: &Default::default(),
            ledger: &Default::default(),
            throughput: &Default::default(),
            fec_blocks: &Default::default(),
            read_errors: &Default::default(),
            last_sweep: None,
            masters: None,
            plan_differences: None,
            routing: None,
            power_saving: &Default::default(),
            port_changes: PortChanges {
                disabled: &Default::default(),
                changed: &Default::default(),
                being_changed: None,
            },
            sweep_period: Duration::from_secs(10),
            freshness: Duration::from_secs(30),
            rescan_lag: Duration::ZERO,
        };
        diagnosis.pass(&fabric, now).0
    }

    #[test]
    fn errors_open_one_problem_that_is_told_once_and_does_not_return_after_it_is_closed() {
        let mut diagnosis = Diagnosis::default();
        let increments = [(Counter::SymbolErrors, 5_000)].into_iter().collect();
        let errors = Interval {
            end: at(20).monotonic,
            span: Duration::from_secs(10),
            skew: 0,
            increments,
            inexact: CounterSet::NONE,
        };
        diagnosis.note_interval(leaf(2, 1), &errors, true, &Rules::default());
        let [Change::Opened(id)] = &pass(&mut diagnosis, at(20))[..] else { panic!("one problem opens") };
        diagnosis.note_event(id, EventKind::ProblemOpened, 9);

        let [told] = &diagnosis.take_untold(&Silences::default(), at(20))[..] else { panic!("it is told") };
        assert_eq!((told.id, told.ends[0].id(), told.ends[1].id()), (9, leaf(2, 1), host(3)));
        assert_eq!(diagnosis.take_untold(&Silences::default(), at(21)), []);
        assert_eq!(diagnosis.close("forgotten", |_| true).len(), 1);
        assert!(pass(&mut diagnosis, at(22)).is_empty());
    }
}
