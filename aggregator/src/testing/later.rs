//! Writing to a store as a later version would, for the tests of compatibility. Its aggregator must be stopped.

use std::path::Path;

use anyhow::Context;
use ibscope_common::envelope::Envelope;
use ibscope_core::format::{Commit, Progress, Record, RecordWriter, State, decode};
use ibscope_core::model::{Event, EventKind, ProblemKind};
use ibscope_store::Store;
use jiff::Timestamp;

use crate::app::settings::Settings;

/// Adds a tagged record with `text` in it, and an event of `event_kind` whose summary is that text.
/// Every open problem gets a copy that is of `problem_kind`.
pub fn write(state_dir: &Path, tag: &str, event_kind: &str, problem_kind: &str, text: &str) -> anyhow::Result<()> {
    let (mut store, records) = Store::open(state_dir, Settings::default().retention())?;
    let state = State::decode(records.clone())?;
    let progress = state.progress.context("the store is empty")?;
    let mut added = RecordWriter::new(false);
    added.progress(Progress { next_event: progress.next_event + 1, ..progress });
    let mut ends = Vec::new();
    for mut open in state.problems.all().values().cloned() {
        open.problem.kind = ProblemKind::from_name(problem_kind);
        open.problem.id = format!("{problem_kind}:{}", open.problem.id);
        added.problem(&open.problem.id, Some(&open));
        ends.extend(open.problem.ends);
    }
    let now = Timestamp::now();
    let event = Event::new(EventKind::from_name(event_kind), now, ends, text.to_owned());
    let records = [records, added.finish(), vec![Record::tagged(&(), &Envelope::new(tag, &text))]].concat();
    store.commit(
        now,
        &Commit { records, events: vec![Event { id: progress.next_event, ..event }], ..Commit::default() },
    )?;
    Ok(store.prepare_for_rollback()?)
}

/// The text of the record that `write` added, if the store still has it.
pub fn read(state_dir: &Path, tag: &str) -> anyhow::Result<Option<String>> {
    let (_store, records) = Store::open(state_dir, Settings::default().retention())?;
    let key = Record::deletion_of_tagged(tag, &()).key;
    let Some(value) = records.into_iter().find(|record| record.key == key).and_then(|record| record.value) else {
        return Ok(None);
    };
    Ok(Some(decode::<Envelope>(&value)?.fields::<1_024>().read()?))
}
