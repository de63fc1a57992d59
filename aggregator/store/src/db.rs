//! One sled Db, with the guards that sled 0.34 needs in order to be durable.

use std::fs;
use std::fs::File;
use std::io::{ErrorKind, Write};
use std::ops::{Bound, Deref};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use ibscope_common::codec;
use ibscope_core::format::decode;

use super::folder::{is_same_file, list, sync_folder, write_durably};
use super::{StoreError, at, damaged};
use crate::head_contents::RecordSums;

/// Above about 7 KB sled makes blob files, which it never syncs and which hang on a full disk.
/// So every value is cut into pages.
const PAGE_BYTES: usize = 6_000;
const CACHE_BYTES: u64 = 8 << 20;
/// A file with a key that the Db must have, and the time of its earliest value. sled takes damage
/// for a torn write, and would open with less or nothing in it.
pub const WITNESS: &str = "witness";
/// The same for a head's last commit: a CRC-32 and a key. It is written after that is durable, and is
/// itself never synced, so it may lag but cannot be ahead.
pub const LATEST: &str = "latest";
/// sled's threads hold the lock of a Db for a moment after it is dropped.
const LOCK_TRIES: u32 = 200;
const LOCK_PAUSE: Duration = Duration::from_millis(10);

/// sled reuses a segment of 512 KiB once the new copies of its pages are written, though they are
/// not yet durable. A power cut could then take old values, so syncs come well within a segment.
const SYNC_EVERY_BYTES: usize = 128 << 10;

pub struct Db {
    /// Of a head that is being written. `None` until its first commit since it was opened.
    pub record_sums: Mutex<Option<RecordSums>>,
    sled: Handle,
    unsynced_bytes: AtomicUsize,
    /// sled's own flush only calls `sync_file_range`, which a power cut undoes.
    file: File,
    path: PathBuf,
}

/// Empty only while it is dropped.
struct Handle(Option<sled::Db>);

impl Deref for Handle {
    type Target = sled::Db;

    fn deref(&self) -> &sled::Db {
        self.0.as_ref().expect("only drop takes it")
    }
}

impl Drop for Handle {
    /// sled panics if its last sync fails, as on a file system that has shut down.
    fn drop(&mut self) {
        let _ = catch_unwind(AssertUnwindSafe(|| self.0 = None));
    }
}

#[derive(Default)]
pub struct Batch {
    changes: sled::Batch,
    bytes: usize,
}

fn page_key(key: &[u8], page: u16) -> Vec<u8> {
    [key, &page.to_be_bytes()].concat()
}

/// The first page starts with the number of pages, so pages left by a longer value are ignored.
fn pages<'a>(key: &'a [u8], value: &'a [u8]) -> impl Iterator<Item = (Vec<u8>, sled::IVec)> + 'a {
    let count = value.len().div_ceil(PAGE_BYTES).max(1) as u16;
    (0..count).map(move |page| {
        let bytes = value.chunks(PAGE_BYTES).nth(page.into()).unwrap_or_default();
        (page_key(key, page), if page == 0 { [&count.to_be_bytes(), bytes].concat().into() } else { bytes.into() })
    })
}

/// In milliseconds since 1970, without opening the Db.
pub fn earliest(path: &Path) -> Option<i64> {
    Some(decode::<(Vec<u8>, i64)>(&fs::read(path.join(WITNESS)).ok()?).ok()?.1)
}

impl Batch {
    pub fn put(&mut self, key: &[u8], value: &[u8]) {
        for (key, page) in pages(key, value) {
            self.changes.insert(key, page);
        }
        self.bytes += key.len() + value.len();
    }

    pub fn remove(&mut self, key: &[u8]) {
        self.changes.remove(page_key(key, 0));
    }
}

impl Db {
    /// The caller must hold the store's lock.
    pub fn open(path: &Path) -> Result<Self, StoreError> {
        // A kill or a full disk while opening leaves these behind, and sled then reports corruption.
        let is_new = !path.join("db").exists();
        for name in list(path)?.iter().filter(|name| name.ends_with(".generating") || (is_new && *name == "conf")) {
            fs::remove_file(path.join(name)).map_err(at(path))?;
        }
        let config =
            sled::Config::new().path(path).cache_capacity(CACHE_BYTES).flush_every_ms(None).mode(sled::Mode::LowSpace);
        let mut tries = 0;
        let sled = loop {
            let opened = catch_unwind(AssertUnwindSafe(|| config.open()));
            match opened.map_err(|_| damaged(path)("sled cannot make sense of it"))? {
                Err(error) if tries < LOCK_TRIES && error.to_string().contains("could not acquire lock") => tries += 1,
                opened => break Handle(Some(opened.map_err(|error| explain(path, error))?)),
            }
            std::thread::sleep(LOCK_PAUSE);
        };
        // Opening writes a snapshot and deletes the one before, and sled syncs neither step.
        for name in list(path)?.iter().filter(|name| name.starts_with("snap.") || *name == "conf") {
            File::open(path.join(name)).and_then(|file| file.sync_all()).map_err(at(path))?;
        }
        path.ancestors().take(if is_new { 3 } else { 1 }).try_for_each(sync_folder)?;
        let file = File::open(path.join("db")).map_err(at(path))?;
        let db = Self { record_sums: Mutex::default(), sled, unsynced_bytes: 0.into(), file, path: path.to_owned() };
        let witness = db.witness()?;
        let witnessed =
            (!witness.is_empty()).then(|| decode::<(Vec<u8>, i64)>(&witness)).transpose().map_err(damaged(path))?;
        for key in witnessed.map(|(key, _)| key).into_iter().chain(db.latest()) {
            if db.get(&key)?.is_none() {
                return Err(damaged(path)("what was last written to it is gone"));
            }
        }
        Ok(db)
    }

    fn latest(&self) -> Option<Vec<u8>> {
        let bytes = fs::read(self.path.join(LATEST)).ok()?;
        let (sum, key) = bytes.split_first_chunk()?;
        (!key.is_empty() && crc32fast::hash(key).to_be_bytes() == *sum).then(|| key.to_vec())
    }

    /// `key` must have been synced, and be as long as the one before.
    pub fn write_latest(&self, key: &[u8]) -> Result<(), StoreError> {
        let file = File::options().write(true).create(true).truncate(false).open(self.path.join(LATEST));
        file.and_then(|mut file| file.write_all(&[&crc32fast::hash(key).to_be_bytes(), key].concat()))
            .map_err(at(&self.path))
    }

    /// Writes to a file that has been deleted succeed, and are lost.
    pub fn is_at_its_path(&self) -> bool {
        is_same_file(&self.file, &self.path.join("db"))
    }

    /// Empty if there is none.
    pub fn witness(&self) -> Result<Vec<u8>, StoreError> {
        let path = self.path.join(WITNESS);
        if path.exists() { fs::read(&path).map_err(at(&path)) } else { Ok(Vec::new()) }
    }

    /// `key` must have been synced.
    pub fn write_witness(&self, key: Vec<u8>, time: i64) -> Result<(), StoreError> {
        let earliest = earliest(&self.path).map_or(time, |earlier| earlier.min(time));
        write_durably(&self.path.join(WITNESS), &codec::encode(&(key, earliest)))
    }

    pub fn get(&self, key: &[u8]) -> Result<Option<Vec<u8>>, StoreError> {
        let first = self.sled.get(page_key(key, 0)).map_err(|error| explain(&self.path, error))?;
        first.filter(|first| !first.is_empty()).map(|first| self.join_pages(key, &first)).transpose()
    }

    /// For values in the order of their keys, which are written again if this is cut short.
    ///
    /// sled rewrites a leaf when it splits, so new values would be written three times and leave
    /// the file 40% empty. The keys therefore go in first, with nothing.
    pub fn put_all(&self, values: &[(Vec<u8>, Vec<u8>)]) -> Result<(), StoreError> {
        let all: Vec<_> = values.iter().flat_map(|(key, value)| pages(key, value)).collect();
        for (key, _) in &all {
            self.wrote(key.len(), self.sled.compare_and_swap(key, None::<&[u8]>, Some(&[][..])))?;
        }
        // A value's first page goes last, so that none is seen in part.
        all.iter().rev().try_for_each(|(key, page)| self.wrote(page.len(), self.sled.insert(key, page)))
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Applies all of the batch or none of it.
    pub fn apply(&self, batch: Batch) -> Result<(), StoreError> {
        self.wrote(batch.bytes, self.sled.apply_batch(batch.changes))
    }

    fn wrote<T>(&self, bytes: usize, result: sled::Result<T>) -> Result<(), StoreError> {
        result.map_err(|error| explain(&self.path, error))?;
        let unsynced = self.unsynced_bytes.fetch_add(bytes, Ordering::Relaxed) + bytes;
        if unsynced < SYNC_EVERY_BYTES { Ok(()) } else { self.sync() }
    }

    /// Returns once all that was applied would survive a power cut.
    pub fn sync(&self) -> Result<(), StoreError> {
        self.unsynced_bytes.store(0, Ordering::Relaxed);
        self.sled.flush().map_err(|error| explain(&self.path, error))?;
        self.file.sync_data().map_err(at(&self.path))
    }

    /// The values whose keys start with `prefix` and are not before `prefix` + `from`, each with
    /// the rest of its key.
    pub fn scan(
        &self,
        prefix: &[u8],
        from: &[u8],
    ) -> impl DoubleEndedIterator<Item = Result<(Vec<u8>, Vec<u8>), StoreError>> + use<'_> {
        let end =
            prefix.iter().rposition(|&byte| byte < u8::MAX).map(|last| [&prefix[..last], &[prefix[last] + 1]].concat());
        let range = (Bound::Included([prefix, from].concat()), end.map_or(Bound::Unbounded, Bound::Excluded));
        let skip = prefix.len();
        self.sled.range(range).filter_map(move |entry| match entry {
            Ok((key, first)) => {
                let key = key.strip_suffix(&[0, 0]).filter(|_| !first.is_empty())?;
                Some(self.join_pages(key, &first).map(|value| (key.get(skip..).unwrap_or_default().to_vec(), value)))
            }
            Err(error) => Some(Err(explain(&self.path, error))),
        })
    }

    fn join_pages(&self, key: &[u8], first: &[u8]) -> Result<Vec<u8>, StoreError> {
        let missing = || damaged(&self.path)("a page of a value is missing");
        let (pages, first) = first.split_first_chunk().ok_or_else(missing)?;
        let mut value = first.to_vec();
        for page in 1..u16::from_be_bytes(*pages) {
            let bytes = self.sled.get(page_key(key, page)).map_err(|error| explain(&self.path, error))?;
            value.extend_from_slice(&bytes.ok_or_else(missing)?);
        }
        Ok(value)
    }
}

fn explain(path: &Path, error: sled::Error) -> StoreError {
    match error {
        sled::Error::Io(error) if !matches!(error.kind(), ErrorKind::UnexpectedEof | ErrorKind::InvalidData) => {
            at(path)(error)
        }
        other => damaged(path)(other),
    }
}

/// Copies a Db's files as they are on disk. Nothing may write to it meanwhile.
pub fn copy_files(from: &Path, to: &Path) -> Result<(), StoreError> {
    fs::create_dir_all(to).map_err(at(to))?;
    for name in list(from)?.iter().filter(|name| from.join(name).is_file()) {
        fs::copy(from.join(name), to.join(name)).map_err(at(to))?;
    }
    Ok(())
}
