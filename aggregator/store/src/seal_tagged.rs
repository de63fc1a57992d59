//! Copying what is tagged out of a head. 0.1.0 would delete it with the head, so this is done not
//! only when sealing, but also at each stop and before each backup. It can be done again.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::Arc;

use ibscope_common::{PortId, codec};
use ibscope_core::format::{Format, Gauge, decode_event};

use super::{checkpoint, damaged, gauge_table, head, tier};
use crate::StoreError;
use crate::archive::{Archive, GONE, lock};
use crate::db::{Batch, Db};
use crate::head::Head;
use crate::tier::{Day, GAUGE_TABLES, Mark, TAGGED_EVENTS, TAGGED_MARKS, Tier};

impl Archive {
    /// Of every head. None may be sealed meanwhile.
    pub(super) fn copy_tagged_of_all(&self) -> Result<(), StoreError> {
        self.with_quarantine(|| self.heads()?.iter().try_for_each(|(&number, db)| self.copy_tagged(number, db)))
    }

    pub(super) fn copy_tagged(&self, number: u64, source: &Db) -> Result<(), StoreError> {
        let _alone = lock(&self.copying_tagged);
        let Some(records) = head::tagged_records(source)? else { return Ok(()) };
        self.copy_tagged_events(number, source)?;
        self.copy_gauges(number, source)?;
        self.copy_journal(number, source)?;
        checkpoint::write(&self.path, Format::Tagged, number, records)
    }

    /// They go to the month of the head, as those of version 1 do.
    fn copy_tagged_events(&self, number: u64, source: &Db) -> Result<(), StoreError> {
        let head_day = Head::resume(number, source)?.day();
        let mut destination = Destination::new(self, Tier::Events.path(&self.path, head_day));
        for entry in source.scan(TAGGED_EVENTS, &[]) {
            let (id, bytes) = entry?;
            let event = decode_event(Format::Tagged, &bytes).map_err(damaged(source.path()))?;
            let day = event.map_or(head_day, |event| Day::of(event.time.as_millisecond()));
            let first_event = id.first_chunk().map_or(0, |id| u64::from_be_bytes(*id));
            destination.add(day, first_event, [TAGGED_EVENTS, &id].concat(), bytes)?;
        }
        destination.finish(number)
    }

    fn copy_gauges(&self, number: u64, source: &Db) -> Result<(), StoreError> {
        let shards: BTreeSet<u8> = source
            .scan(head::GAUGES, &[])
            .filter_map(|entry| entry.map(|(key, _)| key.first().copied()).transpose())
            .collect::<Result<_, _>>()?;

        let mut days: BTreeMap<Day, Destination> = BTreeMap::new();
        for shard in shards {
            let mut tables: BTreeMap<(Day, PortId), Vec<Gauge>> = BTreeMap::new();
            for entry in source.scan(&[head::GAUGES, &[shard]].concat(), &[]) {
                for gauge in gauge_table::unpack(&entry?.1).map_err(damaged(source.path()))? {
                    tables.entry((Day::of(gauge.time), gauge.port)).or_default().push(gauge);
                }
            }
            for ((day, port), gauges) in tables {
                let key = day.key(GAUGE_TABLES, &[&tier::port_key(port)[..], &number.to_be_bytes()].concat());
                let destination =
                    days.entry(day).or_insert_with(|| Destination::new(self, Tier::Rollups.path(&self.path, day)));
                destination.add(day, 0, key, gauge_table::pack(&gauges))?;
            }
        }
        days.into_values().try_for_each(|destination| destination.finish(number))
    }
}

/// The values that go from one head into one Db. That gets no witness, which would claim counters
/// or events of version 1 for a time that has none.
struct Destination<'a> {
    archive: &'a Archive,
    path: PathBuf,
    /// Opened, or made, only for a first value.
    db: Option<Arc<Db>>,
    marks: BTreeMap<Day, Mark>,
}

impl<'a> Destination<'a> {
    fn new(archive: &'a Archive, path: PathBuf) -> Self {
        Self { archive, path, db: None, marks: BTreeMap::new() }
    }

    /// `event` is the id of the value's event, or 0.
    fn add(&mut self, day: Day, event: u64, key: Vec<u8>, value: Vec<u8>) -> Result<(), StoreError> {
        if self.db.is_none() && !self.path.with_extension(GONE).exists() {
            self.db = Some(self.archive.db_cache.open(&self.path)?);
        }
        self.marks.entry(day).or_insert(Mark { values: 0, first_event: event }).values += 1;
        self.write(|db| db.put_all(&[(key, value)]))
    }

    fn finish(self, head: u64) -> Result<(), StoreError> {
        let mut batch = Batch::default();
        for (day, mark) in &self.marks {
            batch.put(&day.key(TAGGED_MARKS, &head.to_be_bytes()), &codec::encode(mark));
        }
        self.write(|db| db.apply(batch))?;
        self.write(Db::sync)
    }

    /// A handle that has failed never works again.
    fn write(&self, change: impl FnOnce(&Db) -> Result<(), StoreError>) -> Result<(), StoreError> {
        self.db.as_deref().map_or(Ok(()), change).inspect_err(|_| self.archive.db_cache.discard(&self.path))
    }
}
