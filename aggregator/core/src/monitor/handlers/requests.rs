//! Carrying out what an operator asks for.

use ibscope_common::PortId;
use ibscope_common::counter::CounterSet;
use ibscope_common::mad::port_change::PortChange;

use crate::alerts::Silence;
use crate::model::Role;
use crate::model::{EventKind, MAX_ENDS_OF_AN_EVENT, Now, counted, time};
use crate::monitor::Monitor;
use crate::monitor::messages::{Action, Order};
use crate::monitor::policy::Policy;
use crate::monitor::request::IsolationRequest;
use crate::monitor::request::PortRequest;
use crate::monitor::request::{Refusal, Reply, Request, RequestId};

impl Monitor {
    pub(super) fn requested(&mut self, id: RequestId, request: Request, now: Now) {
        self.update_reach();
        if let Some(refusal) = self.refusal_by_role(&request) {
            return self.actions.push(Action::Reply(id, Err(refusal)));
        }
        if let Request::ChangePorts(PortRequest { ports, change: PortChange::Disable, dry_run: false, .. }) = &request {
            self.pair.note_acting_on(ports);
        }
        let result = match request {
            Request::Forget(selectors) => self.forget(&selectors, now).map(Reply::Forgotten),
            Request::AddSilence(asked) => self.add_silence(asked, now).map(Reply::Silence),
            Request::EndSilence(silence) => self.end_silence(silence, now).map(Reply::Silence),
            Request::ResetCounters { user, ports } => return self.order_resets(id, &user, &ports, now),
            Request::ChangePorts(request) => match self.port_control.enqueue(id, request) {
                Ok(()) => return,
                Err(refusal) => Err(refusal),
            },
            Request::Ping => Ok(Reply::Done),
            Request::Isolation { user, request } => {
                self.change_isolation(&user, request, now).map(Reply::PortsToEnable)
            }
            Request::Remark { user, problems, remark } => {
                Ok(Reply::Problems(self.remark_on(&problems, &user, &remark, now)))
            }
            Request::Promote { user } => self.promote(&user, now).map(|()| Reply::Done),
            Request::NoteStandby(word) => {
                self.pair.standby_asked(word, self.staleness(now).is_none(), now);
                Ok(Reply::Done)
            }
            Request::PostJob(posted) => self.post_job(posted, now).map(Reply::Job),
        };
        self.actions.push(Action::Reply(id, result));
    }

    /// What a standby is told while it follows would be overwritten by the primary's.
    fn refusal_by_role(&self, request: &Request) -> Option<Refusal> {
        let changes_the_fabric = matches!(
            request,
            Request::ChangePorts(_)
                | Request::ResetCounters { .. }
                | Request::Isolation { request: IsolationRequest::Undo { .. } | IsolationRequest::Repaired(_), .. }
        );
        match (request, self.pair.role()) {
            (Request::Ping | Request::Promote { .. } | Request::PostJob(_), _) | (_, Role::Primary) => None,
            (Request::NoteStandby(_), _) => Some(Refusal::NotPrimary),
            (_, Role::Following) => Some(Refusal::Following(self.pair.partner()?.to_owned())),
            (_, role) => (role == Role::Watching && changes_the_fabric).then_some(Refusal::Watching),
        }
    }

    pub(super) fn reload(&mut self, new: Policy, now: Now) {
        self.close_problems("its rule was turned off", |problem| !new.rules.is_on(problem.kind), now);
        self.event_log.configure_notifiers(&new.notifiers);
        self.policy.rules = new.rules;
        self.policy.isolation = new.isolation;
        self.policy.name_map = new.name_map;
        self.policy.notifiers = new.notifiers;
        self.policy.plan = new.plan;
        self.policy.expectations = new.expectations;
        self.inventory.mark_names_stale();
        self.refresh_names();
    }

    fn add_silence(&mut self, asked: Silence, now: Now) -> Result<Silence, Refusal> {
        let selection = self.select(&asked.select)?;
        let silence = self.event_log.add_silence(asked, selection, now.wall)?;
        let Silence { id, reason, since, until, .. } = &silence;
        let from = if *since > now.wall { format!(" from {}", time::show(*since)) } else { String::new() };
        self.silences_changed(
            format!("Silence {id} mutes {}{from} until {}: {reason}", silence.scope(), time::show(*until)),
            now,
        );
        Ok(silence)
    }

    fn end_silence(&mut self, id: u64, now: Now) -> Result<Silence, Refusal> {
        let silence = self.event_log.end_silence(id)?;
        self.silences_changed(format!("Silence {id} was ended"), now);
        Ok(silence)
    }

    fn silences_changed(&mut self, summary: String, now: Now) {
        self.record_event(EventKind::SilenceChanged, &[], summary, now);
        self.announce_problems(now);
        self.commits.hurry();
    }

    /// Each port's own reader does it, so that its totals lose nothing.
    fn order_resets(&mut self, request: RequestId, user: &str, ports: &[PortId], now: Now) {
        for &port in ports {
            let counters = self.resettable(port, now);
            let is_for_agent = counters == CounterSet::ALL && self.connections.is_leased(port, now.monotonic);
            match self.connections.connection_of(port.guid).filter(|_| is_for_agent) {
                Some(connection) => self.actions.push(Action::Order(connection, Order::Reset(port))),
                None => self.counters.reset(self.inventory.subnet(), port, counters),
            }
        }
        self.counters.dismiss_unlinked_ports(|port| ports.contains(&port));
        self.port_control.await_resets(request, ports, now.monotonic);
        let which = if ports.len() <= 2 { self.names().joined(ports) } else { counted(ports.len(), "port") };
        let summary = format!("{user} reset the counters of {which}");
        tracing::info!("{summary}");
        self.record_event(EventKind::CountersReset, &ports[..ports.len().min(MAX_ENDS_OF_AN_EVENT)], summary, now);
    }

    pub(super) fn reply_to_ended_resets(&mut self, now: Now) {
        for (request, reply) in
            self.port_control.take_ended_resets(self.counters.sweeps().last_duration(), now.monotonic)
        {
            self.actions.push(Action::Reply(request, Ok(reply)));
        }
    }
}
