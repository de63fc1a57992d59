//! Noticing that a node with a new GUID has taken the place of one that is gone.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use ibscope_common::{Guid, PortId};

use super::{Link, Subnet};
use crate::model::{LinkId, MonotonicTime, Now, link_id};

/// The time that somebody may take to move all the cables over.
const RECABLING: Duration = Duration::from_secs(3_600);

#[derive(Clone, Default)]
pub(super) struct Watch {
    /// What each port was cabled to before its present link.
    earlier_peers: HashMap<PortId, PortId>,
    /// When each node was first seen, if that was lately.
    newcomers: HashMap<Guid, MonotonicTime>,
    /// By each node that a newcomer has displaced, until it is known whether that is gone.
    suspected: BTreeMap<Guid, Guid>,
    /// A node was displaced while it was thought to be there. Only a whole discovery tells whether it has moved.
    pub awaits_discovery: bool,
}

impl Watch {
    pub fn of(links: &BTreeMap<LinkId, Link>) -> Self {
        let mut retired: Vec<_> = links.iter().filter(|(_, link)| link.retired).collect();
        retired.sort_by_key(|(_, link)| link.earlier.last().map(|period| period.until));
        let mut watch = Self::default();
        retired.into_iter().for_each(|(&id, _)| watch.note_retired(id));
        watch
    }

    pub fn note_retired(&mut self, [one, other]: LinkId) {
        self.earlier_peers.extend([(one, other), (other, one)]);
    }

    pub fn note_newcomer(&mut self, node: Guid, now: MonotonicTime) {
        self.newcomers.insert(node, now);
    }

    pub fn remove_nodes(&mut self, is_removed: impl Fn(Guid) -> bool) {
        self.earlier_peers.retain(|port, peer| !is_removed(port.guid) && !is_removed(peer.guid));
        self.newcomers.retain(|&node, _| !is_removed(node));
    }
}

#[derive(Debug)]
pub struct Replacement {
    pub earlier: Guid,
    pub later: Guid,
    /// All that the earlier node has had.
    pub retired_links: Vec<LinkId>,
}

impl Subnet {
    pub fn successor(&self, node: Guid) -> Option<Guid> {
        self.annotations.successors.get(&node).copied()
    }

    /// The latest first.
    pub fn predecessors(&self, node: Guid) -> Vec<Guid> {
        let before = |later: &Guid| {
            self.annotations.successors.iter().find(|&(_, successor)| successor == later).map(|(&earlier, _)| earlier)
        };
        std::iter::successors(before(&node), before).take(self.annotations.successors.len()).collect()
    }

    /// Each node that was replaced, with the one that is in its place now.
    pub fn replacements(&self) -> impl Iterator<Item = (Guid, Guid)> {
        let all = &self.annotations.successors;
        all.iter().filter_map(|(&earlier, &next)| {
            Some((earlier, std::iter::successors(Some(next), |&node| self.successor(node)).take(all.len()).last()?))
        })
    }

    /// `end` has just been cabled to `peer`. Returns whether that brings back a node that was replaced.
    pub(super) fn note_arrival(&mut self, end: PortId, peer: PortId, now: Now) -> bool {
        let is_new =
            self.replacements.newcomers.get(&end.guid).is_some_and(|&seen| now.monotonic.since(seen) < RECABLING);
        // A port that has been cabled elsewhere since has left this place.
        let displaced = self
            .replacements
            .earlier_peers
            .get(&peer)
            .filter(|&&port| self.peer(port).is_none())
            .map(|port| port.guid)
            .filter(|&earlier| is_new && earlier != end.guid);
        let is_alike = |&earlier: &Guid| self.kind(earlier) == self.kind(end.guid) && self.successor(earlier).is_none();
        if let Some(earlier) = displaced.filter(is_alike) {
            self.replacements.suspected.entry(earlier).or_insert(end.guid);
        }
        self.annotations.successors.remove(&end.guid).is_some()
    }

    /// Returns those that are now certain, and the links that this has changed.
    pub(super) fn settle_replacements(&mut self, now: Now) -> (Vec<Replacement>, Vec<LinkId>) {
        let (mut settled, mut changed) = (Vec::new(), Vec::new());
        if self.replacements.suspected.is_empty() || self.replacements.awaits_discovery {
            return (settled, changed);
        }
        self.update_reach();
        for (earlier, later) in std::mem::take(&mut self.replacements.suspected) {
            let is_there = |node| self.cabled_ports(node).any(|(own, _)| self.is_up(own) && self.is_reachable(own));
            if is_there(later) && !is_there(earlier) {
                changed.extend(self.hand_over_links(earlier, later, now));
                self.annotations.successors.insert(earlier, later);
                let retired_links =
                    self.links.keys().filter(|id| id.iter().any(|end| end.guid == earlier)).copied().collect();
                settled.push(Replacement { earlier, later, retired_links });
            }
        }
        self.is_reach_stale |= !changed.is_empty();
        (settled, changed)
    }

    /// A cable that has not been plugged in again is still expected, now at the new node.
    fn hand_over_links(&mut self, earlier: Guid, later: Guid, now: Now) -> Vec<LinkId> {
        let mut changed = Vec::new();
        for (own, peer) in self.cabled_ports(earlier).collect::<Vec<_>>() {
            let (old, port) = (link_id(own, peer), PortId::new(later, own.port));
            let has_room =
                self.node(later).is_some_and(|node| port.port <= node.port_count) && self.peer(port).is_none();
            // Both ends of a cable from a switch to itself come up here.
            if self.peer(own).is_none() {
                continue;
            }
            self.retire(old, now);
            changed.push(old);
            if has_room && !self.is_internal(old) && peer.guid != earlier {
                self.links.insert(link_id(port, peer), Link::new(now));
                self.peers.extend([(port, peer), (peer, port)]);
                changed.push(link_id(port, peer));
            }
        }
        // The cables are the same, so what was accepted of them still holds.
        for (port, peer) in self.cabled_ports(later).collect::<Vec<_>>() {
            if let Some(rate) = self.annotations.accepted_rates.remove(&link_id(PortId::new(earlier, port.port), peer))
            {
                self.annotations.accepted_rates.insert(link_id(port, peer), rate);
                self.drop_acceptance_if_exceeded(link_id(port, peer));
            }
        }
        changed
    }
}
