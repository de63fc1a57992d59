//! One sled Db, with the guards that sled 0.34 needs in order to be durable.

use std::fs::{self, File};
use std::ops::Bound;
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::folder::{list, sync_folder};
use super::{StoreError, at, damaged};

/// Above about 7 KB sled makes blob files, which it never syncs and which hang on a full disk.
/// So every value is cut into pages.
const PAGE_BYTES: usize = 6_000;
const CACHE_BYTES: u64 = 32 << 20;
/// sled's threads hold the lock of a Db for a moment after it is dropped.
const LOCK_TRIES: u32 = 200;
const LOCK_PAUSE: Duration = Duration::from_millis(10);

pub struct Db {
    sled: sled::Db,
    /// sled's own flush only calls `sync_file_range`, which a power cut undoes.
    file: File,
    path: PathBuf,
}

#[derive(Default)]
pub struct Batch(sled::Batch);

fn page_key(key: &[u8], page: u16) -> Vec<u8> {
    [key, &page.to_be_bytes()].concat()
}

impl Batch {
    /// The first page starts with the number of pages, so pages left by a longer value are ignored.
    pub fn put(&mut self, key: &[u8], value: &[u8]) {
        let pages = value.len().div_ceil(PAGE_BYTES).max(1) as u16;
        let (first, rest) = value.split_at(value.len().min(PAGE_BYTES));
        self.0.insert(page_key(key, 0), [&pages.to_be_bytes(), first].concat());
        for (page, bytes) in (1..pages).zip(rest.chunks(PAGE_BYTES)) {
            self.0.insert(page_key(key, page), bytes);
        }
    }

    pub fn remove(&mut self, key: &[u8]) {
        self.0.remove(page_key(key, 0));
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
            let opened = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| config.open()));
            match opened.map_err(|_| damaged(path)("sled cannot make sense of it"))? {
                Err(error) if tries < LOCK_TRIES && error.to_string().contains("could not acquire lock") => tries += 1,
                opened => break opened.map_err(|error| explain(path, error))?,
            }
            std::thread::sleep(LOCK_PAUSE);
        };
        // Opening writes a snapshot and deletes the one before, and sled syncs neither step.
        for name in list(path)?.iter().filter(|name| name.starts_with("snap.") || *name == "conf") {
            File::open(path.join(name)).and_then(|file| file.sync_all()).map_err(at(path))?;
        }
        path.ancestors().take(if is_new { 3 } else { 1 }).try_for_each(sync_folder)?;
        Ok(Self { sled, file: File::open(path.join("db")).map_err(at(path))?, path: path.to_owned() })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Applies all of the batch or none of it.
    pub fn apply(&self, batch: Batch) -> Result<(), StoreError> {
        self.sled.apply_batch(batch.0).map_err(|error| explain(&self.path, error))
    }

    /// Returns once all that was applied would survive a power cut.
    pub fn sync(&self) -> Result<(), StoreError> {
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
                let key = key.strip_suffix(&[0, 0])?;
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
        sled::Error::Io(error) => at(path)(error),
        other => damaged(path)(other),
    }
}
