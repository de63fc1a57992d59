//! Discoveries, rescans and traps, and the changes of links that they show.

use ibscope_common::PortId;
use ibscope_common::mad::Traps;

use crate::diagnose::DownSource;
use crate::model::{DiscoveryError, DiscoveryResult, Event, EventKind, LinkId, Now, RescanTarget};
use crate::monitor::{Monitor, trap_text};

impl Monitor {
    pub(super) fn discovered(&mut self, result: Result<DiscoveryResult, DiscoveryError>, now: Now) {
        self.discovery.discovery_ended(&result, &self.policy, now);
        if let Ok(found) = result {
            self.merge(found, now);
        }
    }

    pub(super) fn rescanned(&mut self, target: &RescanTarget, found: Option<DiscoveryResult>, now: Now) {
        match found {
            Some(found) => {
                self.discovery.rescan_ended(target);
                self.merge(found, now);
            }
            None => {
                self.update_reach();
                self.discovery.rescan_failed(self.inventory.subnet(), target);
            }
        }
    }

    pub(super) fn trapped(&mut self, traps: Traps, now: Now) {
        self.discovery.count_traps(&traps);
        for (trap, times) in traps.counted {
            let (ports, what) = trap_text::describe(trap, self.subnet(), self.names());
            let summary = format!("{what} (trap {})", trap.number);
            let event = Event::new(EventKind::Trap, now.time(), self.names().ends(&ports), summary);
            self.event_log.record(Event { trap: Some(trap.number), count: times, ..event }, now);
            for port in &ports {
                self.connections.order_read(port.guid, Some(trap.number));
            }
            let source = ports.first().map(|&port| self.subnet().lid_port(port));
            self.discovery.trapped(trap, source, times, now.monotonic);
        }
    }

    pub(super) fn reread_trap_sources(&mut self, now: Now) {
        let subnet = self.inventory.subnet();
        for lid_port in self.discovery.rescan_trap_sources(subnet, now.monotonic) {
            // Only the counters show a link that is already up again.
            if self.policy.is_swept(subnet, lid_port) && !self.connections.is_leased(lid_port, now.monotonic) {
                for number in subnet.counted_ports(lid_port) {
                    self.counters.read_again(subnet, PortId::new(lid_port.guid, number));
                }
            }
        }
    }

    /// A switch that fails brings a rescan of each neighbour, so the paths are made once for all the
    /// inputs of a step, and earlier only for what decides by them.
    pub(super) fn update_reach(&mut self) {
        if self.inventory.update_reach() {
            self.discovery.suspect_lids();
        }
    }

    /// The whole state is written every hour, so what is gone for good must leave it.
    pub(super) fn remove_long_retired_nodes(&mut self, now: Now) {
        let Some(time) = self.policy.keep_retired else { return };
        let nodes = self.subnet().long_retired_nodes(time, now);
        if nodes.is_empty() {
            return;
        }
        self.inventory.remove_nodes(&nodes);
        self.update_reach();
        for node in nodes {
            tracing::info!("dropped {}, of which no history is left", self.names().node(node));
            self.counters.remove_node(node);
            self.port_control.remove_node(node);
            self.physical.remove_node(node);
            self.registers.remove_node(node);
            self.diagnosis.forget_suspects(|port| port.guid == node);
            self.connections.release(node);
        }
    }

    fn merge(&mut self, found: DiscoveryResult, now: Now) {
        let is_first = self.subnet().links().is_empty();
        let is_whole = found.origin.is_some();
        let started = now.monotonic_at(found.started);
        let mut changes = self.inventory.merge(found, now);
        // As when a port has become active, or has got another LID.
        if !changes.nodes.is_empty() && !is_first {
            self.routes.note_host_change(now.monotonic);
        }
        if changes.contradicted && !is_whole {
            self.discovery.suspect_lids();
        }
        self.refresh_names();
        self.settle_port_changes(started, now);
        let replaced = self.follow_replacements(&mut changes, now);
        for link in changes.retrained {
            let is_news = self.diagnosis.note_downs(link, DownSource::Retraining, 1, now.monotonic);
            self.read_changed_link(link, is_news, now);
            self.link_trained(link, now);
        }
        for link in changes.went_down {
            self.record_link_event(EventKind::LinkDown, link, "went down", now);
            let is_news = self.diagnosis.note_downs(link, DownSource::Rescan, 1, now.monotonic);
            self.read_changed_link(link, is_news, now);
            self.link_changed(link, now);
            self.discovery.link_went_down(self.inventory.subnet(), self.inventory.names(), link);
        }
        if !is_first {
            for link in changes.came_up {
                if !link.iter().any(|end| replaced.contains(&end.guid)) {
                    self.record_link_event(EventKind::LinkUp, link, "came up", now);
                }
                self.link_trained(link, now);
            }
        }
    }

    fn link_trained(&mut self, link: LinkId, now: Now) {
        self.link_changed(link, now);

        self.discovery.link_came_up(link, now.monotonic);
        self.read_changed_link(link, false, now);
    }

    fn link_changed(&mut self, link: LinkId, now: Now) {
        self.note_new_routes(link, now);
        self.diagnosis.note_link_change(link, now.monotonic);
        self.discovery.link_retrained(self.inventory.subnet(), link, now.monotonic);
        for end in link {
            self.connections.order_read(end.guid, None);
        }
    }

    pub(super) fn record_link_event(&mut self, kind: EventKind, link: LinkId, what: &str, now: Now) {
        let ends = self.switch_first(link);
        self.record_event(kind, &ends, format!("The link between {} {what}", self.names().joined(&ends)), now);
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;
    use std::time::Duration;

    use ibscope_common::Lid;
    use ibscope_common::topology::PortState;
    use ibscope_common::wire::BootId;

    use super::*;
    use crate::alerts::NotifierPolicy;
    use crate::fixtures::{at, discovery, host, leaf, policy, port_down};
    use crate::model::{Hints, RateLimit, Severity};
    use crate::monitor::policy::Policy;

    /// The hints are made with the paths, so new ones show that the paths are new.
    fn discovered() -> (Monitor, Arc<Hints>) {
        let mut monitor = Monitor::new(policy(), BootId(1));
        monitor.discovered(Ok(discovery()), at(0));
        monitor.act(at(0));
        let hints = monitor.subnet().hints();
        (monitor, hints)
    }

    #[test]
    fn the_paths_are_rebuilt_once_for_all_the_rescans_of_a_step() {
        let (mut monitor, before) = discovered();
        for port in [leaf(2, 1), leaf(2, 2)] {
            monitor.merge(port_down(port, PortState::Down, at(1)), at(1));
        }
        assert!(Arc::ptr_eq(&before, &monitor.subnet().hints()));
        monitor.act(at(1));
        assert_eq!([2, 3, 4].map(|number| monitor.subnet().is_reachable(host(number))), [true, false, false]);
    }

    #[test]
    fn a_new_description_changes_the_name_and_rebuilds_no_path() {
        let (mut monitor, before) = discovered();
        let mut renamed = discovery();
        renamed.topology.nodes.entry(host(3).guid).and_modify(|node| node.description = b"gpu3 mlx5_0".to_vec());
        monitor.discovered(Ok(renamed), at(1));
        monitor.act(at(1));
        assert_eq!(monitor.names().end(host(3)).name, "gpu3 mlx5_0");
        assert!(Arc::ptr_eq(&before, &monitor.subnet().hints()));
    }

    #[test]
    fn a_notifiers_selector_finds_the_lid_of_a_node_that_a_rescan_has_renamed() {
        let (mut monitor, _) = discovered();
        let notifier = NotifierPolicy {
            name: "pager".to_owned(),
            problems: None,
            events: Vec::new(),
            traps: Vec::new(),
            severity: Severity::Info,
            select: vec!["lid:999".to_owned()],
            group_wait: Duration::ZERO,
            limit: RateLimit { burst: 1, period: Duration::ZERO },
            refresh_every: None,
        };
        monitor.reload(Policy { notifiers: vec![Arc::new(notifier)], ..policy() }, at(1));
        let unmatched = |monitor: &Monitor| monitor.event_log().outbox().status()[0].unmatched.len();
        assert_eq!(unmatched(&monitor), 1);
        let mut found = DiscoveryResult { origin: None, target: Some(leaf(2, 0).guid), ..discovery() };
        found.topology.nodes.get_mut(&host(3).guid).unwrap().description = b"gpu3 mlx5_0".to_vec();
        found.topology.port_mut(host(3)).unwrap().lid = Lid(999);
        monitor.merge(found, at(1));
        assert_eq!(unmatched(&monitor), 0);
    }
}
