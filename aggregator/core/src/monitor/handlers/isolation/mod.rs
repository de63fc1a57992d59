//! Automatic isolation: finding the links that are bad enough, and taking each record on by its stage.

mod decision;
mod drains;
mod operator;
mod probation;

use std::collections::BTreeMap;
use std::time::Duration;

use ibscope_common::PortId;
use ibscope_common::mad::port_change::PortChange;

use crate::isolation::IsolationMode;
use crate::model::{
    AUTOMATIC_USER, Event, EventKind, IsolationRecord, IsolationStage, LinkId, Now, Problem, ProblemKind, Severity,
};
use crate::monitor::Monitor;
use crate::monitor::request::{PortRequest, RequestId, Requester};

/// A bad link waits for the next sweep, which shows whether others went bad with it, but no longer than this.
const LONGEST_WAIT_FOR_OTHERS: Duration = Duration::from_secs(12);

/// Until then a standby may not have been heard from, and a refusal would be news to nobody.
const AFTER_A_START: Duration = Duration::from_secs(3);

/// The id of each link's problem.
type BadLinks = BTreeMap<LinkId, String>;

impl Monitor {
    pub(super) fn advance_isolation(&mut self, now: Now) {
        let is_off = self.policy.isolation.mode == IsolationMode::Off;
        let is_starting =
            self.observed.first_in_this_run().is_none_or(|first| now.monotonic.since(first) < AFTER_A_START);
        if is_starting {
            return;
        }
        let was_on = self.isolation.note_whether_on(!is_off);
        if is_off && self.isolation.records().is_empty() {
            return;
        }
        let bad_links = if is_off { BadLinks::new() } else { self.bad_links() };
        for (link, record) in self.isolation.records().clone() {
            self.follow_record(link, &record, &bad_links, now);
        }
        for (&link, problem) in &bad_links {
            if !self.isolation.records().contains_key(&link) {
                self.notice(link, problem, 0, now);
                // The links that were bad before it was turned on did not go bad together.
                let since =
                    self.problems().get(problem).filter(|_| !was_on).map_or(now.time(), |open| open.problem.since);
                self.isolation.change(link, |record| record.bad_since = since);
            }
        }
        self.enable_what_is_needed(now);
        self.decide(&bad_links, now);
    }

    /// Of a link's problems the one that ranks highest comes last, and so stays.
    fn bad_links(&self) -> BadLinks {
        let is_bad = |problem: &&Problem| {
            matches!(problem.kind, ProblemKind::Flapping | ProblemKind::BitErrors)
                && problem.severity == Severity::Critical
        };
        let is_a_cable = |link: &LinkId| {
            let subnet = self.subnet();
            subnet.peer(link[0]) == Some(link[1])
                && !subnet.is_internal(*link)
                && link.iter().any(|end| subnet.is_switch(end.guid))
        };
        let problems = self.problems().ranked().into_iter().rev().filter(is_bad);
        problems.filter_map(|problem| Some((problem.link().filter(is_a_cable)?, problem.id.clone()))).collect()
    }

    fn notice(&mut self, link: LinkId, problem: &str, failed_probations: u32, now: Now) {
        let record = IsolationRecord {
            port: self.switch_first(link)[0],
            stage: IsolationStage::Noticed,
            since: now.time(),
            bad_since: now.time(),
            problem: String::new(),
            cause: String::new(),
            evidence: Vec::new(),
            refusal: None,
            told_refusals: Vec::new(),
            failed_probations,
            repair: None,
            exempt_until: None,
            drain: self.isolation.records().get(&link).and_then(|earlier| earlier.drain.clone()),
        };
        self.isolation.insert(link, record);
        self.take_grounds(link, problem);
        let wait = (self.counters.sweep_period(&self.policy) + Duration::from_secs(1)).min(LONGEST_WAIT_FOR_OTHERS);
        self.isolation.timers_mut(link).next_try = now.monotonic + wait;
    }

    fn take_grounds(&mut self, link: LinkId, problem: &str) {
        let Some(problem) = self.problems().get(problem).map(|open| open.problem.clone()) else { return };
        self.isolation.change(link, |record| {
            record.evidence = problem.fault_lines().cloned().collect();
            record.problem = problem.id;
            record.cause = problem.summary;
        });
    }

    fn follow_record(&mut self, link: LinkId, record: &IsolationRecord, bad_links: &BadLinks, now: Now) {
        let problem = bad_links.get(&link);
        match record.stage {
            IsolationStage::Noticed | IsolationStage::Refused | IsolationStage::Advised if problem.is_none() => {
                self.isolation.remove(link)
            }
            IsolationStage::Noticed | IsolationStage::Refused | IsolationStage::Advised => {}
            IsolationStage::Isolating => self.follow_disabling(link, record, now),
            IsolationStage::Isolated => self.follow_isolated(link, record, now),
            IsolationStage::Draining | IsolationStage::Drained | IsolationStage::Resuming => {
                self.follow_drain(link, record, now)
            }
            IsolationStage::Probation => self.follow_probation(link, record, problem, now),
            IsolationStage::Exempt if record.exempt_until > Some(now.wall) => {}
            IsolationStage::Exempt => self.isolation.remove(link),
        }
    }

    /// It goes by what is known of the port, so that it also works after a restart.
    fn follow_disabling(&mut self, link: LinkId, record: &IsolationRecord, now: Now) {
        if self.port_control.has_requests() || self.port_control.unconfirmed().any(|port| port == record.port) {
            return;
        }
        match self.port_control.disabled().get(&record.port).map(|disable| disable.user == AUTOMATIC_USER) {
            Some(true) => {
                self.isolation.move_to(link, IsolationStage::Isolated, now);
                self.isolation.note_act(false, now);
                self.remarks.pass_on(&record.problem, &format!("{}:{}", ProblemKind::Isolated.name(), link[0]));
                let (ends, port) = (self.link_in_words(link), self.names().end(record.port));
                self.record_act(
                    EventKind::LinkIsolated,
                    link,
                    format!("{AUTOMATIC_USER} isolated {ends} by disabling {port}. {}", record.grounds()),
                    now,
                );
                self.diagnosis.bring_pass_forward(now.monotonic);
            }
            Some(false) => self.isolation.remove(link),
            None if record.exempt_until > Some(now.wall) => self.isolation.move_to(link, IsolationStage::Exempt, now),
            None => {
                self.isolation.move_to(link, IsolationStage::Refused, now);
                self.isolation.back_off(link, now.monotonic);
                let reason =
                    record.refusal.as_deref().unwrap_or("the port was not disabled, and it will be tried again");
                self.refuse(link, reason, now);
            }
        }
    }

    /// Why nothing at all is done by itself at present.
    pub fn isolation_stop(&self, now: Now) -> Option<String> {
        self.stop_of_all_changes(now).or_else(|| {
            self.masters()
                .is_none_or(|masters| masters.len() != 1)
                .then(|| "the master subnet manager is not known".to_owned())
        })
    }

    /// What also stops an enable, which does no harm without a subnet manager.
    fn stop_of_all_changes(&self, now: Now) -> Option<String> {
        if let Some(pause) = self.isolation.pause(now.wall) {
            Some(format!("{} has paused all automatic action", pause.user))
        } else if let Some(reason) =
            self.pair.why_not_to_act().filter(|_| self.pair.is_standby() || self.staleness(now).is_none())
        {
            Some(reason)
        } else if self.staleness(now).is_some() {
            Some("ibscope has no current view of the fabric".to_owned())
        } else {
            self.diagnosis.store_errors().commit_error.is_some().then(|| "the store cannot be written".to_owned())
        }
    }

    fn silence_on(&self, link: LinkId, problem: &str, now: Now) -> Option<String> {
        let silences = self.event_log.silences();
        let of_problem =
            self.problems().get(problem).and_then(|open| silences.reason_for_problem(&open.problem, now.wall));
        of_problem
            .or(silences.reason_at(&self.names().ends(&link), now.wall))
            .map(|reason| format!("it is under a silence ({reason})"))
    }

    /// Only while no other change is waiting, so that it is checked against the fabric as it is.
    fn change_port_by_itself(&mut self, port: PortId, change: PortChange, reason: String) {
        self.pair.note_acting_on(&[port]);
        let request = PortRequest {
            ports: vec![port],
            change,
            requester: Requester::Automatic,
            reason: Some(reason),
            dry_run: false,
        };
        let _the_queue_is_empty = self.port_control.enqueue(RequestId::AUTOMATIC, request);
    }

    /// Nothing was sent, for this reason.
    pub(super) fn automatic_change_refused(&mut self, reason: String) {
        let waiting = self.isolation.records().iter().find(|(_, record)| record.stage == IsolationStage::Isolating);
        if let Some(link) = waiting.map(|(&link, _)| link) {
            self.isolation.change(link, |record| record.refusal = Some(reason));
        }
    }

    fn refuse(&mut self, link: LinkId, reason: &str, now: Now) {
        let is_news = self.isolation.refuse(link, reason, now);
        let Some(record) = self.isolation.records().get(&link).filter(|_| is_news) else { return };
        let step = match (record.stage, &record.drain) {
            (IsolationStage::Isolated, _) => format!("enable {}", self.link_in_words(link)),
            (IsolationStage::Resuming, Some(drain)) => format!("resume {}", drain.host),
            (_, Some(drain)) => format!("drain {}", drain.host),
            _ => format!("isolate {}", self.link_in_words(link)),
        };
        let verb = if self.policy.isolation.mode == IsolationMode::Advise { "would not" } else { "did not" };
        self.record_act(
            EventKind::IsolationRefused,
            link,
            format!("{AUTOMATIC_USER} {verb} {step}: {reason}. {}", record.cause),
            now,
        );
    }

    fn link_in_words(&self, link: LinkId) -> String {
        format!("the link between {}", self.names().joined(&self.switch_first(link)))
    }

    /// Whoever has acknowledged the link's problem is not paged for it.
    fn record_act(&mut self, kind: EventKind, link: LinkId, summary: String, now: Now) {
        tracing::info!("{summary}");
        let event = Event::new(kind, now.time(), self.names().ends(&self.switch_first(link)), summary);
        let is_acknowledged =
            self.isolation.records().get(&link).is_some_and(|record| self.remarks.is_acknowledged(&record.problem));
        if is_acknowledged && kind != EventKind::NodeDrained {
            self.event_log.append(event);
        } else {
            self.event_log.record(event, now);
        }
        self.commits.hurry();
    }

    /// So that it shows wherever the problem does.
    pub(super) fn add_isolation_to_problems(&mut self) {
        for record in self.isolation.records().values() {
            let text = match (record.stage, &record.refusal, &record.drain) {
                (IsolationStage::Refused | IsolationStage::Draining, Some(reason), _) => {
                    format!("refused, since {reason}")
                }
                (IsolationStage::Advised, ..) => "advised, and not done".to_owned(),
                (IsolationStage::Drained, _, Some(drain)) => format!("{} was drained", drain.host),
                (IsolationStage::Exempt, ..) => "undone by an operator".to_owned(),
                _ => continue,
            };
            if let Some(problem) = self.diagnosis.problem_mut(&record.problem) {
                problem.set_isolation_line(&text);
            }
        }
    }
}
