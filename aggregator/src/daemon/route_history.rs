//! What is stored of each reading of the tables: their changes, and now and then all of them.

use std::time::Duration;

use ibscope_core::format::{JournalEntry, StoredRoutes};
use ibscope_core::routing::{TableChange, Tables};
use jiff::Timestamp;

/// The oldest month of the history can then be deleted with little loss to the next.
pub const WHOLE_EVERY: Duration = Duration::from_secs(7 * 86_400);
/// The changes after a whole may be so many times its size. That bounds what a query reads.
const MOST_CHANGES: usize = 4;

struct Stored {
    time: Timestamp,
    tables: Tables,
    whole_time: Timestamp,
    whole_bytes: usize,
    change_bytes: usize,
}

#[derive(Default)]
pub struct RouteHistory(Option<Stored>);

impl RouteHistory {
    /// Nothing, if the tables are as they were.
    pub fn entries_for(&mut self, time: Timestamp, tables: &Tables) -> Vec<JournalEntry> {
        let can_go_on = |stored: &Stored| {
            stored.time < time
                && time.duration_since(stored.whole_time).unsigned_abs() < WHOLE_EVERY
                && stored.change_bytes <= MOST_CHANGES * stored.whole_bytes
        };
        let earlier = self.0.take().filter(can_go_on);
        let change = TableChange::between(earlier.as_ref().map_or(&Tables::new(), |stored| &stored.tables), tables);
        if change.is_empty() && earlier.is_some() {
            self.0 = earlier;
            return Vec::new();
        }
        let entries = JournalEntry::of_routes(&StoredRoutes {
            time,
            previous: earlier.as_ref().map(|stored| stored.time),
            change,
        });
        let (bytes, tables) = (entries.iter().map(JournalEntry::bytes).sum(), tables.clone());
        self.0 = Some(match earlier {
            Some(stored) => Stored { time, tables, change_bytes: stored.change_bytes + bytes, ..stored },
            None => Stored { time, tables, whole_time: time, whole_bytes: bytes, change_bytes: 0 },
        });
        entries
    }
}
