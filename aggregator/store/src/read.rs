//! Reading samples over a span of time, each day from the cheapest tier that is fine enough.

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, mpsc};
use std::thread;

use ibscope_common::PortId;
use ibscope_common::counter::{CounterSet, Values};
use ibscope_core::counters::Sample;
use ibscope_core::model::shard_of;
use jiff::Timestamp;

use super::archive::lock;
use super::db::Db;
use super::seal::read_summary;
use super::tier::{Day, ERROR_SUMS, MARKS, ROLLUP_MILLISECONDS, SUMS, TABLES, Tier};
use super::{Archive, StoreError, at, damaged, head, table, tier};

/// After `since`, and up to `until`. Both are in milliseconds since 1970.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Window {
    pub since: i64,
    pub until: i64,
}

impl Window {
    pub const ALL: Self = Self { since: i64::MIN, until: i64::MAX };

    pub fn new(since: Option<Timestamp>, until: Option<Timestamp>) -> Self {
        Self {
            since: since.map_or(i64::MIN, Timestamp::as_millisecond),
            until: until.map_or(i64::MAX, Timestamp::as_millisecond),
        }
    }

    pub fn start(self) -> Option<Timestamp> {
        Timestamp::from_millisecond(self.since).ok()
    }

    pub fn contains(self, time: i64) -> bool {
        time > self.since && time <= self.until
    }

    /// The part of it that lies in a day.
    fn within(self, day: Day) -> Self {
        Self { since: self.since.max(day.start()), until: self.until.min(Day(day.0 + 1).start()) }
    }

    fn is_in_steps_of(self, milliseconds: i64) -> bool {
        self.since % milliseconds == 0 && self.until % milliseconds == 0
    }
}

/// The longest time that one sample may stand for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Grain {
    Reading,
    Rollup,
    Day,
}

#[derive(Clone, Copy)]
pub struct SampleQuery<'a> {
    pub ports: &'a BTreeSet<PortId>,
    pub window: Window,
    pub grain: Grain,
    /// All else may then be left out.
    pub only_errors: bool,
}

/// Up to this many ports are looked up one by one, and more are picked from all.
const FEW_PORTS: usize = 512;

struct Reader<'a, F> {
    archive: &'a Archive,
    query: SampleQuery<'a>,
    shards: BTreeSet<u8>,
    /// This and later heads are read themselves, whatever has been copied from them.
    first_head: u64,
    /// The last head in each summary that was read.
    summed: HashMap<(Day, u8), u64>,
    take: F,
}

impl Archive {
    /// Passes on, in no order, samples that together hold once each count that was read in the window.
    /// Where only rollups are left, traffic is in or out of it five minutes at a time.
    pub fn each_sample(&self, query: SampleQuery, take: impl FnMut(&Sample)) -> Result<(), StoreError> {
        if query.ports.is_empty() {
            return Ok(());
        }
        let heads = self.heads()?;
        let shards = query.ports.iter().map(|port| shard_of(port.guid)).collect();
        let first_head = heads.keys().next().copied().unwrap_or(u64::MAX);
        let mut reader = Reader { archive: self, query, shards, first_head, summed: HashMap::new(), take };
        let mut days = BTreeSet::new();
        for tier in [Tier::Samples, Tier::Rollups, Tier::Errors, Tier::Summaries] {
            let firsts = tier.paths(&self.path)?.into_iter().filter_map(|path| tier::first_day(&path));
            days.extend(firsts.flat_map(|first| first.0..first.0 + if tier.is_daily() { 1 } else { 31 }).map(Day));
        }
        let wanted = Day::of(query.window.since.saturating_add(1))..=Day::of(query.window.until);
        days.into_iter().filter(|day| wanted.contains(day)).try_for_each(|day| reader.read_day(day))?;
        heads.iter().try_for_each(|(&number, db)| reader.read_head(number, db))
    }
}

type HeadKeys = Vec<Vec<u8>>;

impl<F: FnMut(&Sample)> Reader<'_, F> {
    /// The tier's Db, and the heads that it has of this day, if it has any.
    fn open(&self, tier: Tier, day: Day) -> Result<Option<(Arc<Db>, HeadKeys)>, StoreError> {
        let Some(db) = self.archive.db_cache.open_existing(&tier.path(&self.archive.path, day))? else {
            return Ok(None);
        };
        let mut heads: Vec<Vec<u8>> =
            db.scan(&day.key(MARKS, &[]), &[]).map(|mark| Ok(mark?.0)).collect::<Result<_, _>>()?;
        heads.retain(|number| number[..] < self.first_head.to_be_bytes()[..]);
        Ok((!heads.is_empty()).then_some((db, heads)))
    }

    fn read_day(&mut self, day: Day) -> Result<(), StoreError> {
        let (query, part) = (self.query, self.query.window.within(day));
        let is_whole = part.is_in_steps_of(tier::DAY_MILLISECONDS);
        let fits_rollups = query.grain != Grain::Reading && part.is_in_steps_of(ROLLUP_MILLISECONDS);
        let order = [
            (query.grain == Grain::Day && is_whole, Tier::Summaries),
            (query.only_errors, Tier::Errors),
            (fits_rollups, Tier::Rollups),
            (true, Tier::Samples),
            (true, Tier::Rollups),
            (true, Tier::Errors),
        ];
        for (_, tier) in order.into_iter().filter(|(fits, _)| *fits) {
            // A month that was set aside and begun again lacks the start of that day.
            if !tier.is_daily() && self.is_cut_short(tier, day) {
                continue;
            }
            let Some((db, heads)) = self.open(tier, day)? else { continue };
            if tier == Tier::Summaries {
                return self.read_summaries(&db, day);
            }
            let finer = if tier == Tier::Rollups && !fits_rollups && !self.is_cut_short(Tier::Errors, day) {
                self.open(Tier::Errors, day)?
            } else {
                None
            };
            self.read_tables(&db, day, &heads, finer.is_some())?;
            return finer.map_or(Ok(()), |(db, heads)| self.read_tables(&db, day, &heads, false));
        }
        Ok(())
    }

    fn is_cut_short(&self, tier: Tier, day: Day) -> bool {
        let earliest = |tier: Tier| super::db::earliest(&tier.path(&self.archive.path, day));
        earliest(tier)
            .is_some_and(|own| Day::of(own) == day && earliest(Tier::Rollups).is_some_and(|other| other < own))
    }

    fn read_summaries(&mut self, db: &Db, day: Day) -> Result<(), StoreError> {
        let (ports, kind) = (self.query.ports, if self.query.only_errors { ERROR_SUMS } else { SUMS });
        for &shard in &self.shards {
            let last =
                read_summary(db, &day.key(kind, &[shard]), |port| ports.contains(&port), |sum| (self.take)(&sum))?;
            if last >= self.first_head {
                self.summed.insert((day, shard), last);
            }
        }
        Ok(())
    }

    fn read_tables(&mut self, db: &Db, day: Day, heads: &[Vec<u8>], without_errors: bool) -> Result<(), StoreError> {
        let SampleQuery { ports, window, grain, only_errors } = self.query;
        // A table is of one port and one day, so its sum is fine enough for whoever takes a day's.
        let wants_sums = grain == Grain::Day && !only_errors;
        let mut unpack = |bytes: &[u8]| {
            let mut sum: Option<Sample> = None;
            let take = |mut sample: Sample| {
                if without_errors {
                    let rest = sample.increments.only(CounterSet::ALL - CounterSet::ERRORS);
                    sample.increments = Values::from_array(sample.increments.present(), *rest.as_array());
                }
                match &mut sum {
                    _ if !window.contains(sample.end) => {}
                    Some(sum) => sum.add(&sample),
                    None if wants_sums => sum = Some(sample),
                    None => (self.take)(&sample),
                }
            };
            table::unpack(bytes, |_| true, take).map_err(damaged(db.path()))?;
            sum.iter().for_each(&mut self.take);
            Ok::<_, StoreError>(())
        };
        let prefixes = heads.iter().map(|number| day.key(TABLES, number));
        if ports.len() > FEW_PORTS {
            return pick_tables(db, prefixes, ports, unpack);
        }
        for prefix in prefixes {
            for &port in ports {
                db.get(&[&prefix[..], &tier::port_key(port)].concat())?.map_or(Ok(()), |bytes| unpack(&bytes))?;
            }
        }
        Ok(())
    }

    fn read_head(&mut self, number: u64, db: &Db) -> Result<(), StoreError> {
        let SampleQuery { ports, window, grain, .. } = self.query;
        let running = lock(&self.archive.running);
        if running.head == number {
            let (earliest, latest) = (running.earliest, running.latest);
            if latest <= window.since || earliest > window.until {
                return Ok(());
            }
            let is_inside =
                window.contains(earliest) && window.contains(latest) && Day::of(earliest) == Day::of(latest);
            if grain == Grain::Day && is_inside {
                ports.iter().filter_map(|port| running.sums.get(port)).for_each(&mut self.take);
                return Ok(());
            }
        }
        drop(running);
        for &shard in &self.shards {
            let take = |sample: Sample| {
                let is_summed = self.summed.get(&(Day::of(sample.end), shard)).is_some_and(|&last| last >= number);
                if window.contains(sample.end) && !is_summed {
                    (self.take)(&sample);
                }
            };
            let own: Vec<PortId> = ports.iter().copied().filter(|port| shard_of(port.guid) == shard).collect();
            head::each_sample(db, shard, |port| own.binary_search(&port).is_ok(), take)?;
        }
        Ok(())
    }
}

/// Passes on the tables of `ports` under each prefix. Finding them takes as long as unpacking them, so another thread does it.
fn pick_tables(
    db: &Db,
    prefixes: impl Iterator<Item = Vec<u8>> + Send,
    ports: &BTreeSet<PortId>,
    mut take: impl FnMut(&[u8]) -> Result<(), StoreError>,
) -> Result<(), StoreError> {
    const TABLES_AT_ONCE: usize = 256;
    let (found, received) = mpsc::sync_channel::<Vec<_>>(4);
    let find = move || {
        let keys: foldhash::HashSet<Vec<u8>> = ports.iter().map(|&port| tier::port_key(port)).collect();
        let all = prefixes.flat_map(|prefix| db.scan(&prefix, &[]));
        let mut wanted = all.filter(|entry| entry.as_ref().map_or(true, |(key, _)| keys.contains(key))).peekable();
        while wanted.peek().is_some() && found.send(wanted.by_ref().take(TABLES_AT_ONCE).collect()).is_ok() {}
    };
    thread::scope(|scope| {
        thread::Builder::new().spawn_scoped(scope, find).map_err(at(db.path()))?;
        received.into_iter().flatten().try_for_each(|entry| take(&entry?.1))
    })
}
