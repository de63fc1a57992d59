use std::time::Duration;

use ibscope_common::PortId;
use ibscope_common::counter::{Counter, CounterSet, Values};

use super::ledger::{Interval, is_span_sure};
use crate::model::Now;

/// The counters whose rate is followed.
pub const RATED: [Counter; 3] = [Counter::XmitData, Counter::RcvData, Counter::XmitWait];

/// What one port counted between two readings, or several of those added up.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Sample {
    pub port: PortId,
    /// Of the last reading, in milliseconds since 1970. All that it counted is put at this time.
    pub end: i64,
    pub milliseconds: u64,
    /// In hardware units.
    pub increments: Values,
    /// Increments that may be short, or reach back beyond the span.
    pub inexact: CounterSet,
    /// In the order of `RATED`.
    pub flows: [Flow; 3],
}

/// The part of an increment that makes a rate.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Flow {
    pub count: u64,
    pub milliseconds: u64,
    /// The highest count a second between two readings.
    pub peak: u64,
}

impl Flow {
    pub fn per_second(self) -> u64 {
        self.count.saturating_mul(1_000).checked_div(self.milliseconds).unwrap_or(0)
    }
}

impl Sample {
    pub fn empty(port: PortId) -> Self {
        let (increments, flows) = Default::default();
        Self { port, end: i64::MIN, milliseconds: 0, increments, inexact: CounterSet::NONE, flows }
    }

    /// A PMA may answer from a cache, so a span under `shortest` sets no peak.
    pub fn new(port: PortId, interval: Interval, shortest: Duration, now: Now) -> Self {
        let milliseconds = (interval.span + Duration::from_micros(500)).as_millis() as u64;
        let flows = RATED.map(|counter| {
            let flow = interval
                .rated(counter)
                .filter(|_| is_span_sure(interval.span, interval.skew))
                .map_or_else(Flow::default, |count| Flow { count, milliseconds, peak: 0 });
            Flow { peak: if interval.span >= shortest { flow.per_second() } else { 0 }, ..flow }
        });
        let Interval { end, increments, inexact, .. } = interval;
        Self { port, end: now.wall_at(end).as_millisecond(), milliseconds, increments, inexact, flows }
    }

    pub fn add(&mut self, other: &Self) {
        self.end = self.end.max(other.end);
        self.milliseconds = self.milliseconds.saturating_add(other.milliseconds);
        self.increments.add_all(&other.increments);
        self.inexact |= other.inexact;
        for (sum, flow) in self.flows.iter_mut().zip(other.flows) {
            sum.count = sum.count.saturating_add(flow.count);
            sum.milliseconds = sum.milliseconds.saturating_add(flow.milliseconds);
            sum.peak = sum.peak.max(flow.peak);
        }
    }

    /// Its errors alone, if it has any.
    pub fn errors(&self) -> Option<Self> {
        let erring = Some(self.increments.nonzero() & CounterSet::ERRORS).filter(|erring| !erring.is_empty())?;
        let (increments, inexact) = (self.increments.only(erring), self.inexact & erring);
        Some(Self { end: self.end, increments, inexact, ..Self::empty(self.port) })
    }
}

/// Adds each port's samples up in pairs, which costs detail but no counts.
pub fn thin_samples(samples: &mut Vec<Sample>) {
    samples.sort_unstable_by_key(|sample| (sample.port, sample.end));
    let mut is_paired = false;
    samples.dedup_by(|later, earlier| {
        is_paired = !is_paired && later.port == earlier.port;
        if is_paired {
            earlier.add(later);
        }
        is_paired
    });
}
