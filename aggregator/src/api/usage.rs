//! What links carried and counted in a span of time, from the stored samples of their ports.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use ibscope_common::counter::{Counter, CounterSet, Values};
use ibscope_common::{PortId, Rate};
use ibscope_core::counters::{RATED, Sample};
use ibscope_core::model::{LinkId, link_id};
use ibscope_core::monitor::Monitor;
use ibscope_core::topology::RatePeriods;
use ibscope_store::{Archive, Grain, SampleQuery, StoreError, Window};

/// One of `RATED`, in bytes.
#[derive(Clone, Copy, Default)]
pub struct Rated {
    bytes: f64,
    seconds: f64,
    /// What the link could have carried meanwhile. Not a number if its rate was not known.
    capacity: f64,
    peak: f64,
    peak_share: f64,
}

/// A PMA that answers from a cache may put more into one interval than the link can carry in it.
pub fn rounded_share(share: f64) -> Option<f64> {
    share.is_finite().then(|| (share.min(1.0) * 1e4).round() / 1e4)
}

impl Rated {
    pub fn bytes(self) -> Option<f64> {
        (self.seconds > 0.0).then(|| self.bytes.round())
    }

    pub fn per_second(self) -> Option<f64> {
        (self.seconds > 0.0).then(|| (self.bytes / self.seconds).round())
    }

    pub fn share(self) -> Option<f64> {
        rounded_share(self.bytes / self.capacity)
    }

    /// Readings that are too close together set no peak, but their mean is one.
    pub fn peak_per_second(self) -> Option<f64> {
        Some(self.per_second()?.max(self.peak))
    }

    pub fn peak_share(self) -> Option<f64> {
        rounded_share(self.share()?.max(self.peak_share))
    }
}

#[derive(Clone, Default)]
pub struct EndUsage {
    /// `None` if nothing was read.
    pub counts: Option<Values>,
    pub inexact: CounterSet,
    /// The time that the counts cover.
    pub milliseconds: u64,
    rated: [Rated; 3],
}

impl EndUsage {
    pub fn count(&mut self, sample: &Sample) {
        self.counts.get_or_insert_default().add_all(&sample.increments);
        self.inexact |= sample.inexact;
        self.milliseconds = self.milliseconds.saturating_add(sample.milliseconds);
    }

    /// Takes in `part` of a sample's time, at the sample's rates.
    pub fn rate(&mut self, sample: &Sample, part: f64, bytes_per_second: f64) {
        self.counts.get_or_insert_default();
        let flows = self.rated.iter_mut().zip(sample.flows).zip(RATED);
        for ((rated, flow), counter) in flows.filter(|((_, flow), _)| flow.milliseconds > 0) {
            let (seconds, peak) = (part * flow.milliseconds as f64 / 1e3, counter.in_named_units(flow.peak) as f64);
            rated.bytes += part * counter.in_named_units(flow.count) as f64;
            rated.seconds += seconds;
            rated.capacity += seconds * bytes_per_second;
            rated.peak = rated.peak.max(peak);
            rated.peak_share = rated.peak_share.max(peak / bytes_per_second);
        }
    }

    pub fn errors_per_second(&self) -> Option<f64> {
        let errors = self.counts.as_ref()?.only(CounterSet::ERRORS);
        let count: f64 = errors.as_array().iter().map(|&count| count as f64).sum();
        (self.milliseconds > 0).then(|| count * 1e3 / self.milliseconds as f64)
    }

    /// Those of `in_named_units` that may be short.
    pub fn lower_bounds(&self, wanted: impl Fn(Counter) -> bool) -> Vec<Counter> {
        let counted = self.counts.as_ref().map_or(CounterSet::NONE, Values::nonzero);
        (self.inexact & counted).iter().filter(|&counter| wanted(counter)).collect()
    }

    pub fn in_named_units(&self, wanted: impl Fn(Counter) -> bool) -> Option<BTreeMap<Counter, u64>> {
        let counts = self.counts.as_ref()?.iter().filter(|&(counter, count)| count > 0 && wanted(counter));
        Some(counts.map(|(counter, count)| (counter, counter.in_named_units(count))).collect())
    }
}

/// Both ends, in the order of the link's id.
pub type Usage = [EndUsage; 2];

/// What turns a link's usage into figures, with its ends in the order in which they are shown.
#[derive(Clone, Copy)]
pub struct Viewpoint {
    is_reversed: bool,
    is_switch: [bool; 2],
    bytes_per_tick: [Option<u32>; 2],
}

impl Viewpoint {
    pub fn of(monitor: &Monitor, ends: [PortId; 2]) -> Self {
        let link = monitor.subnet().links().get(&link_id(ends[0], ends[1]));
        let lanes = link.and_then(|link| link.rate).map(|rate| rate.width.lanes());
        Self {
            is_reversed: ends[0] > ends[1],
            is_switch: ends.map(|end| monitor.subnet().is_switch(end.guid)),
            bytes_per_tick: ends
                .map(|end| monitor.counters().throughput().bytes_per_tick(monitor.subnet(), end.guid, lanes?)),
        }
    }

    pub fn ends(self, usage: &Usage) -> [&EndUsage; 2] {
        if self.is_reversed { [&usage[1], &usage[0]] } else { usage.each_ref() }
    }

    /// What each end sent. It comes from a switch if there is one, as for the present load.
    pub fn sent(self, usage: &Usage) -> [Rated; 2] {
        let ends = self.ends(usage);
        [(0, 1), (1, 0)].map(|(from, to)| {
            let is_trusted = |end: usize| self.is_switch[end] || !self.is_switch[1 - end];
            let sources = [(from, ends[from].rated[0]), (to, ends[to].rated[1])];
            sources.into_iter().find(|&(end, rated)| is_trusted(end) && rated.seconds > 0.0).unwrap_or_default().1
        })
    }

    pub fn stalled(self, usage: &Usage) -> [Option<f64>; 2] {
        [0, 1].map(|end| {
            let ticks = self.ends(usage)[end].rated[2];
            rounded_share(ticks.bytes * f64::from(self.bytes_per_tick[end]?) / ticks.capacity)
        })
    }
}

/// Links that were there in a window, and all that is needed to read their samples without the monitor.
pub struct Subjects {
    pub links: Vec<LinkId>,
    periods: RatePeriods,
    window: Window,
}

impl Subjects {
    pub fn new(monitor: &Monitor, mut links: Vec<LinkId>, window: Window) -> Self {
        let periods = RatePeriods::of(monitor.subnet(), &links);
        let was_at =
            |end, id: &LinkId| periods.during(end, window.since, window.until).iter().any(|(_, link)| link == id);
        links.retain(|id| id.iter().all(|&end| was_at(end, id)));
        Self { links, periods, window }
    }

    pub fn rate_at(&self, link: LinkId, time: i64) -> Option<Rate> {
        self.periods.at(link, time)?.rate
    }

    /// Passes each sample on with its link, its end, and the bytes a second that the link could carry.
    pub fn each_sample(
        &self,
        archive: &Archive,
        (grain, only_errors): (Grain, bool),
        mut take: impl FnMut(LinkId, usize, &Sample, f64),
    ) -> Result<(), StoreError> {
        let mut attribute = |sample: &Sample| {
            let start = sample.end.saturating_sub_unsigned(sample.milliseconds.max(1)).max(self.window.since);
            let periods = self.periods.during(sample.port, start, sample.end);
            let Some(&(last, link)) = periods.last().filter(|(period, _)| period.until >= sample.end) else { return };
            let fastest = periods.iter().filter_map(|(period, _)| period.rate).map(|rate| rate.bits_per_second()).max();
            let capacity = last.rate.and(fastest).map_or(f64::NAN, |bits| bits as f64 / 8.0);
            take(link, usize::from(link[1] == sample.port), sample, capacity);
        };
        let window = self.window;
        let has_changed = |&port: &PortId| {
            self.periods
                .during(port, window.since, window.until)
                .first()
                .is_some_and(|(period, _)| period.until < window.until)
        };
        let mut steady = self.periods.ports();
        let changed: BTreeSet<PortId> = steady.extract_if(.., has_changed).collect();
        archive.each_sample(SampleQuery { ports: &steady, window, grain, only_errors }, &mut attribute)?;
        archive.each_sample(SampleQuery { ports: &changed, window, grain: Grain::Reading, only_errors }, attribute)
    }

    /// Of the whole window. A link with no samples is left out.
    pub fn usage(&self, archive: &Archive, only_errors: bool) -> Result<HashMap<LinkId, Usage>, StoreError> {
        archive.with_quarantine(|| {
            let mut usage: HashMap<LinkId, Usage> = HashMap::new();
            self.each_sample(archive, (Grain::Day, only_errors), |link, end, sample, capacity| {
                if !only_errors || sample.errors().is_some() {
                    let own = &mut usage.entry(link).or_default()[end];
                    own.count(sample);
                    own.rate(sample, 1.0, capacity);
                }
            })?;
            Ok(usage)
        })
    }
}
