//! Searching the events.

use std::collections::BTreeMap;
use std::path::Path;

use ibscope_core::format::{Format, decode, decode_event};
use ibscope_core::model::Event;
use jiff::Timestamp;

use super::db::Db;
use super::head::Head;
use super::tier::{Day, MARKS, Mark, Tier};
use super::{Archive, StoreError, damaged};
use crate::tier::{TAGGED_MARKS, events_in};

pub struct EventQuery<'a> {
    /// Only ids above this.
    pub after: u64,
    pub since: Option<Timestamp>,
    pub limit: usize,
    /// Past the limit, keep the oldest and not the newest.
    pub oldest: bool,
    pub wanted: &'a dyn Fn(&Event) -> bool,
}

impl EventQuery<'_> {
    /// The answer where `all` are known to be every event that could match, oldest first.
    pub fn among<'e>(&self, all: impl Iterator<Item = &'e Event>) -> Vec<Event> {
        self.limited(all.filter(|event| self.matches(event)).cloned().collect())
    }

    fn limited(&self, found: Vec<Event>) -> Vec<Event> {
        let skipped = if self.oldest { 0 } else { found.len().saturating_sub(self.limit) };
        found.into_iter().skip(skipped).take(self.limit).collect()
    }

    fn matches(&self, event: &Event) -> bool {
        event.id > self.after && self.since.is_none_or(|since| event.time >= since) && (self.wanted)(event)
    }

    fn search(
        &self,
        db: &Db,
        format: Format,
        first_id: u64,
        found: &mut BTreeMap<u64, Event>,
    ) -> Result<(), StoreError> {
        let mut entries = db.scan(events_in(format), &first_id.max(self.after.saturating_add(1)).to_be_bytes());
        let mut room = self.limit;
        while let Some(entry) =
            (room > 0).then(|| if self.oldest { entries.next() } else { entries.next_back() }).flatten()
        {
            let event = decode_event(format, &entry?.1).map_err(damaged(db.path()))?;
            if let Some(event) = event.filter(|event| self.matches(event)) {
                found.insert(event.id, event);
                room -= 1;
            }
        }
        Ok(())
    }
}

impl Archive {
    /// The stored events that match, with those in `unsaved` that do, oldest first.
    pub fn events(&self, query: &EventQuery, unsaved: Vec<Event>) -> Result<Vec<Event>, StoreError> {
        let mut found: BTreeMap<u64, Event> =
            unsaved.into_iter().filter(|event| query.matches(event)).map(|event| (event.id, event)).collect();
        self.with_quarantine(|| self.search(query, &mut found))?;
        Ok(query.limited(found.into_values().collect()))
    }

    fn search(&self, query: &EventQuery, found: &mut BTreeMap<u64, Event>) -> Result<(), StoreError> {
        let heads = self.heads()?;
        for db in heads.values() {
            query.search(db, Format::V1, 0, found)?;
            query.search(db, Format::Tagged, 0, found)?;
        }
        let first_day = Day::of(query.since.map_or(0, Timestamp::as_millisecond));
        let first_month = Tier::Events.path(&self.path, first_day);
        let present = heads.last_key_value().map(|(&number, db)| Head::resume(number, db)).transpose()?;
        let present = present.map(|head| Tier::Events.path(&self.path, head.day()));
        let paths = Tier::Events.paths(&self.path)?;
        // A month that a wrong clock has begun ahead of its time has ids from among those of earlier ones.
        let (ahead, past): (Vec<_>, Vec<_>) =
            paths.iter().partition(|&path| present.as_ref().is_some_and(|present| path > present));
        for path in past.into_iter().rev().take_while(|path| **path >= first_month) {
            if found.len() >= query.limit && !query.oldest {
                break;
            }
            // Older months hold only lower ids.
            if self.search_month(path, first_day, query, found)? <= query.after {
                break;
            }
        }
        ahead.into_iter().try_for_each(|path| self.search_month(path, first_day, query, found).map(drop))
    }

    /// Returns the month's lowest id from `first_day` on.
    fn search_month(
        &self,
        path: &Path,
        first_day: Day,
        query: &EventQuery,
        found: &mut BTreeMap<u64, Event>,
    ) -> Result<u64, StoreError> {
        let Some(db) = self.db_cache.open_existing(path)? else { return Ok(u64::MAX) };
        let mut lowest_id = u64::MAX;
        for (format, marks) in [(Format::V1, MARKS), (Format::Tagged, TAGGED_MARKS)] {
            let mut first_id = u64::MAX;
            for mark in db.scan(marks, &first_day.0.to_be_bytes()) {
                first_id = first_id.min(decode::<Mark>(&mark?.1).map_err(damaged(path))?.first_event);
            }
            query.search(&db, format, first_id, found)?;
            lowest_id = lowest_id.min(first_id);
        }
        Ok(lowest_id)
    }
}
