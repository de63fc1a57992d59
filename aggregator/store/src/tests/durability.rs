use std::fs;

use ibscope_core::format::{Commit, Format, Record};
use seccompiler::{BpfProgram, SeccompAction, SeccompFilter};

use super::*;

#[test]
fn large_values_come_back_whole_and_make_no_blob_files() {
    let folder = tempfile::tempdir().unwrap();
    let mut random = fastrand::Rng::with_seed(1);
    let large: Vec<u8> = (0..2_000_000).map(|_| random.u8(..)).collect();
    for value in [&large[..], &large[..6_001], b"x"] {
        commit(&mut Store::open(folder.path(), RETENTION).unwrap().0, hour(0), 1, value);
        let (_, records) = Store::open(folder.path(), RETENTION).unwrap();
        assert_eq!(records, [Record { format: Format::V1, key: b"k".to_vec(), value: Some(value.to_vec()) }]);
    }
    assert_eq!(names(&folder.path().join("heads/0000000003/blobs")), [""; 0]);
}

#[test]
fn each_hour_starts_with_the_whole_state() {
    let folder = tempfile::tempdir().unwrap();
    let (mut store, _) = Store::open(folder.path(), RETENTION).unwrap();
    let asked = [0, 0, 1, 1, -5].map(|number| {
        let asked = store.position().wants_whole(hour(number));
        store.commit(hour(number), &Commit::default()).unwrap();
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

/// Runs `work` on a thread where each sync fails with EIO.
fn on_a_broken_disk<T: Send>(work: impl FnOnce() -> T + Send) -> T {
    let broken = || {
        let calls = [libc::SYS_fsync, libc::SYS_fdatasync].map(|call| (call, Vec::new())).into();
        let (fail, machine) = (SeccompAction::Errno(libc::EIO as u32), std::env::consts::ARCH.try_into().unwrap());
        let program: BpfProgram =
            SeccompFilter::new(calls, SeccompAction::Allow, fail, machine).unwrap().try_into().unwrap();
        seccompiler::apply_filter(&program).unwrap();
        work()
    };
    std::thread::scope(|scope| scope.spawn(broken).join().unwrap())
}

#[test]
fn a_long_write_is_synced_as_it_goes() {
    let folder = tempfile::tempdir().unwrap();
    let db = db::Db::open(folder.path()).unwrap();
    let put = |bytes| on_a_broken_disk(|| db.put_all(&[(vec![1], vec![1; bytes])]));
    assert!(put(10_000).is_ok() && put(200_000).is_err());
}

#[test]
fn a_disk_that_fails_every_sync_is_an_error_until_it_works_again() {
    let folder = tempfile::tempdir().unwrap();
    let mut store = open(folder.path());
    commit(&mut store, hour(0), 1, b"");
    let failed = on_a_broken_disk(|| store.commit(hour(0), &Commit::default()));
    assert!(failed.unwrap_err().to_string().contains("Input/output error"));
    commit(&mut store, hour(0), 2, b"");
    assert_eq!(stored_samples(&store), [1, 2]);
}
