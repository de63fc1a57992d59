//! The Db of up to one hour: the monitor's records, and the samples and events of that time.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::PoisonError;

use foldhash::HashMap;
use ibscope_common::{PortId, codec};
use ibscope_core::counters::Sample;
use ibscope_core::format::{Commit, Format, Gauge, JournalEntry, Record, decode, encode_event};
use ibscope_core::model::shard_of;
use jiff::Timestamp;

use super::db::{Batch, Db, LATEST, WITNESS, copy_files};
use super::folder::list;
use super::tier::EVENTS;
use super::{StoreError, at, damaged, gauge_table, table};
use crate::head_contents::{Contents, RecordSums};
use crate::tier::{Day, TAGGED_EVENTS, events_in};

type KeyAndValue = (Vec<u8>, Vec<u8>);

pub const HEADS: &str = "heads";
const POSITION: &[u8] = b"p";
pub const RECORDS: &[u8] = b"r";
pub const SAMPLES: &[u8] = b"s";
/// Says that the head's tagged records are all that there are. A head of 0.1.0 lacks it.
const HAS_TAGGED: &[u8] = b"P";
pub const TAGGED_RECORDS: &[u8] = b"R";
/// Before a shard and a commit, as the samples are.
pub const GAUGES: &[u8] = b"S";
/// Before the first byte of their keys and a commit: that commit's entries of the journal.
pub const JOURNAL: &[u8] = b"J";
/// Before a commit's number: the key that shows that this commit is there, with the head's `Contents`.
const COMMITS: &[u8] = b"C";

fn records_in(format: Format) -> &'static [u8] {
    if format == Format::V1 { RECORDS } else { TAGGED_RECORDS }
}

pub fn path(store: &Path, number: u64) -> PathBuf {
    store.join(HEADS).join(format!("{number:010}"))
}

fn was_committed_to(head: &Path) -> bool {
    head.join(WITNESS).exists() || head.join(LATEST).exists()
}

/// The heads that hold a whole state, oldest first.
pub fn ready(store: &Path) -> Result<Vec<u64>, StoreError> {
    let numbers = list(&store.join(HEADS))?.into_iter().filter_map(|name| name.parse().ok());
    Ok(numbers.filter(|&number| was_committed_to(&path(store, number))).collect())
}

/// Deletes heads that a crash left half made or half deleted.
pub fn tidy(store: &Path) -> Result<(), StoreError> {
    for name in list(&store.join(HEADS))? {
        let folder = store.join(HEADS).join(&name);
        if name.ends_with(".deleted") || (name.parse::<u64>().is_ok() && !was_committed_to(&folder)) {
            std::fs::remove_dir_all(&folder).map_err(at(&folder))?;
        }
    }
    Ok(())
}

/// All samples of the head that is being written, added up, so that a long query need not read them.
#[derive(Default)]
pub struct Running {
    pub head: u64,
    pub commits: u32,
    pub count: usize,
    pub earliest: i64,
    pub latest: i64,
    pub sums: HashMap<PortId, Sample>,
}

impl Running {
    pub fn add(&mut self, head: u64, samples: &[Sample]) {
        if head != self.head {
            self.sums.clear();
            self.commits = 0;
            self.head = head;
            self.count = 0;
            self.earliest = i64::MAX;
            self.latest = i64::MIN;
        }
        self.commits += 1;
        self.count += samples.len();
        for sample in samples {
            self.earliest = self.earliest.min(sample.end);
            self.latest = self.latest.max(sample.end);
            self.sums.entry(sample.port).or_insert_with(|| Sample::empty(sample.port)).add(sample);
        }
    }
}

#[derive(Clone, Copy)]
pub struct Head {
    pub number: u64,
    /// Since 1970.
    hour: i64,
    pub commits: u32,
    /// As in `Contents`. Only its writer knows.
    appended: u64,
}

impl Head {
    pub fn after(previous: u64, now: Timestamp) -> Self {
        Self { number: previous + 1, hour: now.as_second().div_euclid(3_600), commits: 0, appended: 0 }
    }

    pub fn resume(number: u64, db: &Db) -> Result<Self, StoreError> {
        let position = db.get(POSITION)?.ok_or_else(|| damaged(db.path())("its contents are gone"))?;
        let (hour, commits) = decode(&position).map_err(damaged(db.path()))?;
        Ok(Self { number, hour, commits, appended: 0 })
    }

    /// `key` is what follows `SAMPLES` or `GAUGES`.
    pub fn has_committed(self, key: &[u8]) -> bool {
        key.last_chunk().is_some_and(|commit| u32::from_be_bytes(*commit) < self.commits)
    }

    pub fn covers(self, time: Timestamp) -> bool {
        time.as_second().div_euclid(3_600) == self.hour
    }

    pub fn day(self) -> Day {
        Day::of(self.hour.saturating_mul(3_600_000).saturating_add(1))
    }

    pub fn is_empty(self) -> bool {
        self.commits == 0
    }

    pub fn is_new(self) -> bool {
        self.commits == 1
    }

    pub fn write(&mut self, db: &Db, commit: &Commit, now: Timestamp) -> Result<(), StoreError> {
        let mut batch = Batch::default();
        batch.put(POSITION, &codec::encode(&(self.hour, self.commits + 1)));
        let latest = [COMMITS, &self.commits.to_be_bytes()].concat();
        let mut kept_sums = db.record_sums.lock().unwrap_or_else(PoisonError::into_inner);
        // They are put back only once the commit has succeeded.
        let mut sums = kept_sums.take().map_or_else(|| record_sums(db), Ok)?;
        let mut appended = self.appended + commit.events.len() as u64;
        if self.is_empty() {
            batch.put(HAS_TAGGED, &[]);
        }
        for Record { format, key, value } in &commit.records {
            let key = [records_in(*format), key].concat();
            match value {
                Some(value) => batch.put(&key, value),
                None => batch.remove(&key),
            }
            sums.set(key, value.as_deref());
        }
        let mut shards: BTreeMap<u8, Vec<&Sample>> = BTreeMap::new();
        for sample in &commit.samples {
            shards.entry(shard_of(sample.port.guid)).or_default().push(sample);
        }
        appended += shards.len() as u64;
        for (shard, samples) in shards {
            batch.put(&[SAMPLES, &[shard], &self.commits.to_be_bytes()].concat(), &table::pack(samples));
        }
        let mut shards: BTreeMap<u8, Vec<&Gauge>> = BTreeMap::new();
        for gauge in &commit.gauges {
            shards.entry(shard_of(gauge.port.guid)).or_default().push(gauge);
        }
        appended += shards.len() as u64;
        for (shard, gauges) in shards {
            batch.put(&[GAUGES, &[shard], &self.commits.to_be_bytes()].concat(), &gauge_table::pack(gauges));
        }
        let mut kinds: BTreeMap<u8, Vec<&JournalEntry>> = BTreeMap::new();
        for entry in &commit.journal {
            kinds.entry(entry.key.first().copied().unwrap_or_default()).or_default().push(entry);
        }
        appended += kinds.len() as u64;
        for (kind, entries) in kinds {
            batch.put(&[JOURNAL, &[kind], &self.commits.to_be_bytes()].concat(), &codec::encode(&entries));
        }
        for event in &commit.events {
            let (format, bytes) = encode_event(event);
            batch.put(&[events_in(format), &event.id.to_be_bytes()].concat(), &bytes);
        }
        batch.put(&latest, &codec::encode(&Contents { appended, checksum: sums.checksum() }));
        db.apply(batch)?;
        db.sync()?;
        if self.is_empty() {
            db.write_witness(POSITION.to_vec(), now.as_millisecond())?;
        }
        db.write_latest(&latest)?;
        *kept_sums = Some(sums);
        self.appended = appended;
        self.commits += 1;
        Ok(())
    }
}

fn record_sums(db: &Db) -> Result<RecordSums, StoreError> {
    let mut sums = RecordSums::default();
    for kind in [RECORDS, TAGGED_RECORDS] {
        for entry in db.scan(kind, &[]) {
            let (key, value) = entry?;
            sums.set([kind, &key].concat(), Some(&value));
        }
    }
    Ok(sums)
}

/// Of a head that nothing writes to. One of 0.1.0, or from a backup, has nothing to be checked by.
pub fn check(db: &Db) -> Result<(), StoreError> {
    let Some((_, last)) = db.scan(COMMITS, &[]).next_back().transpose()? else { return Ok(()) };
    let Contents { appended, checksum } = decode(&last).map_err(damaged(db.path()))?;
    let mut values = [SAMPLES, GAUGES, JOURNAL, EVENTS, TAGGED_EVENTS].into_iter().flat_map(|kind| db.scan(kind, &[]));
    // A commit that failed may have left more.
    let found = values.try_fold(0, |count, entry| entry.map(|_| count + 1))?;
    if found < appended || record_sums(db)?.checksum() != checksum {
        return Err(damaged(db.path())("some of its values are gone"));
    }
    Ok(())
}

pub fn records(db: &Db, format: Format) -> Result<Vec<Record>, StoreError> {
    db.scan(records_in(format), &[])
        .map(|entry| entry.map(|(key, value)| Record { format, key, value: Some(value) }))
        .collect()
}

/// `None` if the head was written by a version that knows of none.
pub fn tagged_records(db: &Db) -> Result<Option<Vec<Record>>, StoreError> {
    db.get(HAS_TAGGED)?.map(|_| records(db, Format::Tagged)).transpose()
}

/// All but the samples and the gauges, with their whole keys.
pub fn all_but_readings(db: &Db) -> Result<Vec<KeyAndValue>, StoreError> {
    let of = |kind| db.scan(kind, &[]).map(move |entry| entry.map(|(key, value)| ([kind, &key].concat(), value)));
    [TAGGED_EVENTS, JOURNAL, HAS_TAGGED, TAGGED_RECORDS, EVENTS, POSITION, RECORDS].into_iter().flat_map(of).collect()
}

/// Passes on the wanted samples of a shard, in the order of their commits.
pub fn each_sample(
    db: &Db,
    shard: u8,
    wanted: impl Fn(PortId) -> bool,
    mut take: impl FnMut(Sample),
) -> Result<(), StoreError> {
    let mut tables = db.scan(&[SAMPLES, &[shard]].concat(), &[]);
    tables.try_for_each(|entry| table::unpack(&entry?.1, &wanted, &mut take).map_err(damaged(db.path())))
}

/// The records of version 1, and the tagged ones if it has them.
pub type HeadState = (Vec<Record>, Option<Vec<Record>>);

pub fn state(db: &Db) -> Result<HeadState, StoreError> {
    check(db)?;
    Ok((records(db, Format::V1)?, tagged_records(db)?))
}

/// sled writes even to open a Db, so on a full disk the state is read from a copy in memory.
pub fn state_of_a_copy(head: &Path) -> Result<HeadState, StoreError> {
    let memory = Path::new("/dev/shm");
    let scratch = tempfile::tempdir_in(memory).map_err(at(memory))?;
    let copy = scratch.path().join("head");
    copy_files(head, &copy)?;
    state(&Db::open(&copy)?)
}
