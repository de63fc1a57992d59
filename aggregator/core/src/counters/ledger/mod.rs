//! Turns raw readings into increments and 64-bit totals. `docs/counting.md` gives the rules.
//!
//! It does no I/O, and takes time as an argument.

mod backfill;
mod clearing;
mod counter_total;
mod plausible;
mod port_totals;
#[cfg(test)]
mod properties;
mod runs;
mod stamp;
#[cfg(test)]
mod tests;

use ibscope_common::counter::{Counter, CounterSet, Reading, Values};
use ibscope_common::pma::Purpose;
use ibscope_common::{Guid, PortId, Rate};
pub use port_totals::PortTotals;
pub use stamp::{Reader, Stamp};

use crate::model::{MonotonicTime, PortMap};

pub struct Observation<'a> {
    pub stamp: Stamp,
    pub purpose: Purpose,
    pub reading: &'a Reading,
    /// The reading is known to be of this port, and not of another that has taken its LID.
    pub confirmed: bool,
    /// The link's, if it is known.
    pub rate: Option<Rate>,
}

#[derive(Debug)]
pub enum Outcome {
    Applied(Applied),
    /// No later than what has been applied, so it changed no total. It may fill a gap in history.
    Stale(Option<Interval>),
    /// It fell, or rose impossibly, and may be another port's. Nothing changed.
    Unconfirmed,
}

#[derive(Debug, Default)]
pub struct Applied {
    /// `None` for a port's first reading, and for those around a clear, whose counts go into the next.
    pub interval: Option<Interval>,
    pub cleared: CounterSet,
    pub outside_reset: CounterSet,
    pub set_aside: CounterSet,
}

/// What a port counted between two readings.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Interval {
    pub end: MonotonicTime,
    pub span: std::time::Duration,
    /// How many microseconds longer its last reading took than its first. The span may be wrong by as much.
    pub skew: i64,
    pub increments: Values,
    /// Increments that may be short, or hold counts from before this span. They make no rate.
    pub inexact: CounterSet,
}

/// A reader that is held up between a device's answer and its own clock makes one span too long and the
/// next too short. Neither makes a rate alone.
pub fn is_span_sure(span: std::time::Duration, skew: i64) -> bool {
    const JITTER_MICROS: u64 = 30_000;
    skew.unsigned_abs() <= JITTER_MICROS.max(span.as_micros() as u64 / 25)
}

impl Interval {
    /// The increment, if it makes a rate.
    pub fn rated(&self, counter: Counter) -> Option<u64> {
        // A stalled port fills a 32-bit `xmit_wait` within a second, and that much is still known.
        let is_full_wait = |count| counter == Counter::XmitWait && Some(count) <= counter.narrow_max();
        self.increments.get(counter).filter(|&count| !self.inexact.contains(counter) || is_full_wait(count))
    }
}

#[derive(Clone, Default)]
pub struct Ledger {
    all_totals: PortMap<Box<PortTotals>>,
}

impl Ledger {
    pub fn apply(&mut self, port: PortId, observation: &Observation) -> Outcome {
        match self.all_totals.get_mut(port) {
            Some(port_totals) => port_totals.apply(observation),
            None => {
                self.restore(port, Box::new(PortTotals::open(observation)));
                let set_aside = Counter::all().filter(|&counter| observation.reading.is_underflowed(counter)).collect();
                Outcome::Applied(Applied { set_aside, ..Applied::default() })
            }
        }
    }

    /// Records the intent to clear what needs it, and returns that. It must be stored before the
    /// port's reader is told.
    pub fn order_clear(&mut self, port: PortId, now: MonotonicTime) -> CounterSet {
        self.all_totals.get_mut(port).map_or(CounterSet::NONE, |port_totals| port_totals.order_clear(now))
    }

    pub fn port_totals(&self, port: PortId) -> Option<&PortTotals> {
        self.all_totals.get(port).map(Box::as_ref)
    }

    pub fn all_totals(&self) -> impl Iterator<Item = (PortId, &PortTotals)> {
        self.all_totals.iter().map(|(port, port_totals)| (port, port_totals.as_ref()))
    }

    pub fn totals_of(&self, node: Guid) -> impl Iterator<Item = (u8, &PortTotals)> {
        self.all_totals.of_node(node).map(|(number, port_totals)| (number, port_totals.as_ref()))
    }

    pub fn remove_node(&mut self, node: Guid) {
        self.all_totals.remove_node(node);
    }

    pub fn restore(&mut self, port: PortId, port_totals: Box<PortTotals>) {
        self.all_totals.get_or_insert_with(port, || port_totals);
    }
}
