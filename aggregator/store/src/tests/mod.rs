mod backups;
mod damage;
mod durability;
mod following;
mod tiers;
mod versions;

use std::collections::BTreeSet;
use std::time::Duration;

use ibscope_common::counter::Counter;
use ibscope_common::{Guid, PortId};
use ibscope_core::counters::{Flow, Sample};
use ibscope_core::format::{Commit, Format, Record};
use ibscope_core::model::{Event, EventKind};

use super::*;

const PORT: PortId = PortId { guid: Guid(0xa0), port: 3 };
const DAY: Duration = Duration::from_secs(86_400);
const RETENTION: Retention = Retention {
    samples: DAY.saturating_mul(2),
    rollups: DAY.saturating_mul(4),
    events: DAY.saturating_mul(60),
    max_bytes: None,
};

fn hour(number: i64) -> Timestamp {
    "2026-03-01T00:00:30Z".parse::<Timestamp>().unwrap() + jiff::SignedDuration::from_hours(number)
}

fn open(path: &Path) -> Store {
    Store::open(path, RETENTION).unwrap().0
}

fn sample(port: PortId, end: i64, words: u64, errors: u64) -> Sample {
    let increments = [(Counter::XmitData, words), (Counter::SymbolErrors, errors)].into_iter().collect();
    let flows = [Flow { count: words, milliseconds: 10_000, peak: words / 10 }, Flow::default(), Flow::default()];
    Sample { end, milliseconds: 10_000, increments, flows, ..Sample::empty(port) }
}

/// Commits one sample and one event, both numbered `id`, and a record that holds `value`.
fn commit(store: &mut Store, time: Timestamp, id: u64, value: &[u8]) {
    let samples = [sample(PORT, time.as_millisecond(), id, id)];
    let events = [Event { id, ..Event::new(EventKind::LinkUp, time, Vec::new(), String::new()) }];
    let records = Vec::from_iter((!value.is_empty()).then(|| Record {
        format: Format::V1,
        key: b"k".to_vec(),
        value: Some(value.to_vec()),
    }));
    store
        .commit(time, &Commit { records, samples: samples.into(), events: events.into(), ..Commit::default() })
        .unwrap();
}

/// One commit in each of the hours, numbered from 1, and all but the last sealed.
fn filled(path: &Path, hours: &[i64]) -> Store {
    let mut store = open(path);
    for (&number, id) in hours.iter().zip(1..) {
        commit(&mut store, hour(number), id, b"");
        store.archive.maintain(hour(number), &|| true).unwrap();
    }
    store
}

fn stored(store: &Store, counter: Counter) -> Vec<u64> {
    let query =
        SampleQuery { ports: &BTreeSet::from([PORT]), window: Window::ALL, grain: Grain::Reading, only_errors: false };
    let read = || {
        let mut counts = Vec::new();
        store
            .archive
            .each_sample(query, |sample| counts.extend(sample.increments.get(counter).filter(|&count| count > 0)))?;
        Ok(counts)
    };
    let mut counts = store.archive.with_quarantine(read).unwrap();
    counts.sort_unstable();
    counts
}

fn stored_samples(store: &Store) -> Vec<u64> {
    stored(store, Counter::XmitData)
}

fn stored_events(store: &Store, after: u64, limit: usize, oldest: bool) -> Vec<u64> {
    let query = EventQuery { after, since: None, limit, oldest, wanted: &|_| true };
    store.archive.events(&query, Vec::new()).unwrap().iter().map(|event| event.id).collect()
}

fn names(path: &Path) -> Vec<String> {
    folder::list(path).unwrap()
}
