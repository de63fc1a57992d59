//! Passing readings to the ledger, and following up on what it finds.

use ibscope_common::PortId;
use ibscope_common::counter::{Counter, CounterSet};
use ibscope_common::mad::MadError;
use ibscope_common::pma::{Purpose, Snapshot};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::Monitor;
use crate::counters::{Applied, Interval, Observation, Outcome, Reader, Sample, Stamp};
use crate::diagnose::{DownSource, is_rebooting};
use crate::model::{EventKind, NodeReadings, Now, ReadError, link_id};

#[derive(Clone, Debug)]
pub struct UnreadNode {
    pub error: ReadError,
    /// How many sweeps in a row have read none of its ports, while no other port answered at its LID.
    pub silent_sweeps: u32,
}

/// Counts of what has happened since the aggregator started.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize, ToSchema)]
#[schema(as = Tallies)]
pub struct IngestStats {
    /// Counters that we cleared, 32-bit traffic counters included.
    pub clears: u64,
    pub outside_resets: u64,
    /// Increments above what their link could carry.
    pub implausible_increments: u64,
    /// Batches that were delivered again, and changed nothing.
    pub repeated_batches: u64,
    /// Readings from agents that were of no adapter of theirs, or had no known time.
    pub refused_readings: u64,
    /// Samples that were added to others while the store could not take them.
    pub merged_samples: u64,
    /// Samples and events that were dropped because the store could not take them.
    pub unstored: u64,
}

impl Monitor {
    pub(super) fn swept_lid_port(&mut self, readings: NodeReadings, now: Now) {
        let lid_port = readings.lid_port;
        for (number, snapshot) in &readings.snapshots {
            let port = PortId::new(lid_port.guid, *number);
            // An agent may have taken the port while the sweep was under way.
            if snapshot.purpose != Purpose::Sample || !self.is_held_by_agent(port, now) {
                self.count(port, Stamp::of_sweep(snapshot, now), snapshot, readings.confirmed, now);
            }
        }
        let Some(error) = readings.error else {
            self.read_errors.remove(&lid_port);
            return;
        };
        match error {
            ReadError::Moved => self.schedule.suspect_lids(),
            ReadError::Failed(MadError::Timeout) if readings.snapshots.is_empty() => self.rescan_around(lid_port),
            // The fault is on our side, and `fabric_error` tells of it.
            ReadError::Failed(MadError::Transport(_)) => return,
            ReadError::Unconfirmed => return,
            _ => {}
        }
        let earlier = self.read_errors.get(&lid_port).map_or(0, |unread| unread.silent_sweeps);
        let is_silent = readings.snapshots.is_empty() && error != ReadError::Moved;
        // Errands may come many times a second.
        let silent_sweeps = if is_silent { earlier.saturating_add(self.schedule.is_sweeping.into()) } else { 0 };
        self.read_errors.insert(lid_port, UnreadNode { error, silent_sweeps });
    }

    /// Returns whether the reading was applied.
    pub(super) fn count(&mut self, port: PortId, stamp: Stamp, snapshot: &Snapshot, confirmed: bool, now: Now) -> bool {
        if self.subnet.is_ambiguous(port) {
            return false;
        }
        let rate = self.subnet.link_at(port).and_then(|link| link.rate);
        let observation = Observation { stamp, purpose: snapshot.purpose, reading: &snapshot.reading, confirmed, rate };
        match self.ledger.apply(port, &observation) {
            Outcome::Unconfirmed => self.schedule.read_again(self.subnet.lid_port(port), port.port),
            Outcome::Stale(None) => {}
            Outcome::Stale(Some(interval)) => {
                self.unsaved.all_totals.insert(port.guid);
                self.keep_sample(port, stamp, interval, now);
            }
            Outcome::Applied(applied) => {
                self.unsaved.all_totals.insert(port.guid);
                self.note_clear(port, snapshot.purpose, &applied, now.wall_at(stamp.latest));
                self.follow_up(port, stamp, applied, now);
                if CounterSet::ERRORS.iter().any(|counter| snapshot.reading.is_saturated(counter)) {
                    self.evidence.saturated.insert(port);
                } else {
                    self.evidence.saturated.remove(&port);
                }
                // A reading that is being replayed says little of how full the counter is now.
                if self.policy.clears
                    && snapshot.purpose == Purpose::Sample
                    && now.monotonic.since(stamp.latest) < self.freshness()
                {
                    let counters = self.ledger.order_clear(port, now.monotonic);
                    self.unsaved.clears.extend((!counters.is_empty()).then_some((port, counters)));
                }
                return true;
            }
        }
        false
    }

    fn follow_up(&mut self, port: PortId, stamp: Stamp, applied: Applied, now: Now) {
        let size = |counters: CounterSet| counters.iter().count() as u64;
        self.stats.clears += size(applied.cleared);
        self.stats.outside_resets += size(applied.outside_reset);
        self.stats.implausible_increments += size(applied.set_aside);
        // A reboot resets an adapter's counters, and without an agent that is the only sign of one.
        let link = self.subnet.peer(port).map(|peer| link_id(port, peer));
        let is_wiped =
            applied.outside_reset.contains(Counter::XmitPackets) || applied.outside_reset.contains(Counter::XmitData);
        if is_wiped && !self.subnet.is_switch(port.guid) && link.is_some_and(|link| self.downs.is_unjudged(link)) {
            self.reboot_grace.note_down(self.names.adapters_of_host(port.guid), now.monotonic);
        }
        let is_expected = !applied.outside_reset.is_empty() && is_rebooting(self, port.guid, now.monotonic);
        for (kind, counters, what) in [
            (EventKind::CountersCleared, applied.cleared & CounterSet::ERRORS, "ibscope cleared"),
            (
                EventKind::OutsideReset,
                applied.outside_reset,
                if is_expected { "A reboot reset" } else { "Something else reset" },
            ),
        ] {
            if !counters.is_empty() {
                let summary = format!("{what} {counters} on {}", self.named(&[port]));
                self.record_repeats(self.event(kind, now.wall_at(stamp.latest), &[port], summary), 1, now);
            }
        }
        let Some(interval) = applied.interval else { return };
        if let (Some(count @ 1..), Some(link)) = (interval.increments.get(Counter::LinkDowned), link) {
            let is_lower_bound = interval.inexact.contains(Counter::LinkDowned);
            self.downs.note(link, DownSource::Counter { end: port, is_lower_bound }, count, now.monotonic);
            self.note_retraining(link, interval.end, now);
            self.rescan_link(port, true);
        }
        if !interval.increments.nonzero().is_empty() {
            // A port that we have disabled may count errors before it is seen to be down.
            let is_held = link.into_iter().flatten().any(|end| self.interventions.holds.contains_key(&end));
            let is_up = !is_held && self.subnet.link_at(port).is_some_and(|link| link.up);
            self.evidence.take_in(port, &interval, is_up, &self.policy.rules);
        }
        self.note_load(port, &interval);
        self.keep_sample(port, stamp, interval, now);
    }

    fn keep_sample(&mut self, port: PortId, stamp: Stamp, mut interval: Interval, now: Now) {
        if stamp.reader != Reader::Sweep {
            interval.end = stamp.middle();
        }
        self.unsaved.add_sample(Sample::new(port, interval, self.policy.interval / 2, now), &mut self.stats);
    }
}
