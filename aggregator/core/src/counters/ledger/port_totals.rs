//! All that the ledger knows of one port.

use ibscope_common::Rate;
use ibscope_common::counter::{Counter, CounterSet, Values};
use ibscope_common::pma::Purpose;
use ibscope_common::wire::Access;
use serde::{Deserialize, Serialize};

use super::backfill::Gap;
use super::clearing::Clearing;
use super::counter_total::{Circumstances, CounterTotal};
use super::plausible::most_counted;
use super::runs::{EachTotal, TotalRuns};
use super::{Applied, Interval, Observation, Outcome, Reader, Stamp};
use crate::model::MonotonicTime;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PortTotals {
    counters: TotalRuns,
    /// Of the last reading of any purpose.
    last: Stamp,
    /// Of the last regular reading, where the next interval starts.
    sampled: Stamp,
    /// No hardware counter's baseline is older than this.
    oldest_baseline: MonotonicTime,
    rate: Option<Rate>,
    lacks_extended: bool,
    clearing: Clearing,
    /// The next interval so far. It has any only around a clear.
    increments: Option<Box<Values>>,
    inexact: CounterSet,
    gap: Option<Box<Gap>>,
}

impl PortTotals {
    pub(super) fn open(observation: &Observation) -> Self {
        let mut totals = EachTotal::default();
        for counter in Counter::all() {
            let is_underflowed = observation.reading.is_underflowed(counter);
            let circumstances = Circumstances { is_underflowed, ..Circumstances::default() };
            totals[counter as usize].apply(counter, narrow_and_wide(observation, counter), circumstances);
        }
        let mut port_totals = Self {
            counters: TotalRuns::of(&totals),
            last: observation.stamp,
            sampled: observation.stamp,
            oldest_baseline: observation.stamp.earliest,
            rate: observation.rate,
            lacks_extended: observation.reading.lacks_extended,
            clearing: Clearing::default(),
            increments: None,
            inexact: CounterSet::NONE,
            gap: None,
        };
        port_totals.clearing.note_reading(observation.purpose, CounterSet::NONE, observation.stamp.earliest);
        port_totals.inexact = CounterSet::ALL - port_totals.those(CounterTotal::is_current);
        port_totals
    }

    pub(super) fn apply(&mut self, observation: &Observation) -> Outcome {
        let stamp = observation.stamp;
        let capacity = self.capacity(observation);
        if !stamp.follows(&self.last) {
            return Outcome::Stale(self.gap.as_mut().and_then(|gap| gap.fill(observation, capacity)));
        }
        let is_sample = observation.purpose == Purpose::Sample;
        let other_view = stamp.reader.access() != self.sampled.reader.access();
        // A clear made on an agent's behalf is no handover, and leaves the agent's traffic alone.
        let counters = if other_view && !is_sample { CounterSet::ALL - CounterSet::TRAFFIC } else { CounterSet::ALL };
        let circumstances = self.circumstances(observation, capacity, other_view);
        let surprises = |counter| {
            self.total(counter).is_surprised_by(narrow_and_wide(observation, counter), circumstances[counter as usize])
        };
        if !observation.confirmed && counters.iter().any(surprises) {
            return Outcome::Unconfirmed;
        }
        if other_view && is_sample && stamp.reader == Reader::Sweep {
            self.open_gap(stamp.latest);
        }
        let mut applied = self.count(observation, counters, &circumstances);
        self.last = stamp;
        self.rate = observation.rate;
        if is_sample {
            self.lacks_extended = observation.reading.lacks_extended;
            applied.interval = Some(self.close_interval(stamp));
        }
        Outcome::Applied(applied)
    }

    fn circumstances(
        &self,
        observation: &Observation,
        capacity: u64,
        other_view: bool,
    ) -> [Circumstances; Counter::COUNT] {
        let elapsed = observation.stamp.most_since(&self.sampled);
        let longest = observation.stamp.latest.since(self.oldest_baseline).max(elapsed);
        let mut all = [Circumstances::default(); Counter::COUNT];
        for counter in Counter::all() {
            all[counter as usize] = Circumstances {
                limit: most_counted(counter, capacity, elapsed),
                limit_if_missed: most_counted(counter, capacity, longest),
                new_baseline: other_view && counter.is_traffic(),
                is_underflowed: observation.reading.is_underflowed(counter),
                clear: self.clearing.state(counter, observation.purpose),
            };
        }
        all
    }

    /// A link that has retrained may have run at any rate since the last reading.
    fn capacity(&self, observation: &Observation) -> u64 {
        let downs = observation.reading.narrow.get(Counter::LinkDowned);
        let retrained = downs.is_some() && downs != self.total(Counter::LinkDowned).narrow_baseline();
        let rates = self.rate.zip(observation.rate).filter(|_| !retrained);
        rates.map_or(Rate::FASTEST.bits_per_second(), |(old, new)| old.bits_per_second().max(new.bits_per_second()))
    }

    fn open_gap(&mut self, end: MonotonicTime) {
        let baseline = |counter| Some((counter, self.total(counter).wide_baseline()?));
        let traffic = CounterSet::TRAFFIC.iter().filter_map(baseline).collect();
        self.gap = Some(Box::new(Gap { filled: self.sampled, traffic, end }));
    }

    fn count(&mut self, observation: &Observation, counters: CounterSet, circumstances: &[Circumstances]) -> Applied {
        let (mut applied, mut totals) = (Applied::default(), self.counters.each());
        let is_before_clear = matches!(observation.purpose, Purpose::BeforeClear(_));
        for counter in counters.iter() {
            let total = &mut totals[counter as usize];
            let values = narrow_and_wide(observation, counter);
            let step = total.apply(counter, values, circumstances[counter as usize]);
            if observation.stamp.reader.access() == Some(Access::Sysfs) {
                total.lose_sight_of_wide();
            }
            if values != [None, None] {
                self.increments.get_or_insert_default().add(counter, step.increment);
            }
            for (happened, set) in [
                // The wide counter is left out just before a clear, and makes up for it just after.
                (step.lost && !(is_before_clear && total.has_missed_a_register()), &mut self.inexact),
                (step.cleared, &mut applied.cleared),
                (step.reset, &mut applied.outside_reset),
                (step.set_aside, &mut applied.set_aside),
            ] {
                if happened {
                    set.insert(counter);
                }
            }
        }
        let unseen = self.clearing.note_reading(observation.purpose, applied.cleared, observation.stamp.earliest);
        for counter in (unseen | (self.clearing.pending() - counters)).iter() {
            totals[counter as usize].doubt_narrow();
        }
        self.counters.set(&totals);
        applied
    }

    fn close_interval(&mut self, stamp: Stamp) -> Interval {
        let increments = *self.increments.take().unwrap_or_default();
        let inexact = self.inexact & increments.present();
        let interval = Interval {
            end: stamp.latest,
            span: stamp.span_since(&self.sampled),
            skew: stamp.skew_from(&self.sampled),
            increments,
            inexact,
        };
        self.inexact = CounterSet::ALL - self.those(CounterTotal::is_current);
        self.sampled = stamp;
        if !self.counters.distinct().iter().any(CounterTotal::has_missed_a_register) {
            self.oldest_baseline = stamp.earliest;
        }
        // An agent replays in order, so once it is read again it has nothing older to send.
        if stamp.reader != Reader::Sweep {
            self.gap = None;
        }
        interval
    }

    pub(super) fn order_clear(&mut self, now: MonotonicTime) -> CounterSet {
        let full = self.those(CounterTotal::needs_clear);
        self.clearing.order(if self.lacks_extended { full } else { full - CounterSet::TRAFFIC }, now)
    }

    fn total(&self, counter: Counter) -> &CounterTotal {
        self.counters.get(counter)
    }

    fn those(&self, test: impl Fn(&CounterTotal, Counter) -> bool) -> CounterSet {
        Counter::all().filter(|&counter| test(self.total(counter), counter)).collect()
    }

    /// In hardware units.
    pub fn totals(&self) -> Values {
        Counter::all().filter_map(|counter| Some((counter, self.total(counter).total()?))).collect()
    }

    /// The totals that may have missed counts.
    pub fn lower_bounds(&self) -> CounterSet {
        self.those(|total, counter| total.total().is_some() && !total.is_exact(counter)) | self.clearing.pending()
    }

    /// Those that have been read before, and that the latest reading lacked.
    pub fn unread(&self) -> CounterSet {
        self.those(|total, _| total.is_unread())
    }

    pub fn saturated(&self) -> CounterSet {
        self.those(CounterTotal::is_saturated)
    }

    pub fn reader(&self) -> Reader {
        self.sampled.reader
    }

    pub fn read_at(&self) -> MonotonicTime {
        self.last.latest
    }
}

fn narrow_and_wide(observation: &Observation, counter: Counter) -> [Option<u64>; 2] {
    [observation.reading.narrow.get(counter), observation.reading.plausible_wide(counter)]
}
