//! Dropping the nodes that have been gone for so long that no history is left of them.

use std::collections::BTreeSet;
use std::time::Duration;

use ibscope_common::Guid;

use super::{Link, Subnet};
use crate::model::{LinkId, Now};

impl Link {
    /// By both clocks, so that a wall clock that jumps ahead costs nothing.
    fn has_been_retired_for(&self, time: Duration, now: Now) -> bool {
        let latest = now.wall.as_millisecond().saturating_sub_unsigned(time.as_millis() as u64);
        self.retired
            && now.monotonic.since(self.changed) > time
            && self.earlier.last().is_some_and(|last| last.until < latest)
    }
}

impl Subnet {
    /// The nodes whose links have all been retired for longer than `time`. Ours is never among them.
    pub fn long_retired_nodes(&self, time: Duration, now: Now) -> BTreeSet<Guid> {
        let is_old = |link: &Link| link.has_been_retired_for(time, now);
        let mut nodes: BTreeSet<Guid> =
            self.links.iter().filter(|(_, link)| is_old(link)).flat_map(|(id, _)| id.map(|end| end.guid)).collect();
        if !nodes.is_empty() {
            let in_use = self.links.iter().filter(|(_, link)| !is_old(link)).flat_map(|(&id, _)| id);
            for end in in_use.chain(self.info.origin) {
                nodes.remove(&end.guid);
            }
        }
        nodes
    }

    /// Returns the links that go with them, which must all be retired.
    pub fn remove_nodes(&mut self, nodes: &BTreeSet<Guid>) -> Vec<LinkId> {
        self.topology.nodes.retain(|guid, _| !nodes.contains(guid));
        self.incomplete.retain(|guid| !nodes.contains(guid));
        self.silent_peers.retain(|port| !nodes.contains(&port.guid));
        self.read_in.retain(|port, _| !nodes.contains(&port.guid));
        self.is_reach_stale = true;
        self.replacements.remove_nodes(|node| nodes.contains(&node));
        for node in nodes {
            self.annotations.successors.remove(node);
        }
        let links: Vec<LinkId> = self
            .links
            .extract_if(.., |id, _| id.iter().any(|end| nodes.contains(&end.guid)))
            .map(|(id, _)| id)
            .collect();
        for id in &links {
            self.annotations.accepted_rates.remove(id);
        }
        links
    }
}
