//! Samples and events over time: sealing heads into their lasting Dbs, reading from both, and
//! deleting what is past keeping.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use ibscope_common::{PortId, codec};
use jiff::Timestamp;

use super::chunk::Chunk;
use super::db::{Batch, Db};
use super::folder::list;
use super::head::{self, EVENTS, Head};
use super::shelf::Shelf;
use super::{StoreError, at, damaged, decode};
use crate::event::Event;
use crate::sample::Sample;

/// Samples have a Db for each day, and events one for each month. Both are in UTC.
const DAYS: &str = "samples";
const MONTHS: &str = "events";
const DAY_MILLISECONDS: i64 = 86_400_000;

#[derive(Clone, Copy, Debug)]
pub struct Retention {
    pub samples: Duration,
    pub events: Duration,
}

pub struct EventQuery<'a> {
    /// Only ids above this.
    pub after: u64,
    pub since: Option<Timestamp>,
    pub limit: usize,
    /// Past the limit, keep the oldest and not the newest.
    pub oldest: bool,
    pub wanted: &'a dyn Fn(&Event) -> bool,
}

pub struct Archive {
    path: PathBuf,
    retention: Retention,
    pub(super) shelf: Shelf,
}

fn day_name(time: Timestamp) -> String {
    time.strftime("%Y-%m-%d").to_string()
}

fn month_name(time: Timestamp) -> String {
    time.strftime("%Y-%m").to_string()
}

fn before(time: Timestamp, span: Duration) -> Timestamp {
    time.checked_sub(span).unwrap_or_default().max(Timestamp::UNIX_EPOCH)
}

fn port_key(port: PortId) -> Vec<u8> {
    [&[head::shard_of(port.guid)][..], &port.guid.0.to_be_bytes(), &[port.port]].concat()
}

impl Archive {
    pub(super) fn new(path: &Path, retention: Retention) -> Self {
        Self { path: path.to_owned(), retention, shelf: Shelf::default() }
    }

    /// Deletes what is past keeping, and seals every head but the newest. It stops early, with
    /// nothing lost, once `go_on` says no.
    pub fn maintain(&self, now: Timestamp, go_on: &dyn Fn() -> bool) -> Result<(), StoreError> {
        let oldest_sample = before(now, self.retention.samples);
        for (kind, first_kept) in
            [(DAYS, day_name(oldest_sample)), (MONTHS, month_name(before(now, self.retention.events)))]
        {
            for name in list(&self.path.join(kind))? {
                let path = self.path.join(kind).join(&name);
                if name.ends_with(".deleted") {
                    std::fs::remove_dir_all(&path).map_err(at(&path))?;
                } else if name < first_kept {
                    self.shelf.delete(&path)?;
                }
            }
        }
        for &number in head::ready(&self.path)?.split_last().map_or(&[][..], |(_, finished)| finished) {
            let mut written = BTreeMap::new();
            let sealed = self.seal(number, oldest_sample, &mut written, go_on);
            if !sealed.inspect_err(|_| written.keys().for_each(|path| self.shelf.close(path)))? {
                break;
            }
            self.shelf.delete(&head::path(&self.path, number))?;
        }
        Ok(())
    }

    /// Copies a head into the archive, and returns whether it got to the end.
    fn seal(
        &self,
        number: u64,
        oldest_sample: Timestamp,
        written: &mut BTreeMap<PathBuf, Arc<Db>>,
        go_on: &dyn Fn() -> bool,
    ) -> Result<bool, StoreError> {
        let source = self.shelf.open(&head::path(&self.path, number))?;
        let mut write = |path: PathBuf, batch| {
            let db = written.get(&path).cloned().map_or_else(|| self.shelf.open(&path), Ok)?;
            written.insert(path, db.clone());
            db.apply(batch)
        };
        for shard in 0..=u8::MAX {
            if !go_on() {
                return Ok(false);
            }
            let mut days: BTreeMap<i64, BTreeMap<PortId, Vec<Sample>>> = BTreeMap::new();
            head::each_sample(&source, shard, |sample| {
                days.entry(sample.end.div_euclid(DAY_MILLISECONDS))
                    .or_default()
                    .entry(sample.port)
                    .or_default()
                    .push(sample);
            })?;
            for (day, ports) in days.split_off(&oldest_sample.as_millisecond().div_euclid(DAY_MILLISECONDS)) {
                let mut batch = Batch::default();
                for (port, mut samples) in ports {
                    samples.sort_by_key(|sample| sample.end);
                    batch.put(
                        &[&port_key(port)[..], &number.to_be_bytes()].concat(),
                        &codec::encode(&Chunk::pack(&samples)),
                    );
                }
                let start = Timestamp::from_millisecond(day * DAY_MILLISECONDS).map_err(damaged(source.path()))?;
                write(self.path.join(DAYS).join(day_name(start)), batch)?;
            }
        }
        let month = self.path.join(MONTHS).join(month_name(Head::resume(number, &source)?.start()));
        for entry in source.scan(EVENTS, &[]) {
            let ((id, event), mut batch) = (entry?, Batch::default());
            batch.put(&[EVENTS, &id].concat(), &event);
            write(month.clone(), batch)?;
        }
        written.values().try_for_each(|db| db.sync()).map(|()| true)
    }

    /// The heads come first, and stay open: one that is sealed meanwhile is then still seen.
    fn heads(&self) -> Result<BTreeMap<u64, Arc<Db>>, StoreError> {
        let mut heads = BTreeMap::new();
        for number in head::ready(&self.path)? {
            heads.extend(self.shelf.open_existing(&head::path(&self.path, number))?.map(|db| (number, db)));
        }
        Ok(heads)
    }

    /// The Dbs of one kind whose names are not before `first`.
    fn paths(&self, kind: &str, first: &str) -> Result<Vec<PathBuf>, StoreError> {
        let names =
            list(&self.path.join(kind))?.into_iter().filter(|name| name.as_str() >= first && !name.contains('.'));
        Ok(names.map(|name| self.path.join(kind).join(name)).collect())
    }

    /// Passes on, in no order, each stored sample of `ports` that ends after `since`.
    pub fn each_sample(
        &self,
        ports: &BTreeSet<PortId>,
        since: Timestamp,
        mut take: impl FnMut(Sample),
    ) -> Result<(), StoreError> {
        let mut take = |sample: Sample| {
            if sample.end > since.as_millisecond() && ports.contains(&sample.port) {
                take(sample);
            }
        };
        let heads = self.heads()?;
        let shards: BTreeSet<u8> = ports.iter().map(|port| head::shard_of(port.guid)).collect();
        for db in heads.values() {
            shards.iter().try_for_each(|&shard| head::each_sample(db, shard, &mut take))?;
        }
        for path in self.paths(DAYS, &day_name(since))? {
            let Some(db) = self.shelf.open_existing(&path)? else { continue };
            for &port in ports {
                for entry in db.scan(&port_key(port), &[]) {
                    let (number, chunk) = entry?;
                    if !heads.keys().any(|head| head.to_be_bytes()[..] == number) {
                        let samples = decode::<Chunk>(&chunk).map_err(damaged(&path))?.unpack(port);
                        samples
                            .ok_or_else(|| damaged(&path)("a chunk contradicts itself"))?
                            .into_iter()
                            .for_each(&mut take);
                    }
                }
            }
        }
        Ok(())
    }

    /// The stored events that match, with those in `unsaved` that do, oldest first.
    pub fn events(&self, query: &EventQuery, unsaved: Vec<Event>) -> Result<Vec<Event>, StoreError> {
        let matches = |event: &Event| {
            event.id > query.after && query.since.is_none_or(|since| event.time >= since) && (query.wanted)(event)
        };
        let mut found: BTreeMap<u64, Event> =
            unsaved.into_iter().filter(matches).map(|event| (event.id, event)).collect();
        let mut search = |db: &Db| {
            let mut entries = db.scan(EVENTS, &query.after.saturating_add(1).to_be_bytes());
            let mut room = query.limit;
            while let Some(entry) =
                (room > 0).then(|| if query.oldest { entries.next() } else { entries.next_back() }).flatten()
            {
                let event: Event = decode(&entry?.1).map_err(damaged(db.path()))?;
                if matches(&event) {
                    found.insert(event.id, event);
                    room -= 1;
                }
            }
            Ok::<_, StoreError>(found.len())
        };
        let (heads, mut count) = (self.heads()?, 0);
        for db in heads.values() {
            count = search(db)?;
        }
        for path in self.paths(MONTHS, &query.since.map(month_name).unwrap_or_default())?.iter().rev() {
            if count >= query.limit && !query.oldest {
                break;
            }
            let Some(db) = self.shelf.open_existing(path)? else { continue };
            count = search(&db)?;
            // Older months hold only lower ids.
            if db.scan(EVENTS, &[]).next().transpose()?.is_some_and(|(id, _)| id[..] <= query.after.to_be_bytes()[..]) {
                break;
            }
        }
        let skipped = if query.oldest { 0 } else { found.len().saturating_sub(query.limit) };
        Ok(found.into_values().skip(skipped).take(query.limit).collect())
    }
}
