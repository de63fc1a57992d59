//! The top of the state directory: its version, its lock, and room held back for a full disk.

use std::fs::{File, TryLockError};
use std::io::{Read, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::{fs, io};

use super::{StoreError, at, damaged};

pub const VERSION: u32 = 1;
const VERSION_PREFIX: &str = "ibscope store ";
const BALLAST_BYTES: u64 = 8 << 20;
const STOPPED: &str = "stopped";

pub struct Folder {
    path: PathBuf,
    has_ballast: bool,
    /// Held for as long as the store is open.
    lock: File,
}

impl Folder {
    pub fn open(path: &Path) -> Result<Self, StoreError> {
        Self::open_as(path, VERSION)
    }

    /// An older store is marked as being of version `own`, so that older programs refuse it from then on.
    pub fn open_as(path: &Path, own: u32) -> Result<Self, StoreError> {
        let version_file = path.join("VERSION");
        let is_older = match fs::read_to_string(&version_file) {
            Ok(text) => match text.trim().strip_prefix(VERSION_PREFIX).and_then(|number| number.parse().ok()) {
                Some(version @ 1..) if version <= own => version < own,
                Some(version) => return Err(StoreError::Newer { path: path.to_owned(), version }),
                None => return Err(damaged(&version_file)(format!("it should read \"{VERSION_PREFIX}{own}\""))),
            },
            Err(error) if error.kind() == io::ErrorKind::NotFound => true,
            Err(error) => return Err(at(&version_file)(error)),
        };
        fs::create_dir_all(path).map_err(at(path))?;
        let lock = File::create(path.join("lock")).map_err(at(path))?;
        lock.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => StoreError::InUse(path.to_owned()),
            TryLockError::Error(error) => at(path)(error),
        })?;
        if is_older {
            write_durably(&version_file, format!("{VERSION_PREFIX}{own}\n").as_bytes())?;
        }
        Ok(Self { path: path.to_owned(), has_ballast: false, lock })
    }

    pub fn exists(path: &Path) -> bool {
        path.join("VERSION").exists()
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Makes again what has been deleted.
    pub fn reopen(&mut self) -> Result<(), StoreError> {
        let _ = self.lock.unlock();
        *self = Self::open(&self.path)?;
        Ok(())
    }

    /// Whether the folder at its path is still the one that was opened.
    pub fn is_in_place(&self) -> bool {
        is_same_file(&self.lock, &self.path.join("lock"))
    }

    /// Whether the last aggregator stored all that it had. It says so only once.
    pub fn take_clean_stop(&self) -> bool {
        fs::remove_file(self.path.join(STOPPED)).is_ok() && sync_folder(&self.path).is_ok()
    }

    pub fn note_clean_stop(&self) -> Result<(), StoreError> {
        fs::write(self.path.join(STOPPED), b"").map_err(at(&self.path))
    }

    /// Succeeds only if as much again is free beside the ballast, so that writing can go on.
    pub fn reserve_ballast(&mut self) -> Result<(), StoreError> {
        if self.has_ballast {
            return Ok(());
        }
        let written = File::create(self.path.join("ballast")).and_then(|mut file| {
            io::copy(&mut io::repeat(0).take(2 * BALLAST_BYTES), &mut file)?;
            file.set_len(BALLAST_BYTES)
        });
        self.has_ballast = written.is_ok();
        written.map_err(at(&self.path)).inspect_err(|_| self.release_ballast())
    }

    pub fn release_ballast(&mut self) {
        let _ = fs::remove_file(self.path.join("ballast"));
        self.has_ballast = false;
    }
}

/// The file is there whole, or not at all, even after a power cut.
pub fn write_durably(path: &Path, contents: &[u8]) -> Result<(), StoreError> {
    let draft = path.with_extension("draft");
    let written = File::create(&draft).and_then(|mut file| {
        file.write_all(contents)?;
        file.sync_all()?;
        fs::rename(&draft, path)
    });
    written.map_err(at(path))?;
    path.parent().map_or(Ok(()), sync_folder)
}

pub fn sync_folder(path: &Path) -> Result<(), StoreError> {
    File::open(path).and_then(|folder| folder.sync_all()).map_err(at(path))
}

/// The names in a folder, in order. A folder that is not there yet has none.
pub fn list(path: &Path) -> Result<Vec<String>, StoreError> {
    let entries = match fs::read_dir(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
        entries => entries.map_err(at(path))?,
    };
    let mut names: Vec<String> = entries.filter_map(|entry| entry.ok()?.file_name().into_string().ok()).collect();
    names.sort_unstable();
    Ok(names)
}

pub fn is_same_file(open: &File, path: &Path) -> bool {
    let identity = |facts: io::Result<fs::Metadata>| facts.ok().map(|facts| (facts.dev(), facts.ino()));
    identity(open.metadata()) == identity(fs::metadata(path))
}
