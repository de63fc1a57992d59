//! Passing readings to the ledger, and following up on what it finds.

use ibscope_common::PortId;
use ibscope_common::counter::{Counter, CounterSet};
use ibscope_common::mad::MadError;
use ibscope_common::pma::{Purpose, Snapshot};
use serde::{Deserialize, Serialize};

use super::Monitor;
use crate::clock::{Now, Steady};
use crate::event::EventKind;
use crate::ledger::{Applied, Observation, Outcome, Stamp};
use crate::poll::{Readout, Trouble};
use crate::sample::Sample;

/// A port's rates over its latest interval.
#[derive(Clone, Copy, Debug)]
pub struct Load {
    at: Steady,
    xmit_bytes_per_second: Option<f64>,
    rcv_bytes_per_second: Option<f64>,
}

/// Counts of what has happened since the aggregator started.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Tallies {
    /// Counters that we cleared, 32-bit traffic counters included.
    pub clears: u64,
    pub outside_resets: u64,
    /// Increments above what their link could carry.
    pub set_aside: u64,
    /// Batches that were delivered again, and changed nothing.
    pub repeated_batches: u64,
    /// Readings from agents that were of no adapter of theirs, or had no known time.
    pub refused_readings: u64,
    /// Samples and events that were dropped because the store could not take them.
    pub unstored: u64,
}

impl Monitor {
    /// Bytes a second in one direction of a link. It comes from a switch end if there is one,
    /// because a host may count only a virtual port.
    pub fn traffic(&self, from: PortId, to: PortId, now: Now) -> Option<f64> {
        let [sender, receiver] = [from, to].map(|end| self.subnet.is_switch(end.guid));
        let load = |port, trusted: bool| {
            self.loads.get(&port).filter(|load| trusted && now.steady.since(load.at) <= self.freshness())
        };
        let sent = load(from, sender || !receiver).and_then(|load| load.xmit_bytes_per_second);
        sent.or_else(|| load(to, receiver || !sender)?.rcv_bytes_per_second)
    }

    pub(super) fn swept_holder(&mut self, readout: Readout, now: Now) {
        let holder = readout.holder;
        for (number, snapshot) in &readout.snapshots {
            let port = PortId::new(holder.guid, *number);
            // An agent may have taken the port while the sweep was under way.
            if snapshot.purpose != Purpose::Sample || !self.is_held_by_agent(port, now) {
                self.count(port, Stamp::of_sweep(snapshot, now), snapshot, readout.confirmed, now);
            }
        }
        let Some(trouble) = readout.trouble else {
            self.troubles.remove(&holder);
            return;
        };
        match trouble {
            Trouble::Moved => self.schedule.doubt_addresses(),
            Trouble::Failed(MadError::Timeout) if readout.snapshots.is_empty() => self.look_around(holder),
            // The fault is on our side, and `fabric_error` tells of it.
            Trouble::Failed(MadError::Transport(_)) => return,
            _ => {}
        }
        let since = self.troubles.get(&holder).map_or(now.time(), |&(_, since)| since);
        self.troubles.insert(holder, (trouble, since));
    }

    /// Returns whether the reading was applied.
    pub(super) fn count(&mut self, port: PortId, stamp: Stamp, snapshot: &Snapshot, confirmed: bool, now: Now) -> bool {
        if self.subnet.is_ambiguous(port) {
            return false;
        }
        let rate = self.subnet.link_at(port).and_then(|link| link.rate);
        let observation = Observation { stamp, purpose: snapshot.purpose, reading: &snapshot.reading, confirmed, rate };
        match self.ledger.apply(port, &observation) {
            Outcome::Unconfirmed => self.schedule.read_again(self.subnet.holder(port), port.port),
            Outcome::Stale(None) => {}
            Outcome::Stale(Some(interval)) => {
                self.unsaved.accounts.insert(port.guid);
                self.unsaved.add_sample(Sample::new(port, interval, true, now), &mut self.tallies);
            }
            Outcome::Applied(applied) => {
                self.unsaved.accounts.insert(port.guid);
                self.follow_up(port, stamp, applied, now);
                // A reading that is being replayed says little of how full the counter is now.
                if self.policy.clears
                    && snapshot.purpose == Purpose::Sample
                    && now.steady.since(stamp.latest) < self.freshness()
                {
                    let counters = self.ledger.order_clear(port, now.steady);
                    self.unsaved.clears.extend((!counters.is_empty()).then_some((port, counters)));
                }
                return true;
            }
        }
        false
    }

    fn follow_up(&mut self, port: PortId, stamp: Stamp, applied: Applied, now: Now) {
        let size = |counters: CounterSet| counters.iter().count() as u64;
        self.tallies.clears += size(applied.cleared);
        self.tallies.outside_resets += size(applied.outside_reset);
        self.tallies.set_aside += size(applied.set_aside);
        for (kind, counters, what) in [
            (EventKind::CountersCleared, applied.cleared & CounterSet::ERRORS, "ibscope cleared"),
            (EventKind::OutsideReset, applied.outside_reset, "Something else reset"),
        ] {
            if !counters.is_empty() {
                let summary = format!("{what} {counters} on {}", self.named(&[port]));
                self.record_event(kind, now.wall_at(stamp.latest), &[port], summary);
            }
        }
        let Some(interval) = applied.interval else { return };
        if interval.increments.get(Counter::LinkDowned) > Some(0) {
            self.look_at_link(port, true);
        }
        let sample = Sample::new(port, interval, false, now);
        let [xmit_bytes_per_second, rcv_bytes_per_second] =
            [Counter::XmitData, Counter::RcvData].map(|data| sample.per_second(data));
        self.loads.insert(port, Load { at: stamp.latest, xmit_bytes_per_second, rcv_bytes_per_second });
        self.unsaved.add_sample(sample, &mut self.tallies);
    }
}
