//! Rescanning the links that give cause, so that polling alone finds every change.

use std::collections::BTreeMap;
use std::mem;
use std::time::Duration;

use foldhash::HashMap;
use ibscope_common::{Guid, PortId};

use super::Discovery;
use crate::model::{LinkId, MonotonicTime, RescanTarget, Source};
use crate::topology::{Names, Subnet};

const FIRST_FOLLOW_UP: Duration = Duration::from_millis(500);
/// A send can fail at once, and a failure brings more rescans.
const RETRY_NO_SOONER_THAN: Duration = Duration::from_millis(200);
/// The SA shows a change only once the manager has swept, so it is asked again after each of these.
const SA_RECHECKS: [Duration; 4] =
    [Duration::from_secs(1), Duration::from_secs(3), Duration::from_secs(9), Duration::from_secs(27)];

/// For a link that has come up, until it is active.
#[derive(Clone, Copy)]
struct FollowUp {
    due: MonotonicTime,
    next_wait: Duration,
}

impl FollowUp {
    fn after(wait: Duration, now: MonotonicTime) -> Self {
        Self { due: now + wait, next_wait: 2 * wait }
    }
}

#[derive(Clone, Copy, Default)]
struct SaRecheck {
    /// `None` until the next wait has begun.
    due: Option<MonotonicTime>,
    done: usize,
}

#[derive(Clone, Default)]
pub struct Rescans {
    /// For each switch, the ports to rescan, and whether to probe what is behind each.
    wanted: BTreeMap<Guid, BTreeMap<u8, bool>>,
    /// Each with its start.
    under_way: HashMap<Guid, MonotonicTime>,
    /// The switches that failed, each with the time from which it may be asked again.
    retries: HashMap<Guid, MonotonicTime>,
    follow_ups: BTreeMap<LinkId, FollowUp>,
    sa_rechecks: BTreeMap<PortId, SaRecheck>,
}

impl Discovery {
    /// How long after a change a rescan can be trusted to show it.
    pub fn rescan_lag(&self) -> Duration {
        if self.status.source == Source::Sa { SA_RECHECKS[1] + SA_RECHECKS[2] } else { Duration::ZERO }
    }

    /// Both ends, and what is now behind each.
    pub fn rescan_link(&mut self, subnet: &Subnet, port: PortId) {
        for end in subnet.with_peer(port) {
            self.rescan_port(subnet, end, true);
        }
    }

    /// A node has fallen silent: its links may be down, or its LID may have changed.
    pub fn rescan_around(&mut self, subnet: &Subnet, lid_port: PortId) {
        let links = subnet.cabled_ports(lid_port.guid).filter(|&(near, _)| lid_port.port == 0 || near == lid_port);
        let neighbours: Vec<PortId> = links.map(|(_, far)| far).filter(|&far| subnet.is_reachable(far)).collect();
        let nearest = neighbours.iter().copied().min_by_key(|&far| subnet.path_to(far).map(|path| path.hops().len()));
        for far in neighbours {
            self.rescan_port(subnet, far, Some(far) == nearest);
        }
    }

    pub fn link_came_up(&mut self, link: LinkId, now: MonotonicTime) {
        self.rescans.follow_ups.insert(link, FollowUp::after(FIRST_FOLLOW_UP, now));
    }

    /// Whether the far end still answers, and the host's other links, tell a cable from a node.
    pub fn link_went_down(&mut self, subnet: &Subnet, names: &Names, link: LinkId) {
        for end in link {
            if !subnet.is_switch(end.guid) {
                let links =
                    names.adapters_of_host(end.guid).into_iter().flat_map(|adapter| subnet.cabled_ports(adapter));
                for (_, far) in links.filter(|&(_, far)| subnet.is_up(far)) {
                    self.rescan_port(subnet, far, false);
                }
            } else if subnet.port(end).is_some_and(|port| port.state.has_link()) {
                self.rescan_port(subnet, end, false);
            }
        }
    }

    pub fn rescan_ended(&mut self, target: &RescanTarget) {
        self.rescans.under_way.remove(&target.switch);
    }

    /// The switch did not answer along its path.
    pub fn rescan_failed(&mut self, subnet: &Subnet, target: &RescanTarget) {
        if let Some(started) = self.rescans.under_way.remove(&target.switch) {
            self.rescans.retries.insert(target.switch, started + RETRY_NO_SOONER_THAN);
        }
        let switch = PortId::new(target.switch, 0);
        // The link that failed was on the way there, and another way is known by now.
        if subnet.path_to(switch).is_some_and(|path| *path != target.path) {
            for (&port, &probe) in &target.ports {
                self.rescan_port(subnet, PortId::new(target.switch, port), probe);
            }
            return;
        }
        let exits = subnet.exits_along(&target.path).into_iter();
        for exit in exits.take_while(|exit| !subnet.silent_peers().contains(exit)) {
            self.rescan_port(subnet, exit, false);
        }
        self.rescan_around(subnet, switch);
    }

    /// Every link of a switch, or the one of an adapter's port.
    pub(super) fn rescan_node(&mut self, subnet: &Subnet, lid_port: PortId) {
        if lid_port.port != 0 {
            return self.rescan_link(subnet, lid_port);
        }
        if !subnet.is_reachable(lid_port) {
            return self.rescan_around(subnet, lid_port);
        }
        for number in 1..=subnet.node(lid_port.guid).map_or(0, |switch| switch.port_count.min(254)) {
            let port = PortId::new(lid_port.guid, number);
            // A probe that is not answered would hold up the news of the other ports.
            let is_known = subnet.is_up(port) || subnet.silent_peers().contains(&port);
            self.rescan_port(subnet, port, !is_known);
        }
    }

    /// Nothing counts a link coming up, or the subnet manager finishing with it.
    pub(super) fn rescan_unsettled_links(&mut self, subnet: &Subnet) {
        let unsettled =
            subnet.unusual_links().filter(|&(id, link)| !subnet.is_settled(id, link)).flat_map(|(ends, _)| ends);
        let incomplete =
            subnet.incomplete_nodes().iter().flat_map(|&node| subnet.cabled_ports(node)).flat_map(<[PortId; 2]>::from);
        let sharing =
            subnet.duplicate_lids().values().flatten().filter_map(|lid_port| subnet.cabled_ports(lid_port.guid).next());
        for port in
            unsettled.chain(subnet.silent_peers().iter().copied()).chain(incomplete).chain(sharing.map(|(_, far)| far))
        {
            self.rescans.want(subnet, port, true);
        }
    }

    pub(super) fn due_rescans(&mut self, subnet: &Subnet, interval: Duration, now: MonotonicTime) -> Vec<RescanTarget> {
        let due: Vec<_> = self.rescans.follow_ups.extract_if(.., |_, follow_up| follow_up.due <= now).collect();
        for (id, FollowUp { next_wait, .. }) in due {
            if subnet.links().get(&id).is_some_and(|link| link.up && !subnet.is_settled(id, link)) {
                self.rescan_link(subnet, id[0]);
                if next_wait < interval {
                    self.rescans.follow_ups.insert(id, FollowUp::after(next_wait, now));
                }
            }
        }
        self.rescans.recheck_with_sa(subnet, now);
        self.rescans.start(subnet, now)
    }

    /// With `probe`, also what is now behind it.
    pub fn rescan_port(&mut self, subnet: &Subnet, port: PortId, probe: bool) {
        self.rescans.want(subnet, port, probe);
        if self.status.source != Source::Smp {
            self.rescans.sa_rechecks.insert(port, SaRecheck::default());
        }
    }
}

impl Rescans {
    /// Only a switch, or our own adapter, can be asked about a port whose link may be down.
    fn want(&mut self, subnet: &Subnet, port: PortId, probe: bool) {
        if subnet.is_switch(port.guid) || subnet.info().origin == Some(port) {
            *self.wanted.entry(port.guid).or_default().entry(port.port).or_default() |= probe;
        }
    }

    fn recheck_with_sa(&mut self, subnet: &Subnet, now: MonotonicTime) {
        let mut due_ports = Vec::new();
        for (&port, recheck) in &mut self.sa_rechecks {
            if recheck.due.take_if(|due| *due <= now).is_some() {
                due_ports.push(port);
                recheck.done += 1;
            }
            recheck.due = recheck.due.or(SA_RECHECKS.get(recheck.done).map(|&wait| now + wait));
        }
        self.sa_rechecks.retain(|_, recheck| recheck.due.is_some());
        for port in due_ports {
            self.want(subnet, port, !subnet.is_up(port));
        }
    }

    /// One at a time for each switch.
    fn start(&mut self, subnet: &Subnet, now: MonotonicTime) -> Vec<RescanTarget> {
        self.retries.retain(|_, from| *from > now);
        let mut targets = Vec::new();
        for (switch, ports) in mem::take(&mut self.wanted) {
            let first = PortId::new(switch, ports.keys().next().copied().unwrap_or(0));
            let Some(path) = subnet.path_to(first).cloned() else { continue };
            if !self.retries.contains_key(&switch) && !self.under_way.contains_key(&switch) {
                self.under_way.insert(switch, now);
                let port_guid = subnet.port(subnet.lid_port(first)).map_or(switch, |port| port.guid);
                targets.push(RescanTarget { switch, port_guid, path, ports });
            } else {
                self.wanted.insert(switch, ports);
            }
        }
        targets
    }
}
