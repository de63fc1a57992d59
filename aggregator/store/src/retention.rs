//! What the store holds, and deleting what is too old or too much.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::archive::GONE;
use super::folder::{list, write_durably};
use super::tier::{Day, Tier};
use super::{Archive, StoreError, at, db, head, tier};

/// A file with the default cap. It only ever rises, or a disk that something else fills would cost
/// the history.
const CAP: &str = "cap";
/// No agent replays anything older.
const TOMBSTONE_DAYS: u32 = 62;

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct TierUse {
    pub tier: Tier,
    pub bytes: u64,
    /// How far back it reaches.
    pub since: Option<Timestamp>,
}

/// What the files take up, which for sled's is less than their length.
fn bytes_under(path: &Path) -> u64 {
    let inside = fs::read_dir(path).into_iter().flatten().flatten().filter_map(|entry| {
        let facts = entry.metadata().ok()?;
        Some(if facts.is_dir() { bytes_under(&entry.path()) } else { facts.blocks() * 512 })
    });
    inside.sum()
}

impl Archive {
    /// What has been set aside does not count: deleting sound history would not make up for it.
    pub fn bytes(&self) -> u64 {
        bytes_under(&self.path).saturating_sub(bytes_under(&self.path.join(super::archive::DAMAGED)))
    }

    pub fn max_bytes(&self) -> Option<u64> {
        self.retention.max_bytes.or_else(|| fs::read_to_string(self.path.join(CAP)).ok()?.trim().parse().ok())
    }

    /// Until they are sealed, the heads stand in for every tier.
    pub fn reach(&self, tier: Tier) -> Option<Timestamp> {
        let sealed = tier.paths(&self.path).ok()?.iter().find_map(|path| db::earliest(path));
        let heads = head::ready(&self.path)
            .ok()?
            .into_iter()
            .filter_map(|number| db::earliest(&head::path(&self.path, number)));
        Timestamp::from_millisecond(heads.chain(sealed).min()?).ok()
    }

    pub fn tiers(&self) -> Vec<TierUse> {
        let of =
            |tier: Tier| TierUse { tier, bytes: bytes_under(&self.path.join(tier.folder())), since: self.reach(tier) };
        Tier::ALL.map(of).into()
    }

    pub(super) fn trim(&self, now: Timestamp) -> Result<(), StoreError> {
        let now = self.time_of_retention(now)?;
        Tier::ALL.into_iter().try_for_each(|tier| self.delete_old(tier, now))?;
        let mut used = self.bytes();
        let half = ibscope_common::free_bytes(&self.path).map_err(at(&self.path))?.saturating_add(used) / 2;
        if self.retention.max_bytes.is_none() && self.max_bytes().is_none_or(|cap| half > cap + cap / 10) {
            write_durably(&self.path.join(CAP), format!("{half}\n").as_bytes())?;
        }
        let cap = self.max_bytes().unwrap_or(half);
        for path in self.most_expendable()? {
            if used > cap {
                tracing::warn!("deleting {}, because the store is past its cap of {cap} bytes", path.display());
                used = used.saturating_sub(bytes_under(&path));
                self.leave_tombstone(&path)?;
                self.db_cache.delete(&path)?;
            }
        }
        Ok(())
    }

    /// A clock that has jumped ahead must cost no history. So the time counts only once the store has the day
    /// before it, and until then ages are as they were on the last day before that.
    fn time_of_retention(&self, now: Timestamp) -> Result<Timestamp, StoreError> {
        let today = Day::of(now.as_millisecond());
        let names = list(&self.path.join(Tier::Rollups.folder()))?;
        let days = names.iter().filter_map(|name| tier::first_day(&Path::new(name).with_extension("")));
        Ok(match days.filter(|&day| day < today).max() {
            Some(last) if last.0 + 1 == today.0 => now,
            last => last.and_then(|day| Timestamp::from_millisecond(day.start() + 1).ok()).unwrap_or_default(),
        })
    }

    fn delete_old(&self, tier: Tier, now: Timestamp) -> Result<(), StoreError> {
        let keep = match tier {
            Tier::Samples => self.retention.samples,
            Tier::Rollups => self.retention.rollups,
            _ => self.retention.events,
        };
        let first_kept = Day::of(now.as_millisecond().saturating_sub_unsigned(keep.as_millis() as u64));
        let folder = self.path.join(tier.folder());
        for path in list(&folder)?.into_iter().map(|name| folder.join(name)) {
            let is_stale =
                || tier::first_day(&path.with_extension("")).is_some_and(|day| day.0 + TOMBSTONE_DAYS < first_kept.0);
            match path.extension().and_then(|extension| extension.to_str()) {
                Some("deleted") => fs::remove_dir_all(&path).map_err(at(&path))?,
                Some(GONE) if is_stale() => fs::remove_file(&path).map_err(at(&path))?,
                _ => {}
            }
        }
        // As many Dbs stay as the time to keep would fill, so that a long outage does not empty the store.
        let fewest = keep.as_secs().div_ceil(86_400 * if tier.is_daily() { 1 } else { 31 }) as usize;
        let [first_kept, present] = [first_kept, Day::of(now.as_millisecond())].map(|day| tier.path(&self.path, day));
        let paths = tier.paths(&self.path)?;
        for path in paths.iter().rev().filter(|path| **path <= present).skip(fewest).filter(|path| **path < first_kept)
        {
            self.leave_tombstone(path)?;
            self.db_cache.delete(path)?;
        }
        Ok(())
    }

    /// The oldest of the finest first. The newest day goes only after all older days, and the newest month never.
    fn most_expendable(&self) -> Result<Vec<PathBuf>, StoreError> {
        let mut ranked = Vec::new();
        for tier in Tier::ALL {
            let mut paths = tier.paths(&self.path)?;
            ranked.extend(paths.pop().filter(|_| tier.is_daily()).map(|newest| (1, newest)));
            ranked.extend(paths.into_iter().map(|path| (if tier.is_daily() { 0 } else { 2 }, path)));
        }
        ranked.sort_by_key(|(rank, _)| *rank);
        Ok(ranked.into_iter().map(|(_, path)| path).collect())
    }
}
