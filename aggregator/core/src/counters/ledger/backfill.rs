//! History for the time between an agent's last reading and the sweep's first.
//!
//! Traffic starts a new baseline at a handover, so that time has no traffic until the agent
//! comes back and replays it.

use ibscope_common::counter::{CounterSet, Values};
use ibscope_common::pma::Purpose;
use serde::{Deserialize, Serialize};

use super::plausible::most_counted;
use super::{Interval, Observation, Stamp};
use crate::model::MonotonicTime;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Gap {
    /// The agent's reading up to which the gap is filled.
    pub filled: Stamp,
    pub traffic: Values,
    pub end: MonotonicTime,
}

impl Gap {
    pub fn fill(&mut self, observation: &Observation, bits_per_second: u64) -> Option<Interval> {
        let stamp = observation.stamp;
        let continues = stamp.reader == self.filled.reader && stamp.follows(&self.filled);
        if !continues || stamp.latest > self.end || observation.purpose != Purpose::Sample {
            return None;
        }
        let traffic = observation.reading.wide.only(CounterSet::TRAFFIC);
        let increments = traffic.iter().filter_map(|(counter, value)| {
            let increment = value.checked_sub(self.traffic.get(counter)?)?;
            (increment <= most_counted(counter, bits_per_second, stamp.most_since(&self.filled)))
                .then_some((counter, increment))
        });
        let (increments, span) = (increments.collect(), stamp.span_since(&self.filled));
        let skew = stamp.skew_from(&self.filled);
        self.filled = stamp;
        self.traffic = traffic;
        Some(Interval { end: stamp.latest, span, skew, increments, inexact: CounterSet::NONE })
    }
}
