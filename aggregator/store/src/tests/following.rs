use ibscope_core::format::Commit;

use super::*;

/// The words of each sample after `done`, which is moved on to the present.
fn follow(store: &Store, done: &mut CommitRange) -> Vec<u64> {
    let mut words = Vec::new();
    loop {
        *done = store.archive.range_after(*done).unwrap();
        let samples =
            (0..=u8::MAX).flat_map(|shard| store.archive.samples_in(*done, shard, hour(0).as_millisecond()).unwrap());
        words.extend(samples.filter_map(|(sample, _)| sample.increments.get(Counter::XmitData)));
        if !done.is_behind() {
            return words;
        }
    }
}

#[test]
fn a_follower_gets_each_commit_once_and_a_late_sample_too() {
    let folder = tempfile::tempdir().unwrap();
    let mut store = filled(folder.path(), &[5]);
    let mut done = store.archive.present().unwrap();
    commit(&mut store, hour(5), 2, b"");
    assert_eq!((follow(&store, &mut done), follow(&store, &mut done)), (vec![2], vec![]));
    let late = [sample(PORT, hour(-20).as_millisecond(), 3, 0)];
    store.commit(hour(5), &Commit { samples: late.into(), ..Commit::default() }).unwrap();
    commit(&mut store, hour(6), 4, b"");
    assert_eq!(follow(&store, &mut done), [3, 4]);
}

#[test]
fn a_follower_that_is_days_behind_gets_rollups_where_the_samples_are_gone() {
    let folder = tempfile::tempdir().unwrap();
    let store = filled(folder.path(), &[0, 1, 30, 55, 80, 81]);
    assert!(!names(&folder.path().join("samples")).contains(&"2026-03-01".to_owned()));
    assert_eq!(follow(&store, &mut CommitRange::default()), [1, 2, 3, 4, 5, 6]);
}

#[test]
fn a_day_that_a_late_sample_began_hides_no_earlier_head() {
    let folder = tempfile::tempdir().unwrap();
    let mut store = filled(folder.path(), &[30]);
    let late = [sample(PORT, hour(5).as_millisecond(), 2, 0)];
    store.commit(hour(31), &Commit { samples: late.into(), ..Commit::default() }).unwrap();
    commit(&mut store, hour(32), 3, b"");
    store.archive.maintain(hour(32), &|| true).unwrap();
    assert_eq!(follow(&store, &mut CommitRange::default()), [1, 2, 3]);
}
