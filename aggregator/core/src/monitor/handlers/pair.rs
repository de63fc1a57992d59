//! Following the primary, taking over from it and handing back.

use ibscope_common::PortId;
use ibscope_common::text::printable;

use crate::model::{EventKind, Job, MonotonicTime, Now, Problem, ProblemKind, Role, some_of};
use crate::model::{IsolationRecord, Remarks};
use crate::monitor::Monitor;
use crate::monitor::handover::Handover;
use crate::monitor::request::{Refusal, StandbyWord};
use crate::topology::Selection;
use jiff::SignedDuration;

/// A standby that follows makes one sweep for so many of the primary's. That gives its first sweep in charge a baseline.
const INTERVALS_BETWEEN_SWEEPS: u32 = 30;

const KEEP_OWN_DRAINS: SignedDuration = SignedDuration::from_hours(7 * 24);
const OTHER_SUBNET: &str = "its adapter is not on the subnet of the standby";

impl Monitor {
    /// `fabric` is what we call it.
    pub fn handover(&self, fabric: String, now: Now) -> Handover {
        if let Some(stale) = self.staleness(now) {
            return Handover { fault: stale.text.split(". ").next().map(str::to_owned), ..Handover::default() };
        }
        let subnet = self.subnet();
        Handover {
            fault: None,
            fabric,
            adapter: subnet.info().origin.map(|origin| origin.guid),
            clock: now.monotonic,
            silences: self.event_log.silences().clone(),
            remarks: self.remarks.kept(),
            accepted_rates: subnet.annotations.accepted_rates.to_vec(),
            accepted_pcie: self.connections.pcie().accepted.to_vec(),
            retired_links: subnet.links().iter().filter(|(_, link)| link.retired).map(|(&id, _)| id).collect(),
            disabled: self.port_control.disabled().clone().into_iter().collect(),
            isolation: self.isolation.records().clone().into_iter().collect(),
            isolation_control: self.isolation.control().clone(),
            problems: self.diagnosis.hand_over(&self.event_log.outbox().waiting_problems()),
        }
    }

    /// What a standby says with each question.
    pub fn standby_word(&self, host: String) -> StandbyWord {
        let elsewhere =
            self.pair.fault().filter(|&fault| fault == OTHER_SUBNET).map(|_| "it is on another subnet".to_owned());
        let fault = self.blindness().or(self.diagnosis.store_errors().commit_error.clone()).or(elsewhere);
        StandbyWord { host, acts: self.pair.role() == Role::Promoted, fault }
    }

    pub(super) fn advance_pair(&mut self, now: Now) {
        if self.pair.partner().is_some() {
            let is_well = self.pair.is_standby() || self.staleness(now).is_none();
            self.pair.note_own_state(is_well, now.monotonic);
        }
        let listening = self.pair.take_listening_change();
        self.poll(listening.map(Job::Listen));
    }

    pub(super) fn primary_answered(&mut self, answer: Result<Handover, String>, now: Now) {
        let is_elsewhere = |handover: &Handover| {
            self.discovery.status().discovered.is_some()
                && self.blindness().is_none()
                && handover.adapter.is_some_and(|adapter| self.subnet().node(adapter).is_none())
        };
        let answer = answer.and_then(|handover| match &handover.fault {
            Some(fault) => Err(printable(fault)),
            None if is_elsewhere(&handover) => Err(OTHER_SUBNET.to_owned()),
            None => Ok(handover),
        });
        // A restart makes a standby follow, whatever it has told.
        let has_taken_over = !self.pair.is_following()
            || self.problems().all().values().any(|open| open.problem.kind == ProblemKind::PrimaryDown);
        match answer {
            Err(cause) if self.pair.primary_failed(cause.clone(), now) => self.take_over(&cause, now),
            Ok(handover) if self.pair.primary_is_well(&handover.fabric, now) => {
                if has_taken_over {
                    self.hand_back(&handover, now);
                }
                self.follow_primary(handover, now);
            }
            _ => {}
        }
    }

    fn take_over(&mut self, cause: &str, now: Now) {
        self.event_log.set_muted(false);
        // The topology is minutes old, so nothing is judged before a discovery and a sweep.
        self.discovery.note_sight(true, false);
        self.observed.note_blindness();
        self.counters.sweep_at(now.monotonic);
        self.diagnosis.forget_downs(&Selection::default());
        self.diagnosis.bring_pass_forward(now.monotonic);
        self.record_role(format!("The standby has taken over: {cause}"), now);
    }

    fn hand_back(&mut self, handover: &Handover, now: Now) {
        self.event_log.set_muted(false);
        let left = self.what_is_left(handover, now);
        if let Some(problem) =
            self.diagnosis.open_problems_mut().find(|problem| problem.kind == ProblemKind::PrimaryDown)
        {
            problem.evidence.clone_from(&left);
        }
        self.close_problems("the primary is back", |problem| problem.kind == ProblemKind::PrimaryDown, now);
        // Whoever was told of one that the primary does not have would otherwise never hear of it again.
        self.close_problems(
            "the primary judges it from now on",
            |problem| handover.problems.iter().all(|theirs| theirs.problem.id != problem.id),
            now,
        );
        self.record_role(
            [vec!["The standby has handed back to the primary".to_owned()], left].concat().join(". "),
            now,
        );
        self.event_log.set_muted(true);
        self.observed.note_blindness();
    }

    /// What was done here, and of which the primary knows nothing.
    fn what_is_left(&self, handover: &Handover, now: Now) -> Vec<String> {
        let (own, since) = (self.pair.own_ports(), self.pair.took_over().map_or(now.wall, Now::time));
        let disabled =
            self.port_control.possibly_disabled().filter(|port| own.contains(port)).map(|port| self.names().end(port));
        let drained = self
            .isolation
            .records()
            .values()
            .filter(|record| own.contains(&record.port))
            .filter_map(|record| Some(&record.drain.as_ref()?.host));
        let silences = self
            .event_log
            .silences()
            .active(now.wall)
            .filter(|&silence| handover.silences.active(now.wall).all(|theirs| theirs != silence));
        let is_new = |remarks: &Remarks| {
            remarks
                .acknowledged
                .iter()
                .map(|by| by.time)
                .chain(remarks.notes.iter().map(|note| note.time))
                .any(|time| time >= since)
        };
        let remarked = self.remarks.all().filter(|(_, remarks)| is_new(remarks)).map(|(problem, _)| problem);
        let pause = self.isolation.pause(now.wall).filter(|_| handover.isolation_control.pause.is_none());
        let lists = [
            ("It has left these ports disabled", some_of(disabled)),
            ("It has left these hosts drained", some_of(drained)),
            ("The primary does not have the silences of", some_of(silences.map(|silence| silence.scope()))),
            ("The primary does not have the acknowledgements and notes of", some_of(remarked)),
            ("The primary does not have the pause of isolation by", some_of(pause.map(|pause| &pause.user))),
        ];
        lists.into_iter().filter(|(_, list)| !list.is_empty()).map(|(what, list)| format!("{what}: {list}")).collect()
    }

    fn follow_primary(&mut self, handover: Handover, now: Now) {
        let mut own = self.pair.own_ports().clone();
        // The primary takes a drain over when it finds the link bad itself.
        let is_drained = |port: PortId| {
            let is_recent = |record: &IsolationRecord| {
                record.port == port && record.drain.is_some() && now.wall.duration_since(record.since) < KEEP_OWN_DRAINS
            };
            self.isolation.records().values().any(is_recent)
                && handover.isolation.iter().all(|(_, theirs)| theirs.port != port)
        };
        own.retain(|&port| self.port_control.possibly_disabled().any(|disabled| disabled == port) || is_drained(port));
        self.event_log.follow_silences(handover.silences);
        self.remarks.follow(handover.remarks);
        self.inventory.follow(&handover.retired_links, handover.accepted_rates, now);
        self.connections.follow_accepted_pcie(handover.accepted_pcie);
        self.port_control.follow(handover.disabled, &own);
        self.isolation.follow(handover.isolation, handover.isolation_control, |record| own.contains(&record.port));
        self.diagnosis.follow(handover.problems, &self.policy.rules, handover.clock, now.monotonic);
        self.pair.set_own_ports(own);
    }

    pub(super) fn pause_sweeps(&mut self, now: Now) {
        self.observed.begin_recording(now);
        self.counters.sweep_at(now.monotonic + self.policy.interval * INTERVALS_BETWEEN_SWEEPS);
    }

    /// The primary's evidence has what a port counted before the takeover, if the port has a problem.
    pub(super) fn was_counted_by_primary(&self, port: PortId, from: MonotonicTime) -> bool {
        let has_evidence = |end| self.diagnosis.evidence().all().get(&end).is_some_and(|evidence| !evidence.is_empty());
        self.pair.is_following()
            || (self.pair.took_over().is_some_and(|then| from < then.monotonic)
                && self.subnet().with_peer(port).any(has_evidence))
    }

    /// A problem from the primary stays open while we lack what it takes to see that it is over.
    pub(super) fn hold_inherited_problems(&mut self, now: Now) {
        let Some(then) = self.pair.took_over() else { return };
        let (subnet, has_read_registers) = (
            self.inventory.subnet(),
            now.monotonic.since(then.monotonic) > 2 * self.policy.physical_interval.unwrap_or_default(),
        );
        let cannot_judge = |problem: &Problem| {
            let is_unknown =
                |port: PortId| subnet.node(port.guid).is_none() || (port.port != 0 && subnet.peer(port).is_none());
            let needs_baseline = matches!(
                problem.kind,
                ProblemKind::WeakTransmitter
                    | ProblemKind::FibreLoss
                    | ProblemKind::BadReceiver
                    | ProblemKind::WeakSignal
                    | ProblemKind::FailedPart
            );
            let needs_registers = problem.kind.is_of_a_module() || problem.kind.is_of_a_chassis();
            problem.since < then.wall
                && (needs_baseline
                    || (needs_registers && !has_read_registers)
                    || problem.ends.iter().any(|end| is_unknown(end.id())))
        };
        self.diagnosis.hold_problems(cannot_judge, now.monotonic);
    }

    pub(super) fn promote(&mut self, user: &str, now: Now) -> Result<(), Refusal> {
        self.pair.promote(now.monotonic)?;
        self.close_problems(
            "an operator has said to go on alone",
            |problem| problem.kind == ProblemKind::StandbyDown,
            now,
        );
        self.record_role(
            format!(
                "{user} promoted this aggregator, which now clears counters and isolates links as its settings say"
            ),
            now,
        );
        Ok(())
    }

    fn record_role(&mut self, summary: String, now: Now) {
        tracing::warn!("{summary}");
        self.record_event(EventKind::RoleChanged, &[], summary, now);
        self.commits.hurry();
    }
}
