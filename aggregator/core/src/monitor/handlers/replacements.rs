//! What follows when a node has taken the place of another.

use ibscope_common::topology::NodeKind;
use ibscope_common::{Guid, PortId};

use crate::model::{EventKind, Now};
use crate::monitor::Monitor;
use crate::topology::{Changes, Replacement, Selection};

impl Monitor {
    /// Returns the new nodes. One event stands for all that their links and the old nodes' have just done.
    pub(super) fn follow_replacements(&mut self, changes: &mut Changes, now: Now) -> Vec<Guid> {
        for replacement in &changes.replaced {
            changes.went_down.retain(|link| !replacement.retired_links.contains(link));
            self.follow_replacement(replacement, now);
        }
        changes.replaced.iter().map(|replacement| replacement.later).collect()
    }

    fn follow_replacement(&mut self, &Replacement { earlier, later, ref retired_links }: &Replacement, now: Now) {
        // It is a part of its switch.
        if self.subnet().kind(later) != Some(NodeKind::Aggregation) {
            let wholes = [later, earlier].map(|node| PortId::new(node, 0));
            // An adapter's event also belongs to the history of the switch's port.
            let links = self
                .subnet()
                .cabled_ports(later)
                .filter(|_| !self.subnet().is_switch(later))
                .flat_map(<[PortId; 2]>::from);
            let ports: Vec<PortId> = wholes.into_iter().chain(links).collect();
            let place = ports.get(3).map(|&peer| format!(" at {}", self.names().end(peer))).unwrap_or_default();
            let summary = format!(
                "{}{place} was replaced: the GUID was {earlier}, and is now {later}",
                self.names().end(wholes[0])
            );
            tracing::info!("{summary}");
            self.record_event(EventKind::Replaced, &ports, summary, now);
        }
        // What a port has counted since it was cabled to some other node still holds.
        let is_in_place = |end: &PortId| self.subnet().peer(*end).is_none_or(|peer| peer.guid == later);
        let ends: Vec<PortId> = retired_links.iter().flatten().copied().filter(is_in_place).collect();
        self.close_problems("its part was replaced", |problem| problem.ends.iter().any(|end| end.guid == earlier), now);
        self.diagnosis.forget_evidence(ends);
        self.diagnosis.forget_suspects(|port| port.guid == earlier);
        self.diagnosis.forget_downs(&Selection::of_node(earlier));
        self.diagnosis.note_start(self.inventory.names().adapters_of_host(later), now.monotonic);
        self.counters.dismiss_unlinked_ports(|port| port.guid == earlier);
        self.connections.release(earlier);
        self.event_log.follow_replacement(earlier, later);
        self.commits.hurry();
    }
}
