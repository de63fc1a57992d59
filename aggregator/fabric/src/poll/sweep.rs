//! Reading the counters of many ports, and clearing some.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use futures_util::future::join_all;
use futures_util::{StreamExt, stream};
use ibscope_common::mad::perf::Capabilities;
use ibscope_common::mad::{Client, MadError};
use ibscope_common::pma::{Pma, Snapshot};
use ibscope_common::{Lid, PortId};
use ibscope_core::model::{NodeReadings, ReadError, Target};

use super::Progress;
use super::backoff::Backoff;
use super::lids::Lids;

/// Timeouts in a row after which the rest of a device's ports are not waited for.
const STRIKES: u32 = 2;

/// What is remembered of a PMA from one sweep to the next.
#[derive(Clone, Copy, Default)]
struct Memory {
    capabilities: Option<Capabilities>,
    asking_capabilities: Backoff,
    silence: Backoff,
    /// Where the last sweep gave up, so that the same ports are not always the ones left out.
    resume_at: usize,
}

pub struct Sweeper {
    interval: Duration,
    memories: HashMap<(PortId, Lid), Memory>,
}

impl Sweeper {
    pub fn new(interval: Duration) -> Self {
        Self { interval, memories: HashMap::new() }
    }

    /// What is no longer swept may come back with other firmware.
    pub fn forget_all_but(&mut self, targets: &[Target]) {
        let kept = targets.iter().filter_map(|target| self.memories.remove_entry(&(target.lid_port, target.lid)));
        self.memories = kept.collect();
    }

    pub fn end_backoff(&mut self, lid_ports: &[PortId]) {
        if !lid_ports.is_empty() {
            self.memories.retain(|(lid_port, _), _| !lid_ports.contains(lid_port));
        }
    }

    /// Reports each target as it is done, and returns the number of readings.
    pub async fn visit_all(
        &mut self,
        client: &Client,
        targets: Vec<Target>,
        confirm: Option<&Lids>,
        progress: &Progress,
        report: impl AsyncFn(NodeReadings),
    ) -> usize {
        progress.ports_to_read.store(targets.iter().map(|target| target.ports.len()).sum(), Relaxed);
        progress.ports_read.store(0, Relaxed);
        let remembered =
            |target: Target| (self.memories.get(&(target.lid_port, target.lid)).copied().unwrap_or_default(), target);
        let mut due: Vec<_> =
            targets.into_iter().map(remembered).filter(|(memory, _)| memory.silence.is_due(client.now())).collect();
        // Switches first, since they take longest. Silent devices last, so that they delay no other.
        due.sort_by_key(|(memory, target)| (memory.silence.is_failing(), target.lid_port.port != 0));

        let interval = self.interval;
        let visits = stream::iter(due).map(async |(mut memory, target)| {
            let readings = visit(client, &target, &mut memory, confirm, interval).await;
            (target, memory, readings)
        });
        let mut visits = visits.buffer_unordered(client.limits().pma_in_flight as usize);
        let mut ports_read = 0;
        while let Some((target, memory, readings)) = visits.next().await {
            self.memories.insert((target.lid_port, target.lid), memory);
            progress.ports_read.fetch_add(target.ports.len(), Relaxed);
            ports_read += readings.snapshots.len();
            report(readings).await;
        }
        ports_read
    }
}

async fn prepare(client: &Client, target: &Target, memory: &mut Memory) -> Pma {
    let mut pma =
        Pma { capabilities: memory.capabilities, ..Pma::new(target.lid_port.guid, client.at_pma(target.lid)) };
    if pma.capabilities.is_none() && !memory.silence.is_failing() && memory.asking_capabilities.is_due(client.now()) {
        match pma.learn_capabilities(client).await {
            Ok(()) => memory.capabilities = pma.capabilities,
            Err(_) => memory.asking_capabilities.fail(client.now()),
        }
    }
    pma
}

async fn visit(
    client: &Client,
    target: &Target,
    memory: &mut Memory,
    confirm: Option<&Lids>,
    interval: Duration,
) -> NodeReadings {
    let mut readings =
        NodeReadings { lid_port: target.lid_port, snapshots: Vec::new(), confirmed: confirm.is_some(), error: None };
    if let Some(lids) = confirm {
        readings.error = lids.confirm(client, target).await.err();
    }
    if readings.error.is_none() {
        let pma = prepare(client, target, memory).await;
        let (snapshots, error) = read_ports(client, &pma, &target.ports, memory, interval).await;
        readings.snapshots = snapshots;
        readings.error = error;
        let orders =
            target.clears.iter().map(|order| (order, false)).chain(target.resets.iter().map(|order| (order, true)));
        for (&(port, counters), is_reset) in orders.filter(|_| confirm.is_some()) {
            let snapshots = if is_reset {
                pma.reset(client, port, counters).await
            } else {
                pma.clear(client, port, counters).await
            };
            let Ok(snapshots) = snapshots else { break };
            readings.snapshots.extend(snapshots.into_iter().map(|snapshot| (port, snapshot)));
        }
    }
    if !readings.snapshots.is_empty() {
        memory.silence = Backoff::default();
    } else if readings.error == Some(ReadError::Failed(MadError::Timeout)) {
        memory.silence.fail(client.now());
    }
    readings
}

async fn read_ports(
    client: &Client,
    pma: &Pma,
    ports: &[u8],
    memory: &mut Memory,
    interval: Duration,
) -> (Vec<(u8, Snapshot)>, Option<ReadError>) {
    let (snapshots, last_error) = (RefCell::new(Vec::with_capacity(ports.len())), RefCell::new(None));
    let (begun, strikes, wide_strikes) = (Cell::new(0), Cell::new(0), Cell::new(0));
    // Under a rate cap it is we who are slow, not the device.
    let deadline = (client.limits().per_second == 0).then(|| client.now() + interval.max(Duration::from_secs(5)));
    let reader = async || {
        while begun.get() < ports.len() && strikes.get() < STRIKES {
            if deadline.is_some_and(|deadline| client.now() > deadline) {
                return drop(last_error.replace(Some(ReadError::Slow)));
            }
            let port = ports[(memory.resume_at + begun.replace(begun.get() + 1)) % ports.len()];
            let with_wide = wide_strikes.get() < STRIKES;
            match if with_wide { pma.read(client, port).await } else { pma.read_narrow(client, port).await } {
                Ok(snapshot) => {
                    let missed_wide = pma.has_extended() && snapshot.reading.wide.present().is_empty();
                    wide_strikes.set(if missed_wide { wide_strikes.get() + 1 } else { 0 });
                    strikes.set(0);
                    snapshots.borrow_mut().push((port, snapshot));
                }
                Err(error) => {
                    strikes.set(if matches!(error, MadError::Status(_)) { 0 } else { strikes.get() + 1 });
                    last_error.replace(Some(ReadError::Failed(error)));
                    if snapshots.borrow().is_empty() && strikes.get() > 0 {
                        return;
                    }
                }
            }
        }
    };
    // A device that was silent last time takes one place in the window, not two.
    let readers = if memory.silence.is_failing() { 1 } else { ports.len().min(client.limits().per_device as usize) };
    join_all((0..readers).map(|_| reader())).await;
    memory.resume_at = (memory.resume_at + begun.get()) % ports.len().max(1);
    (snapshots.into_inner(), last_error.into_inner())
}
