//! Copying a finished head into every tier. It can be cut short and done again, with the same result.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use ibscope_common::{PortId, codec};
use ibscope_core::counters::Sample;
use ibscope_core::format::{Format, decode_event};
use jiff::Timestamp;

use super::archive::{GONE, lock};
use super::db::{Batch, Db};
use super::db_cache::DbCache;
use super::head::Head;
use super::tier::{Day, ERROR_SUMS, EVENTS, MARKS, Mark, ROLLUP_MILLISECONDS, SUMS, TABLES, Tier};
use super::{Archive, StoreError, checkpoint, damaged, head, table, tier};

impl Archive {
    /// Seals every head but the newest, and deletes what is past keeping. It stops early, with
    /// nothing lost, once `go_on` says no.
    pub fn maintain(&self, now: Timestamp, go_on: &dyn Fn() -> bool) -> Result<(), StoreError> {
        let _alone = lock(&self.maintaining);
        self.trim(now)?;
        self.with_quarantine(|| {
            for &number in head::ready(&self.path)?.split_last().map_or(&[][..], |(_, finished)| finished) {
                let mut seal = Seal { archive: self, number, written: BTreeMap::new() };
                let sealed = seal.run(go_on);
                let paths: Vec<PathBuf> = seal.written.into_keys().collect();
                let close = if sealed.is_ok() { DbCache::close } else { DbCache::discard };
                for path in paths.iter() {
                    close(&self.db_cache, path);
                }
                if !sealed? {
                    break;
                }
                self.db_cache.delete(&head::path(&self.path, number))?;
                // Opening reads all that was written since the last time, which no query of the last day should wait for.
                let yesterday = Day(Day::of(now.as_millisecond()).0 - 1);
                let of_yesterday = [Tier::Samples, Tier::Rollups].map(|tier| tier.path(&self.path, yesterday));
                for path in of_yesterday.iter().chain(&paths).filter(|_| go_on()) {
                    self.db_cache.open_existing(path)?;
                }
                self.trim(now)?;
            }
            Ok(())
        })
    }
}

struct Written {
    db: Arc<Db>,
    marks: BTreeMap<Day, Mark>,
    earliest: i64,
}

struct Seal<'a> {
    archive: &'a Archive,
    number: u64,
    written: BTreeMap<PathBuf, Written>,
}

impl Seal<'_> {
    /// Returns whether it got to the end.
    fn run(&mut self, go_on: &dyn Fn() -> bool) -> Result<bool, StoreError> {
        let source = self.archive.db_cache.open(&head::path(&self.archive.path, self.number))?;
        head::check(&source)?;
        let head_day = Head::resume(self.number, &source)?.day();
        for shard in 0..=u8::MAX {
            if !go_on() {
                return Ok(false);
            }
            let mut days: BTreeMap<Day, BTreeMap<PortId, Vec<Sample>>> = BTreeMap::new();
            let sort = |sample: Sample| {
                days.entry(Day::of(sample.end)).or_default().entry(sample.port).or_default().push(sample)
            };
            head::each_sample(&source, shard, |_| true, sort)?;
            for (day, mut ports) in days {
                for samples in ports.values_mut() {
                    samples.sort_by_key(|sample| sample.end);
                }
                self.copy_samples(day, shard, &ports)?;
            }
        }
        self.copy_events(&source, head_day)?;
        self.archive.copy_tagged(self.number, &source)?;
        for Written { db, marks, earliest } in self.written.values() {
            let (mut batch, mut last) = (Batch::default(), Vec::new());
            for (day, mark) in marks {
                last = day.key(MARKS, &self.number.to_be_bytes());
                batch.put(&last, &codec::encode(mark));
            }
            db.apply(batch)?;
            db.sync()?;
            db.write_witness(last, *earliest)?;
        }
        checkpoint::write(&self.archive.path, Format::V1, self.number, head::records(&source, Format::V1)?)
            .map(|()| true)
    }

    /// `None` if that Db has been given up.
    fn destination(&mut self, tier: Tier, day: Day, time: i64) -> Result<Option<&mut Written>, StoreError> {
        let path = tier.path(&self.archive.path, day);
        if !self.written.contains_key(&path) && !path.with_extension(GONE).exists() {
            let db = self.archive.db_cache.open(&path)?;
            self.written.insert(path.clone(), Written { db, marks: BTreeMap::new(), earliest: time });
        }
        let mut written = self.written.get_mut(&path);
        if let Some(written) = &mut written {
            written.earliest = written.earliest.min(time);
        }
        Ok(written)
    }

    fn copy_samples(&mut self, day: Day, shard: u8, ports: &BTreeMap<PortId, Vec<Sample>>) -> Result<(), StoreError> {
        let earliest = ports.values().map(|samples| samples[0].end).min().unwrap_or(0);
        let (mut sums, mut tables) =
            (Vec::new(), [Tier::Samples, Tier::Rollups, Tier::Errors].map(|tier| (tier, Vec::new())));
        for (&port, samples) in ports {
            let period = |sample: &Sample| (sample.end - 1).div_euclid(ROLLUP_MILLISECONDS);
            let rollups: Vec<Sample> =
                samples.chunk_by(|one, other| period(one) == period(other)).map(|part| sum(port, part)).collect();
            let whole = sum(port, &rollups);
            let errors: Vec<Sample> =
                whole.errors().into_iter().flat_map(|_| samples).filter_map(Sample::errors).collect();
            let key = day.key(TABLES, &[&self.number.to_be_bytes()[..], &tier::port_key(port)].concat());
            for ((_, tables), rows) in tables.iter_mut().zip([samples, &rollups, &errors]) {
                if !rows.is_empty() {
                    tables.push((key.clone(), table::pack(rows)));
                }
            }
            sums.push(whole);
        }
        // A tier gets its mark even with no tables: a day with no errors differs from one that is not kept.
        for (tier, tables) in tables {
            let Some(written) = self.destination(tier, day, earliest)? else { continue };
            written.marks.entry(day).or_default().values += tables.len() as u64;
            written.db.put_all(&tables)?;
        }
        self.add_to_summary(day, shard, sums, earliest)
    }

    fn add_to_summary(&mut self, day: Day, shard: u8, new: Vec<Sample>, earliest: i64) -> Result<(), StoreError> {
        let number = self.number;
        let Some(Written { db, marks, .. }) = self.destination(Tier::Summaries, day, earliest)? else { return Ok(()) };
        marks.entry(day).or_default();
        let mut sums: BTreeMap<PortId, Sample> = new.into_iter().map(|sample| (sample.port, sample)).collect();
        let add = |old: Sample| sums.entry(old.port).or_insert_with(|| Sample::empty(old.port)).add(&old);
        if read_summary(db, &day.key(SUMS, &[shard]), |_| true, add)? >= number {
            return Ok(());
        }
        let (mut batch, errors) = (Batch::default(), sums.values().filter_map(Sample::errors).collect::<Vec<_>>());
        for (kind, rows) in [(SUMS, table::pack(sums.values())), (ERROR_SUMS, table::pack(&errors))] {
            batch.put(&day.key(kind, &[shard]), &[&number.to_be_bytes()[..], &rows].concat());
        }
        db.apply(batch)
    }

    /// All go to the month of the head, so that ids rise from month to month.
    fn copy_events(&mut self, source: &Db, day: Day) -> Result<(), StoreError> {
        for entry in source.scan(EVENTS, &[]) {
            let (id, bytes) = entry?;
            let Some(event) = decode_event(Format::V1, &bytes).map_err(damaged(source.path()))? else { continue };
            let time = event.time.as_millisecond();
            let Some(written) = self.destination(Tier::Events, day, time)? else { continue };
            written.marks.entry(Day::of(time)).or_insert(Mark { values: 0, first_event: event.id }).values += 1;
            written.db.put_all(&[([EVENTS, &id].concat(), bytes)])?;
        }
        Ok(())
    }
}

fn sum(port: PortId, samples: &[Sample]) -> Sample {
    let mut sum = Sample::empty(port);
    for sample in samples.iter() {
        sum.add(sample);
    }
    sum
}

/// Returns the number of the last head that is in it, or 0.
pub fn read_summary(
    db: &Db,
    key: &[u8],
    wanted: impl Fn(PortId) -> bool,
    take: impl FnMut(Sample),
) -> Result<u64, StoreError> {
    let Some(value) = db.get(key)? else { return Ok(0) };
    let (number, rows) = value.split_first_chunk().ok_or(table::BadTable).map_err(damaged(db.path()))?;
    table::unpack(rows, wanted, take).map_err(damaged(db.path()))?;
    Ok(u64::from_be_bytes(*number))
}
