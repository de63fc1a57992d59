//! The state directory. `docs/formats.md` specifies it.
//!
//! All that is new goes into the *head*, one sled Db that is started afresh every hour with a
//! copy of the whole state. A finished head is *sealed*: its samples and events are copied into
//! the archive, which can be done again with the same result, and then it is deleted.

mod archive;
mod chunk;
mod db;
mod folder;
mod head;
mod shelf;
#[cfg(test)]
mod tests;

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub use archive::{Archive, EventQuery, Retention};
use folder::Folder;
use head::Head;
use ibscope_common::codec::{self, DecodeError};
use jiff::Timestamp;
use serde::de::DeserializeOwned;

use crate::event::Event;
use crate::sample::Sample;

#[derive(Debug, thiserror::Error)]
pub enum StoreError {
    #[error("{} was written by a newer ibscope (store version {version}), and was left untouched; upgrade ibscope", path.display())]
    Newer { path: PathBuf, version: u32 },
    #[error("another ibscope is using {}; stop it, or choose another --state-dir", .0.display())]
    InUse(PathBuf),
    #[error("{} is damaged: {cause}", path.display())]
    Damaged { path: PathBuf, cause: String },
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

pub fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, DecodeError> {
    codec::decode::<T, { 1 << 30 }>(bytes)
}

/// A piece of the monitor's state. Without a value it is deleted.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Record {
    pub key: Vec<u8>,
    pub value: Option<Vec<u8>>,
}

/// What is stored in one step: all of it, or none.
pub struct Commit<'a> {
    pub records: Vec<Record>,
    pub samples: &'a [Sample],
    pub events: &'a [Event],
}

pub struct Store {
    folder: Folder,
    archive: Arc<Archive>,
    /// `None` before the first commit.
    head: Option<Head>,
    /// Kept open between commits, and dropped after a failure, which poisons it.
    db: Option<Arc<db::Db>>,
    /// The last commit failed, so it may or may not be in the head.
    in_doubt: bool,
}

impl Store {
    /// Opens or creates the store, and returns the records that it holds.
    pub fn open(path: &Path, retention: Retention) -> Result<(Self, Vec<Record>), StoreError> {
        let mut folder = Folder::open(path)?;
        // sled writes even to open, so a disk that filled while we were stopped must make room.
        folder.release_ballast();
        let archive = Arc::new(Archive::new(path, retention));
        let mut store = Self { folder, archive, head: None, db: None, in_doubt: false };
        let mut records = Vec::new();
        if let Some(number) = head::tidy(path)? {
            let db = store.archive.shelf.open(&head::path(path, number))?;
            store.head = Some(Head::resume(number, &db)?);
            records = head::records(&db)?;
            store.db = Some(db);
        }
        Ok((store, records))
    }

    pub fn archive(&self) -> Arc<Archive> {
        self.archive.clone()
    }

    /// Stores what `gather` gives, and syncs it. `gather(true)` must give the whole state.
    ///
    /// After a failure the next commit must hold all that this one did. Returns whether a head
    /// was finished, and wants sealing.
    pub fn commit<'a>(&mut self, now: Timestamp, gather: impl FnOnce(bool) -> Commit<'a>) -> Result<bool, StoreError> {
        self.folder.reserve_ballast()?;
        // A commit that is in doubt is written again in the same place, so that it is there once.
        let going_on = self.head.filter(|head| head.covers(now) || self.in_doubt);
        let mut head = going_on.unwrap_or_else(|| Head::after(self.head, now));
        let path = head::path(self.folder.path(), head.number);
        let open = self.db.take().filter(|_| going_on.is_some());
        let written = open.map_or_else(|| self.archive.shelf.open(&path), Ok).and_then(|db| {
            head.write(&db, &gather(head.is_empty()))?;
            Ok(db)
        });
        self.in_doubt = written.is_err();
        self.head = Some(head);
        match written {
            Ok(db) => {
                self.db = Some(db);
                Ok(head.is_new())
            }
            Err(error) => {
                self.archive.shelf.close(&path);
                self.folder.release_ballast();
                Err(error)
            }
        }
    }
}
