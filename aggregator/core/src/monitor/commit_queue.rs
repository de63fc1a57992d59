//! What waits for a commit: samples, and what may happen only once something is stored.

use std::collections::BTreeMap;
use std::mem;
use std::time::Duration;

use foldhash::{HashMap, HashSet};
use ibscope_common::PortId;
use ibscope_common::counter::CounterSet;
use ibscope_common::wire::BatchId;

use super::messages::Connection;
use super::request::RequestId;
use super::stats::IngestStats;
use crate::counters::{Sample, thin_samples};
use crate::format::{Commit, Gauge, JournalEntry, Record};
use crate::model::{Event, MonotonicTime, rough_duration};

/// While the store cannot be written: about 120 MB.
const MAX_UNSAVED_SAMPLES: usize = 400_000;
/// While the store cannot be written: about 30 MB.
const MAX_UNSAVED_GAUGES: usize = 200_000;
/// While the store cannot be written.
const MAX_UNSAVED_JOURNAL_BYTES: usize = 100 << 20;
/// A sweep is stored as it goes, so that little is left when it ends.
const SAMPLES_WORTH_A_COMMIT: usize = 4_096;
/// A commit that takes longer is reported as a fault of the disk.
const SLOWEST_COMMIT: Duration = Duration::from_secs(30);

/// What follows when a commit is on disk.
#[derive(Default)]
pub struct AfterCommit {
    pub acknowledgements: HashMap<Connection, BatchId>,
    pub clears: BTreeMap<PortId, CounterSet>,
    /// When the sweep began that it completes, as uptime.
    pub sweep: Option<Duration>,
    /// The request whose changes of ports are waiting for it.
    pub port_request: Option<RequestId>,
    /// The id of the newest event in it.
    pub last_event: u64,
}

impl AfterCommit {
    fn add_later(&mut self, later: Self) {
        self.acknowledgements.extend(later.acknowledgements);
        self.clears.extend(later.clears);
        self.sweep = later.sweep.or(self.sweep);
        self.port_request = later.port_request.or(self.port_request);
    }
}

#[derive(Default)]
pub struct CommitQueue {
    samples: Vec<Sample>,
    gauges: Vec<Gauge>,
    journal: Vec<JournalEntry>,
    journal_bytes: usize,
    /// There are so many ports that nearly every sample is the only one of its port.
    cannot_be_thinned: bool,
    /// The records of a commit that failed, which may or may not be in the store.
    failed_records: Vec<Record>,
    after_next: AfterCommit,
    after_begun: AfterCommit,
    /// When the commit that is under way began.
    begun: Option<MonotonicTime>,
    is_urgent: bool,
    merged_samples: u64,
    dropped_samples: u64,
}

impl CommitQueue {
    pub fn is_empty(&self) -> bool {
        self.samples.is_empty()
            && self.gauges.is_empty()
            && self.journal.is_empty()
            && self.failed_records.is_empty()
            && self.after_next.acknowledgements.is_empty()
            && self.after_next.sweep.is_none()
    }

    pub fn is_urgent(&self) -> bool {
        self.is_urgent || self.samples.len() >= SAMPLES_WORTH_A_COMMIT
    }

    /// Whether the samples come faster than they are stored, and would soon be thinned out.
    pub fn is_behind(&self) -> bool {
        self.samples.len() >= MAX_UNSAVED_SAMPLES / 2
    }

    /// What is wrong, if the commit that is under way has taken too long.
    pub fn timeout_error(&self, now: MonotonicTime) -> Option<String> {
        let is_late = now.since(self.begun?) > SLOWEST_COMMIT;
        is_late.then(|| format!("the disk has not finished a write within {}", rough_duration(SLOWEST_COMMIT)))
    }

    pub fn stats_only(&self) -> Self {
        Self { merged_samples: self.merged_samples, dropped_samples: self.dropped_samples, ..Self::default() }
    }

    /// `others`, with what is counted here.
    pub fn stats(&self, others: IngestStats) -> IngestStats {
        IngestStats { merged_samples: self.merged_samples, unstored: others.unstored + self.dropped_samples, ..others }
    }

    /// The next commit is not to wait for more.
    pub fn hurry(&mut self) {
        self.is_urgent = true;
    }

    pub fn add_sample(&mut self, sample: Sample) {
        if self.samples.len() == MAX_UNSAVED_SAMPLES && !self.cannot_be_thinned {
            thin_samples(&mut self.samples);
            self.merged_samples += (MAX_UNSAVED_SAMPLES - self.samples.len()) as u64;
            self.cannot_be_thinned = self.samples.len() > MAX_UNSAVED_SAMPLES / 8 * 7;
        }
        if self.samples.len() < MAX_UNSAVED_SAMPLES {
            self.samples.push(sample);
        } else {
            self.dropped_samples += 1;
        }
    }

    pub fn add_gauge(&mut self, gauge: Gauge) {
        if self.gauges.len() < MAX_UNSAVED_GAUGES {
            self.gauges.push(gauge);
        } else {
            self.dropped_samples += 1;
        }
    }

    pub fn add_to_journal(&mut self, entry: JournalEntry) {
        if self.journal_bytes < MAX_UNSAVED_JOURNAL_BYTES {
            self.journal_bytes += entry.bytes();
            self.journal.push(entry);
        } else {
            self.dropped_samples += 1;
        }
    }

    pub fn acknowledge(&mut self, connection: Connection, batch: BatchId) {
        self.after_next.acknowledgements.insert(connection, batch);
    }

    pub fn clear(&mut self, port: PortId, counters: CounterSet) {
        self.after_next.clears.insert(port, counters);
    }

    pub fn change_ports(&mut self, request: RequestId) {
        self.after_next.port_request = Some(request);
        self.hurry();
    }

    pub fn end_sweep(&mut self, started: Duration) {
        self.after_next.sweep = Some(started);
        self.hurry();
    }

    /// Makes the next commit of all that is waiting, and of the new `records` and `events`.
    pub fn begin(&mut self, records: Vec<Record>, events: Vec<Event>, now: MonotonicTime) -> Commit {
        self.begun = Some(now);
        self.after_begun = mem::take(&mut self.after_next);
        self.after_begun.last_event = events.last().map_or(0, |event| event.id);
        self.is_urgent = false;
        let records = latest_of(mem::take(&mut self.failed_records), records);
        self.journal_bytes = 0;
        Commit {
            records,
            samples: mem::take(&mut self.samples),
            gauges: mem::take(&mut self.gauges),
            events,
            journal: mem::take(&mut self.journal),
        }
    }

    pub fn succeeded(&mut self) -> AfterCommit {
        self.begun = None;
        self.cannot_be_thinned = false;
        mem::take(&mut self.after_begun)
    }

    /// Takes back what the commit held, so that the next holds it too.
    pub fn failed(&mut self, commit: Commit) {
        self.begun = None;
        self.failed_records = commit.records;
        for later in mem::replace(&mut self.samples, commit.samples) {
            self.add_sample(later);
        }
        for later in mem::replace(&mut self.gauges, commit.gauges) {
            self.add_gauge(later);
        }
        self.journal_bytes = 0;
        for entry in commit.journal.into_iter().chain(mem::take(&mut self.journal)) {
            self.add_to_journal(entry);
        }
        self.after_begun.add_later(mem::take(&mut self.after_next));
        self.after_next = mem::take(&mut self.after_begun);
    }
}

/// One record for each key, so that they do not pile up while the store fails.
fn latest_of(mut earlier: Vec<Record>, later: Vec<Record>) -> Vec<Record> {
    if earlier.is_empty() {
        return later;
    }
    let keys: HashSet<_> = later.iter().map(|record| (record.format, &record.key)).collect();
    earlier.retain(|record| !keys.contains(&(record.format, &record.key)));
    earlier.extend(later);
    earlier
}

#[cfg(test)]
mod tests {
    use ibscope_common::Guid;
    use ibscope_common::counter::Counter;

    use super::*;

    #[test]
    fn samples_that_cannot_be_stored_are_added_up_and_not_dropped() {
        let mut queue = CommitQueue::default();
        for number in 0..2 * MAX_UNSAVED_SAMPLES {
            let increments = [(Counter::RcvErrors, 1)].into_iter().collect();
            let port = PortId::new(Guid(1), (number % 7) as u8);
            queue.add_sample(Sample { end: number as i64, increments, ..Sample::empty(port) });
            if number % 100_000 == 0 {
                let commit = queue.begin(Vec::new(), Vec::new(), MonotonicTime(0));
                queue.failed(commit);
            }
        }
        let kept = queue.begin(Vec::new(), Vec::new(), MonotonicTime(0)).samples;
        let errors: u64 = kept.iter().filter_map(|sample| sample.increments.get(Counter::RcvErrors)).sum();
        assert!(kept.len() <= MAX_UNSAVED_SAMPLES && errors == 2 * MAX_UNSAVED_SAMPLES as u64);
    }
}
