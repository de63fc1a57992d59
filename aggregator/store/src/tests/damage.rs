use std::fs;

use super::*;

#[test]
fn a_damaged_day_is_set_aside_and_its_rollups_stand_in() {
    let harms: [fn(&Path); 4] = [
        |db| fs::write(db.join("db"), [0x5a; 4_096]).unwrap(),
        |db| fs::write(db.join("db"), b"").unwrap(),
        |db| fs::remove_file(db.join("db")).unwrap(),
        |db| fs::write(db.join("conf"), b"nonsense, at some length").unwrap(),
    ];
    for harm in harms {
        let folder = tempfile::tempdir().unwrap();
        drop(filled(folder.path(), &[0, 24, 25]));
        harm(&folder.path().join("samples/2026-03-01"));
        let store = open(folder.path());
        assert_eq!(stored_samples(&store), [1, 2, 3]);
        assert_eq!(store.archive.damaged(), [folder.path().join("damaged/samples-2026-03-01")]);
    }
}

#[test]
fn a_damaged_head_is_set_aside_and_the_state_is_that_of_the_last_seal() {
    let folder = tempfile::tempdir().unwrap();
    let mut store = open(folder.path());
    commit(&mut store, hour(0), 1, b"sealed");
    commit(&mut store, hour(1), 2, b"lost");
    store.archive.maintain(hour(1), &|| true).unwrap();
    drop(store);
    fs::write(folder.path().join("heads/0000000002/db"), [0x5a; 4_096]).unwrap();

    let (mut store, records) = Store::open(folder.path(), RETENTION).unwrap();
    assert_eq!(records[0].value.as_deref(), Some(&b"sealed"[..]));
    assert_eq!(store.archive.damaged(), [folder.path().join("damaged/heads-0000000002")]);
    commit(&mut store, hour(1), 3, b"");
    assert_eq!(stored_samples(&store), [1, 3]);
}

#[test]
fn whatever_byte_is_changed_the_answer_is_right_or_the_damage_is_named() {
    let (mut random, mut noticed) = (fastrand::Rng::with_seed(4), 0);
    let mut backup = Vec::new();
    let source = tempfile::tempdir().unwrap();
    filled(source.path(), &[0, 1, 2, 24]).archive.back_up(&mut backup).unwrap();
    for _ in 0..40 {
        let folder = tempfile::tempdir().unwrap();
        restore(&backup[..], Path::new("backup"), folder.path()).unwrap();
        if random.bool() {
            // Once it has been opened again, sled trusts its snapshot and finds damage only as it reads.
            open(folder.path()).archive.verify().unwrap();
        }
        let tier = random.choice(Tier::ALL).unwrap();
        let file = tier.path(folder.path(), tier::Day::of(hour(0).as_millisecond())).join("db");
        let mut bytes = fs::read(&file).unwrap();
        let used: Vec<usize> = (0..bytes.len().min(2_000)).filter(|&at| bytes[at] != 0).collect();
        bytes[random.choice(used).unwrap()] ^= random.u8(1..);
        fs::write(&file, bytes).unwrap();

        let store = open(folder.path());
        let is_named = !store.archive.verify().unwrap().damaged.is_empty();
        noticed += u32::from(is_named);
        assert_eq!(stored_samples(&store), [1, 2, 3, 4]);
        assert_eq!(
            stored_events(&store, 0, 9, false),
            if is_named && tier == Tier::Events { &[4][..] } else { &[1, 2, 3, 4] }
        );
    }
    assert!(noticed >= 20, "{noticed}");
}

#[test]
fn whatever_bit_of_the_last_head_is_flipped_nothing_is_lost_or_the_damage_is_named() {
    let (source, mut random) = (tempfile::tempdir().unwrap(), fastrand::Rng::with_seed(5));
    let mut store = open(source.path());
    // Enough to fill several of sled's segments.
    let value = |id: u64| vec![id as u8; 30_000];
    for id in 1..=60 {
        commit(&mut store, hour(0), id, &value(id));
    }
    drop(store);
    let sound = fs::read(head::path(source.path(), 1).join("db")).unwrap();
    let used: Vec<usize> = (0..sound.len()).filter(|&at| sound[at] != 0).collect();
    let segment_headers = (0..sound.len()).step_by(512 << 10).map(|start| start + 5);
    let mut noticed = 0;
    for place in segment_headers.chain((0..30).map(|_| used[random.usize(..used.len())])) {
        let folder = tempfile::tempdir().unwrap();
        let head = head::path(folder.path(), 1);
        db::copy_files(&head::path(source.path(), 1), &head).unwrap();
        let mut bytes = sound.clone();
        bytes[place] ^= 1;
        fs::write(head.join("db"), bytes).unwrap();
        let (store, records) = Store::open(folder.path(), RETENTION).unwrap();
        if store.archive.verify().unwrap().damaged.is_empty() {
            assert_eq!(records[0].value, Some(value(60)), "at {place}");
            assert_eq!(
                [stored_samples(&store), stored_events(&store, 0, 99, false)],
                [0, 1].map(|_| Vec::from_iter(1..=60)),
                "at {place}"
            );
        } else {
            assert!(folder.path().join("damaged/heads-0000000001/db").exists());
            noticed += 1;
        }
    }
    assert!(noticed >= 10, "{noticed}");
}

#[test]
fn verify_finds_a_flipped_bit_in_the_head_that_is_being_written_and_nothing_is_lost() {
    let folder = tempfile::tempdir().unwrap();
    let mut store = open(folder.path());
    for id in 1..=5 {
        commit(&mut store, hour(0), id, &[0xa0 + id as u8; 64]);
    }
    assert_eq!(store.archive.verify().unwrap().damaged, [] as [PathBuf; 0]);
    let file = head::path(folder.path(), 1).join("db");
    let place = fs::read(&file).unwrap().windows(64).position(|bytes| bytes == [0xa3; 64]).unwrap();
    std::os::unix::fs::FileExt::write_all_at(
        &fs::File::options().write(true).open(file).unwrap(),
        &[0xa2],
        place as u64,
    )
    .unwrap();
    assert_eq!(store.archive.verify().unwrap().damaged, [folder.path().join("damaged/heads-0000000001")]);
    commit(&mut store, hour(0), 6, b"");
    assert!(store.position().wants_whole(hour(0)));
    commit(&mut store, hour(0), 7, b"whole");
    store.archive.maintain(hour(0), &|| true).unwrap();
    drop(store);
    assert_eq!(stored_samples(&open(folder.path())), Vec::from_iter(1..=7));
}

#[test]
fn a_folder_or_a_head_that_is_deleted_in_use_fails_the_commit_and_is_made_afresh_with_word_of_the_loss() {
    for inner in ["", "heads"] {
        let parent = tempfile::tempdir().unwrap();
        let path = parent.path().join("state");
        let mut store = filled(&path, &[0]);
        fs::remove_dir_all(path.join(inner)).unwrap();
        for _ in 0..2 {
            assert!(matches!(store.commit(hour(0), &Commit::default()), Err(StoreError::Deleted(_))));
        }
        assert!(store.position().wants_whole(hour(0)));
        commit(&mut store, hour(0), 2, b"whole");
        assert_eq!(
            (store.archive.damaged(), stored_samples(&store)),
            (vec![path.join("damaged/deleted-while-in-use")], vec![2])
        );
    }
}

#[test]
fn a_store_that_is_put_in_the_place_of_the_open_one_is_not_written_to() {
    let parent = tempfile::tempdir().unwrap();
    let path = parent.path().join("state");
    let mut store = filled(&path, &[0]);
    fs::rename(&path, parent.path().join("moved")).unwrap();
    drop(filled(&path, &[0, 1]));
    for _ in 0..3 {
        assert!(matches!(store.commit(hour(0), &Commit::default()), Err(StoreError::Replaced(_))));
    }
}

#[test]
fn a_head_that_has_its_last_commit_and_lacks_something_earlier_is_damaged() {
    for kind in [head::SAMPLES, head::RECORDS, crate::tier::EVENTS] {
        let folder = tempfile::tempdir().unwrap();
        let mut store = open(folder.path());
        (1..=3).for_each(|id| {
            commit(&mut store, hour(0), id, b"value");
        });
        drop(store);
        let head = db::Db::open(&head::path(folder.path(), 1)).unwrap();
        let mut batch = db::Batch::default();
        batch.remove(&[kind, &head.scan(kind, &[]).next().unwrap().unwrap().0].concat());
        head.apply(batch).and_then(|()| head.sync()).unwrap();
        drop(head);
        assert_eq!(open(folder.path()).archive.verify().unwrap().damaged.len(), 1, "{kind:?}");
    }
}
