//! What the writer, the sealer and the queries share: the open Dbs, and what to do about a damaged one.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use super::db::{Db, copy_files};
use super::db_cache::DbCache;
use super::folder::list;
use super::head::Running;
use super::{StoreError, at, head};

pub const DAMAGED: &str = "damaged";
/// The extension of an empty file that stands for a Db which was removed early. Late samples must
/// not start that Db again, since it would be taken for the whole day.
pub const GONE: &str = "gone";

#[derive(Clone, Copy, Debug)]
pub struct Retention {
    pub samples: Duration,
    pub rollups: Duration,
    /// Also of errors and summaries.
    pub events: Duration,
    pub max_bytes: Option<u64>,
}

impl Retention {
    /// How long anything may stay. Only whole Dbs are deleted, and one holds up to a month.
    pub fn longest(self) -> Duration {
        const MONTH: Duration = Duration::from_secs(31 * 86_400);
        self.samples.max(self.rollups).max(self.events).saturating_add(MONTH)
    }
}

pub struct Archive {
    pub(super) path: PathBuf,
    pub(super) retention: Retention,
    pub(super) db_cache: DbCache,
    pub(super) running: Mutex<Running>,
    /// Held during a commit.
    pub(super) committing: Mutex<()>,
    /// Held while sealing and deleting, and by whoever needs neither to happen.
    pub(super) maintaining: Mutex<()>,
    /// Held while the tagged data of a head is copied out of it.
    pub(super) copying_tagged: Mutex<()>,
    /// The head that is being written is to be ended, while its state can still be written afresh.
    pub(super) is_running_head_damaged: AtomicBool,
}

pub(super) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// sled may call a Db corrupt that it only has no room to open.
pub(super) fn has_room(path: &Path) -> bool {
    ibscope_common::free_bytes(path).is_ok_and(|free| free > 2 << 20)
}

impl Archive {
    pub(super) fn new(path: &Path, retention: Retention) -> Self {
        let (db_cache, running, committing, maintaining, copying_tagged, is_running_head_damaged) = Default::default();
        Self {
            path: path.to_owned(),
            retention,
            db_cache,
            running,
            committing,
            maintaining,
            copying_tagged,
            is_running_head_damaged,
        }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// A query takes them first and keeps them open: one that is sealed meanwhile is then still seen.
    pub(super) fn heads(&self) -> Result<BTreeMap<u64, Arc<Db>>, StoreError> {
        let mut heads = BTreeMap::new();
        for number in head::ready(&self.path)? {
            heads.extend(self.db_cache.open_existing(&head::path(&self.path, number))?.map(|db| (number, db)));
        }
        Ok(heads)
    }

    /// Does `work` again without each Db that it finds damaged.
    pub fn with_quarantine<T>(&self, mut work: impl FnMut() -> Result<T, StoreError>) -> Result<T, StoreError> {
        loop {
            match work() {
                Err(StoreError::Damaged { path, cause }) if self.may_quarantine(&path) => {
                    self.quarantine(&path, &cause)?
                }
                Err(error @ StoreError::Damaged { .. }) => {
                    let is_running = matches!(&error, StoreError::Damaged { path, .. } if self.is_running_head(path));
                    self.is_running_head_damaged.fetch_or(is_running, Ordering::Relaxed);
                    return Err(error);
                }
                result => return result,
            }
        }
    }

    fn may_quarantine(&self, path: &Path) -> bool {
        has_room(path) && path.is_dir() && !self.is_running_head(path)
    }

    fn is_running_head(&self, path: &Path) -> bool {
        path == head::path(&self.path, lock(&self.running).head)
    }

    /// A free name in the folder of what is damaged.
    fn place_aside(&self, path: &Path) -> Result<PathBuf, StoreError> {
        let name = path.strip_prefix(&self.path).unwrap_or(path).to_string_lossy().replace('/', "-");
        let folder = self.path.join(DAMAGED);
        let mut place = folder.join(&name);
        while place.exists() {
            place.as_mut_os_string().push("+");
        }
        fs::create_dir_all(&folder).map_err(at(&folder))?;
        Ok(place)
    }

    /// Drops the handles of files that are gone, and leaves word of the loss until an operator removes it.
    pub(super) fn note_deletion(&self) -> Result<(), StoreError> {
        self.db_cache.discard_deleted();
        let place = self.place_aside(&self.path.join("deleted-while-in-use"))?;
        fs::create_dir(&place).map_err(at(&place))
    }

    /// The head that is being written is read from memory, so only a copy shows what is on disk.
    pub(super) fn check_running_head(&self) -> Result<(), StoreError> {
        let _not_sealed = lock(&self.maintaining);
        let (head, copy) = (head::path(&self.path, lock(&self.running).head), self.path.join("verifying"));
        let _ = fs::remove_dir_all(&copy);
        if !head.exists() {
            return Ok(());
        }
        let between_commits = lock(&self.committing);
        let copied = copy_files(&head, &copy);
        drop(between_commits);
        let read = copied.and_then(|()| Db::open(&copy)?.scan(&[], &[]).try_for_each(|entry| entry.map(drop)));
        let checked = match read {
            Err(StoreError::Damaged { cause, .. }) if has_room(&copy) => {
                let place = self.place_aside(&head)?;
                tracing::error!("{} is damaged ({cause}), and was copied to {}", head.display(), place.display());
                self.is_running_head_damaged.store(true, Ordering::Relaxed);
                fs::rename(&copy, &place).map_err(at(&place))
            }
            other => other,
        };
        let _ = fs::remove_dir_all(&copy);
        checked
    }

    pub(super) fn quarantine(&self, path: &Path, cause: &str) -> Result<(), StoreError> {
        let place = self.place_aside(path)?;
        self.leave_tombstone(path)?;
        self.db_cache.move_away(path, &place)?;
        tracing::error!("{} is damaged ({cause}), and was moved to {}", path.display(), place.display());
        Ok(())
    }

    /// Only for a day that has a coarser tier to fall back on.
    pub(super) fn leave_tombstone(&self, path: &Path) -> Result<(), StoreError> {
        if [super::Tier::Samples, super::Tier::Rollups]
            .iter()
            .any(|tier| path.starts_with(self.path.join(tier.folder())))
        {
            fs::write(path.with_extension(GONE), b"").map_err(at(path))?;
        }
        Ok(())
    }

    /// What has been set aside, until an operator removes it.
    pub fn damaged(&self) -> Vec<PathBuf> {
        let folder = self.path.join(DAMAGED);
        list(&folder).unwrap_or_default().into_iter().map(|name| folder.join(name)).collect()
    }
}
