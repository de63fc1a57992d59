use std::time::Duration;

use ibscope_common::counter::{Counter, CounterSet, Values};

/// One port's counters: what really happened, and what its registers hold.
#[derive(Default)]
pub struct PortCounts {
    pub truth: Values,
    /// Corrected, and uncorrectable.
    pub fec_blocks: [u32; 2],
    narrow: Values,
    wide: Values,
    /// What counts by itself: the rate a second, and the fraction that has not yet made a count.
    flows: Vec<(Counter, f64, f64)>,
    settled: Duration,
}

impl PortCounts {
    pub fn count(&mut self, counter: Counter, amount: u64) {
        self.truth.add(counter, amount);
        self.wide.add(counter, amount);
        if let Some(max) = counter.narrow_max() {
            self.narrow.set(counter, self.narrow.get(counter).unwrap_or(0).saturating_add(amount).min(max));
        }
    }

    pub fn underflow(&mut self, counter: Counter) {
        self.wide.set(counter, u64::MAX - 39);
        self.narrow.set(counter, counter.narrow_max().unwrap_or_default());
    }

    pub fn set_flow(&mut self, counter: Counter, per_second: f64) {
        self.flows.retain(|flow| flow.0 != counter);
        self.flows.push((counter, per_second, 0.0));
    }

    /// Counts what has flowed up to `now`. Nothing flows while the link is down.
    pub fn settle(&mut self, now: Duration, has_link: bool) {
        let seconds = now.saturating_sub(std::mem::replace(&mut self.settled, now)).as_secs_f64();
        for index in (0..self.flows.len()).filter(|_| has_link) {
            let (counter, per_second, fraction) = self.flows[index];
            let flowed = fraction + per_second * seconds;
            self.flows[index].2 = flowed.fract();
            self.count(counter, flowed as u64);
        }
    }

    pub fn narrow(&self) -> &Values {
        &self.narrow
    }

    pub fn wide(&self) -> &Values {
        &self.wide
    }

    pub fn clear(&mut self, narrow: CounterSet, wide: CounterSet) {
        narrow.iter().for_each(|counter| self.narrow.set(counter, 0));
        wide.iter().for_each(|counter| self.wide.set(counter, 0));
    }
}
