//! What the monitor has not seen of what it is asked about. No all-clear may be given past these.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use ibscope_common::physical::ReadFailure;
use ibscope_common::text::printable;
use ibscope_common::topology::NodeKind;
use ibscope_common::{Guid, PortId};
use jiff::Timestamp;

use super::Monitor;
use super::observation::LONGEST_LATENESS;
use crate::model::{
    Caveat, End, Gap, Now, Problem, ProblemKind, Severity, counted, link_id, rough_duration, some_of, time,
};
use crate::physical::Device;
use crate::topology::Selection;

/// A larger selection is gone through port by port only while something is amiss.
const FEW_NODES: usize = 256;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Unread {
    Failing,
    Partly,
    Unreachable,
    NoLink,
    JustUp,
    NotSwept,
}

impl Unread {
    fn words(self) -> &'static str {
        match self {
            Self::Failing => "Not read lately",
            Self::Partly => "Some error counters cannot be read",
            Self::Unreachable => "Not reachable",
            Self::NoLink => "No known link",
            Self::JustUp => "Not read since the link came up",
            Self::NotSwept => "Not read, having no agent and being left out of `sweep`",
        }
    }

    /// The rest are usual on a large fabric, or have a problem of their own. They bar only a verdict on that port.
    fn bars_any_all_clear(self) -> bool {
        matches!(self, Self::Failing | Self::Partly)
    }
}

impl Monitor {
    /// Why an answer is not of the present, and how old it is.
    pub fn staleness(&self, now: Now) -> Option<Caveat> {
        if let Some(primary) = self.pair.partner().filter(|_| self.pair.is_following()) {
            return Some(Caveat::unseen(format!(
                "This is a standby, which does not monitor the fabric while the primary does. Ask the primary at {primary}"
            )));
        }
        let cause = match (self.blindness(), self.observed.last_in_this_run()) {
            (Some(cause), _) => format!("ibscope cannot see the fabric: {cause}"),
            (None, None) => "The first sweep has not finished".to_owned(),
            (None, Some(_)) if self.discovery.is_outdated() => "The fabric is being discovered again".to_owned(),
            (None, Some(last))
                if !self.policy.one_pass && now.monotonic.since(last) > self.freshness().max(LONGEST_LATENESS) =>
            {
                "The sweep is overdue".to_owned()
            }
            (None, Some(_)) => return None,
        };
        let age = |last: Timestamp| {
            format!(
                "This answer is from {}, {} ago",
                time::show(last),
                rough_duration(now.wall.duration_since(last).try_into().unwrap_or_default())
            )
        };
        Some(Caveat::unseen([cause].into_iter().chain(self.observed.last().map(age)).collect::<Vec<_>>().join(". ")))
    }

    /// The parts of a time in which the fabric was not observed, oldest first. Nothing is kept from before `kept_since`.
    pub fn gaps(&self, since: Timestamp, until: Timestamp, kept_since: Option<Timestamp>, now: Now) -> Vec<Gap> {
        let began = self.discovery.status().began.max(kept_since).unwrap_or(Timestamp::MAX);
        let last = if self.staleness(now).is_some() { self.observed.last().unwrap_or(began) } else { now.wall };
        let (before, after) = (Gap { since: Timestamp::MIN, until: began }, Gap { since: last, until: Timestamp::MAX });
        let mut gaps: Vec<Gap> = Vec::new();
        for gap in [before].into_iter().chain(self.observed.gaps()).chain([after]) {
            let gap = Gap { since: gap.since.max(since), until: gap.until.min(until) };
            match gaps.last_mut() {
                _ if gap.since >= gap.until => {}
                Some(earlier) if earlier.until >= gap.since => earlier.until = earlier.until.max(gap.until),
                _ => gaps.push(gap),
            }
        }
        gaps
    }

    /// What is not known of the selected ports as they are now.
    pub fn unseen(&self, selection: &Selection, now: Now) -> Vec<Caveat> {
        // Then nothing is current, and `staleness` says so.
        if self.staleness(now).is_some() {
            return Vec::new();
        }
        let mut caveats = self.unread_ports(selection, now);
        caveats.extend(self.unconfirmed_findings(selection));
        let status = self.discovery.status();
        if selection.is_everything() && status.hidden_peers > 0 {
            caveats
                .push(Caveat::note(format!("The SA hides what is on {}", counted(status.hidden_peers, "active port"))));
        }
        caveats.extend(
            status.discovery_error.as_ref().map(|error| Caveat::note(format!("New nodes may be missing: {error}"))),
        );
        let unmatched = self.inventory.unmatched_expectations();
        caveats.extend((!unmatched.is_empty()).then(|| {
            Caveat::note(printable(format!("`expect` in the settings matches nothing with {}", some_of(unmatched))))
        }));
        caveats.extend(self.unread_unlinked_ports(selection));
        caveats.extend(self.unread_modules(selection, now));
        caveats
    }

    /// The devices whose cables were read before, and cannot be now. The standard counters still tell of their links.
    pub fn unread_modules(&self, selection: &Selection, now: Now) -> Option<Caveat> {
        let (physical, subnet) = (self.physical(), self.subnet());
        let is_unread = |&(node, device): &(Guid, &Device)| {
            device.failure.is_some_and(|failure| failure != ReadFailure::NotServed)
                && selection.contains(PortId::new(node, 0))
                && subnet.cabled_ports(node).any(|(own, _)| {
                    subnet.is_reachable(own)
                        && physical.port(own).is_some()
                        && physical.fresh_port(own, now.monotonic).is_none()
                })
        };
        let unread: Vec<End> =
            physical.all_devices().filter(is_unread).map(|(node, _)| self.names().node(node)).collect();
        (!unread.is_empty())
            .then(|| Caveat::note(format!("Light and FEC have not been read lately: {}", some_of(unread))))
    }

    pub fn unread_unlinked_ports(&self, selection: &Selection) -> Option<Caveat> {
        let wholes = self.counters.switches_with_unread_ports().map(|switch| PortId::new(switch, 0));
        let unread: Vec<End> =
            wholes.filter(|&whole| selection.contains_whole(whole)).map(|whole| self.names().end(whole)).collect();
        (!unread.is_empty())
            .then(|| Caveat::unseen(format!("The ports with no link have not been read yet: {}", some_of(unread))))
    }

    fn unread_ports(&self, selection: &Selection, now: Now) -> Vec<Caveat> {
        let silenced = self.problems().all().values().filter(|open| open.problem.silenced.is_some());
        let silenced: BTreeSet<PortId> = silenced.flat_map(|open| open.problem.involved()).map(End::id).collect();
        let numbered: BTreeSet<PortId> =
            selection.named().filter_map(|(guid, number)| Some(PortId::new(guid, number?))).collect();
        let mut groups: BTreeMap<(Unread, bool), Vec<End>> = BTreeMap::new();
        for port in self.ports_to_check(selection, now) {
            let Some(why) = self.why_unread(port, now) else { continue };
            if silenced.contains(&port) || silenced.contains(&PortId::new(port.guid, 0)) {
                continue;
            }
            let is_named = !selection.is_everything()
                && (selection.contains(port) || self.subnet().peer(port).is_some_and(|peer| numbered.contains(&peer)));
            groups.entry((why, is_named || why.bars_any_all_clear())).or_default().push(self.names().end(port));
        }
        let describe = |((why, bars_all_clear), mut ends): ((Unread, bool), Vec<End>)| {
            ends.sort_by(End::order);
            Caveat { text: format!("{}: {}", why.words(), some_of(&ends)), bars_all_clear }
        };
        groups.into_iter().map(describe).collect()
    }

    /// Both ends of each selected link that may have an unread one, and what is selected and has no link.
    fn ports_to_check(&self, selection: &Selection, now: Now) -> BTreeSet<PortId> {
        let subnet = self.subnet();
        let is_selected = |&port: &PortId| subnet.with_peer(port).any(|end| selection.contains(end));
        let sweeps_all = [NodeKind::Switch, NodeKind::Adapter, NodeKind::Router]
            .iter()
            .all(|kind| self.policy.swept_kinds.contains(kind));
        let has_missed_none = sweeps_all
            && self.counters.sweeps().ports_missed == 0
            && !self.connections.may_await_replay(self.policy.interval, now.monotonic);
        let mut ports: BTreeSet<PortId> = self.counters.partly_read().iter().copied().filter(is_selected).collect();
        if selection.is_everything() {
            let doubtful: Vec<_> = if has_missed_none {
                subnet.unusual_links().collect()
            } else {
                subnet.links().iter().filter(|(_, link)| !link.retired).map(|(&id, link)| (id, link)).collect()
            };
            ports.extend(doubtful.into_iter().flat_map(|(ends, _)| ends));
            return ports;
        }
        let is_all_read =
            has_missed_none && subnet.unusual_links().next().is_none() && selection.named().nth(FEW_NODES).is_some();
        for (guid, number) in selection.named() {
            match number {
                Some(number @ 1..) => ports.extend(subnet.with_peer(PortId::new(guid, number))),
                _ if !self.has_any_link(guid) => drop(ports.insert(PortId::new(guid, 0))),
                _ if is_all_read => {}
                _ => ports.extend(subnet.cabled_ports(guid).flat_map(<[PortId; 2]>::from)),
            }
        }
        ports
    }

    /// Of the node or else of its host, since an adapter that was replaced keeps its host's name.
    pub fn has_any_link(&self, node: Guid) -> bool {
        let has_link = |&node: &Guid| self.subnet().cabled_ports(node).next().is_some();
        has_link(&node) || self.names().adapters_of_host(node).iter().any(has_link)
    }

    pub fn is_read_in_full(&self, port: PortId, now: Now) -> bool {
        self.why_unread(port, now).is_none()
    }

    fn why_unread(&self, port: PortId, now: Now) -> Option<Unread> {
        let subnet = self.subnet();
        let Some((peer, link)) = subnet.peer(port).zip(subnet.link_at(port)) else { return Some(Unread::NoLink) };
        let (id, lid_port) = (link_id(port, peer), subnet.lid_port(port));
        if subnet.is_internal(id) {
            return None;
        } else if !subnet.is_reachable(port) {
            return Some(Unread::Unreachable);
        }
        let freshness = if self.policy.one_pass { Duration::MAX } else { self.freshness().max(LONGEST_LATENESS / 2) };
        if self
            .ledger()
            .port_totals(subnet.counted_port(port))
            .is_some_and(|totals| now.monotonic.since(totals.read_at()) <= freshness)
        {
            return self.counters.partly_read().contains(&port).then_some(Unread::Partly);
        }
        let is_new =
            !self.policy.one_pass && (now.monotonic.since(link.changed) <= freshness || !subnet.is_settled(id, link));
        Some(if !self.policy.is_swept(subnet, lid_port) {
            Unread::NotSwept
        } else if is_new && !self.counters.read_errors().contains_key(&lid_port) {
            Unread::JustUp
        } else {
            Unread::Failing
        })
    }

    fn unconfirmed_findings(&self, selection: &Selection) -> Option<Caveat> {
        // Load comes and goes, and nothing is broken.
        let is_a_fault = |problem: &&Problem| {
            problem.severity > Severity::Info && !matches!(problem.kind, ProblemKind::HotLink | ProblemKind::Congestion)
        };
        let found: Vec<&Problem> =
            self.problems().unconfirmed().filter(is_a_fault).filter(|problem| selection.is_hit_by(problem)).collect();
        let worst = found.iter().min_by_key(|problem| (problem.kind, &problem.id))?;
        let more = if found.len() > 1 { format!(", and {} more", found.len() - 1) } else { String::new() };
        let is_of_the_subnet = |problem: &&Problem| problem.ends.is_empty() && problem.severity == Severity::Critical;
        Some(Caveat {
            text: format!("Not confirmed yet: {}{more}", worst.summary),
            bars_all_clear: !selection.is_everything() || found.iter().any(is_of_the_subnet),
        })
    }
}
