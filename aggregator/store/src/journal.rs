//! The history of jobs and routes. A head has each commit's entries together, and a month of the events has each by its key.

use std::collections::BTreeMap;

use ibscope_common::codec;
use ibscope_core::format::{JournalEntry, KeyRange, decode};
use jiff::Timestamp;

use super::archive::Archive;
use super::db::Db;
use super::head::{Head, JOURNAL};
use super::tier::{Day, JOURNAL_ENTRIES, Tier};
use super::{StoreError, damaged};

/// Those whose keys start with `kind`, in the order in which they were written.
fn entries_of_head(db: &Db, kind: &[u8]) -> Result<Vec<JournalEntry>, StoreError> {
    let of_commits = db.scan(&[JOURNAL, kind].concat(), &[]).map(|value| decode(&value?.1).map_err(damaged(db.path())));
    Ok(of_commits.collect::<Result<Vec<Vec<JournalEntry>>, _>>()?.concat())
}

impl Archive {
    /// Those with one kind of key that were written after `since`, and maybe before, in the order of their keys.
    pub fn journal(&self, keys: &KeyRange, since: Timestamp) -> Result<Vec<JournalEntry>, StoreError> {
        self.with_quarantine(|| {
            let (heads, mut found) = (self.heads()?, BTreeMap::new());
            // An entry goes to the month of its head, which began up to an hour before it.
            let first_month = Tier::Events.path(&self.path, Day::of(since.as_millisecond().saturating_sub(3_600_000)));
            for path in Tier::Events.paths(&self.path)?.into_iter().filter(|path| *path >= first_month) {
                let Some(db) = self.db_cache.open_existing(&path)? else { continue };
                for stored in db.scan(JOURNAL_ENTRIES, keys.start()) {
                    let (key, value) = stored?;
                    if !keys.contains(&key) {
                        break;
                    }
                    found.insert(key, decode(&value).map_err(damaged(&path))?);
                }
            }
            for db in heads.values() {
                let entries = entries_of_head(db, keys.start().get(..1).unwrap_or_default())?.into_iter();
                found.extend(entries.filter(|entry| keys.contains(&entry.key)).map(|entry| (entry.key, entry.value)));
            }
            Ok(found.into_iter().map(|(key, value)| JournalEntry { key, value }).collect())
        })
    }

    pub(super) fn copy_journal(&self, number: u64, source: &Db) -> Result<(), StoreError> {
        let entries = entries_of_head(source, &[])?.into_iter();
        let by_key: BTreeMap<_, _> =
            entries.map(|entry| ([JOURNAL_ENTRIES, &entry.key].concat(), codec::encode(&entry.value))).collect();
        if by_key.is_empty() {
            return Ok(());
        }
        let path = Tier::Events.path(&self.path, Head::resume(number, source)?.day());
        let db = self.db_cache.open(&path)?;
        // A handle that has failed never works again.
        db.put_all(&Vec::from_iter(by_key)).and_then(|()| db.sync()).inspect_err(|_| self.db_cache.discard(&path))
    }
}
