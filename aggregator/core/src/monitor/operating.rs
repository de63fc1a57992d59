//! What an operator may ask for.

use std::collections::BTreeSet;

use ibscope_common::{Guid, PortId};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Monitor, Policy};
use crate::alerts::{Silence, SilenceError};
use crate::model::{End, EventKind, Now, counted, time};
use crate::topology::Selection;

#[derive(Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct Forgotten {
    /// Those that were down, or could not be reached.
    pub retired_links: Vec<[End; 2]>,
    /// Those whose present rate is now taken as their own.
    pub accepted_links: Vec<[End; 2]>,
    /// Those that the next agent to report them may have.
    pub released_adapters: Vec<End>,
    pub removed_agents: Vec<String>,
    pub closed_problems: usize,
}

impl Monitor {
    /// Totals and history are kept. A fault that is still there opens its problem again.
    pub fn forget(&mut self, selection: &Selection, now: Now) -> Forgotten {
        let (retired, accepted) = self.subnet.forget(|port| selection.contains(port), now);
        self.unsaved.links.extend(retired.iter().chain(&accepted));
        let ends = |links: &[[PortId; 2]]| {
            links.iter().map(|&link| self.switch_first(link).map(|end| self.names.end(end))).collect()
        };
        let mut forgotten =
            Forgotten { retired_links: ends(&retired), accepted_links: ends(&accepted), ..Forgotten::default() };

        let is_gone = |&guid: &Guid| !self.subnet.is_switch(guid) && self.subnet.cabled_ports(guid).next().is_none();
        let mut adapters: BTreeSet<Guid> = retired.iter().flatten().map(|end| end.guid).filter(is_gone).collect();
        adapters.extend(self.agents.rivals().keys().filter(|&&guid| selection.contains(PortId::new(guid, 0))));
        let is_absent = |guid: &Guid| self.agents.owner(*guid).is_some_and(|(name, _)| !self.is_connected(name));
        adapters.extend(
            self.subnet
                .nodes()
                .keys()
                .filter(|&&guid| selection.contains(PortId::new(guid, 0)))
                .copied()
                .filter(is_absent),
        );
        for guid in adapters {
            if let Some(owner) = self.agents.release(guid) {
                forgotten.released_adapters.push(self.names.end(PortId::new(guid, 0)));
                self.unsaved.agents.insert(owner);
                self.held.retain(|port, _| port.guid != guid);
            }
        }
        forgotten.removed_agents = self.agents.remove_idle(|name| !self.connections.contains_key(name));
        self.unsaved.agents.extend(forgotten.removed_agents.iter().cloned());

        let retired_ends: BTreeSet<PortId> = retired.iter().flatten().copied().collect();
        let is_meant = |end: &End| retired_ends.contains(&end.id()) || selection.contains_whole(end.id());
        let closed = self.problems.close("forgotten", |problem| problem.ends.iter().any(is_meant));
        forgotten.closed_problems = closed.len();
        self.record_changes(closed, now);
        let is_on_link = |&port: &PortId| {
            [Some(port), self.subnet.peer(port)].into_iter().flatten().any(|end| selection.contains(end))
        };
        let repaired: Vec<PortId> =
            self.evidence.all().keys().copied().filter(is_on_link).chain(retired_ends).collect();
        repaired.into_iter().for_each(|port| self.evidence.forget(port, |_| true));
        self.downs.excuse(|link| link.iter().any(|&end| selection.contains(end)));
        self.unsaved.evidence.append(&mut self.evidence.changed);
        let named: Vec<PortId> = retired.iter().chain(&accepted).flatten().copied().take(64).collect();
        let (links, adapters) = (counted(retired.len(), "link"), counted(forgotten.released_adapters.len(), "adapter"));
        self.record_event(
            EventKind::Forgotten,
            &named,
            format!("An operator retired {links} and released {adapters}"),
            now,
        );
        (self.names_are_stale, self.unsaved.is_urgent) = (true, true);
        forgotten
    }

    pub fn silence(&mut self, silence: Silence, selection: Selection, now: Now) -> Result<Silence, SilenceError> {
        let silence = self.silences.add(silence, selection, now.wall)?;
        self.note_silences(
            format!(
                "Silence {} mutes {} until {}: {}",
                silence.id,
                silence.scope(),
                time::show(silence.until),
                silence.reason
            ),
            now,
        );
        Ok(silence)
    }

    pub fn end_silence(&mut self, id: u64, now: Now) -> Result<Silence, SilenceError> {
        let silence = self.silences.remove(id)?;
        self.note_silences(format!("Silence {id} was ended"), now);
        Ok(silence)
    }

    fn note_silences(&mut self, summary: String, now: Now) {
        self.record_event(EventKind::SilenceChanged, &[], summary, now);
        self.announce_problems(now);
        (self.unsaved.silences, self.unsaved.is_urgent) = (true, true);
    }

    /// Takes the rules, names, plan and notifiers of `new`. The rest of it needs a restart.
    pub fn reload(&mut self, new: Policy, now: Now) {
        let turned_off = self.problems.close("its rule was turned off", |problem| !new.rules.is_on(problem.kind));
        self.record_changes(turned_off, now);
        self.outbox.configure(&new.notifiers);
        (self.policy.rules, self.policy.name_map, self.policy.notifiers) = (new.rules, new.name_map, new.notifiers);
        (self.policy.plan, self.names_are_stale) = (new.plan, true);
        self.refresh_names();
    }

    /// Leaves nothing waiting that the last commit should have.
    pub fn wind_up(&mut self, now: Now) {
        self.release_events(true, now);
        self.unsaved.evidence.append(&mut self.evidence.changed);
    }
}
