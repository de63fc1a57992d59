//! A whole store as one stream, taken at one commit. `docs/formats.md` specifies it.

use std::io::{Read, Write};
use std::path::{Path, PathBuf};
use std::{fs, io};

use ibscope_common::codec;
use ibscope_core::format::decode;
use serde::{Deserialize, Serialize};

use super::archive::{GONE, lock};
use super::db::Db;
use super::folder::{Folder, VERSION, list, write_durably};
use super::head::{Head, SAMPLES};
use super::tier::Tier;
use super::{Archive, StoreError, at, damaged, db, folder, head, tier};
use crate::head::GAUGES;

const MAGIC: &[u8] = b"ibscope backup\n";
/// Above the largest value that a Db can hold.
const MAX_ENTRY_BYTES: u32 = 400 << 20;

/// Names are relative to the state directory.
#[derive(Serialize, Deserialize)]
pub enum Entry {
    /// The values that follow are this Db's. It has its witness.
    Db(String, #[serde(with = "serde_bytes")] Vec<u8>),
    Value(#[serde(with = "serde_bytes")] Vec<u8>, #[serde(with = "serde_bytes")] Vec<u8>),
    Tombstone(String),
    End,
}

/// Whether the file starts as a backup does.
pub fn is_backup(file: &Path) -> std::io::Result<bool> {
    let mut start = Vec::new();
    std::fs::File::open(file)?.take(MAGIC.len() as u64).read_to_end(&mut start)?;
    Ok(start == MAGIC)
}

impl Archive {
    /// Commits go on meanwhile, and sealing waits.
    pub(super) fn each_entry(
        &self,
        mut take: impl FnMut(&Path, Entry) -> Result<(), StoreError>,
    ) -> Result<(), StoreError> {
        let _unchanging = lock(&self.maintaining);
        let heads = self.with_quarantine(|| self.heads())?;
        for (&number, db) in &heads {
            take(db.path(), Entry::Db(self.name_of(db.path()), db.witness()?))?;
            // Samples and gauges are only ever added, so only the rest must be read between two commits.
            let (state, head) = {
                let _between_commits = lock(&self.committing);
                (head::all_but_readings(db)?, Head::resume(number, db)?)
            };
            state.into_iter().try_for_each(|(key, value)| take(db.path(), Entry::Value(key, value)))?;
            for prefix in [GAUGES, SAMPLES] {
                for entry in db.scan(prefix, &[]) {
                    let (key, value) = entry?;
                    if head.has_committed(&key) {
                        take(db.path(), Entry::Value([prefix, &key].concat(), value))?;
                    }
                }
            }
        }
        for tier in Tier::ALL {
            for path in tier.paths(&self.path)? {
                let Some(db) = self.with_quarantine(|| self.db_cache.open_existing(&path))? else { continue };
                take(&path, Entry::Db(self.name_of(&path), db.witness()?))?;
                db.scan(&[], &[])
                    .try_for_each(|entry| entry.and_then(|(key, value)| take(&path, Entry::Value(key, value))))?;
                drop(db);
                self.db_cache.close(&path);
            }
            for name in list(&self.path.join(tier.folder()))?
                .iter()
                .filter_map(|name| name.strip_suffix(GONE)?.strip_suffix('.'))
            {
                take(&self.path, Entry::Tombstone(format!("{}/{name}", tier.folder())))?;
            }
        }
        take(&self.path, Entry::End)
    }

    fn name_of(&self, path: &Path) -> String {
        path.strip_prefix(&self.path).unwrap_or(path).to_string_lossy().into_owned()
    }

    pub fn back_up(&self, mut out: impl Write) -> Result<(), StoreError> {
        let failed = at(Path::new("the backup"));
        let no_sealing = lock(&self.maintaining);
        // A full disk is no reason to refuse a backup: the heads in it have all that is tagged too.
        if let Err(error) = self.copy_tagged_of_all() {
            tracing::warn!("if 0.1.0 is run on this backup, it loses the newest of what it cannot read: {error}");
        }
        drop(no_sealing);
        out.write_all(&[MAGIC, &VERSION.to_be_bytes()].concat()).map_err(&failed)?;
        // One sum runs through all entries, so that a missing one shows too.
        let mut sum = crc32fast::Hasher::new();
        self.each_entry(|_, entry| {
            let body = codec::encode(&entry);
            sum.update(&body);
            let frame = [&(body.len() as u32).to_be_bytes()[..], &sum.clone().finalize().to_be_bytes(), &body];
            frame.into_iter().try_for_each(|part| out.write_all(part)).map_err(&failed)
        })?;
        out.flush().map_err(failed)
    }
}

/// Passes on each entry of the backup that is called `name`, up to and with its end.
pub fn read(
    mut input: impl Read,
    name: &Path,
    mut take: impl FnMut(Entry) -> Result<(), StoreError>,
) -> Result<(), StoreError> {
    let mut next = |length: u32| {
        let mut bytes = Vec::new();
        let read = input.by_ref().take(length.into()).read_to_end(&mut bytes).map_err(at(name))?;
        (read == length as usize).then_some(bytes).ok_or_else(|| damaged(name)("it has been cut short"))
    };
    let number = |bytes: &[u8]| bytes.iter().fold(0, |number, &byte| number << 8 | u32::from(byte));
    match next(MAGIC.len() as u32) {
        Ok(magic) if magic == MAGIC => {}
        Err(error @ StoreError::Io { .. }) => return Err(error),
        _ => return Err(StoreError::NoBackup(name.to_owned())),
    }
    let version = number(&next(4)?);
    if version > VERSION {
        return Err(StoreError::Newer { path: name.to_owned(), version });
    }
    let mut sum = crc32fast::Hasher::new();
    loop {
        let header = next(8)?;
        let body = next(Some(number(&header[..4])).filter(|&length| length <= MAX_ENTRY_BYTES).unwrap_or(0))?;
        sum.update(&body);
        if sum.clone().finalize() != number(&header[4..]) {
            return Err(damaged(name)("a checksum is wrong"));
        }
        match decode(&body).map_err(damaged(name))? {
            Entry::End => return take(Entry::End),
            Entry::Db(inner, _) | Entry::Tombstone(inner) if !is_a_db(&inner) => {
                return Err(damaged(name)(format!("{inner:?} is no part of a store")));
            }
            entry => take(entry)?,
        }
    }
}

fn is_a_db(name: &str) -> bool {
    name.split_once('/').is_some_and(|(folder, rest)| {
        let is_dated =
            Tier::ALL.iter().any(|tier| tier.folder() == folder) && tier::first_day(Path::new(rest)).is_some();
        !rest.contains('/') && (is_dated || (folder == head::HEADS && rest.parse::<u64>().is_ok()))
    })
}

/// Makes a store where there is none. It is built aside, so that a failure leaves none.
pub fn restore(input: impl Read, name: &Path, store: &Path) -> Result<(), StoreError> {
    let _locked = Folder::open(store)?;
    let folders = || Tier::ALL.map(Tier::folder).into_iter().chain([head::HEADS]);
    if folders().any(|folder| store.join(folder).exists()) {
        return Err(StoreError::NotEmpty(store.to_owned()));
    }
    let draft = store.join("restoring");
    let discard = || {
        fs::remove_dir_all(&draft)
            .or_else(|error| if error.kind() == io::ErrorKind::NotFound { Ok(()) } else { Err(error) })
    };
    discard().map_err(at(&draft))?;
    let built = build(input, name, &draft).and_then(|()| {
        for folder in folders().filter(|folder| draft.join(folder).exists()) {
            fs::rename(draft.join(folder), store.join(folder)).map_err(at(store))?;
        }
        folder::sync_folder(store)
    });
    built.and(discard().map_err(at(&draft)))
}

fn build(input: impl Read, name: &Path, draft: &Path) -> Result<(), StoreError> {
    const VALUES_AT_ONCE: usize = 1_000;
    let (mut open, mut values) = (None::<(Db, Vec<u8>)>, Vec::new());
    read(input, name, |entry| {
        if let Some((db, _)) =
            open.as_ref().filter(|_| values.len() == VALUES_AT_ONCE || !matches!(entry, Entry::Value(..)))
        {
            db.put_all(&std::mem::take(&mut values))?;
        }
        if let (Entry::Value(key, value), Some(_)) = (&entry, &open) {
            values.push((key.clone(), value.clone()));
            return Ok(());
        }
        if let Some((db, witness)) = open.take() {
            db.sync()?;
            (!witness.is_empty()).then(|| write_durably(&db.path().join(db::WITNESS), &witness)).transpose()?;
        }
        match entry {
            Entry::Db(inner, witness) => open = Some((Db::open(&draft.join(inner))?, witness)),
            Entry::Tombstone(inner) => {
                let path: PathBuf = draft.join(inner).with_extension(GONE);
                fs::create_dir_all(path.parent().unwrap_or(draft))
                    .and_then(|()| fs::write(&path, b""))
                    .map_err(at(&path))?;
            }
            Entry::Value(..) => return Err(damaged(name)("a value belongs to no Db")),
            Entry::End => {}
        }
        Ok(())
    })
}
