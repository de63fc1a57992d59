//! The state directory. `docs/formats.md` specifies it.
//!
//! All that is new goes into the *head*, one sled Db that is begun afresh at each start and every
//! hour, with a copy of the whole state. A finished head is *sealed*: its samples and events are
//! copied into the tiers of the archive, and then it is deleted.

mod archive;
pub mod backup;
mod checkpoint;
mod db;
mod db_cache;
mod events;
mod folder;
mod gauge_table;
mod gauges;
mod head;
mod head_contents;
mod journal;
mod position;
mod read;
mod replay;
mod retention;
mod seal;
mod seal_tagged;
pub mod table;
#[cfg(test)]
mod tests;
mod tier;
mod verify;

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::Ordering;

pub use archive::{Archive, Retention};
use archive::{has_room, lock};
pub use backup::restore;
pub use events::EventQuery;
use folder::Folder;
use ibscope_core::format::{Commit, Format, Record};
use jiff::Timestamp;
pub use position::Position;
pub use read::{Grain, SampleQuery, Window};
pub use replay::CommitRange;
pub use retention::TierUse;
pub use tier::{DAY_MILLISECONDS, ROLLUP_MILLISECONDS, Tier};
pub use verify::{Verdict, verify_backup};

#[derive(Debug, thiserror::Error)]
pub enum StoreError {
    #[error("{} was written by a newer ibscope (store version {version}), and was left untouched; upgrade ibscope", path.display())]
    Newer { path: PathBuf, version: u32 },
    #[error("another ibscope is using {}; stop it, or choose another --state-dir", .0.display())]
    InUse(PathBuf),
    #[error("there is no store in {}; name it with --state-dir", .0.display())]
    Missing(PathBuf),
    #[error("{} holds a store already; move that away, or choose another --state-dir", .0.display())]
    NotEmpty(PathBuf),
    #[error("{} is not a backup from `ibscope store backup`; unpack it if it is compressed", .0.display())]
    NoBackup(PathBuf),
    #[error("{} is damaged: {cause}", path.display())]
    Damaged { path: PathBuf, cause: String },
    #[error("{} was deleted while it was in use", .0.display())]
    Deleted(PathBuf),
    #[error("{} was replaced while it was in use; restart ibscope to use what is there now", .0.display())]
    Replaced(PathBuf),
    #[error("cannot use {}: {cause}", path.display())]
    Io { path: PathBuf, cause: io::Error },
}

/// For `map_err`: names the file or folder of a failure.
fn at(path: &Path) -> impl Fn(io::Error) -> StoreError {
    move |cause| StoreError::Io { path: path.to_owned(), cause }
}

fn damaged<E: ToString>(path: &Path) -> impl Fn(E) -> StoreError {
    move |cause| StoreError::Damaged { path: path.to_owned(), cause: cause.to_string() }
}

pub struct Store {
    folder: Folder,
    archive: Arc<Archive>,
    position: Position,
    /// Kept open between commits, and dropped after a failure, which poisons it.
    db: Option<Arc<db::Db>>,
    /// The last commit found its files gone.
    was_deleted: bool,
}

impl Store {
    /// Opens or creates the store, and returns the records that it holds.
    pub fn open(path: &Path, retention: Retention) -> Result<(Self, Vec<Record>), StoreError> {
        let path = &std::path::absolute(path).map_err(at(path))?;
        let mut folder = Folder::open(path)?;
        // sled writes even to open, so a disk that filled while we were stopped must make room.
        folder.release_ballast();
        let archive = Arc::new(Archive::new(path, retention));
        head::tidy(path)?;
        let newest = archive.with_quarantine(|| {
            let Some(&number) = head::ready(path)?.last() else { return Ok(None) };
            let head = head::path(path, number);
            let (v1, tagged) = match archive.db_cache.open(&head).and_then(|db| head::state(&db)) {
                Err(error) if !has_room(path) || matches!(error, StoreError::Io { .. }) => {
                    head::state_of_a_copy(&head).map_err(|_| error)?
                }
                state => state?,
            };
            Ok(Some(((number, v1), tagged)))
        })?;
        let (v1, tagged) = newest.unzip();
        let (last_number, mut records) = v1.map_or_else(|| checkpoint::read(path, Format::V1), Ok)?;
        records.extend(match tagged.flatten() {
            Some(tagged) => tagged,
            None => checkpoint::read(path, Format::Tagged)?.1,
        });
        Ok((Self { folder, archive, position: Position::after(last_number), db: None, was_deleted: false }, records))
    }

    pub fn open_existing(path: &Path, retention: Retention) -> Result<Self, StoreError> {
        if Folder::exists(path) {
            Ok(Self::open(path, retention)?.0)
        } else {
            Err(StoreError::Missing(path.to_owned()))
        }
    }

    /// Call it after the last commit and the last seal, so that a rollback to 0.1.0 would lose nothing.
    /// It waits for no backup.
    pub fn prepare_for_rollback(&self) -> Result<(), StoreError> {
        self.archive.copy_tagged_of_all()
    }

    /// Whether the last aggregator stored all that it had. Call it once, before anything is published.
    pub fn take_clean_stop(&self) -> bool {
        self.folder.take_clean_stop()
    }

    /// Call it when all has been stored.
    pub fn note_clean_stop(&self) -> Result<(), StoreError> {
        self.folder.note_clean_stop()
    }

    /// Fails while the files are gone. The second time it makes them afresh, and the commit after that must be whole.
    fn check_in_place(&mut self) -> Result<(), StoreError> {
        let path = self.folder.path().to_owned();
        let is_deleted = !Folder::exists(&path) || self.db.as_ref().is_some_and(|db| !db.is_at_its_path());
        if Folder::exists(&path) && !self.folder.is_in_place() && path.join("lock").exists() {
            return Err(StoreError::Replaced(path));
        } else if !is_deleted {
            return Ok(());
        }
        // Not at once, or it would make a deletion that is still under way fail.
        if std::mem::replace(&mut self.was_deleted, true) {
            self.folder.reopen()?;
            self.archive.note_deletion()?;
            self.db = None;
            self.position.end_head();
            self.was_deleted = false;
        }
        Err(StoreError::Deleted(path))
    }

    pub fn archive(&self) -> Arc<Archive> {
        self.archive.clone()
    }

    pub fn position(&self) -> Position {
        self.position
    }

    /// Stores the commit, and syncs it.
    ///
    /// After a failure the next commit must hold all that this one did. Returns whether a head
    /// was finished, and wants sealing.
    pub fn commit(&mut self, now: Timestamp, commit: &Commit) -> Result<bool, StoreError> {
        self.check_in_place()?;
        self.folder.reserve_ballast()?;
        let _between_backups = lock(&self.archive.committing);
        let mut head = self.position.head_at(now);
        let path = head::path(self.folder.path(), head.number);
        let open = self.db.take().filter(|db| db.path() == path);
        let written = open.map_or_else(|| self.archive.db_cache.open(&path), Ok).and_then(|db| {
            head.write(&db, commit, now)?;
            lock(&self.archive.running).add(head.number, &commit.samples);
            Ok(db)
        });
        self.position.advance(head, written.is_ok().then_some(commit.samples.len()));
        match written {
            Ok(db) => {
                self.db = Some(db);
                if self.archive.is_running_head_damaged.swap(false, Ordering::Relaxed) {
                    self.position.end_head();
                }
                Ok(head.is_new())
            }
            Err(error) => {
                self.archive.db_cache.discard(&path);
                self.folder.release_ballast();
                Err(error)
            }
        }
    }
}
