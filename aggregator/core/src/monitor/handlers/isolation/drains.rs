//! A host's link is never cut. Slurm is told to start no more jobs on the host instead.

use crate::isolation::IsolationMode;
use crate::jobs::{NodeOrder, NodeOutcome};
use crate::model::{AUTOMATIC_USER, Drain, EventKind, IsolationRecord, IsolationStage, LinkId, Now, Problem, shorten};
use crate::monitor::{Action, Monitor};

impl Monitor {
    pub(super) fn decide_on_host(&mut self, link: LinkId, problem: &Problem, now: Now) {
        let (settings, [port, adapter]) = (self.policy.isolation, self.switch_first(link));
        let host = self.names().host(adapter.guid);
        if self.policy.slurm_interval.is_none() || !settings.drain {
            return self.refuse(link, &format!("it is a link of {host}, and a host's link is never cut"), now);
        }
        // Slurm may still hold the reason of a drain that is about to end, and would take a new one for somebody else's.
        let earlier = self.other_drains_of(link, &host).next().map(|(_, drain)| drain.clone());
        if let Some(reason) =
            self.isolation.budget(true, now.wall).refusal(&settings, "drain").filter(|_| earlier.is_none())
        {
            return self.refuse(link, &reason, now);
        }
        // Slurm shows a reason as it is, and scontrol gives quotation marks a meaning.
        let place: String = self
            .names()
            .end(port)
            .to_string()
            .chars()
            .filter(|letter| letter.is_ascii_alphanumeric() || " ()/._-".contains(*letter))
            .collect();
        let reason = format!(
            "{AUTOMATIC_USER}: {} on the link to {}",
            problem.kind.name(),
            shorten(place.trim(), 80).replace('…', "...")
        );
        self.take_grounds(link, &problem.id);
        self.isolation
            .change(link, |record| record.drain = Some(earlier.unwrap_or(Drain { host: host.clone(), reason })));
        if settings.mode == IsolationMode::Act {
            self.isolation.move_to(link, IsolationStage::Draining, now);
            self.commits.hurry();
        } else {
            self.advise(link, &format!("drain {host}"), now);
        }
    }

    /// For the other links of the same host.
    fn other_drains_of(&self, link: LinkId, host: &str) -> impl Iterator<Item = (IsolationStage, &Drain)> {
        let others = self
            .isolation
            .records()
            .iter()
            .filter(move |&(&other, record)| other != link && !record.stage.is_untouched());
        others
            .filter_map(|(_, record)| Some((record.stage, record.drain.as_ref()?)))
            .filter(move |(_, drain)| drain.host == host)
    }

    pub(super) fn follow_drain(&mut self, link: LinkId, record: &IsolationRecord, now: Now) {
        let Some(drain) = record.drain.clone() else { return self.isolation.remove(link) };
        if self.isolation.ordered() == Some(link) {
            return;
        }
        let is_resolved = self.problems().all().values().all(|open| {
            !open.problem.kind.disturbs_traffic()
                || open.problem.link() != Some(link)
                || open.problem.severity < crate::model::Severity::Critical
        });
        let is_still_needed =
            self.other_drains_of(link, &drain.host).any(|(stage, _)| stage != IsolationStage::Resuming);
        match record.stage {
            IsolationStage::Resuming if is_still_needed => self.end_drain(link, now),
            IsolationStage::Resuming => self.order(link, record, NodeOrder::Resume(drain), now),
            _ if record.exempt_until > Some(now.wall) => self.isolation.move_to(link, IsolationStage::Resuming, now),
            _ if is_resolved => {
                self.start_probation(link, record.repair.as_deref().unwrap_or("its problem was resolved"), now)
            }
            IsolationStage::Draining => self.order(link, record, NodeOrder::Drain(drain), now),
            _ => {}
        }
    }

    /// One at a time, and only once the store has it. Giving it again after a restart does no harm.
    fn order(&mut self, link: LinkId, record: &IsolationRecord, order: NodeOrder, now: Now) {
        if self.isolation.ordered().is_some()
            || !self.isolation.is_stored(link)
            || now.monotonic < self.isolation.timers(link).next_try
        {
            return;
        }
        let is_off =
            (self.policy.isolation.mode != IsolationMode::Act).then(|| "`mode` is no longer \"act\"".to_owned());
        let stop =
            is_off.or_else(|| self.stop_of_all_changes(now)).or_else(|| self.silence_on(link, &record.problem, now));
        match stop.filter(|_| record.exempt_until.is_none() || !self.pair.may_act()) {
            Some(reason) => self.refuse(link, &reason, now),
            None => {
                self.pair.note_acting_on(&[record.port]);
                self.isolation.set_ordered(Some(link));
                self.actions.push(Action::OrderSlurm(order));
            }
        }
    }

    pub(in crate::monitor::handlers) fn node_order_ended(&mut self, outcome: NodeOutcome, now: Now) {
        let Some(link) = self.isolation.ordered() else { return };
        self.isolation.set_ordered(None);
        let Some(record @ IsolationRecord { drain: Some(Drain { host, .. }), .. }) =
            &self.isolation.records().get(&link).cloned()
        else {
            return;
        };
        match (outcome, record.stage == IsolationStage::Resuming) {
            (NodeOutcome::Failed(cause), _) => {
                self.isolation.back_off(link, now.monotonic);
                self.refuse(link, &cause, now);
            }
            (NodeOutcome::Done, false) => {
                self.isolation.move_to(link, IsolationStage::Drained, now);
                self.isolation.note_act(true, now);
                self.record_act(
                    EventKind::NodeDrained,
                    link,
                    format!("{AUTOMATIC_USER} drained {host}; its running jobs go on. {}", record.grounds()),
                    now,
                );
            }
            (NodeOutcome::LeftAlone(cause), false) => {
                self.isolation.move_to(link, IsolationStage::Refused, now);
                self.isolation.back_off(link, now.monotonic);
                self.refuse(link, &cause, now);
                self.isolation.change(link, |record| record.drain = None);
            }
            (NodeOutcome::Done, true) => {
                let why = if record.exempt_until.is_some() {
                    "an operator has undone the drain"
                } else {
                    "its link is no longer bad"
                };
                self.record_act(EventKind::NodeResumed, link, format!("{AUTOMATIC_USER} resumed {host}: {why}"), now);
                self.end_drain(link, now);
            }
            (NodeOutcome::LeftAlone(cause), true) => {
                self.refuse(link, &cause, now);
                self.end_drain(link, now);
            }
        }
    }

    fn end_drain(&mut self, link: LinkId, now: Now) {
        self.isolation.change(link, |record| record.drain = None);
        if self.isolation.records()[&link].exempt_until.is_some() {
            self.isolation.move_to(link, IsolationStage::Exempt, now);
        } else {
            self.isolation.remove(link);
        }
    }
}
