//! Looking again at the links that give cause, so that polling alone finds every change.

use std::time::Duration;

use ibscope_common::PortId;

use super::{Action, Monitor};
use crate::diagnose::DownSource;
use crate::model::{DiscoveryError, DiscoveryResult, EventKind, Job, LinkId, MonotonicTime, Now, RescanTarget, Source};

const FIRST_FOLLOW_UP: Duration = Duration::from_millis(500);
const RETRY_DISCOVERY_AFTER: Duration = Duration::from_secs(5);
/// Whole tables are costly to the SA.
const RETRY_TABLES_AFTER: Duration = Duration::from_secs(60);
/// The SA shows a change only once the manager has swept, so it is asked again after each of these.
const SA_RECHECKS: [Duration; 4] =
    [Duration::from_secs(1), Duration::from_secs(3), Duration::from_secs(9), Duration::from_secs(27)];

impl Monitor {
    pub(super) fn discovered(&mut self, result: Result<DiscoveryResult, DiscoveryError>, now: Now) {
        let wait = match result {
            Ok(_) => Duration::MAX,
            Err(DiscoveryError::CutShort(_) | DiscoveryError::SaFailed(..)) => RETRY_TABLES_AFTER,
            Err(_) => RETRY_DISCOVERY_AFTER,
        };
        self.schedule.discovery_ended(result.is_ok(), wait.min(self.policy.discover_every), now.monotonic);
        let error = result.as_ref().err().map(ToString::to_string);
        if self.discovered.is_none()
            || matches!(result, Ok(_) | Err(DiscoveryError::Port(_) | DiscoveryError::SmpsIgnored))
        {
            (self.fabric_error, self.discovery_error) = (error, None);
        } else {
            self.discovery_error = error;
        }
        if let Ok(discovery) = result {
            if discovery.source != self.source {
                tracing::info!("the topology now comes {}", discovery.source);
            }
            (self.source, self.hidden_peers) = (discovery.source, discovery.hidden);
            self.discovered = Some(now.time());
            self.began = self.began.or(self.discovered);
            self.unsaved.info = true;
            self.take_in(discovery, now);
        }
    }

    pub(super) fn rescanned(&mut self, target: &RescanTarget, discovery: Option<DiscoveryResult>, now: Now) {
        self.schedule.looking.remove(&target.switch);
        let switch = PortId::new(target.switch, 0);
        match discovery {
            Some(discovery) => self.take_in(discovery, now),
            // The link that failed was on the way there, and another way is known by now.
            None if self.subnet.path_to(switch).is_some_and(|path| *path != target.path) => {
                target
                    .ports
                    .iter()
                    .for_each(|(&port, &probe)| self.rescan_port(PortId::new(target.switch, port), probe));
            }
            None => {
                self.rescan_along(target);
                self.rescan_around(switch);
            }
        }
    }

    fn take_in(&mut self, discovery: DiscoveryResult, now: Now) {
        let (is_first, is_whole) = (self.subnet.links().is_empty(), discovery.origin.is_some());
        let changes = self.subnet.merge(discovery, now);
        if changes.contradicted && !is_whole {
            self.schedule.suspect_lids();
        }
        self.names_are_stale |= changes.renamed;
        self.refresh_names();
        self.plan.is_stale |= !changes.links.is_empty();
        self.unsaved.nodes.extend(changes.nodes);
        self.unsaved.links.extend(changes.links);
        for &link in &changes.retrained {
            self.downs.note(link, DownSource::Retraining, 1, now.monotonic);
            self.note_change(link, true, now);
        }
        let came_up = if is_first { Vec::new() } else { changes.came_up };
        for (links, is_up, what) in [(changes.went_down, false, "went down"), (came_up, true, "came up")] {
            for link in links {
                let (ends, kind) =
                    (self.switch_first(link), if is_up { EventKind::LinkUp } else { EventKind::LinkDown });
                self.record_event(kind, &ends, format!("The link between {} {what}", self.named(&ends)), now);
                if !is_up {
                    self.downs.note(link, DownSource::Rescan, 1, now.monotonic);
                }
                self.note_change(link, is_up, now);
            }
        }
    }

    fn note_change(&mut self, link: LinkId, is_up: bool, now: Now) {
        self.note_retraining(link, now.monotonic, now);
        self.passes.hurry(now.monotonic);
        link.into_iter().for_each(|end| self.ask_agent(end, None));
        if is_up {
            self.end_outdated_holds(link, now);
            self.schedule.follow_ups.insert(link, (now.monotonic + FIRST_FOLLOW_UP, 2 * FIRST_FOLLOW_UP));
            return;
        }
        // Whether the far end still answers, and the host's other links, tell a cable from a node.
        for end in link {
            if !self.subnet.is_switch(end.guid) {
                let adapters = self.names.adapters_of_host(end.guid);
                let others = adapters.iter().flat_map(|&adapter| self.subnet.cabled_ports(adapter)).map(|(_, far)| far);
                let others: Vec<PortId> =
                    others.filter(|&far| self.subnet.link_at(far).is_some_and(|link| link.up)).collect();
                others.into_iter().for_each(|far| self.rescan_port(far, false));
            } else if self.subnet.port(end).is_some_and(|port| port.state.has_link()) {
                self.rescan_port(end, false);
            }
        }
    }

    pub(super) fn note_retraining(&mut self, link: LinkId, time: MonotonicTime, now: Now) {
        self.evidence.note_retraining(link, time);
        link.into_iter().for_each(|end| self.storms.changed(self.subnet.lid_port(end), now.monotonic));
    }

    /// A link's ends in the order in which they are shown.
    pub fn switch_first(&self, [one, other]: LinkId) -> [PortId; 2] {
        let kinds = self.subnet.kind(one.guid).cmp(&self.subnet.kind(other.guid));
        if kinds.then_with(|| self.names.end(one).order(&self.names.end(other))).is_le() {
            [one, other]
        } else {
            [other, one]
        }
    }

    /// Only a switch, or our own adapter, can be asked about a port whose link may be down.
    pub(super) fn rescan_port(&mut self, port: PortId, probe: bool) {
        self.rescan_once(port, probe);
        if self.source != Source::Smp {
            self.schedule.sa_rechecks.insert(port, (None, 0));
        }
    }

    /// How long after a change a survey can be trusted to show it.
    pub fn rescan_lag(&self) -> Duration {
        if self.source == Source::Sa {
            SA_RECHECKS[..3].iter().sum::<Duration>() - SA_RECHECKS[0]
        } else {
            Duration::ZERO
        }
    }

    fn recheck_with_sa(&mut self, now: Now) {
        let mut due_ports = Vec::new();
        self.schedule.sa_rechecks.retain(|&port, (due, taken)| {
            if due.take_if(|due| *due <= now.monotonic).is_some() {
                due_ports.push(port);
                *taken += 1;
            }
            *due = due.or(SA_RECHECKS.get(*taken).map(|&wait| now.monotonic + wait));
            due.is_some()
        });
        for port in due_ports {
            self.rescan_once(port, !self.subnet.link_at(port).is_some_and(|link| link.up));
        }
    }

    fn rescan_once(&mut self, port: PortId, probe: bool) {
        if self.subnet.is_switch(port.guid) || self.subnet.info().origin == Some(port) {
            *self.schedule.looks.entry(port.guid).or_default().entry(port.port).or_default() |= probe;
        }
    }

    /// With `probe`, also asks what is now at the other end.
    pub(super) fn rescan_link(&mut self, port: PortId, probe: bool) {
        for end in [Some(port), self.subnet.peer(port)].into_iter().flatten() {
            self.rescan_port(end, probe);
        }
    }

    /// A node has fallen silent: its links may be down, or its LID may have changed.
    pub(super) fn rescan_around(&mut self, lid_port: PortId) {
        let links = self.subnet.cabled_ports(lid_port.guid).filter(|&(near, _)| lid_port.port == 0 || near == lid_port);
        let neighbours: Vec<PortId> = links.map(|(_, far)| far).filter(|&far| self.subnet.is_reachable(far)).collect();
        let nearest =
            neighbours.iter().copied().min_by_key(|&far| self.subnet.path_to(far).map(|path| path.hops().len()));
        neighbours.into_iter().for_each(|far| self.rescan_port(far, Some(far) == nearest));
    }

    /// A switch did not answer along its path, so one of the links on the way may be down.
    fn rescan_along(&mut self, target: &RescanTarget) {
        let exits = self.subnet.exits_along(&target.path).into_iter();
        let exits: Vec<PortId> = exits.take_while(|exit| !self.subnet.silent_peers().contains(exit)).collect();
        exits.into_iter().for_each(|exit| self.rescan_port(exit, false));
    }

    /// Nothing counts a link coming up, or the subnet manager finishing with it.
    pub(super) fn rescan_unsettled_links(&mut self) {
        let subnet = &self.subnet;
        let unsettled =
            subnet.unusual_links().filter(|&(id, link)| !subnet.is_settled(id, link)).flat_map(|(ends, _)| ends);
        let incomplete =
            subnet.incomplete_nodes().iter().flat_map(|&node| subnet.cabled_ports(node)).flat_map(<[PortId; 2]>::from);
        let sharing =
            subnet.duplicate_lids().values().flatten().filter_map(|lid_port| subnet.cabled_ports(lid_port.guid).next());
        let ports =
            unsettled.chain(subnet.silent_peers().iter().copied()).chain(incomplete).chain(sharing.map(|(_, far)| far));
        ports.collect::<Vec<_>>().into_iter().for_each(|port| self.rescan_once(port, true));
    }

    fn follow_up_on_new_links(&mut self, now: Now) {
        let due: Vec<_> = self.schedule.follow_ups.extract_if(.., |_, (due, _)| *due <= now.monotonic).collect();
        for (id, (_, wait)) in due {
            if self.subnet.links().get(&id).is_some_and(|link| link.up && !self.subnet.is_settled(id, link)) {
                self.rescan_link(id[0], true);
                self.schedule
                    .follow_ups
                    .extend((wait < self.policy.interval).then_some((id, (now.monotonic + wait, 2 * wait))));
            }
        }
    }

    pub(super) fn start_rescans(&mut self, now: Now) {
        self.follow_up_on_new_links(now);
        self.recheck_with_sa(now);
        for (switch, ports) in std::mem::take(&mut self.schedule.looks) {
            let first = PortId::new(switch, ports.keys().next().copied().unwrap_or(0));
            let Some(path) = self.subnet.path_to(first).cloned() else { continue };
            if self.schedule.looking.insert(switch) {
                let port_guid = self.subnet.port(self.subnet.lid_port(first)).map_or(switch, |port| port.guid);
                self.actions.push(Action::Poll(Job::Rescan(
                    RescanTarget { switch, port_guid, path, ports },
                    self.subnet.hints(),
                )));
            } else {
                self.schedule.looks.insert(switch, ports);
            }
        }
    }
}
