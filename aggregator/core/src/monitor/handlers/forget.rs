//! Retiring what an operator says is gone, and accepting what is as it should be.

use crate::diagnose::pcie_problem_id;
use crate::model::{End, EventKind, LinkId, MAX_ENDS_OF_AN_EVENT, Now, Problem, counted};
use crate::monitor::Monitor;
use crate::monitor::request::{Forgotten, Refusal};
use crate::topology::Selection;
use ibscope_common::{Guid, PortId};
use std::collections::BTreeSet;

impl Monitor {
    /// What `Request::Forget` would do now. It is done to a copy, and nothing is logged.
    pub fn preview_forget(&self, selectors: &[String], now: Now) -> Result<Forgotten, Refusal> {
        let mut copy = self.snapshot();
        let forgotten = tracing::subscriber::with_default(tracing::subscriber::NoSubscriber::new(), || {
            copy.update_reach();
            copy.forget(selectors, now)
        });
        forgotten.map(|forgotten| Forgotten { dry_run: true, ..forgotten })
    }

    /// A fault that is still there opens its problem again.
    pub(super) fn forget(&mut self, selectors: &[String], now: Now) -> Result<Forgotten, Refusal> {
        let selection = self.select(selectors)?;
        let (retired, accepted) = self.inventory.forget(&selection, now);
        let retired_ends: BTreeSet<PortId> = retired.iter().flatten().copied().collect();
        let released_adapters = self.release_adapters(&selection, &retired_ends);
        let removed_agents = self.connections.remove_idle();

        let is_meant = |end: &End| retired_ends.contains(&end.id()) || selection.contains_whole(end.id());
        let closed: Vec<Problem> =
            self.problems().ranked().into_iter().filter(|problem| problem.ends.iter().any(is_meant)).cloned().collect();
        let closed_problems = self.close_problems("forgotten", |problem| problem.ends.iter().any(is_meant), now);
        let of_pcie = |problem: &Problem| {
            problem
                .ends
                .first()
                .filter(|end| problem.id == pcie_problem_id(end.guid) && selection.contains(end.id()))
                .map(End::node)
        };
        let accepted_pcie: Vec<End> = closed.iter().filter_map(of_pcie).collect();
        for adapter in &accepted_pcie {
            self.connections.accept_pcie(adapter.guid);
        }
        let is_on_link = |&port: &PortId| self.subnet().with_peer(port).any(|end| selection.contains(end));
        let repaired: Vec<PortId> = self.diagnosis.evidence().all().keys().copied().filter(is_on_link).collect();
        self.diagnosis.forget_evidence(repaired.into_iter().chain(retired_ends));
        self.diagnosis.forget_downs(&selection);
        self.accept_physical_state(&selection, now);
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
            accepted_pcie,
            closed_summaries: closed.into_iter().map(|problem| problem.summary).collect(),
            dry_run: false,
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
                released.push(self.names().node(adapter));
            }
        }
        released
    }
}
