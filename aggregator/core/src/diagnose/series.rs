//! Counts over a sliding window, in a bounded number of buckets.

use std::collections::VecDeque;
use std::time::Duration;

use crate::model::{MonotonicTime, at_least};

const BUCKETS: u32 = 32;

/// What was counted between two times.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Counted {
    pub from: MonotonicTime,
    pub to: MonotonicTime,
    pub count: u64,
    /// How many readings had a part in it.
    pub readings: u32,
    /// Counts may have been missed, as when a counter was full.
    pub is_lower_bound: bool,
}

impl Counted {
    pub fn in_one_reading((from, to): (MonotonicTime, MonotonicTime), count: u64) -> Self {
        Self { from, to, count, readings: 1, is_lower_bound: false }
    }

    /// The words that go before its count, or before a rate made from it.
    pub fn at_least(self) -> &'static str {
        at_least(self.is_lower_bound)
    }

    fn and(self, later: Self) -> Self {
        let (count, readings) = (self.count.saturating_add(later.count), self.readings.saturating_add(later.readings));
        let is_lower_bound = self.is_lower_bound || later.is_lower_bound;
        Self { from: self.from.min(later.from), to: self.to.max(later.to), count, readings, is_lower_bound }
    }

    /// The count, or a window's share of it if it took longer, as it does across an outage.
    pub fn within(self, window: Duration) -> f64 {
        self.count as f64 * (window.as_secs_f64() / self.span().as_secs_f64()).min(1.0)
    }

    pub fn span(self) -> Duration {
        self.to.since(self.from)
    }
}

#[derive(Clone, Debug, Default)]
pub struct Series(pub(crate) VecDeque<Counted>);

impl Series {
    pub fn add(&mut self, new: Counted, window: Duration) {
        self.expire(new.to - window);
        let bucket_of = |time: MonotonicTime| time.0.div_euclid((MonotonicTime(0) + window / BUCKETS).0.max(1));
        match self.0.back_mut().filter(|last| bucket_of(last.to) >= bucket_of(new.to)) {
            Some(last) => *last = last.and(new),
            None => self.0.push_back(new),
        }
    }

    /// Returns whether anything is left.
    pub fn expire(&mut self, time: MonotonicTime) -> bool {
        self.0.retain(|bucket| bucket.to > time);
        !self.0.is_empty()
    }

    /// The buckets that end after `time`, together.
    pub fn after(&self, time: MonotonicTime) -> Option<Counted> {
        self.0.iter().copied().filter(|bucket| bucket.to > time).reduce(Counted::and)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_count_is_exact_for_the_span_that_it_names_and_the_buckets_are_few() {
        let (hour, at) = (Duration::from_secs(3_600), |second: i64| MonotonicTime(second * 1_000_000));
        let mut series = Series::default();
        for second in 1..=100_000 {
            series.add(Counted::in_one_reading((at(second - 1), at(second)), 2), hour);
        }
        let counted = series.after(at(100_000) - hour).unwrap();
        assert_eq!((counted.count, counted.within(hour).round()), (2 * counted.span().as_secs(), 7_200.0));
        assert!(series.0.len() <= BUCKETS as usize + 1);
    }
}
