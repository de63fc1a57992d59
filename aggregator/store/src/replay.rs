//! Reading samples in the order in which they were stored, so that a follower misses none that came late.

use std::collections::BTreeSet;

use ibscope_core::counters::Sample;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::archive::lock;
use super::head::Head;
use super::tier::{DAY_MILLISECONDS, Day, MARKS, TABLES, Tier};
use super::{Archive, StoreError, at, checkpoint, damaged, head, table, tier};

const FOLLOWERS: &str = "remote-write";
/// A late sample may begin a day after later days have begun, but not by so many heads.
const MOST_HEADS_LATE: u64 = 100;
const TO_ITS_END: u32 = u32::MAX;
/// How far an agent's replay is looked for behind the newest sample that a follower has had.
const LATEST_ARRIVAL: i64 = 2 * DAY_MILLISECONDS;

/// Some commits of one head. Once that is sealed they cannot be told apart, and stand for all of it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct CommitRange {
    head: u64,
    from: u32,
    to: u32,
}

impl CommitRange {
    /// Whether a newer head follows, so that there is more to read at once.
    pub fn is_behind(self) -> bool {
        self.to == TO_ITS_END
    }
}

impl Archive {
    /// The empty range after all that is stored.
    pub fn present(&self) -> Result<CommitRange, StoreError> {
        let _only_what_is_synced = lock(&self.committing);
        let Some((head, db)) = self.heads()?.pop_last() else { return Ok(CommitRange::default()) };
        let running = lock(&self.running);
        // The Db may also hold a commit that failed, and will be written again with more in it.
        let to = if running.head == head { running.commits } else { Head::resume(head, &db)?.commits };
        Ok(CommitRange { head, from: to, to })
    }

    pub fn range_after(&self, done: CommitRange) -> Result<CommitRange, StoreError> {
        let present = self.present()?;
        let (head, from) = if done.is_behind() { (done.head.saturating_add(1), 0) } else { (done.head, done.to) };
        Ok(match head.cmp(&present.head) {
            std::cmp::Ordering::Less => CommitRange { head, from, to: TO_ITS_END },
            std::cmp::Ordering::Equal => CommitRange { from: from.min(present.to), ..present },
            // An older backup has been restored.
            std::cmp::Ordering::Greater => present,
        })
    }

    /// Those of one of the 256 shards, in no order. `newest` is the latest time that the follower has had.
    /// Each comes with its tier: where the samples are no longer kept, it gives their rollups.
    pub fn samples_in(&self, range: CommitRange, shard: u8, newest: i64) -> Result<Vec<(Sample, Tier)>, StoreError> {
        self.with_quarantine(|| {
            let mut samples = Vec::new();
            let Some(db) = self.db_cache.open_existing(&head::path(&self.path, range.head))? else {
                return self.sealed_samples(range.head, shard, Day::of(newest.saturating_sub(LATEST_ARRIVAL)));
            };
            for entry in db.scan(&[head::SAMPLES, &[shard]].concat(), &range.from.to_be_bytes()) {
                let (commit, bytes) = entry?;
                if commit[..] >= range.to.to_be_bytes()[..] {
                    break;
                }
                table::unpack(&bytes, |_| true, |sample| samples.push((sample, Tier::Samples)))
                    .map_err(damaged(db.path()))?;
            }
            Ok(samples)
        })
    }

    fn sealed_samples(&self, head: u64, shard: u8, first_day: Day) -> Result<Vec<(Sample, Tier)>, StoreError> {
        let (number, mut samples) = (head.to_be_bytes(), Vec::new());
        let paths = [Tier::Samples.paths(&self.path)?, Tier::Rollups.paths(&self.path)?].concat();
        let days: BTreeSet<Day> = paths.iter().filter_map(|path| tier::first_day(path)).collect();
        for &day in days.range(first_day..) {
            let tier = if Tier::Samples.path(&self.path, day).exists() { Tier::Samples } else { Tier::Rollups };
            let Some(db) = self.db_cache.open_existing(&tier.path(&self.path, day))? else { continue };
            let first_head = db.scan(&day.key(MARKS, &[]), &[]).next().transpose()?;
            if first_head.is_some_and(|(first, _)| first[..] > head.saturating_add(MOST_HEADS_LATE).to_be_bytes()[..]) {
                break;
            }
            for entry in db.scan(&day.key(TABLES, &[&number[..], &[shard]].concat()), &[]) {
                table::unpack(&entry?.1, |_| true, |sample| samples.push((sample, tier)))
                    .map_err(damaged(db.path()))?;
            }
        }
        Ok(samples)
    }

    pub fn save_follower(&self, name: &str, progress: &impl Serialize) -> Result<(), StoreError> {
        let folder = self.path.join(FOLLOWERS);
        std::fs::create_dir_all(&folder).map_err(at(&folder))?;
        checkpoint::write_checked(&folder.join(name), progress)
    }

    pub fn load_follower<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>, StoreError> {
        checkpoint::read_checked(&self.path.join(FOLLOWERS).join(name), "")
    }
}
