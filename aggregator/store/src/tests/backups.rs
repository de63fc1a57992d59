use std::io::Write;

use ibscope_common::codec;
use ibscope_common::envelope::Envelope;

use super::*;
use ibscope_core::format::JournalEntry;

const NAME: &str = "backup";

fn restored(backup: &[u8]) -> (Store, tempfile::TempDir) {
    let folder = tempfile::tempdir().unwrap();
    restore(backup, Path::new(NAME), folder.path()).unwrap();
    (open(folder.path()), folder)
}

/// Commits to the store each time that the backup writes.
struct Meddler<'a>(&'a mut Store, u64, Vec<u8>);

impl Write for Meddler<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.1 += 1;
        commit(self.0, hour(24 + self.1 as i64 / 16), self.1, b"");
        self.2.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[test]
fn a_backup_is_of_one_commit_though_more_are_made_meanwhile() {
    let folder = tempfile::tempdir().unwrap();
    let mut store = filled(folder.path(), &[0, 1, 24]);
    let (archive, mut out) = (store.archive(), Meddler(&mut store, 3, Vec::new()));
    archive.back_up(&mut out).unwrap();
    let (copy, _folder) = restored(&out.2);
    let samples = stored_samples(&copy);
    assert!((4..out.1).contains(&(samples.len() as u64)) && samples.iter().copied().eq(1..=samples.len() as u64));
    assert_eq!(stored_events(&copy, 0, 999, false), samples);
    assert_eq!(copy.archive.verify().unwrap(), verify_backup(&out.2[..], Path::new(NAME)).unwrap());
}

#[test]
fn a_bad_backup_is_refused_and_leaves_nothing_and_a_store_is_not_overwritten() {
    let (source, target, mut backup) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap(), Vec::new());
    filled(source.path(), &[0, 1]).archive.back_up(&mut backup).unwrap();
    let changed = |at: usize| [&backup[..at], &[backup[at] ^ 2], &backup[at + 1..]].concat();
    let escape = codec::encode(&backup::Entry::Db("heads/../../x".to_owned(), Vec::new()));
    let escape =
        [&backup[..19], &(escape.len() as u32).to_be_bytes(), &crc32fast::hash(&escape).to_be_bytes(), &escape]
            .concat();
    for (bytes, cause) in [
        (Vec::new(), "is not a backup"),
        (backup[..backup.len() - 9].to_vec(), "cut short"),
        (changed(backup.len() - 12), "checksum"),
        (changed(18), "newer ibscope"),
        (escape, "no part of a store"),
    ] {
        let error = restore(&bytes[..], Path::new(NAME), target.path()).unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
        assert_eq!(names(target.path()), ["VERSION", "lock"]);
        assert_eq!(verify_backup(&bytes[..], Path::new(NAME)).unwrap_err().to_string(), error);
    }
    assert!(matches!(restore(&backup[..], Path::new(NAME), source.path()), Err(StoreError::NotEmpty(_))));
}

#[test]
fn the_journal_is_whole_across_months_before_and_after_sealing_and_in_a_backup() {
    let folder = tempfile::tempdir().unwrap();
    let mut store = open(folder.path());
    let entry =
        |key: &[u8], value: u8| JournalEntry { key: key.to_vec(), value: Envelope::new("test", &vec![value; 10_000]) };
    for (number, journal) in
        [(0, vec![entry(b"a1", 1), entry(b"b1", 2)]), (800, vec![entry(b"a2", 3)]), (801, vec![entry(b"a1", 4)])]
    {
        store.commit(hour(number), &Commit { journal, ..Commit::default() }).unwrap();
    }
    let found = |store: &Store| store.archive.journal(&(b"a".to_vec()..=b"a9".to_vec()), hour(0)).unwrap();
    let expected = [entry(b"a1", 4), entry(b"a2", 3)];
    assert_eq!(found(&store), expected);
    store.archive.maintain(hour(801), &|| true).unwrap();
    let mut backup = Vec::new();
    store.archive.back_up(&mut backup).unwrap();
    assert_eq!([found(&store), found(&restored(&backup).0)], [expected.clone(), expected]);
}
