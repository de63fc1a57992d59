use std::collections::BTreeSet;
use std::fs;
use std::time::Duration;

use ibscope_common::counter::{Counter, CounterSet};
use ibscope_common::{Guid, PortId};

use super::chunk::Chunk;
use super::*;
use crate::event::EventKind;

const PORT: PortId = PortId { guid: Guid(0xa0), port: 3 };
const RETENTION: Retention =
    Retention { samples: Duration::from_secs(48 * 3_600), events: Duration::from_secs(90 * 86_400) };

fn hour(number: i64) -> Timestamp {
    "2026-03-01T00:00:30Z".parse::<Timestamp>().unwrap() + jiff::SignedDuration::from_hours(number)
}

fn sample(time: Timestamp, words: u64) -> Sample {
    let increments = [(Counter::XmitData, words), (Counter::SymbolErrors, 0)].into_iter().collect();
    Sample {
        port: PORT,
        end: time.as_millisecond(),
        span_milliseconds: 10_000,
        increments,
        inexact: CounterSet::NONE,
        late: false,
    }
}

/// Commits one sample and one event, both numbered `id`, and a record that holds `value`.
fn commit(store: &mut Store, time: Timestamp, id: u64, value: &[u8]) {
    let samples = [sample(time, id)];
    let events = [Event { id, ..Event::new(EventKind::LinkUp, time, Vec::new(), String::new()) }];
    let records = vec![Record { key: b"k".to_vec(), value: Some(value.to_vec()) }];
    store.commit(time, |_| Commit { records, samples: &samples, events: &events }).unwrap();
}

fn stored_samples(store: &Store) -> Vec<u64> {
    let mut words = Vec::new();
    let take = |sample: Sample| words.extend(sample.increments.get(Counter::XmitData));
    store.archive.each_sample(&BTreeSet::from([PORT]), Timestamp::UNIX_EPOCH, take).unwrap();
    words.sort_unstable();
    words
}

fn stored_events(store: &Store, after: u64, limit: usize, oldest: bool) -> Vec<u64> {
    let query = EventQuery { after, since: None, limit, oldest, wanted: &|_| true };
    store.archive.events(&query, Vec::new()).unwrap().iter().map(|event| event.id).collect()
}

fn names(path: &Path) -> Vec<String> {
    folder::list(path).unwrap()
}

#[test]
fn large_values_come_back_whole_and_make_no_blob_files() {
    let folder = tempfile::tempdir().unwrap();
    let mut random = fastrand::Rng::with_seed(1);
    let large: Vec<u8> = (0..2_000_000).map(|_| random.u8(..)).collect();
    for value in [&large[..], &large[..6_001], b""] {
        commit(&mut Store::open(folder.path(), RETENTION).unwrap().0, hour(0), 1, value);
        let (_, records) = Store::open(folder.path(), RETENTION).unwrap();
        assert_eq!(records, [Record { key: b"k".to_vec(), value: Some(value.to_vec()) }]);
    }
    assert_eq!(names(&folder.path().join("heads/0000000001/blobs")), [""; 0]);
}

#[test]
fn each_hour_starts_with_the_whole_state() {
    let folder = tempfile::tempdir().unwrap();
    let (mut store, _) = Store::open(folder.path(), RETENTION).unwrap();
    let asked = [0, 0, 1, 1, -5].map(|number| {
        let mut asked = false;
        let gather = |whole| {
            asked = whole;
            Commit { records: Vec::new(), samples: &[], events: &[] }
        };
        store.commit(hour(number), gather).unwrap();
        asked
    });
    assert_eq!(asked, [true, false, true, false, true]);
}

#[test]
fn sealing_that_is_cut_short_or_repeated_shows_everything_once() {
    let folder = tempfile::tempdir().unwrap();
    let (mut store, _) = Store::open(folder.path(), RETENTION).unwrap();
    [0, 0, 23, 24, 25].into_iter().zip(1..).for_each(|(number, id)| commit(&mut store, hour(number), id, b""));
    for shards in [0, 255, 300, 600, 2_000] {
        let done = std::cell::Cell::new(0);
        store.archive.maintain(hour(25), &|| done.replace(done.get() + 1) < shards).unwrap();
        assert_eq!(
            (stored_samples(&store), stored_events(&store, 0, 9, false)),
            (vec![1, 2, 3, 4, 5], vec![1, 2, 3, 4, 5])
        );
    }
    assert_eq!(names(&folder.path().join("heads")), ["0000000004"]);
    assert_eq!(names(&folder.path().join("samples")), ["2026-03-01", "2026-03-02"]);
    assert_eq!((stored_events(&store, 0, 2, false), stored_events(&store, 1, 2, true)), (vec![4, 5], vec![2, 3]));
}

#[test]
fn retention_deletes_whole_folders_and_few_stay_open() {
    let folder = tempfile::tempdir().unwrap();
    let (mut store, _) = Store::open(folder.path(), RETENTION).unwrap();
    for (day, id) in [0, 31, 128, 129, 130, 131, 132].into_iter().zip(1..) {
        commit(&mut store, hour(24 * day), id, b"");
        store.archive.maintain(hour(24 * day), &|| true).unwrap();
    }
    assert_eq!((stored_samples(&store), stored_events(&store, 0, 9, false)), (vec![5, 6, 7], vec![2, 3, 4, 5, 6, 7]));
    assert_eq!(names(&folder.path().join("events")), ["2026-04", "2026-07"]);
    assert!(store.archive.shelf.open_count() <= 3);
}

#[test]
fn what_a_kill_leaves_behind_does_not_stop_the_store_from_opening() {
    let folder = tempfile::tempdir().unwrap();
    let (mut store, _) = Store::open(folder.path(), RETENTION).unwrap();
    commit(&mut store, hour(0), 1, b"old");
    commit(&mut store, hour(1), 2, b"new");
    drop(store);
    for (file, contents) in [
        ("heads/0000000002/snap.7FFFFFFFFFFFFFFF.generating", "torn"),
        ("heads/0000000003/db", "a head whose first commit never finished"),
        ("samples/2026-03-01/conf", "segment_si"),
    ] {
        fs::create_dir_all(folder.path().join(file).parent().unwrap()).unwrap();
        fs::write(folder.path().join(file), contents).unwrap();
    }
    let (store, records) = Store::open(folder.path(), RETENTION).unwrap();
    store.archive.maintain(hour(1), &|| true).unwrap();
    assert_eq!((records[0].value.as_deref(), stored_samples(&store)), (Some(&b"new"[..]), vec![1, 2]));
}

#[test]
fn a_head_that_has_lost_its_contents_is_an_error_and_not_a_fresh_start() {
    let folder = tempfile::tempdir().unwrap();
    commit(&mut Store::open(folder.path(), RETENTION).unwrap().0, hour(0), 1, b"");
    fs::write(folder.path().join("heads/0000000001/db"), [0x5a; 4_096]).unwrap();
    assert!(matches!(Store::open(folder.path(), RETENTION), Err(StoreError::Damaged { .. })));
}

#[test]
fn a_store_in_use_or_from_a_newer_version_is_refused_untouched() {
    let folder = tempfile::tempdir().unwrap();
    let first = Store::open(folder.path(), RETENTION).unwrap();
    assert!(matches!(Store::open(folder.path(), RETENTION), Err(StoreError::InUse(_))));
    drop(first);

    let newer = tempfile::tempdir().unwrap();
    fs::write(newer.path().join("VERSION"), "ibscope store 2\n").unwrap();
    assert!(matches!(Store::open(newer.path(), RETENTION), Err(StoreError::Newer { version: 2, .. })));
    assert_eq!(names(newer.path()), ["VERSION"]);
}

#[test]
fn a_chunk_gives_back_any_samples() {
    let mut random = fastrand::Rng::with_seed(2);
    for count in [1, 2, 32, 33, 360] {
        let mut end = -5;
        let samples: Vec<Sample> = std::iter::repeat_with(|| {
            end += random.i64(0..20_000);
            let present = CounterSet::try_from(random.u32(..) & CounterSet::ALL.bits()).unwrap();
            let increments = present.iter().map(|counter| (counter, random.u64(..) >> (3 * counter as u32))).collect();
            Sample {
                port: PORT,
                end,
                span_milliseconds: random.u64(..),
                increments,
                inexact: present,
                late: random.bool(),
            }
        })
        .take(count)
        .collect();
        let chunk: Chunk = decode(&codec::encode(&Chunk::pack(&samples))).unwrap();
        assert_eq!(chunk.unpack(PORT).unwrap(), samples);
    }
}

#[test]
fn samples_and_chunks_have_the_bytes_of_version_1() {
    let hex = |bytes: Vec<u8>| bytes.iter().map(|byte| format!("{byte:02x}")).collect::<String>();
    let samples = [(1, 7), (11, 10)].map(|(second, words)| sample(Timestamp::from_second(second).unwrap(), words));
    assert_eq!(hex(codec::encode(&samples[0])), "a003 fbd007 fb1027 fb0102 01 07 00 00".replace(' ', ""));
    let golden = "02 fbd007 fb102700 fb102700 0000 fb010200 0000 01 01 07 0a 020c00000000000000 00";
    assert_eq!(hex(codec::encode(&Chunk::pack(&samples))), golden.replace(' ', ""));
}
