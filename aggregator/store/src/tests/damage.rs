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
