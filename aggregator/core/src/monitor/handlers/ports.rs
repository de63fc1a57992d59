//! Carrying out the queue of port changes, and what follows from each outcome.

use ibscope_common::PortId;
use ibscope_common::mad::port_change::PortChange;

use crate::model::AUTOMATIC_USER;
use crate::model::{ChangeOutcome, EventKind, Job, MonotonicTime, Now, PortIntent, Problem, link_id};
use crate::monitor::Monitor;
use crate::monitor::messages::Action;
use crate::monitor::port_control::Step;
use crate::monitor::request::RequestId;

impl Monitor {
    pub(super) fn advance_port_changes(&mut self, now: Now) {
        if !self.port_control.has_requests() {
            return;
        }
        let masters = self.masters();
        let store_fails = self.diagnosis.store_errors().commit_error.is_some();
        while let Some(step) =
            self.port_control.next_step(self.inventory.subnet(), masters.as_deref(), store_fails, now)
        {
            match step {
                Step::Store(request) => self.commits.change_ports(request),
                Step::Send(order) => self.poll([Job::ChangePort(order)]),
                Step::Unreachable(port) => {
                    self.port_changed(port, &ChangeOutcome::Failed("its switch cannot be reached".to_owned()), now)
                }
                Step::Reply(RequestId::AUTOMATIC, reply) => {
                    reply.err().into_iter().for_each(|refusal| self.automatic_change_refused(refusal.to_string()));
                    self.diagnosis.bring_pass_forward(now.monotonic);
                }
                Step::Reply(request, reply) => self.actions.push(Action::Reply(request, reply)),
            }
        }
    }

    pub(super) fn port_changed(&mut self, port: PortId, outcome: &ChangeOutcome, now: Now) {
        if let Some(intent) = self.port_control.change_ended(port, outcome, now) {
            self.follow_up_on_change(port, &intent, outcome, now);
            self.discovery.rescan_link(self.inventory.subnet(), port);
        }
    }

    /// `started` is when the discovery or rescan began that has just been merged.
    pub(super) fn settle_port_changes(&mut self, started: MonotonicTime, now: Now) {
        let source = self.discovery.status().source;
        for (port, intent, outcome) in self.port_control.settle(self.inventory.subnet(), source, started) {
            self.follow_up_on_change(port, &intent, &outcome, now);
        }
        for (port, disable) in self.port_control.take_enabled(self.inventory.subnet(), source, started, now) {
            let summary =
                format!("Something else enabled {}, which {} had disabled", self.names().end(port), disable.user);
            self.record_event(EventKind::PortChanged, &self.subnet().with_peer(port).collect::<Vec<_>>(), summary, now);
        }
    }

    fn follow_up_on_change(&mut self, port: PortId, intent: &PortIntent, outcome: &ChangeOutcome, now: Now) {
        let (user, name) = (&intent.user, self.names().end(port));
        let (verb, done) = words_for(intent.change);
        let (kind, summary) = match outcome {
            // One that was disabled already is from now on known to be meant.
            ChangeOutcome::Unchanged if intent.change != PortChange::Disable => return,
            ChangeOutcome::Applied | ChangeOutcome::Unchanged => {
                self.expect_change(port, intent, now);
                let reason = intent.reason.as_ref().map(|reason| format!(": {reason}")).unwrap_or_default();
                (EventKind::PortChanged, format!("{user} {done} {name}{reason}"))
            }
            ChangeOutcome::Failed(cause) => {
                (EventKind::PortChangeFailed, format!("{user} could not {verb} {name}: {cause}"))
            }
            ChangeOutcome::Unknown(cause) => (
                EventKind::PortChangeUnconfirmed,
                format!("{user} tried to {verb} {name}, and the outcome is not known: {cause}"),
            ),
        };
        tracing::info!("{summary}");
        self.record_event(kind, &self.subnet().with_peer(port).collect::<Vec<_>>(), summary, now);
        self.commits.hurry();
    }

    /// What the link did before the change is no longer held against it.
    fn expect_change(&mut self, port: PortId, intent: &PortIntent, now: Now) {
        match (intent.change, self.subnet().peer(port)) {
            (PortChange::Disable, _) => {
                let is_on_port = |problem: &Problem| problem.ends.iter().any(|end| end.id() == port);
                let why = if intent.user == AUTOMATIC_USER { "its link was isolated" } else { "its port was disabled" };
                self.close_problems(why, is_on_port, now);
                self.diagnosis.forget_evidence(self.inventory.subnet().with_peer(port));
            }
            (PortChange::Speed(_), Some(peer)) => self.inventory.forget_best_rate(link_id(port, peer)),
            _ => {}
        }
    }
}

/// The verb that goes before the port's name: after "to", and in the past.
fn words_for(change: PortChange) -> (String, String) {
    match change {
        PortChange::Disable => ("disable".to_owned(), "disabled".to_owned()),
        PortChange::Enable => ("enable".to_owned(), "enabled".to_owned()),
        PortChange::Reset => ("reset".to_owned(), "reset".to_owned()),
        PortChange::Speed(fastest) => {
            let speeds = fastest.map_or("all speeds".to_owned(), |speed| format!("speeds up to {speed}"));
            (format!("enable {speeds} on"), format!("enabled {speeds} on"))
        }
    }
}
