//! The Db of one hour: the monitor's records, and the samples and events of that hour.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use ibscope_common::{Guid, codec};
use jiff::Timestamp;

use super::db::{Batch, Db};
use super::folder::{list, write_durably};
use super::{Commit, Record, StoreError, at, damaged, decode};
use crate::sample::Sample;

const HEADS: &str = "heads";
/// A file in the head's folder, written once its first commit is on disk.
const READY: &str = "ready";
const POSITION: &[u8] = b"p";
const RECORDS: &[u8] = b"r";
const SAMPLES: u8 = b's';
/// The same in a head and in the archive.
pub const EVENTS: &[u8] = b"e";

pub fn path(store: &Path, number: u64) -> PathBuf {
    store.join(HEADS).join(format!("{number:010}"))
}

/// The heads that hold a whole state, oldest first.
pub fn ready(store: &Path) -> Result<Vec<u64>, StoreError> {
    let numbers = list(&store.join(HEADS))?.into_iter().filter_map(|name| name.parse().ok());
    Ok(numbers.filter(|&number| path(store, number).join(READY).exists()).collect())
}

/// Deletes heads that a crash left half made or half deleted, and returns the newest of the rest.
pub fn tidy(store: &Path) -> Result<Option<u64>, StoreError> {
    for name in list(&store.join(HEADS))? {
        let folder = store.join(HEADS).join(&name);
        if name.ends_with(".deleted") || (name.parse::<u64>().is_ok() && !folder.join(READY).exists()) {
            std::fs::remove_dir_all(&folder).map_err(at(&folder))?;
        }
    }
    Ok(ready(store)?.last().copied())
}

/// Samples are grouped by node into 256 shards, so that sealing and queries read one at a time.
pub fn shard_of(node: Guid) -> u8 {
    (node.0.wrapping_mul(0x9E37_79B9_7F4A_7C15) >> 56) as u8
}

#[derive(Clone, Copy)]
pub struct Head {
    pub number: u64,
    /// Since 1970.
    hour: i64,
    commits: u32,
}

impl Head {
    pub fn after(previous: Option<Self>, now: Timestamp) -> Self {
        Self { number: previous.map_or(1, |head| head.number + 1), hour: now.as_second().div_euclid(3_600), commits: 0 }
    }

    pub fn resume(number: u64, db: &Db) -> Result<Self, StoreError> {
        let (_, position) =
            db.scan(POSITION, &[]).next().ok_or_else(|| damaged(db.path())("its contents are gone"))??;
        let (hour, commits) = decode(&position).map_err(damaged(db.path()))?;
        Ok(Self { number, hour, commits })
    }

    pub fn covers(self, time: Timestamp) -> bool {
        time.as_second().div_euclid(3_600) == self.hour
    }

    pub fn start(self) -> Timestamp {
        Timestamp::from_second(self.hour.saturating_mul(3_600)).unwrap_or_default()
    }

    pub fn is_empty(self) -> bool {
        self.commits == 0
    }

    pub fn is_new(self) -> bool {
        self.commits == 1
    }

    pub fn write(&mut self, db: &Db, commit: &Commit) -> Result<(), StoreError> {
        let mut batch = Batch::default();
        batch.put(POSITION, &codec::encode(&(self.hour, self.commits + 1)));
        for Record { key, value } in &commit.records {
            match value {
                Some(value) => batch.put(&[RECORDS, key].concat(), value),
                None => batch.remove(&[RECORDS, key].concat()),
            }
        }
        let mut shards: BTreeMap<u8, Vec<&Sample>> = BTreeMap::new();
        commit.samples.iter().for_each(|sample| shards.entry(shard_of(sample.port.guid)).or_default().push(sample));
        for (shard, samples) in shards {
            batch.put(&[&[SAMPLES, shard][..], &self.commits.to_be_bytes()].concat(), &codec::encode(&samples));
        }
        for event in commit.events {
            batch.put(&[EVENTS, &event.id.to_be_bytes()].concat(), &codec::encode(event));
        }
        db.apply(batch)?;
        db.sync()?;
        if self.is_empty() {
            write_durably(&db.path().join(READY), b"")?;
        }
        self.commits += 1;
        Ok(())
    }
}

pub fn records(db: &Db) -> Result<Vec<Record>, StoreError> {
    db.scan(RECORDS, &[]).map(|entry| entry.map(|(key, value)| Record { key, value: Some(value) })).collect()
}

/// Passes on each sample of a shard, in the order of their commits.
pub fn each_sample(db: &Db, shard: u8, mut take: impl FnMut(Sample)) -> Result<(), StoreError> {
    for entry in db.scan(&[SAMPLES, shard], &[]) {
        decode::<Vec<Sample>>(&entry?.1).map_err(damaged(db.path()))?.into_iter().for_each(&mut take);
    }
    Ok(())
}
