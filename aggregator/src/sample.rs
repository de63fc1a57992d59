use std::time::Duration;

use ibscope_common::PortId;
use ibscope_common::counter::{CounterSet, Values};
use serde::{Deserialize, Serialize};

use crate::clock::Now;
use crate::ledger::Interval;

/// What one port counted in one span of wall time.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Sample {
    pub port: PortId,
    /// Milliseconds since 1970.
    pub end: i64,
    pub span_milliseconds: u64,
    /// In hardware units.
    pub increments: Values,
    /// Increments that make no rate, because they may be short or reach back beyond the span.
    pub inexact: CounterSet,
    /// Replayed late by an agent: history, but no part of any total.
    pub late: bool,
}

impl Sample {
    pub fn new(port: PortId, interval: Interval, late: bool, now: Now) -> Self {
        let Interval { end, span, increments, inexact } = interval;
        let span_milliseconds = (span + Duration::from_micros(500)).as_millis() as u64;
        Self { port, end: now.wall_at(end).as_millisecond(), span_milliseconds, increments, inexact, late }
    }
}
