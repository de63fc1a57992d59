//! The history of jobs and routes. An entry is written once, and is kept as long as the events are.

use std::ops::RangeInclusive;

use ibscope_common::codec;
use ibscope_common::codec::DecodeError;
use ibscope_common::envelope::Envelope;
use jiff::Timestamp;

use serde_bytes::ByteBuf;

use super::commit::{DECODE_LIMIT, JournalEntry, decode};
use super::tagged;
use crate::jobs::{JobRun, family_of};
use crate::routing::TableChange;

/// Before an end, a start and an id.
const RUNS_BY_END: u8 = b'e';
/// Before a family's id or a run's own number, a zero, a start and an id.
const RUNS_BY_ID: u8 = b'i';
/// Before a time.
const ROUTE_CHANGES: u8 = b'r';
/// Before the time of a change that holds all the tables.
const WHOLE_ROUTES: u8 = b'w';

pub type KeyRange = RangeInclusive<Vec<u8>>;

pub struct StoredRoutes {
    pub time: Timestamp,
    /// The time of the tables that it changes. `None` if it holds all.
    pub previous: Option<Timestamp>,
    pub change: TableChange,
}

fn time_bytes(time: Timestamp) -> [u8; 8] {
    time.as_millisecond().max(0).to_be_bytes()
}

fn during(kind: u8, since: Timestamp, until: Timestamp) -> KeyRange {
    [&[kind][..], &time_bytes(since)].concat()..=[&[kind][..], &time_bytes(until), &[u8::MAX]].concat()
}

impl JournalEntry {
    pub fn runs_that_ended(since: Timestamp, until: Timestamp) -> KeyRange {
        during(RUNS_BY_END, since, until)
    }

    /// And those of the same family.
    pub fn runs_with_id(id: &str) -> KeyRange {
        let before = |last: u8| [&[RUNS_BY_ID], family_of(id).as_bytes(), &[last]].concat();
        before(0)..=before(1)
    }

    pub fn route_changes(since: Timestamp, until: Timestamp) -> KeyRange {
        during(ROUTE_CHANGES, since, until)
    }

    pub fn whole_routes(since: Timestamp, until: Timestamp) -> KeyRange {
        during(WHOLE_ROUTES, since, until)
    }

    /// Of one that has ended.
    pub fn of_run(run: &JobRun) -> Vec<Self> {
        let (start, family) = (time_bytes(run.start), family_of(&run.id));
        let by_end =
            [&[RUNS_BY_END][..], &time_bytes(run.end.unwrap_or(run.start)), &start, run.id.as_bytes()].concat();
        let ids = [family].into_iter().chain(run.number.as_deref().filter(|&number| number != family));
        let by_id = ids.map(|id| [&[RUNS_BY_ID], id.as_bytes(), &[0], &start, run.id.as_bytes()].concat());
        by_id.chain([by_end]).map(|key| Self { key, value: Envelope::new(tagged::JOB, run) }).collect()
    }

    pub fn of_routes(StoredRoutes { time, previous, change }: &StoredRoutes) -> Vec<Self> {
        let key = |kind| [&[kind][..], &time_bytes(*time)].concat();
        let Ok(packed) = snap::raw::Encoder::new().compress_vec(&codec::encode(change)) else { return Vec::new() };
        let routes = Self {
            key: key(ROUTE_CHANGES),
            value: Envelope::new(tagged::ROUTES, &(time, previous, ByteBuf::from(packed))),
        };
        let whole = previous
            .is_none()
            .then(|| Self { key: key(WHOLE_ROUTES), value: Envelope::new(tagged::WHOLE_ROUTES, time) });
        [routes].into_iter().chain(whole).collect()
    }

    /// Each of these three is `None` for an entry of another kind.
    pub fn run(&self) -> Result<Option<JobRun>, DecodeError> {
        self.fields(tagged::JOB)
    }

    pub fn time_of_whole_routes(&self) -> Result<Option<Timestamp>, DecodeError> {
        self.fields(tagged::WHOLE_ROUTES)
    }

    pub fn routes(&self) -> Result<Option<StoredRoutes>, DecodeError> {
        let Some((time, previous, packed)) = self.fields::<(_, _, ByteBuf)>(tagged::ROUTES)? else { return Ok(None) };
        let fits = snap::raw::decompress_len(&packed).is_ok_and(|length| length <= DECODE_LIMIT);
        // No bytes decode as a change, so damage is reported as for any other value.
        let bytes = fits.then(|| snap::raw::Decoder::new().decompress_vec(&packed).ok()).flatten().unwrap_or_default();
        Ok(Some(StoredRoutes { time, previous, change: decode(&bytes)? }))
    }

    /// Fails if it is of a known kind and cannot be read.
    pub fn check(&self) -> Result<(), DecodeError> {
        self.run().and(self.time_of_whole_routes()).and(self.routes()).map(drop)
    }

    pub fn bytes(&self) -> usize {
        self.key.len() + self.value.field_bytes()
    }

    fn fields<T: serde::de::DeserializeOwned>(&self, tag: &str) -> Result<Option<T>, DecodeError> {
        (self.value.tag() == tag).then(|| self.value.fields::<DECODE_LIMIT>().read()).transpose()
    }
}

#[cfg(test)]
mod tests {
    use ibscope_common::{Guid, Lid, PortId};

    use super::*;
    use crate::routing::{SwitchLinks, SwitchTable, Tables};

    fn hex(entry: &JournalEntry) -> String {
        codec::encode(entry).iter().map(|byte| format!("{byte:02x}")).collect()
    }

    #[test]
    fn a_run_is_found_by_each_of_its_ids_and_by_its_end_and_its_bytes_stay() {
        let at = |second| Timestamp::from_second(second).unwrap();
        let text = |text: &str| text.to_owned();
        let run = JobRun {
            id: text("4_1"),
            number: Some(text("5")),
            user: text("u"),
            name: text("n"),
            hosts: text("h"),
            start: at(1),
            end: Some(at(2)),
            is_end_estimated: false,
            state: text("s"),
            was_posted: false,
        };
        let entries = JournalEntry::of_run(&run);
        let found = |keys: KeyRange| entries.iter().filter(|entry| keys.contains(&entry.key)).count();
        assert_eq!(["4", "4_1", "5", "44", "1"].map(|id| found(JournalEntry::runs_with_id(id))), [1, 1, 1, 0, 0]);
        assert_eq!(
            [(0, 1), (2, 2), (3, 9)].map(|(since, until)| found(JournalEntry::runs_that_ended(at(since), at(until)))),
            [0, 1, 0]
        );
        assert_eq!(entries[0].run().unwrap(), Some(run));
        assert_eq!(
            hex(&entries[0]),
            "0e69340000000000000003e8345f31036a6f623c03345f310101350175016e016814313937302d30312d30315430303a30303a30315a\
             0114313937302d30312d30315430303a30303a30325a00017300"
        );
    }

    #[test]
    fn the_bytes_of_stored_tables_stay_and_damaged_ones_are_an_error() {
        let port = PortId::new(Guid(7), 1);
        let links = SwitchLinks { lid: Lid(3), to_switches: vec![(2, port)], to_hosts: vec![(1, port, Lid(1), 0)] };
        let tables = Tables::from([(Guid(9), SwitchTable { links, exits: Some(vec![255, 1, 2]) }.into())]);
        let stored = StoredRoutes {
            time: Timestamp::UNIX_EPOCH,
            previous: None,
            change: TableChange::between(&Tables::new(), &tables),
        };
        let entry = JournalEntry::of_routes(&stored).remove(0);
        let mut read = Tables::new();
        entry.routes().unwrap().unwrap().change.apply_to(&mut read);
        assert_eq!(read, tables);
        assert_eq!(
            hex(&entry),
            "0972000000000000000006726f757465732f14313937302d30312d30315430303a30303a30305a0018165400010901030102070101\
             010701010001030101020102"
        );
        let value = Envelope::new(tagged::ROUTES, &(stored.time, stored.previous, ByteBuf::from([9, 9, 9])));
        assert!(JournalEntry { value, ..entry }.check().is_err());
    }
}
