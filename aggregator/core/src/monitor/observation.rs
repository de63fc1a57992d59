//! When the fabric was observed, and the gaps in which it was not.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use jiff::Timestamp;

use crate::format::RecordWriter;
use crate::model::{CopyOnWrite, Gap, MonotonicTime, Now};

/// Past this the two oldest become one.
const MAX_GAPS: usize = 1_000;
/// Sweeps that are only late leave no gap shorter than this.
pub const LONGEST_LATENESS: Duration = Duration::from_secs(10);

#[derive(Clone, Default)]
pub struct ObservedTimes {
    /// Since when gaps have been recorded, and when the fabric was last observed.
    observed: Option<(Timestamp, Timestamp)>,
    /// When it was first and last observed since the aggregator started.
    in_this_run: Option<(MonotonicTime, MonotonicTime)>,
    /// Nothing has failed or stopped since then.
    is_unbroken: bool,
    /// The end of each, by its start.
    gaps: CopyOnWrite<BTreeMap<Timestamp, Timestamp>>,
    is_observed_unsaved: bool,
    unsaved_gaps: BTreeSet<Timestamp>,
}

impl ObservedTimes {
    pub fn new(observed: Option<(Timestamp, Timestamp)>, gaps: BTreeMap<Timestamp, Timestamp>) -> Self {
        Self { observed, gaps: gaps.into(), ..Self::default() }
    }

    pub fn recorded_since(&self) -> Option<Timestamp> {
        self.observed.map(|(first, _)| first)
    }

    pub fn last(&self) -> Option<Timestamp> {
        self.observed.map(|(_, last)| last)
    }

    pub fn last_in_this_run(&self) -> Option<MonotonicTime> {
        self.in_this_run.map(|(_, last)| last)
    }

    pub fn first_in_this_run(&self) -> Option<MonotonicTime> {
        self.in_this_run.map(|(first, _)| first)
    }

    /// Those that have ended, oldest first.
    pub fn gaps(&self) -> impl Iterator<Item = Gap> {
        self.gaps.iter().map(|(&since, &until)| Gap { since, until })
    }

    /// Whether a sweep has seen the fabric since it last could not be seen.
    pub fn is_unbroken(&self) -> bool {
        self.is_unbroken
    }

    /// The time from now to the first sweep that counts is to be a gap, even in a new store.
    pub fn begin_recording(&mut self, now: Now) {
        self.is_observed_unsaved |= self.observed.is_none();
        self.observed.get_or_insert((now.time(), now.time()));
    }

    pub fn note_blindness(&mut self) {
        self.is_unbroken = false;
    }

    /// A sweep has seen the fabric. `freshness` is how long the one before stayed the latest word.
    pub fn note_sweep(&mut self, freshness: Duration, now: Now) {
        let time = now.time();
        let (first, last) = self.observed.unwrap_or((time, time));
        let longest = if self.is_unbroken { freshness.max(LONGEST_LATENESS) } else { freshness };
        if time < last {
            self.drop_gaps_after(time);
        } else if time.duration_since(last).unsigned_abs() > longest {
            self.add_gap(last, time);
        }
        self.observed = Some((first.min(time), time));
        self.in_this_run = Some((self.first_in_this_run().unwrap_or(now.monotonic), now.monotonic));
        self.is_unbroken = true;
        self.is_observed_unsaved = true;
    }

    fn add_gap(&mut self, since: Timestamp, until: Timestamp) {
        self.gaps.insert(since, until);
        self.unsaved_gaps.insert(since);
        if self.gaps.len() > MAX_GAPS
            && let Some((oldest, _)) = self.gaps.pop_first()
            && let Some((second, until)) = self.gaps.pop_first()
        {
            self.gaps.insert(oldest, until);
            self.unsaved_gaps.extend([oldest, second]);
        }
    }

    /// The wall clock has been put back, and what its step ahead left out is still to come.
    fn drop_gaps_after(&mut self, time: Timestamp) {
        let ahead: Vec<_> = self.gaps.extract_if(.., |_, until| *until > time).collect();
        for (since, _) in ahead {
            self.unsaved_gaps.insert(since);
            if since < time {
                self.gaps.insert(since, time);
            }
        }
    }

    pub fn has_unsaved(&self) -> bool {
        self.is_observed_unsaved
    }

    pub fn save(&mut self, records: &mut RecordWriter) {
        if records.wants(&mut self.is_observed_unsaved) {
            records.observed(self.observed);
        }
        for since in records.wanted(self.gaps.keys().copied(), &mut self.unsaved_gaps) {
            records.gap(since, self.gaps.get(&since));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pause_is_a_gap_and_one_that_a_wrong_clock_has_made_ends_when_that_is_put_right() {
        let mut times = ObservedTimes::default();
        for (uptime, wall) in [(0, 100), (10, 110), (60, 160), (70, 9_000), (80, 9_010), (90, 190), (100, 200)] {
            let uptime = Duration::from_secs(uptime);
            times.note_sweep(
                Duration::from_secs(30),
                Now { uptime, monotonic: MonotonicTime(0) + uptime, wall: Timestamp::from_second(wall).unwrap() },
            );
        }
        assert_eq!(
            times.gaps().map(|gap| [gap.since, gap.until].map(Timestamp::as_second)).collect::<Vec<_>>(),
            [[110, 160], [160, 190]]
        );
    }
}
