//! Where one port stands in the steps of a clear.

use std::time::Duration;

use ibscope_common::counter::{Counter, CounterSet};
use ibscope_common::pma::Purpose;
use serde::{Deserialize, Serialize};

use super::counter_total::ClearState;
use crate::model::MonotonicTime;

/// An order that no reading has confirmed by then was lost.
const ORDER_LIFE: Duration = Duration::from_secs(30);
const FIRST_RETRY: Duration = Duration::from_secs(5);
const SLOWEST_RETRY: Duration = Duration::from_secs(3_600);

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Clearing {
    pending: CounterSet,
    /// The last reading was taken just before the Set.
    sent: bool,
    /// When the pending order expires or, with none pending, when the next may be given.
    until: MonotonicTime,
    /// In a row. A PMA that wants a key is not sent a Set at every sweep.
    failures: u8,
}

impl Clearing {
    pub fn pending(&self) -> CounterSet {
        self.pending
    }

    pub fn order(&mut self, wanted: CounterSet, now: MonotonicTime) -> CounterSet {
        if wanted.is_empty() || !self.pending.is_empty() || now < self.until {
            return CounterSet::NONE;
        }
        self.pending = wanted;
        self.sent = false;
        self.until = now + ORDER_LIFE;
        wanted
    }

    /// Whether a fall of `counter` in the next reading is our doing.
    pub fn state(&self, counter: Counter, purpose: Purpose) -> ClearState {
        match self.pending.contains(counter) {
            true if self.sent => ClearState::Sent,
            true if !matches!(purpose, Purpose::BeforeClear(_)) => ClearState::Ordered,
            _ => ClearState::None,
        }
    }

    /// Moves on after a reading. Returns the counters whose Set may have happened unseen.
    pub fn note_reading(&mut self, purpose: Purpose, cleared: CounterSet, taken: MonotonicTime) -> CounterSet {
        if let Purpose::BeforeClear(counters) = purpose {
            self.pending = counters;
            self.sent = !counters.is_empty();
            self.until = MonotonicTime::default();
            return CounterSet::NONE;
        }
        let unseen = self.pending - cleared;
        let is_over = self.sent || purpose == Purpose::AfterClear || !cleared.is_empty() || taken > self.until;
        if self.pending.is_empty() || !is_over {
            return CounterSet::NONE;
        }
        *self = match unseen.is_empty() {
            true => Self::default(),
            false => Self {
                until: taken + (FIRST_RETRY * (1 << self.failures.min(10))).min(SLOWEST_RETRY),
                failures: self.failures.saturating_add(1),
                ..Self::default()
            },
        };
        unseen
    }
}
