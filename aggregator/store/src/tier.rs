//! The kinds of lasting Db, and the keys that they share.

use std::path::{Path, PathBuf};

use ibscope_common::PortId;
use ibscope_core::format::Format;
use ibscope_core::model::shard_of;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::StoreError;
use super::folder::list;

pub const ROLLUP_MILLISECONDS: i64 = 300_000;
pub const DAY_MILLISECONDS: i64 = 86_400_000;

/// Before a day and a head: a [`Mark`].
pub const MARKS: &[u8] = b"m";
/// Before a day, a head and a port: a table.
pub const TABLES: &[u8] = b"t";
/// Before a day and a shard: the last head that is in it, and a table. The second has only errors.
pub const SUMS: &[u8] = b"a";
pub const ERROR_SUMS: &[u8] = b"x";
/// Before an id, in a head too.
pub const EVENTS: &[u8] = b"e";
/// The capital letters are for what is tagged. 0.1.0 passes over them, and its marks do not count them.
pub const TAGGED_EVENTS: &[u8] = b"E";
pub const TAGGED_MARKS: &[u8] = b"M";
/// In the tier of the rollups, before a day, a port and a head: that port's gauges.
pub const GAUGE_TABLES: &[u8] = b"T";
/// In the tier of the events, before the key of an entry of the journal.
pub const JOURNAL_ENTRIES: &[u8] = b"K";

pub fn events_in(format: Format) -> &'static [u8] {
    if format == Format::V1 { EVENTS } else { TAGGED_EVENTS }
}

/// From the finest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Tier {
    Samples,
    Rollups,
    Errors,
    Summaries,
    Events,
}

/// Says that a Db has all that one head holds for one day.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Mark {
    /// How many tables or events.
    pub values: u64,
    /// The lowest id among the events.
    pub first_event: u64,
}

/// In UTC, since 1970. A sample that ends at midnight belongs to the day before.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Day(pub u32);

impl Day {
    pub fn of(milliseconds: i64) -> Self {
        let last = Timestamp::MAX.as_millisecond();
        Self(((milliseconds.clamp(1, last) - 1) / DAY_MILLISECONDS) as u32)
    }

    pub fn start(self) -> i64 {
        i64::from(self.0) * DAY_MILLISECONDS
    }

    pub fn key(self, kind: &[u8], rest: &[u8]) -> Vec<u8> {
        [kind, &self.0.to_be_bytes(), rest].concat()
    }
}

pub fn port_key(port: PortId) -> Vec<u8> {
    [&[shard_of(port.guid)][..], &port.guid.0.to_be_bytes(), &[port.port]].concat()
}

impl Tier {
    pub const ALL: [Self; 5] = [Self::Samples, Self::Rollups, Self::Errors, Self::Summaries, Self::Events];

    pub fn folder(self) -> &'static str {
        ["samples", "rollups", "errors", "summaries", "events"][self as usize]
    }

    /// The others have a Db for each month.
    pub fn is_daily(self) -> bool {
        self <= Self::Rollups
    }

    pub fn path(self, store: &Path, day: Day) -> PathBuf {
        let start = Timestamp::from_millisecond(day.start()).unwrap_or_default();
        store.join(self.folder()).join(start.strftime(if self.is_daily() { "%Y-%m-%d" } else { "%Y-%m" }).to_string())
    }

    /// Oldest first.
    pub fn paths(self, store: &Path) -> Result<Vec<PathBuf>, StoreError> {
        let folder = store.join(self.folder());
        Ok(list(&folder)?.into_iter().map(|name| folder.join(name)).filter(|path| first_day(path).is_some()).collect())
    }
}

/// Of the Db at `path`, if that is the name of one.
pub fn first_day(path: &Path) -> Option<Day> {
    let name = path.file_name()?.to_str()?;
    let start: Timestamp = format!("{name}{}T00:00:01Z", if name.len() == 7 { "-01" } else { "" }).parse().ok()?;
    Some(Day::of(start.as_millisecond()))
}
