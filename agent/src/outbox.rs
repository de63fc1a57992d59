//! Batches that the aggregator has not yet acknowledged.

use std::collections::{BTreeMap, VecDeque};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use ibscope_common::counter::Reading;
use ibscope_common::physical::PhysicalReading;
use ibscope_common::pma::Purpose;
use ibscope_common::sysfs::PciePaths;
use ibscope_common::topology::PortState;
use ibscope_common::wire::{self, Batch, BatchId, BootId, ClockOffset, HostPort, PortReading};
use ibscope_common::{Lid, PortId, codec};
use tokio::sync::Notify;

pub use crate::spool::Spool;

/// Batches wait encoded, which takes a quarter of the memory.
struct Entry {
    /// Rises through the queue, also across runs.
    place: u64,
    id: BatchId,
    bytes: Vec<u8>,
    /// No later batch makes up for it: it holds a change of state or a clear, or is next to a reset.
    precious: bool,
}

type PortBrief = (PortId, Option<PortState>, Option<Lid>);

struct Outbox {
    entries: VecDeque<Entry>,
    bytes: usize,
    max_bytes: usize,
    next_place: u64,
    run: u64,
    boot: BootId,
    offset: Option<ClockOffset>,
    dropped: u64,
    has_thinned: bool,
    cut_off: bool,
    /// The boot of the newest entry, and its readings.
    newest: (BootId, Vec<PortReading>),
    /// As the newest inventory has them.
    states: Option<Vec<PortBrief>>,
}

fn has_fallen(before: &Reading, after: &Reading) -> bool {
    let twins = [(&before.narrow, &after.narrow), (&before.wide, &after.wide)];
    twins.iter().any(|(before, after)| after.iter().any(|(counter, value)| before.get(counter) > Some(value)))
}

impl Outbox {
    fn add(&mut self, batch: &Batch) {
        let bytes = codec::encode(batch);
        let clears = batch.readings.iter().any(|reading| reading.snapshot.purpose != Purpose::Sample);
        let fell = self.newest.1.iter().zip(&batch.readings).any(|(before, after)| {
            before.port != after.port || has_fallen(&before.snapshot.reading, &after.snapshot.reading)
        });
        // Without the readings on both sides of it, later counts could hide a reset.
        let was_reset = fell || self.newest.0 != batch.boot;
        self.entries.back_mut().into_iter().for_each(|last| last.precious |= was_reset);
        self.newest = (batch.boot, batch.readings.clone());
        let states =
            batch.inventory.as_ref().map(|ports| ports.iter().map(|port| (port.id, port.state, port.lid)).collect());
        let has_changed = states.is_some() && std::mem::replace(&mut self.states, states) != self.states;
        self.bytes += bytes.len();
        self.entries.push_back(Entry {
            place: self.next_place,
            id: batch.id,
            bytes,
            precious: clears || has_changed || was_reset,
        });
        self.next_place += 1;
        while self.bytes > self.max_bytes && self.entries.len() > 1 {
            self.thin();
        }
    }

    /// Drops every other batch of the older half. Counters are cumulative, so that costs detail
    /// but no counts.
    fn thin(&mut self) {
        let before = self.entries.len();
        let Some(middle) = self.entries.get(before / 2).map(|entry| entry.place) else { return };
        let mut keep = true;
        self.entries.retain(|entry| {
            entry.place >= middle || entry.precious || {
                keep = !keep;
                keep
            }
        });
        if self.entries.len() == before {
            self.entries.pop_front();
        }
        if !self.has_thinned {
            tracing::warn!("the spool is full, so the oldest samples are being thinned out");
        }
        self.has_thinned = true;
        self.dropped += (before - self.entries.len()) as u64;
        self.bytes = self.entries.iter().map(|entry| entry.bytes.len()).sum();
    }
}

/// The spool, and how far it mirrors the outbox.
struct Mirror {
    spool: Spool,
    /// Entries before this place are in the file, or were acknowledged.
    written_to: u64,
    /// `dropped` when the file was last written whole.
    dropped: u64,
    failing: bool,
}

pub struct SharedOutbox {
    outbox: Mutex<Outbox>,
    mirror: Mutex<Mirror>,
    /// Only the latest matter, so they are not queued.
    pcie_paths: Mutex<Option<PciePaths>>,
    /// The latest for each port.
    physical: Mutex<BTreeMap<PortId, PhysicalReading>>,
    changed: Notify,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

fn decode(bytes: &[u8]) -> Option<Batch> {
    codec::decode::<Batch, { wire::DECODE_LIMIT }>(bytes).ok()
}

impl SharedOutbox {
    /// Starts with what earlier runs left in the spool.
    pub fn open(mut spool: Spool, boot: BootId, max_bytes: usize) -> anyhow::Result<Self> {
        let run = fastrand::u64(..);
        let mut outbox = Outbox {
            entries: VecDeque::new(),
            bytes: 0,
            max_bytes,
            next_place: 0,
            run,
            boot,
            offset: None,
            dropped: 0,
            has_thinned: false,
            cut_off: false,
            newest: (boot, Vec::new()),
            states: None,
        };
        let mut unreadable = 0;
        for bytes in spool.load()? {
            let Some(batch) = decode(&bytes) else {
                unreadable += 1;
                continue;
            };
            if batch.boot == boot {
                outbox.offset = batch.offset.or(outbox.offset);
            }
            outbox.add(&batch);
        }
        if unreadable > 0 {
            tracing::warn!("{unreadable} of the batches in the spool cannot be read, and are dropped");
        }
        outbox.dropped += unreadable + spool.lost_records();
        if !outbox.entries.is_empty() {
            tracing::info!("{} batches from an earlier run are waiting", outbox.entries.len());
        }
        let mirror = Mirror { spool, written_to: outbox.next_place, dropped: 0, failing: false };
        Ok(Self {
            outbox: Mutex::new(outbox),
            mirror: Mutex::new(mirror),
            pcie_paths: Mutex::default(),
            physical: Mutex::default(),
            changed: Notify::new(),
        })
    }

    /// May write to the disk, so the uplink must not call it.
    pub fn push(&self, inventory: Option<Vec<HostPort>>, readings: Vec<PortReading>) {
        let mut outbox = lock(&self.outbox);
        let id = BatchId { run: outbox.run, sequence: outbox.next_place };
        let batch =
            Batch { id, boot: outbox.boot, offset: outbox.offset, dropped: outbox.dropped, inventory, readings };
        outbox.add(&batch);
        let (cut_off, oldest) = (outbox.cut_off, outbox.entries.front().map_or(0, |entry| entry.place));
        drop(outbox);
        self.changed.notify_waiters();
        if cut_off {
            self.spill();
        } else {
            let mut mirror = lock(&self.mirror);
            if oldest >= mirror.written_to {
                mirror.spool.remove();
            }
        }
    }

    /// Brings the spool up to date. If the disk fails, the batches stay in memory.
    pub fn spill(&self) {
        let mut mirror = lock(&self.mirror);
        let outbox = lock(&self.outbox);
        let oldest = outbox.entries.front().map_or(outbox.next_place, |entry| entry.place);
        let whole = mirror.failing || outbox.dropped != mirror.dropped || oldest >= mirror.written_to;
        let from = if whole { 0 } else { outbox.entries.partition_point(|entry| entry.place < mirror.written_to) };
        let records: Vec<Vec<u8>> = outbox.entries.range(from..).map(|entry| entry.bytes.clone()).collect();
        (mirror.written_to, mirror.dropped) = (outbox.next_place, outbox.dropped);
        drop(outbox);
        let written = if whole { mirror.spool.replace(&records) } else { mirror.spool.append(&records) };
        if let (Err(error), false) = (&written, mirror.failing) {
            tracing::warn!("{error:#}; batches wait in memory only");
        }
        mirror.failing = written.is_err();
    }

    /// Waits for the first batch at or after `place`, and returns the place after it too.
    pub async fn next(&self, place: u64) -> (u64, Batch) {
        let first = |outbox: &Outbox| {
            let mut rest = outbox.entries.range(outbox.entries.partition_point(|entry| entry.place < place)..);
            rest.find_map(|entry| Some((entry.place + 1, decode(&entry.bytes)?)))
        };
        self.wait_for(first).await
    }

    pub async fn delivered_or_cut_off(&self) {
        self.wait_for(|outbox| (outbox.entries.is_empty() || outbox.cut_off).then_some(())).await;
    }

    async fn wait_for<T>(&self, look: impl Fn(&Outbox) -> Option<T>) -> T {
        loop {
            let changed = self.changed.notified();
            if let Some(found) = look(&lock(&self.outbox)) {
                return found;
            }
            changed.await;
        }
    }

    /// Forgets `id` and all that was sent before it.
    pub fn acknowledge(&self, id: BatchId) {
        let mut outbox = lock(&self.outbox);
        let covered = |entry: &Entry| entry.id.run == id.run && entry.id.sequence <= id.sequence;
        let earlier_runs = outbox.entries.iter().position(covered).unwrap_or(0);
        let count = earlier_runs + outbox.entries.range(earlier_runs..).take_while(|entry| covered(entry)).count();
        outbox.bytes -= outbox.entries.drain(..count).map(|entry| entry.bytes.len()).sum::<usize>();
        self.changed.notify_waiters();
    }

    /// Notes the aggregator's clock, from a message that arrived at the uptime `measured`.
    pub fn set_clock(&self, aggregator_micros: i64, measured: Duration) {
        let micros = aggregator_micros.saturating_sub(measured.as_micros() as i64 + 1);
        lock(&self.outbox).offset = Some(ClockOffset { micros, measured });
    }

    pub fn offset(&self) -> Option<ClockOffset> {
        lock(&self.outbox).offset
    }

    pub fn set_pcie_paths(&self, paths: PciePaths) {
        *lock(&self.pcie_paths) = Some(paths);
    }

    /// `None` until they have been read.
    pub fn pcie_paths(&self) -> Option<PciePaths> {
        lock(&self.pcie_paths).clone()
    }

    pub fn answer(&self, port: PortId, reading: PhysicalReading) {
        lock(&self.physical).insert(port, reading);
        self.changed.notify_waiters();
    }

    pub async fn next_answer(&self) -> (PortId, PhysicalReading) {
        self.wait_for(|_| lock(&self.physical).pop_first()).await
    }

    pub fn set_cut_off(&self, cut_off: bool) {
        lock(&self.outbox).cut_off = cut_off;
        // An answer has no time of its own, so none may outlast its connection.
        lock(&self.physical).clear();
        self.changed.notify_waiters();
    }
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use super::*;

    fn open(folder: &Path, boot: u128, max_bytes: usize) -> SharedOutbox {
        SharedOutbox::open(Spool::new(folder.join("state/spool")), BootId(boot), max_bytes).unwrap()
    }

    fn waiting(outbox: &SharedOutbox) -> Vec<Batch> {
        lock(&outbox.outbox).entries.iter().map(|entry| decode(&entry.bytes).unwrap()).collect()
    }

    #[test]
    fn nothing_is_written_while_connected() {
        let folder = tempfile::tempdir().unwrap();
        let outbox = open(folder.path(), 1, 1 << 20);
        (0..3).for_each(|_| outbox.push(None, Vec::new()));
        outbox.acknowledge(waiting(&outbox)[1].id);
        assert_eq!(waiting(&outbox).len(), 1);
        outbox.acknowledge(waiting(&outbox)[0].id);
        outbox.spill();
        assert_eq!(std::fs::read_dir(folder.path()).unwrap().count(), 0);
    }

    #[test]
    fn what_waited_while_cut_off_survives_a_crash_and_goes_once_acknowledged() {
        let folder = tempfile::tempdir().unwrap();
        let first = open(folder.path(), 1, 1 << 20);
        first.set_clock(5_000_000, Duration::from_secs(1));
        first.push(None, Vec::new());
        first.set_cut_off(true);
        (0..2).for_each(|_| first.push(None, Vec::new()));

        assert_eq!(open(folder.path(), 2, 1 << 20).offset(), None, "an offset belongs to one boot");
        let second = open(folder.path(), 1, 1 << 20);
        assert_eq!((waiting(&second), second.offset()), (waiting(&first), first.offset()));
        second.push(None, Vec::new());
        second.acknowledge(waiting(&second)[3].id);
        second.push(None, Vec::new());
        assert_eq!(waiting(&second).len(), 1);
        assert!(!folder.path().join("state/spool").exists());
    }

    #[test]
    fn a_full_outbox_thins_old_samples_and_counts_them() {
        let folder = tempfile::tempdir().unwrap();
        let outbox = open(folder.path(), 1, 1_000);
        outbox.set_cut_off(true);
        (0..200).for_each(|number| outbox.push((number == 7).then(Vec::new), Vec::new()));
        let kept: Vec<u64> = waiting(&outbox).iter().map(|batch| batch.id.sequence).collect();
        assert!(kept.contains(&7) && kept.ends_with(&[197, 198, 199]), "{kept:?}");
        assert_eq!(lock(&outbox.outbox).dropped, 200 - kept.len() as u64);
        assert!(lock(&outbox.outbox).bytes <= 1_000);
        assert_eq!(waiting(&open(folder.path(), 1, 1 << 20)), waiting(&outbox));
    }

    #[test]
    fn a_spooled_batch_that_cannot_be_read_is_counted_as_dropped() {
        let folder = tempfile::tempdir().unwrap();
        let spool = || Spool::new(folder.path().join("spool"));
        spool().append(&[b"no batch".to_vec(), b"nor this".to_vec()]).unwrap();
        let outbox = SharedOutbox::open(spool(), BootId(1), 1 << 20).unwrap();
        outbox.push(None, Vec::new());
        assert_eq!(futures_util::FutureExt::now_or_never(outbox.next(0)).unwrap().1.dropped, 2);
    }
}
