//! Taking in what a discovery or a rescan saw. A link goes down only on the word of one of its ends:
//! one that lost MADs says nothing of what it did not reach.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use ibscope_common::topology::{Node, PortState};
use ibscope_common::{Guid, PortId};

use super::reach::Reach;
use super::replacements::Replacement;
use super::{Link, Subnet, SubnetInfo};
use crate::model::{DiscoveryResult, LinkId, Now, Source, link_id};

#[derive(Debug, Default)]
pub struct Changes {
    pub came_up: Vec<LinkId>,
    pub went_down: Vec<LinkId>,
    /// Up before and up now, but waiting for the subnet manager again.
    pub retrained: Vec<LinkId>,
    /// What must be stored again.
    pub nodes: BTreeSet<Guid>,
    pub links: BTreeSet<LinkId>,
    /// A port that was thought to be in use elsewhere, or a LID that was, has turned up.
    pub contradicted: bool,
    /// A node is new, or has a new description.
    pub renamed: bool,
    pub replaced: Vec<Replacement>,
}

impl Subnet {
    /// After a rescan, the paths and all that follows from them are as before until `update_reach`.
    pub fn merge(&mut self, mut discovery: DiscoveryResult, now: Now) -> Changes {
        let started = now.monotonic_at(discovery.started);
        let contradicted = self.drop_possible_duplicates(&mut discovery) || discovery.found_a_switch;
        let mut changes = Changes { contradicted, ..Changes::default() };
        let mut read = Vec::new();
        let is_first = self.links.is_empty();
        for (guid, node) in discovery.topology.nodes {
            if !is_first && self.node(guid).is_none() {
                self.replacements.note_newcomer(guid, now.monotonic);
            }
            self.incomplete.remove(&guid);
            let mut node = node;
            node.ports
                .retain(|&port, _| self.read_in.get(&PortId::new(guid, port)).is_none_or(|&read| read <= started));
            read.extend(node.ports.keys().map(|&port| PortId::new(guid, port)));
            self.update_node(guid, node, &mut changes);
        }
        self.incomplete.extend(discovery.incomplete);
        let is_outdated =
            |link: &LinkId| link.iter().any(|end| self.read_in.get(end).is_some_and(|&later| later > started));
        let is_a_memory = |id: &LinkId| {
            let has_just_gone = |link: &Link| !link.up && started.since(link.changed) < discovery.source.lag();
            discovery.source == Source::SaAndSmp && !discovery.is_live && self.links.get(id).is_some_and(has_just_gone)
        };
        let found: Vec<LinkId> =
            discovery.links.into_iter().filter(|link| !is_outdated(link) && !is_a_memory(link)).collect();
        let lost: Vec<LinkId> =
            (read.iter().filter(|&&port| self.port(port).is_some_and(|port| !port.state.has_link())))
                .filter_map(|&port| Some(link_id(port, self.peer(port)?)))
                .filter(|link| !is_outdated(link))
                .collect();

        // Ports are read before they are probed, so a probe that got through is the later word.
        let answered: HashSet<LinkId> = found.iter().copied().collect();
        for link in lost.into_iter().filter(|link| !answered.contains(link)) {
            self.take_down(link, now, &mut changes);
        }
        for link in found {
            self.bring_up(link, now, &mut changes);
        }
        for &port in &read {
            self.read_in.insert(port, started);
            self.update_rate(port, now, &mut changes);
            if self.port(port).is_some_and(|port| !port.state.has_link()) {
                self.silent_peers.remove(&port);
            }
        }
        self.silent_peers.extend(discovery.silent_peers);

        let info = self.info.clone();
        match discovery.origin {
            Some(origin) => self.info = SubnetInfo { origin: Some(origin), duplicates: discovery.duplicates },
            None => changes.contradicted |= !discovery.duplicates.is_empty(),
        }
        self.is_reach_stale |= !changes.links.is_empty() || info != self.info;
        if discovery.origin.is_some() {
            self.replacements.awaits_discovery = false;
            changes.contradicted |= self.update_reach();
        }
        let (replaced, handed_over) = self.settle_replacements(now);
        changes.links.extend(handed_over);
        changes.renamed |= !replaced.is_empty();
        Changes { replaced, ..changes }
    }

    /// Takes in what has changed, which costs a walk of the whole subnet. Returns whether more ports
    /// now share a LID.
    pub fn update_reach(&mut self) -> bool {
        if !self.is_reach_stale {
            return false;
        }
        let shared_lids = self.reach.sharing_lids.len();
        self.reach = Arc::new(Reach::of(self));
        self.is_reach_stale = false;
        self.reach.sharing_lids.len() > shared_lids
    }

    /// A port that turns up while its known link is still thought to be up has either moved, or is
    /// another with the same GUID, whose LID must not be taken for the known one's. Only a whole
    /// discovery can tell. Returns whether there was one.
    fn drop_possible_duplicates(&mut self, discovery: &mut DiscoveryResult) -> bool {
        let ends = discovery.links.iter().flat_map(|&[one, other]| [(one, other), (other, one)]);
        let is_elsewhere = |&(end, peer): &(PortId, PortId)| {
            let is_doubtful = match discovery.target {
                Some(target) => end.guid != target && self.is_up(end) && self.is_reachable(end),
                None => {
                    !self.is_switch(end.guid) && discovery.duplicates.iter().any(|duplicate| duplicate.guid == end.guid)
                }
            };
            is_doubtful && self.peer(end).is_some_and(|known| known != peer)
        };
        let possible_duplicates: HashSet<Guid> = ends.filter(is_elsewhere).map(|(end, _)| end.guid).collect();
        discovery.topology.nodes.retain(|guid, _| !possible_duplicates.contains(guid));
        let dropped = discovery
            .links
            .extract_if(.., |ends| ends.iter().any(|end| possible_duplicates.contains(&end.guid)))
            .flatten();
        for answered in dropped.chain(discovery.duplicates.iter().map(|duplicate| duplicate.behind)) {
            self.silent_peers.remove(&answered);
        }
        !possible_duplicates.is_empty()
    }

    fn update_node(&mut self, guid: Guid, mut node: Node, changes: &mut Changes) {
        if let Some(known) = self.node(guid) {
            if node.description.is_empty() {
                node.description.clone_from(&known.description);
                node.recognise_aggregation();
            }
            for (&number, port) in &known.ports {
                let here = PortId::new(guid, number);
                if port.state == PortState::Active
                    && node.ports.get(&number).is_some_and(|now| now.state == PortState::Init)
                {
                    // Only one end's word is taken, since the two are read at different times.
                    let peer =
                        self.peer(here).filter(|&peer| node.is_switch() && (here < peer || !self.is_switch(peer.guid)));
                    changes.retrained.extend(
                        peer.map(|peer| link_id(here, peer))
                            .filter(|id| self.links.get(id).is_some_and(|link| link.up)),
                    );
                }
                node.ports.entry(number).or_insert_with(|| port.clone());
            }
            if *known == node {
                return;
            }
        }
        changes.renamed |= self.node(guid).is_none_or(|known| known.description != node.description);
        self.is_reach_stale |= self.node(guid).is_none_or(|known| {
            (known.kind, known.port_count, &known.ports) != (node.kind, node.port_count, &node.ports)
        });
        self.topology.nodes.insert(guid, node);
        changes.nodes.insert(guid);
    }

    fn take_down(&mut self, id: LinkId, now: Now, changes: &mut Changes) {
        if self.links.get_mut(&id).is_some_and(|link| link.set_up(false, now)) {
            changes.went_down.push(id);
            changes.links.insert(id);
        }
    }

    fn bring_up(&mut self, id: LinkId, now: Now, changes: &mut Changes) {
        for (end, peer) in [(id[0], id[1]), (id[1], id[0])] {
            self.silent_peers.remove(&end);
            if let Some(old_peer) = self.peers.insert(end, peer).filter(|&old_peer| old_peer != peer) {
                let old = link_id(end, old_peer);
                self.peers.remove(&old_peer);
                changes.contradicted |= self.links.get(&old).is_some_and(|link| link.up);
                self.replacements.awaits_discovery |=
                    self.links.get(&old).is_some_and(|link| link.up) && self.is_reachable(old_peer);
                self.take_down(old, now, changes);
                self.links.entry(old).and_modify(|link| link.retire(now));
                self.replacements.note_retired(old);
                changes.links.insert(old);
            }
        }
        let link = self.links.entry(id).or_insert_with(|| Link::new(now));
        if link.set_up(true, now) {
            link.retired = false;
            changes.came_up.push(id);
            changes.links.insert(id);
            for (end, peer) in [(id[0], id[1]), (id[1], id[0])] {
                changes.renamed |= self.note_arrival(end, peer, now);
            }
        }
    }

    /// A switch's word is taken over an adapter's, which may not have the attribute for FDR10.
    fn update_rate(&mut self, port: PortId, now: Now, changes: &mut Changes) {
        let Some(peer) = self.peer(port) else { return };
        let mut ends = link_id(port, peer);
        let id = ends;
        ends.sort_by_key(|&end| (!self.is_switch(end.guid), std::cmp::Reverse(self.read_in.get(&end))));
        let rate = ends.iter().find_map(|&end| self.port(end)?.rate);
        if let Some(link) = self.links.get_mut(&id).filter(|link| link.up && rate.is_some() && link.rate != rate) {
            if link.rate.is_some() {
                link.end_rate_period(now);
            }
            link.rate = rate;
            link.best = rate.into_iter().chain(link.best).max_by_key(|rate| rate.bits_per_second());
            changes.links.insert(id);
            self.drop_acceptance_if_exceeded(id);
        }
    }
}
