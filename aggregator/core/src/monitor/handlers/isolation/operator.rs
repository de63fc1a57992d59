//! What an operator says of automatic isolation.

use ibscope_common::PortId;
use jiff::Timestamp;

use crate::model::{EventKind, IsolationRecord, IsolationStage, LinkId, Now, Pause, Problem, ProblemKind, time};
use crate::monitor::Monitor;
use crate::monitor::request::{IsolationRequest, Refusal};
use crate::topology::Selection;

impl Monitor {
    /// Returns the ports that the operator is now to enable, which is a request of its own.
    pub(in crate::monitor::handlers) fn change_isolation(
        &mut self,
        user: &str,
        request: IsolationRequest,
        now: Now,
    ) -> Result<Vec<PortId>, Refusal> {
        let summary = match request {
            IsolationRequest::Undo { selection, until } => return self.release(user, &selection, Some(until), now),
            IsolationRequest::Repaired(selection) => return self.release(user, &selection, None, now),
            IsolationRequest::Pause { until, reason } => {
                let end = until.map(|until| format!(" until {}", time::show(until))).unwrap_or_default();
                let why = reason.as_ref().map(|reason| format!(": {reason}")).unwrap_or_default();
                self.isolation.set_pause(Some(Pause { user: user.to_owned(), since: now.time(), until, reason }));
                format!("{user} paused automatic isolation{end}{why}")
            }
            IsolationRequest::Resume if self.isolation.pause(now.wall).is_none() => return Ok(Vec::new()),
            IsolationRequest::Resume => {
                self.isolation.set_pause(None);
                format!("{user} ended the pause of automatic isolation")
            }
        };
        self.record_event(EventKind::IsolationChanged, &[], summary, now);
        self.commits.hurry();
        Ok(Vec::new())
    }

    /// With `exempt_until` it is an undo, and otherwise word of a repair.
    fn release(
        &mut self,
        user: &str,
        selection: &Selection,
        exempt_until: Option<Timestamp>,
        now: Now,
    ) -> Result<Vec<PortId>, Refusal> {
        let is_meant = |(link, _): &(LinkId, IsolationRecord)| link.iter().any(|&end| selection.contains(end));
        let meant: Vec<_> = self.isolation.records().clone().into_iter().filter(is_meant).collect();
        if meant.is_empty() {
            return Err(Refusal::NotIsolated);
        }
        let mut ports = Vec::new();
        for (link, record) in meant {
            let ends = self.link_in_words(link);
            let summary = match exempt_until {
                Some(until) => {
                    format!("{user} undid the isolation of {ends}, which is left alone until {}", time::show(until))
                }
                None => format!("{user} said that {ends} is repaired"),
            };
            self.record_act(EventKind::IsolationChanged, link, summary, now);
            self.isolation.change(link, |record| {
                record.exempt_until = exempt_until;
                record.repair = exempt_until.is_none().then(|| format!("{user} said that it is repaired"));
            });
            match record.stage {
                IsolationStage::Isolating | IsolationStage::Isolated => ports.push(record.port),
                _ if exempt_until.is_none() => self.forget_faults_of(link, now),
                IsolationStage::Probation if record.drain.is_some() => {
                    self.isolation.move_to(link, IsolationStage::Resuming, now)
                }
                IsolationStage::Draining | IsolationStage::Drained | IsolationStage::Resuming => {}
                _ => {
                    self.isolation.change(link, |record| record.drain = None);
                    self.isolation.move_to(link, IsolationStage::Exempt, now);
                }
            }
        }
        self.diagnosis.bring_pass_forward(now.monotonic);
        Ok(ports)
    }

    fn forget_faults_of(&mut self, link: LinkId, now: Now) {
        let is_its_own = |problem: &Problem| {
            matches!(problem.kind, ProblemKind::Flapping | ProblemKind::BitErrors) && problem.link() == Some(link)
        };
        self.close_problems("its link was repaired", is_its_own, now);
        self.diagnosis.forget_evidence(link);
        self.diagnosis.forget_downs(&Selection::of_ports(link));
    }
}
