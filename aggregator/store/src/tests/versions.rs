//! What another version has written, or will read.

use ibscope_common::envelope::Envelope;
use ibscope_core::format::Gauge;

use super::*;

#[test]
fn an_event_of_a_kind_that_is_not_known_is_no_damage() {
    let folder = tempfile::tempdir().unwrap();
    let mut store = filled(folder.path(), &[0]);
    let db = store.archive.db_cache.open(&head::path(folder.path(), 1)).unwrap();
    let key = [tier::EVENTS, &1u64.to_be_bytes()].concat();
    let mut event = db.get(&key).unwrap().unwrap();
    // After the id, and the time as text.
    let kind = 2 + usize::from(event[1]);
    event[kind] = 99;
    db.put_all(&[(key, event)]).unwrap();
    drop(db);

    commit(&mut store, hour(1), 2, b"");
    store.archive.maintain(hour(1), &|| true).unwrap();
    assert_eq!(stored_events(&store, 0, 9, false), [1, 2]);
    assert_eq!(store.archive.verify().unwrap().damaged, Vec::<PathBuf>::new());
}

#[test]
fn a_later_version_marks_the_store_as_its_own() {
    let folder = tempfile::tempdir().unwrap();
    drop(open(folder.path()));
    drop(folder::Folder::open_as(folder.path(), 2).unwrap());
    assert!(matches!(Store::open(folder.path(), RETENTION), Err(StoreError::Newer { version: 2, .. })));
}

fn rack_record(rack: &str) -> Record {
    Record::tagged(&PORT, &Envelope::new("rack", &rack))
}

fn temperature(number: i64) -> Gauge {
    Gauge { port: PORT, time: hour(number).as_millisecond(), reading: Envelope::new("temperature", &number) }
}

/// Odd ids are of a kind that version 1 has.
fn commit_tagged(store: &mut Store, number: i64, first_id: u64) {
    let event = |id, kind| Event { id, ..Event::new(kind, hour(number), Vec::new(), String::new()) };
    let events = vec![event(first_id, EventKind::LinkUp), event(first_id + 1, EventKind::from_name("door_opened"))];
    let records = vec![rack_record(&format!("rack {number}"))];
    store
        .commit(hour(number), &Commit { records, events, gauges: vec![temperature(number)], ..Commit::default() })
        .unwrap();
}

#[track_caller]
fn assert_has_all_tagged(folder: &Path) {
    let (store, records) = Store::open(folder, RETENTION).unwrap();
    assert_eq!(records, [rack_record("rack 25")]);
    assert_eq!(store.archive.gauges(PORT, Window::ALL).unwrap(), [0, 1, 25].map(temperature));
    assert_eq!(store.archive.gauges(PORT, Window::new(Some(hour(0)), Some(hour(1)))).unwrap(), [temperature(1)]);
    assert_eq!((stored_events(&store, 0, 3, false), stored_events(&store, 1, 3, true)), (vec![4, 5, 6], vec![2, 3, 4]));
    let query = EventQuery {
        after: 0,
        since: None,
        limit: 9,
        oldest: false,
        wanted: &|event| event.kind.name() == "door_opened",
    };
    assert_eq!(store.archive.events(&query, Vec::new()).unwrap().len(), 3);
    let verdict = store.archive.verify().unwrap();
    assert_eq!((verdict.events, verdict.damaged.len()), (6, 0));
}

#[test]
fn what_is_tagged_is_there_once_through_sealing_a_stop_and_a_backup() {
    let (folder, copy, mut backup) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap(), Vec::new());
    let mut store = open(folder.path());
    for (number, first_id) in [(0, 1), (1, 3), (25, 5)] {
        commit_tagged(&mut store, number, first_id);
    }
    drop(store);
    assert_has_all_tagged(folder.path());
    open(folder.path()).archive.maintain(hour(25), &|| true).unwrap();
    assert_has_all_tagged(folder.path());
    open(folder.path()).prepare_for_rollback().unwrap();
    assert_has_all_tagged(folder.path());
    open(folder.path()).archive.back_up(&mut backup).unwrap();
    restore(&backup[..], Path::new("backup"), copy.path()).unwrap();
    assert_has_all_tagged(copy.path());
}

#[test]
fn a_tagged_event_that_is_gone_from_its_month_is_damage() {
    let folder = tempfile::tempdir().unwrap();
    let mut store = open(folder.path());
    commit_tagged(&mut store, 0, 1);
    commit_tagged(&mut store, 1, 3);
    store.archive.maintain(hour(1), &|| true).unwrap();
    let mut removal = db::Batch::default();
    removal.remove(&[tier::TAGGED_EVENTS, &2u64.to_be_bytes()].concat());
    store.archive.db_cache.open(&folder.path().join("events/2026-03")).unwrap().apply(removal).unwrap();
    assert_eq!(store.archive.verify().unwrap().damaged, [folder.path().join("damaged/events-2026-03")]);
}

#[test]
fn a_stop_waits_for_no_backup() {
    let folder = tempfile::tempdir().unwrap();
    let store = filled(folder.path(), &[0]);
    let held_by_a_backup = lock(&store.archive.maintaining);
    let (done, is_done) = std::sync::mpsc::channel();
    std::thread::scope(|scope| {
        scope.spawn(|| done.send(store.prepare_for_rollback().is_ok()));
        let result = is_done.recv_timeout(Duration::from_secs(120));
        drop(held_by_a_backup);
        assert_eq!(result, Ok(true));
    });
}
