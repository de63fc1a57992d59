//! Reading and decoding all that a store or a backup holds.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Read;
use std::path::{Path, PathBuf};

use ibscope_core::format::{Format, JournalEntry, Record, State, decode, decode_event};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::backup::Entry;
use super::head::{GAUGES, JOURNAL, RECORDS, SAMPLES, TAGGED_RECORDS};
use super::tier::{
    ERROR_SUMS, EVENTS, GAUGE_TABLES, JOURNAL_ENTRIES, MARKS, Mark, SUMS, TABLES, TAGGED_EVENTS, TAGGED_MARKS,
};
use super::{Archive, StoreError, backup, damaged, gauge_table, table};

#[derive(Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Verdict {
    pub databases: u64,
    /// Rows of every tier.
    pub samples: u64,
    pub events: u64,
    /// What has been set aside, now or earlier.
    #[schema(value_type = Vec<String>)]
    pub damaged: Vec<PathBuf>,
}

#[derive(Default)]
struct Check {
    verdict: Verdict,
    /// Their ids.
    tagged_events: BTreeSet<Vec<u8>>,
    /// The rest is of the Db that is being read.
    path: PathBuf,
    records: Vec<Record>,
    /// By day and head for tables, and by their prefix for events and gauges: how many there should be, and how many there are.
    counts: BTreeMap<Vec<u8>, (u64, u64)>,
}

impl Check {
    fn take(&mut self, path: &Path, entry: Entry) -> Result<(), StoreError> {
        if let Entry::Value(key, value) = entry {
            return self.check_value(&key, value).map_err(damaged(&self.path));
        }
        let records = std::mem::take(&mut self.records);
        State::decode(records).map_err(damaged(&self.path))?;
        // A seal that was cut short leaves more than its marks tell of.
        if std::mem::take(&mut self.counts).into_values().any(|(marked, found)| found < marked) {
            return Err(damaged(&self.path)("some of its values are gone"));
        }
        self.verdict.databases += u64::from(matches!(entry, Entry::Db(..)));
        self.path = path.to_owned();
        Ok(())
    }

    fn check_value(&mut self, key: &[u8], value: Vec<u8>) -> anyhow::Result<()> {
        let (kind, rest) = key.split_at(key.len().min(1));
        let mut rows = |bytes: &[u8]| table::unpack(bytes, |_| true, |_| self.verdict.samples += 1);
        match kind {
            SAMPLES => rows(&value)?,
            SUMS | ERROR_SUMS => rows(value.get(8..).unwrap_or_default())?,
            TABLES => {
                rows(&value)?;
                self.counts.entry(rest.iter().copied().take(12).collect()).or_default().1 += 1;
            }
            EVENTS | TAGGED_EVENTS => {
                decode_event(if kind == EVENTS { Format::V1 } else { Format::Tagged }, &value)?;
                // A tagged event is in its head and in its month from when it is copied until the head is sealed.
                self.verdict.events += u64::from(kind == EVENTS || self.tagged_events.insert(rest.to_vec()));
                self.counts.entry(kind.to_vec()).or_default().1 += 1;
            }
            GAUGES | GAUGE_TABLES => {
                gauge_table::unpack(&value)?;
                self.counts.entry(kind.to_vec()).or_default().1 += 1;
            }
            JOURNAL => decode::<Vec<JournalEntry>>(&value)?.iter().try_for_each(JournalEntry::check)?,
            JOURNAL_ENTRIES => JournalEntry { key: rest.to_vec(), value: decode(&value)? }.check()?,
            MARKS | TAGGED_MARKS => {
                let Mark { values, first_event } = decode(&value)?;
                let counted = match (kind, first_event) {
                    (MARKS, 0) => rest,
                    (MARKS, _) => EVENTS,
                    (_, 0) => GAUGE_TABLES,
                    _ => TAGGED_EVENTS,
                };
                let marked = &mut self.counts.entry(counted.to_vec()).or_default().0;
                *marked = marked.saturating_add(values);
            }
            RECORDS | TAGGED_RECORDS => {
                let format = if kind == RECORDS { Format::V1 } else { Format::Tagged };
                self.records.push(Record { format, key: rest.to_vec(), value: Some(value) });
            }
            _ => {}
        }
        Ok(())
    }
}

impl Archive {
    /// Sets aside what is damaged.
    pub fn verify(&self) -> Result<Verdict, StoreError> {
        self.check_running_head()?;
        self.with_quarantine(|| {
            let mut check = Check::default();
            self.each_entry(|path, entry| check.take(path, entry))?;
            Ok(Verdict { damaged: self.damaged(), ..check.verdict })
        })
    }
}

pub fn verify_backup(input: impl Read, name: &Path) -> Result<Verdict, StoreError> {
    let mut check = Check { path: name.to_owned(), ..Check::default() };
    backup::read(input, name, |entry| check.take(name, entry)).map(|()| check.verdict)
}
