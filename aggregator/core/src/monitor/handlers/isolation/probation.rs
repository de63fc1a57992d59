//! The way back: enabling an isolated link, and watching it until it has proved itself.

use std::collections::BTreeSet;
use std::time::Duration;

use ibscope_common::PortId;
use ibscope_common::mad::port_change::PortChange;

use crate::isolation::{IsolationMode, Trunks, is_trunk};
use crate::model::{
    AUTOMATIC_USER, EventKind, IsolationRecord, IsolationStage, LinkId, Now, ProblemKind, Severity, link_id,
    rough_duration, time,
};
use crate::monitor::Monitor;

/// A link that is down for less may only be flapping.
const DOWN_FOR_GOOD: Duration = Duration::from_secs(10);

impl Monitor {
    pub(super) fn follow_isolated(&mut self, link: LinkId, record: &IsolationRecord, now: Now) {
        let subnet = self.subnet();
        if subnet.peer(record.port).is_none()
            && subnet.cabled_ports(record.port.guid).next().is_none()
            && subnet.links().contains_key(&link)
        {
            // Its switch has been replaced or forgotten.
            return self.isolation.remove(link);
        }
        match self.port_control.disabled().get(&record.port) {
            None => return self.start_probation(link, record.repair.as_deref().unwrap_or("its port was enabled"), now),
            // Somebody may be working on it, so only they may enable it.
            Some(disable) if disable.user != AUTOMATIC_USER => {
                self.close_isolated_problem(link, "an operator has disabled its port", now);
                return self.isolation.remove(link);
            }
            Some(_) => {}
        }
        let Some(repair) = record.repair.as_ref().filter(|_| self.policy.isolation.mode == IsolationMode::Act) else {
            return;
        };
        let has_waited = now.wall.duration_since(record.since).unsigned_abs()
            >= self.policy.isolation.wait_after(record.failed_probations);
        if has_waited {
            let stop = self.stop_of_all_changes(now).or_else(|| self.silence_on(link, &record.problem, now));
            self.enable_by_itself(link, record.port, repair, stop, now);
        }
    }

    fn close_isolated_problem(&mut self, link: LinkId, why: &'static str, now: Now) {
        self.close_problems(why, |problem| problem.kind == ProblemKind::Isolated && problem.link() == Some(link), now);
    }

    /// With a reason to `stop`, it refuses.
    fn enable_by_itself(&mut self, link: LinkId, port: PortId, why: &str, stop: Option<String>, now: Now) {
        if now.monotonic < self.isolation.timers(link).next_try || self.is_changing_ports() {
            return;
        }
        if let Some(reason) = stop {
            return self.refuse(link, &reason, now);
        }
        self.isolation.back_off(link, now.monotonic);
        self.change_port_by_itself(port, PortChange::Enable, why.to_owned());
    }

    /// A bad link is better than none, so one is enabled when the links that were to stand in for it have failed.
    /// No silence stops that.
    pub(super) fn enable_what_is_needed(&mut self, now: Now) {
        let isolated =
            || self.isolation.records().iter().filter(|(_, record)| record.stage == IsolationStage::Isolated);
        if self.policy.isolation.mode != IsolationMode::Act
            || isolated().next().is_none()
            || self.staleness(now).is_some()
        {
            return;
        }
        let subnet = self.subnet();
        // What an operator has disabled is meant to be cut off, and a link that was only just enabled is still training.
        let is_meant = |id: LinkId| self.port_control.changes().account_for(id, now.monotonic);
        let downs = subnet.unusual_links().filter(|&(id, link)| {
            !link.up && is_trunk(subnet, id) && now.monotonic.since(link.changed) >= DOWN_FOR_GOOD && !is_meant(id)
        });
        let unusable: BTreeSet<LinkId> = downs.map(|(id, _)| id).chain(isolated().map(|(&id, _)| id)).collect();
        if self.isolation.has_reviewed(&unusable) {
            return;
        }
        let trunks = Trunks::of(subnet);
        let mut reachable = isolated()
            .filter(|(link, record)| subnet.peer(link[0]) == Some(link[1]) && subnet.is_reachable(record.port));
        match reachable.find_map(|(&link, record)| Some((link, record.port, trunks.lost_path(link, &unusable)?))) {
            Some((link, port, harm)) => {
                self.enable_by_itself(link, port, &harm.words(self.names()), self.stop_of_all_changes(now), now)
            }
            None => self.isolation.note_reviewed(unusable),
        }
    }

    pub(in crate::monitor::handlers) fn note_new_part(&mut self, port: PortId, what: String) {
        let Some(link) = self.subnet().peer(port).map(|peer| link_id(port, peer)) else { return };
        if self.isolation.records().get(&link).is_some_and(|record| record.stage == IsolationStage::Isolated) {
            self.isolation.change(link, |record| record.repair = Some(what));
        }
    }

    /// Unless an operator has said to leave the link alone.
    pub(super) fn start_probation(&mut self, link: LinkId, why: &str, now: Now) {
        let record = &self.isolation.records()[&link];
        let (length, is_exempt) =
            (self.policy.isolation.probation_after(record.failed_probations), record.exempt_until > Some(now.wall));
        self.isolation.change(link, |record| record.repair = None);
        self.close_isolated_problem(
            link,
            if is_exempt { "an operator has undone it" } else { "the link is on probation" },
            now,
        );
        if is_exempt {
            return self.isolation.move_to(link, IsolationStage::Exempt, now);
        }
        self.isolation.move_to(link, IsolationStage::Probation, now);
        let summary = format!(
            "{AUTOMATIC_USER} put {} on probation for {}: {why}",
            self.link_in_words(link),
            rough_duration(length)
        );
        self.record_act(EventKind::ProbationStarted, link, summary, now);
    }

    /// `problem` is the link's, if it is bad again.
    pub(super) fn follow_probation(
        &mut self,
        link: LinkId,
        record: &IsolationRecord,
        problem: Option<&String>,
        now: Now,
    ) {
        if let Some(problem) = problem {
            self.notice(link, problem, record.failed_probations.saturating_add(1), now);
            if record.drain.is_some() {
                self.isolation.move_to(link, IsolationStage::Draining, now);
            }
            return;
        }
        // A host's new adapter makes another link of the same switch port.
        let Some(present) = self.subnet().peer(record.port).map(|peer| link_id(record.port, peer)) else {
            return self.end_isolation(link, now);
        };
        let sound_since = self.isolation.timers(link).sound_since.unwrap_or(now.monotonic);
        let is_unchanged = self.subnet().link_at(record.port).is_some_and(|known| known.changed <= sound_since);
        let is_sound = is_unchanged && self.is_seen_to_be_sound(present, sound_since, now);
        self.isolation.timers_mut(link).sound_since = is_sound.then_some(sound_since);
        let length = self.policy.isolation.probation_after(record.failed_probations);
        if is_sound && now.monotonic.since(sound_since) >= length {
            let (ends, since) = (self.link_in_words(present), time::show(now.wall_at(sound_since)));
            self.record_act(
                EventKind::ProbationPassed,
                present,
                format!("{AUTOMATIC_USER} cleared {ends}: it has been up with no problem since {since}"),
                now,
            );
            self.end_isolation(link, now);
        }
    }

    fn is_seen_to_be_sound(&self, link: LinkId, since: crate::model::MonotonicTime, now: Now) -> bool {
        let subnet = self.subnet();
        let found = self.problems().all().values().map(|open| &open.problem).chain(self.problems().unconfirmed());
        let mut faults = found.filter(|problem| {
            problem.kind.is_of_hardware() && problem.kind != ProblemKind::Miscabled && problem.severity > Severity::Info
        });
        self.staleness(now).is_none()
            && subnet.link_at(link[0]).is_some_and(|known| subnet.is_settled(link, known))
            && link.iter().all(|&end| !subnet.is_switch(end.guid) || self.is_read_in_full(end, now))
            && self.diagnosis.evidence().after(link[0], crate::diagnose::Signal::Downs, since).is_none()
            && !faults.any(|problem| problem.ends.iter().any(|end| link.contains(&end.id())))
    }

    fn end_isolation(&mut self, link: LinkId, now: Now) {
        if self.isolation.records()[&link].drain.is_some() {
            self.isolation.move_to(link, IsolationStage::Resuming, now);
        } else {
            self.isolation.remove(link);
        }
    }
}
