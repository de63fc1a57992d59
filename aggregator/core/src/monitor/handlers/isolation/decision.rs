//! Whether a bad link is isolated now.

use std::cell::LazyCell;
use std::collections::BTreeSet;
use std::time::Duration;

use ibscope_common::PortId;
use ibscope_common::counter::Counter;
use ibscope_common::mad::port_change::PortChange;
use ibscope_common::topology::PortState;

use crate::diagnose::{PHYSICAL, Signal};
use crate::isolation::{IsolationMode, Onsets, Trunks, is_trunk};
use crate::model::{
    AUTOMATIC_USER, EventKind, IsolationRecord, IsolationStage, LinkId, MonotonicTime, Now, Problem, ProblemKind,
    Severity, link_id,
};
use crate::monitor::Monitor;

/// A problem stays open long after its last error or down. Only a link that has had one this lately is isolated.
const STILL_BAD: Duration = Duration::from_secs(300);
/// After another refusal this one is only recorded, since it is good news.
const QUIET: &str = "it has had no new error or down for five minutes";
const AWAIT_MANAGERS_FOR: Duration = Duration::from_secs(3);
const RESCAN_WITHIN: Duration = Duration::from_secs(10);
/// A cable that is pulled between that rescan and the Set goes unseen, so the time is kept short.
const AWAIT_RESCAN_EVERY: Duration = Duration::from_millis(100);
/// In one pass, so that no event waits for them.
const MAX_PATH_CHECKS: usize = 8;

impl Monitor {
    /// Flapping links come first, since each of their downs has the subnet rerouted.
    pub(super) fn decide(&mut self, bad_links: &std::collections::BTreeMap<LinkId, String>, now: Now) {
        let mode = self.policy.isolation.mode;
        let is_due = |(link, record): &(&LinkId, &IsolationRecord)| {
            let is_advised_already = record.stage == IsolationStage::Advised && mode == IsolationMode::Advise;
            record.stage.is_untouched()
                && !is_advised_already
                && now.monotonic >= self.isolation.timers(**link).next_try
        };
        let due = self.isolation.records().iter().filter(is_due);
        let mut due: Vec<_> = due
            .filter_map(|(&link, record)| {
                Some((link, record.bad_since, self.problems().get(bad_links.get(&link)?)?.problem.clone()))
            })
            .collect();
        if due.is_empty() {
            return;
        }
        due.sort_by_key(|(_, bad_since, problem)| (problem.kind, *bad_since));
        let (stop, onsets, inventory) = (self.isolation_stop(now), self.onsets(), self.inventory.clone());
        let (trunks, mut path_checks) = (LazyCell::new(|| Trunks::of(inventory.subnet())), 0);
        for (link, bad_since, problem) in due {
            // Advice that was given before `act` was set is no longer counted as an act.
            if self.isolation.records()[&link].stage == IsolationStage::Advised {
                self.isolation.change(link, |record| record.drain = None);
                self.isolation.move_to(link, IsolationStage::Noticed, now);
            }
            let refusal = stop
                .clone()
                .or_else(|| self.silence_on(link, &problem.id, now))
                .or_else(|| self.doubt_of_evidence(&problem, link, now))
                .or_else(|| onsets.refusal(&self.policy.isolation, bad_since, now.wall));
            if refusal.as_deref() == Some(QUIET) && self.isolation.records()[&link].refusal.is_some() {
                self.isolation.refuse(link, QUIET, now);
            } else if let Some(reason) = refusal {
                self.refuse(link, &reason, now);
            } else if !is_trunk(self.subnet(), link) {
                self.decide_on_host(link, &problem, now);
            } else if let Some(reason) = self.isolation.budget(false, now.wall).refusal(&self.policy.isolation, "link")
            {
                self.refuse(link, &reason, now);
            } else if path_checks < MAX_PATH_CHECKS && !self.is_changing_ports() {
                path_checks += 1;
                self.decide_on_trunk(link, &problem, &trunks, now);
            }
        }
    }

    pub(super) fn is_changing_ports(&self) -> bool {
        // A change whose outcome stays unknown is counted as made, and holds up no other.
        let is_under_way = |record: &IsolationRecord| {
            record.stage == IsolationStage::Isolating && self.port_control.unconfirmed().all(|port| port != record.port)
        };
        self.port_control.has_requests() || self.isolation.records().values().any(is_under_way)
    }

    fn onsets(&self) -> Onsets {
        let is_an_outage = |problem: &&Problem| match (problem.kind, problem.link()) {
            (ProblemKind::LinkDown, Some(link)) => {
                problem.severity == Severity::Critical
                    && is_trunk(self.subnet(), link)
                    && !self.isolation.records().contains_key(&link)
            }
            (kind, _) => kind == ProblemKind::SwitchDown,
        };
        let outages = self.problems().all().values().map(|open| &open.problem).filter(is_an_outage);
        Onsets::of(
            self.isolation
                .records()
                .values()
                .map(|record| record.bad_since)
                .chain(outages.map(|problem| problem.since)),
        )
    }

    /// Why the problem does not show that the link itself is bad now.
    fn doubt_of_evidence(&self, problem: &Problem, link: LinkId, now: Now) -> Option<String> {
        let (receiver, since) = (problem.ends.first()?.id(), now.monotonic - STILL_BAD.max(self.freshness()));
        let count =
            |port, signal| self.diagnosis.evidence().after(port, signal, since).map_or(0, |counted| counted.count);
        let of_errors = PHYSICAL.map(Signal::ForRule).into_iter().chain([Signal::UncorrectableBlocks]);
        let signals: Vec<Signal> = match problem.kind {
            ProblemKind::Flapping => [Signal::Downs].into_iter().filter(|&signal| count(link[0], signal) > 0).collect(),
            _ => of_errors.filter(|&signal| count(receiver, signal) > 0).collect(),
        };
        let [received, passed_on] = [Counter::RcvErrors, Counter::RcvRemotePhysicalErrors]
            .map(|counter| count(receiver, Signal::ForRule(counter)));
        if signals.is_empty() || problem.recovering {
            Some(QUIET.to_owned())
        } else if signals == [Signal::ForRule(Counter::RcvErrors)] && passed_on >= received.div_ceil(2) {
            Some("its receive errors come with packets that were damaged further upstream".to_owned())
        } else if link.iter().any(|&end| self.subnet().is_ambiguous(end)) {
            Some("one of its ends shares its GUID or LID with another node".to_owned())
        } else {
            None
        }
    }

    fn decide_on_trunk(&mut self, link: LinkId, problem: &Problem, trunks: &Trunks, now: Now) {
        if let Some(reason) = self.harm_of_disabling(link, problem, trunks) {
            return self.refuse(link, &reason, now);
        }
        // A subnet manager that has just failed shows as a query that takes long.
        let timers = self.isolation.timers(link);
        let is_asking = self.counters.is_sweeping() || self.discovery.is_asking_managers();
        if is_asking && timers.rescanned.is_none() && now.monotonic.since(timers.next_try) < AWAIT_MANAGERS_FOR {
            return self.diagnosis.bring_pass_forward(now.monotonic + AWAIT_RESCAN_EVERY);
        }
        // A link that the other routes need may have gone down since the last sweep, and its trap may have been lost.
        let asked = self.isolation.timers(link).rescanned.unwrap_or_else(|| self.rescan_neighbours(link, trunks, now));
        if now.monotonic.since(asked) > RESCAN_WITHIN {
            return self.refuse(link, "the links that would take its traffic could not be read", now);
        } else if !self.are_neighbours_read_since(link, trunks, asked) {
            return self.diagnosis.bring_pass_forward(now.monotonic + AWAIT_RESCAN_EVERY);
        }
        // The nearer end can still be enabled if the farther switch loses its other links.
        let hops = |&end: &PortId| self.subnet().path_to(end).map_or(usize::MAX, |path| path.hops().len());
        let port = problem.ends.iter().map(|end| end.id()).min_by_key(hops).unwrap_or(link[0]);
        self.take_grounds(link, &problem.id);
        self.isolation.change(link, |record| record.port = port);
        if self.policy.isolation.mode == IsolationMode::Act {
            self.isolation.move_to(link, IsolationStage::Isolating, now);
            self.change_port_by_itself(port, PortChange::Disable, problem.summary.clone());
        } else {
            self.advise(
                link,
                &format!("isolate {} by disabling {}", self.link_in_words(link), self.names().end(port)),
                now,
            );
        }
    }

    pub(super) fn advise(&mut self, link: LinkId, what: &str, now: Now) {
        let record = &self.isolation.records()[&link];
        let (is_drain, summary) =
            (record.drain.is_some(), format!("{AUTOMATIC_USER} would {what}. {}", record.grounds()));
        self.isolation.move_to(link, IsolationStage::Advised, now);
        self.isolation.note_act(is_drain, now);
        self.record_act(EventKind::IsolationAdvised, link, summary, now);
    }

    fn harm_of_disabling(&self, link: LinkId, problem: &Problem, trunks: &Trunks) -> Option<String> {
        let subnet = self.subnet();
        let unsettled = subnet.unusual_links().filter(|&(id, known)| !subnet.is_settled(id, known)).map(|(id, _)| id);
        let disabled = self.port_control.possibly_disabled().filter_map(|port| Some(link_id(port, subnet.peer(port)?)));
        let advised = self.isolation.records().iter().filter(|(_, record)| {
            record.stage == IsolationStage::Advised && self.policy.isolation.mode == IsolationMode::Advise
        });
        let mut unusable: BTreeSet<LinkId> = unsettled.chain(disabled).chain(advised.map(|(&id, _)| id)).collect();
        // A link with errors still carries most packets, so it is not given up for one that flaps.
        if problem.kind != ProblemKind::Flapping {
            let found = self.problems().all().values().map(|open| &open.problem).chain(self.problems().unconfirmed());
            unusable.extend(found.filter(|other| other.kind == ProblemKind::Flapping).filter_map(Problem::link));
        }
        if link.iter().any(|&end| subnet.port(end).is_some_and(|port| port.state == PortState::Disabled)) {
            return Some("something else has disabled it".to_owned());
        }
        trunks.harm(link, &unusable, self.policy.isolation.keep_uplinks_percent).map(|harm| harm.words(self.names()))
    }

    /// The ports by which the switches around the link are cabled to switches.
    fn neighbouring_trunks(&self, link: LinkId, trunks: &Trunks) -> Vec<(PortId, PortId)> {
        let cabled = trunks.switches_around(link).into_iter().flat_map(|switch| self.subnet().cabled_ports(switch));
        cabled.filter(|(_, far)| self.subnet().is_switch(far.guid)).collect()
    }

    /// Returns when they were asked for.
    fn rescan_neighbours(&mut self, link: LinkId, trunks: &Trunks, now: Now) -> MonotonicTime {
        for (port, _) in self.neighbouring_trunks(link, trunks) {
            self.discovery.rescan_port(self.inventory.subnet(), port, false);
        }
        *self.isolation.timers_mut(link).rescanned.insert(now.monotonic)
    }

    fn are_neighbours_read_since(&self, link: LinkId, trunks: &Trunks, time: MonotonicTime) -> bool {
        let subnet = self.subnet();
        self.neighbouring_trunks(link, trunks)
            .into_iter()
            .all(|(near, far)| !subnet.is_up(near) || subnet.read_at(near).max(subnet.read_at(far)) >= Some(time))
    }
}
