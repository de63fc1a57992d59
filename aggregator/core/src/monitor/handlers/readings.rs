//! Sweeps, and what follows from each reading of a port's counters.

use ibscope_common::PortId;
use ibscope_common::counter::{Counter, CounterSet};
use ibscope_common::mad::MadError;
use ibscope_common::pma::{Purpose, Snapshot};

use crate::counters::{Applied, Interval, Observation, Outcome, Reader, Sample, Stamp};
use crate::diagnose::{DownSource, is_rebooting};
use crate::model::{Event, EventKind, FecReadings, MonotonicTime, NodeReadings, Now, ReadError, SweepSummary, link_id};
use crate::monitor::Monitor;

impl Monitor {
    pub(super) fn start_counter_job(&mut self, now: Now) {
        // LIDs from the store are not used before a discovery has confirmed them.
        if self.discovery.status().discovered.is_none() {
            return;
        }
        if !self.counters.has_begun_unlinked_ports() {
            let unlinked_job = self.counters.due_unlinked_job(self.inventory.subnet(), &self.policy, now.monotonic);
            self.poll(unlinked_job);
        }
        // A first reading by the sweep would make stale all that an agent has kept.
        if self.connections.awaits_first_batches(now.monotonic) || self.counters.awaits_unlinked_ports(now.monotonic) {
            return;
        }
        let is_leased = |port| self.connections.is_leased(port, now.monotonic);
        let confirm = self.discovery.are_lids_suspect();
        let job = self.counters.due_job(self.inventory.subnet(), &self.policy, is_leased, confirm, now.monotonic);
        self.poll(job);
    }

    pub(super) fn swept(&mut self, summary: SweepSummary, now: Now) {
        self.advance_pair(now);
        if let (true, Ok(Some(manager))) = (summary.manager_changed, &summary.manager) {
            // By its GUID: it may have given every port a new LID.
            let port = self.subnet().port_with_guid(manager.port_guid);
            let name =
                port.map_or_else(|| format!("the port {}", manager.port_guid), |port| self.names().joined(&[port]));
            let summary = format!("The subnet manager has started or changed; it is on {name}");
            self.record_event(EventKind::SmChanged, port.as_slice(), summary, now);
            self.routes.note_reroute(now.monotonic);
        }
        let manager_jobs = self.discovery.swept(&summary, self.inventory.subnet(), &self.policy);
        self.poll(manager_jobs);
        for port in self.port_control.ports_in_doubt(self.inventory.subnet()) {
            self.discovery.rescan_link(self.inventory.subnet(), port);
        }
        self.commits.end_sweep(summary.started);
        // Of the sweeps before: one that was suspended for an hour must not excuse its own pause.
        let freshness = self.freshness();
        self.counters.swept(summary);
        self.diagnosis.bring_pass_forward(now.monotonic);
        if self.blindness().is_some() {
            self.counters.forget_read_errors();
            return;
        } else if self.pair.is_following() {
            return self.pause_sweeps(now);
        }
        if self.observed.last() > Some(now.time()) {
            self.inventory.redate_links(now);
            self.discovery.redate_beginning(now.wall_at(self.observed.first_in_this_run().unwrap_or(now.monotonic)));
        }
        self.observed.note_sweep(freshness, now);
        self.start_probes(now);
        if !self.discovery.are_lids_suspect() || self.policy.one_pass {
            let unlinked_job = self.counters.due_unlinked_job(self.inventory.subnet(), &self.policy, now.monotonic);
            self.poll(unlinked_job);
        }
        let erring = self.diagnosis.erring_ports(now.monotonic - self.freshness());
        let fec_job = self.counters.due_fec_job(self.inventory.subnet(), &self.policy, erring, now.monotonic);
        self.poll(fec_job);
        self.read_erring_links(now);
    }

    fn start_probes(&mut self, now: Now) {
        let job = self.counters.due_probe_job(self.inventory.subnet(), self.policy.one_pass, now.monotonic);
        self.poll(job);
    }

    pub(super) fn fec_read(&mut self, readings: FecReadings, now: Now) {
        for increment in self.counters.fec_read(readings, now.monotonic) {
            self.diagnosis.note_fec(increment, &self.policy.rules, now.monotonic);
        }
    }

    pub(super) fn node_read(&mut self, readings: NodeReadings, now: Now) {
        let NodeReadings { lid_port, snapshots, confirmed, error } = readings;
        for (number, snapshot) in &snapshots {
            let port = PortId::new(lid_port.guid, *number);
            // An agent may have taken the port while the sweep was under way.
            if snapshot.purpose != Purpose::Sample || !self.connections.is_leased(port, now.monotonic) {
                self.count(port, Stamp::of_sweep(snapshot, now), snapshot, confirmed, now);
            }
        }
        let Some(error) = error else { return self.counters.node_was_read(lid_port) };
        match error {
            ReadError::Moved => self.discovery.suspect_lids(),
            ReadError::Failed(MadError::Timeout) if snapshots.is_empty() => {
                self.discovery.rescan_around(self.inventory.subnet(), lid_port);
            }
            // The fault is on our side, and `fabric_error` tells of it.
            ReadError::Failed(MadError::Transport(_)) => return,
            ReadError::Unconfirmed => return,
            _ => {}
        }
        let is_silent = snapshots.is_empty() && error != ReadError::Moved;
        self.counters.node_was_not_read(lid_port, error, is_silent, now.monotonic);
    }

    /// Returns whether the reading was applied.
    pub(super) fn count(&mut self, port: PortId, stamp: Stamp, snapshot: &Snapshot, confirmed: bool, now: Now) -> bool {
        let subnet = self.inventory.subnet();
        if subnet.is_ambiguous(port) {
            return false;
        }
        let rate = subnet.counted_rate(port);
        let observation = Observation { stamp, purpose: snapshot.purpose, reading: &snapshot.reading, confirmed, rate };
        let applied = match self.counters.apply(port, &observation, subnet, &self.policy) {
            Outcome::Applied(applied) => applied,
            Outcome::Stale(Some(interval)) => {
                self.keep_sample(port, stamp, interval, now);
                return false;
            }
            Outcome::Stale(None) | Outcome::Unconfirmed => return false,
        };
        self.port_control.note_reading(port, snapshot.purpose, &applied, stamp.latest, now);
        self.note_resets(port, &applied, stamp.latest, now);
        if let Some(interval) = applied.interval {
            self.note_interval(port, &interval, now);
            self.keep_sample(port, stamp, interval, now);
        }
        self.diagnosis.note_saturation(port, &snapshot.reading);
        // A reading that is being replayed says little of how full the counter is now.
        let is_fresh = now.monotonic.since(stamp.latest) < self.freshness();
        if self.policy.clears && snapshot.purpose == Purpose::Sample && is_fresh && self.pair.may_act() {
            let counters = self.counters.order_clear(port, now.monotonic);
            if !counters.is_empty() {
                self.commits.clear(port, counters);
            }
        }
        true
    }

    /// `taken` is when the reading was.
    fn note_resets(&mut self, port: PortId, applied: &Applied, taken: MonotonicTime, now: Now) {
        let cleared = applied.cleared & CounterSet::ERRORS;
        if !cleared.is_empty() {
            self.record_reset(EventKind::CountersCleared, &format!("ibscope cleared {cleared}"), port, taken, now);
        }
        let reset = applied.outside_reset;
        if reset.is_empty() {
            return;
        }
        let has_lost_traffic = reset.contains(Counter::XmitPackets) || reset.contains(Counter::XmitData);
        if let Some(peer) = self.subnet().peer(port).filter(|_| has_lost_traffic && !self.subnet().is_switch(port.guid))
        {
            let adapters = self.inventory.names().adapters_of_host(port.guid);
            self.diagnosis.note_adapter_reset(link_id(port, peer), adapters, now.monotonic);
        }
        let who = if is_rebooting(&self.view(), port.guid, now.monotonic) { "A reboot" } else { "Something else" };
        self.record_reset(EventKind::OutsideReset, &format!("{who} reset {reset}"), port, taken, now);
    }

    fn record_reset(&mut self, kind: EventKind, what: &str, port: PortId, taken: MonotonicTime, now: Now) {
        let end = self.names().end(port);
        let summary = format!("{what} on {end}");
        self.event_log.record(Event::new(kind, now.wall_at(taken), vec![end], summary), now);
    }

    fn note_interval(&mut self, port: PortId, interval: &Interval, now: Now) {
        if interval.increments.nonzero().is_empty() || self.was_counted_by_primary(port, interval.end - interval.span) {
            return;
        }
        let subnet = self.inventory.subnet();
        if let Some(count @ 1..) = interval.increments.get(Counter::LinkDowned)
            && let Some(link) = subnet.peer(port).map(|peer| link_id(port, peer))
        {
            let source =
                DownSource::Counter { end: port, is_lower_bound: interval.inexact.contains(Counter::LinkDowned) };
            let is_news = self.diagnosis.note_downs(link, source, count, now.monotonic);
            if is_news && self.physical.is_on() {
                self.registers.link_went_down(subnet, link, now.monotonic);
            }
            self.diagnosis.note_retraining(link, interval.end);
            self.discovery.link_retrained(subnet, link, now.monotonic);
            self.discovery.rescan_link(subnet, port);
        }
        // A port that we have disabled may count errors before it is seen to be down.
        let is_disabled = subnet.with_peer(port).any(|end| self.port_control.disabled().contains_key(&end));
        self.diagnosis.note_interval(port, interval, !is_disabled && subnet.is_up(port), &self.policy.rules);
    }

    fn keep_sample(&mut self, port: PortId, stamp: Stamp, mut interval: Interval, now: Now) {
        if stamp.reader != Reader::Sweep {
            interval.end = stamp.middle();
        }
        self.commits.add_sample(Sample::new(port, interval, self.policy.interval / 2, now));
    }
}
