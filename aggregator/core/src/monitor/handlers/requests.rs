//! Carrying out what an operator asks for.

use std::collections::BTreeSet;

use ibscope_common::counter::CounterSet;
use ibscope_common::{Guid, PortId};

use crate::alerts::Silence;
use crate::model::{End, EventKind, LinkId, Now, counted, time};
use crate::monitor::Monitor;
use crate::monitor::messages::{Action, Order};
use crate::monitor::policy::Policy;
use crate::monitor::request::{Forgotten, Refusal, Reply, Request, RequestId};
use crate::topology::Selection;

const MAX_ENDS_OF_AN_EVENT: usize = 64;

impl Monitor {
    pub(super) fn requested(&mut self, id: RequestId, request: Request, now: Now) {
        self.update_reach();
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
        };
        self.actions.push(Action::Reply(id, result));
    }

    pub(super) fn reload(&mut self, new: Policy, now: Now) {
        self.close_problems("its rule was turned off", |problem| !new.rules.is_on(problem.kind), now);
        self.event_log.configure_notifiers(&new.notifiers);
        self.policy.rules = new.rules;
        self.policy.name_map = new.name_map;
        self.policy.notifiers = new.notifiers;
        self.policy.plan = new.plan;
        self.inventory.mark_names_stale();
        self.refresh_names();
    }

    /// A fault that is still there opens its problem again.
    fn forget(&mut self, selectors: &[String], now: Now) -> Result<Forgotten, Refusal> {
        let selection = self.select(selectors)?;
        let (retired, accepted) = self.inventory.forget(&selection, now);
        let retired_ends: BTreeSet<PortId> = retired.iter().flatten().copied().collect();
        let released_adapters = self.release_adapters(&selection, &retired_ends);
        let removed_agents = self.connections.remove_idle();

        let is_meant = |end: &End| retired_ends.contains(&end.id()) || selection.contains_whole(end.id());
        let closed_problems = self.close_problems("forgotten", |problem| problem.ends.iter().any(is_meant), now);
        let is_on_link = |&port: &PortId| self.subnet().with_peer(port).any(|end| selection.contains(end));
        let repaired: Vec<PortId> = self.diagnosis.evidence().all().keys().copied().filter(is_on_link).collect();
        self.diagnosis.forget_evidence(repaired.into_iter().chain(retired_ends));
        self.diagnosis.forget_downs(&selection);
        self.counters.dismiss_unlinked_ports(|port| selection.contains(port));
        self.diagnosis.save_evidence_soon();

        let named: Vec<PortId> =
            retired.iter().chain(&accepted).flatten().copied().take(MAX_ENDS_OF_AN_EVENT).collect();
        let (links, adapters) = (counted(retired.len(), "link"), counted(released_adapters.len(), "adapter"));
        self.record_event(
            EventKind::Forgotten,
            &named,
            format!("An operator retired {links} and released {adapters}"),
            now,
        );
        self.commits.hurry();
        let ends = |links: &[LinkId]| {
            links.iter().map(|&link| self.switch_first(link).map(|end| self.names().end(end))).collect()
        };
        Ok(Forgotten {
            retired_links: ends(&retired),
            accepted_links: ends(&accepted),
            released_adapters,
            removed_agents,
            closed_problems,
        })
    }

    /// Those that have lost their last link, and the selected ones that are disputed or whose agent is away.
    fn release_adapters(&mut self, selection: &Selection, retired_ends: &BTreeSet<PortId>) -> Vec<End> {
        let (subnet, agents) = (self.subnet(), self.agents());
        let is_gone = |&guid: &Guid| !subnet.is_switch(guid) && subnet.cabled_ports(guid).next().is_none();
        let is_away = |&&guid: &&Guid| agents.owner(guid).is_some_and(|(name, _)| !self.connections.is_connected(name));
        let doubtful = agents.rivals().keys().chain(subnet.nodes().keys().filter(is_away));
        let selected = doubtful.copied().filter(|&guid| selection.contains(PortId::new(guid, 0)));
        let adapters: BTreeSet<Guid> =
            retired_ends.iter().map(|end| end.guid).filter(is_gone).chain(selected).collect();
        let mut released = Vec::new();
        for adapter in adapters {
            if self.connections.release(adapter) {
                released.push(self.names().end(PortId::new(adapter, 0)));
            }
        }
        released
    }

    fn add_silence(&mut self, asked: Silence, now: Now) -> Result<Silence, Refusal> {
        let selection = self.select(&asked.select)?;
        let silence = self.event_log.add_silence(asked, selection, now.wall)?;
        let Silence { id, reason, until, .. } = &silence;
        self.silences_changed(
            format!("Silence {id} mutes {} until {}: {reason}", silence.scope(), time::show(*until)),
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
