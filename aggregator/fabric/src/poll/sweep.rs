//! Reading the counters of many ports, and clearing some.

use std::collections::HashMap;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use futures_util::{StreamExt, stream};
use ibscope_common::mad::perf::Capabilities;
use ibscope_common::mad::{Client, MadError};
use ibscope_common::pma::{Pma, Snapshot};
use ibscope_common::{Lid, PortId};
use ibscope_core::model::{NodeReadings, ReadError, Target};

use super::Progress;
use super::backoff::Backoff;
use super::lids::Lids;
use super::ports::PortReader;
use super::sums::PortSums;

/// On a switch with fewer, the sum would save no MAD.
const FEWEST_PORTS_FOR_A_SUM: usize = 4;

/// What is remembered of a PMA from one sweep to the next.
#[derive(Clone, Copy, Default)]
struct Memory {
    capabilities: Option<Capabilities>,
    asking_capabilities: Backoff,
    asking_sum: Backoff,
    silence: Backoff,
    /// Where the last sweep gave up, so that the same ports are not always the ones left out.
    resume_at: usize,
    /// The last visit could not read every port.
    has_failed: bool,
}

pub struct Sweeper {
    interval: Duration,
    memories: HashMap<(PortId, Lid), Memory>,
    /// Of the switches that the last sweep read, and at which nothing has been cleared since.
    sums: HashMap<(PortId, Lid), PortSums>,
    pub uses_sums: bool,
}

impl Sweeper {
    pub fn new(interval: Duration) -> Self {
        Self { interval, memories: HashMap::new(), sums: HashMap::new(), uses_sums: true }
    }

    /// What is no longer swept may come back with other firmware.
    pub fn forget_all_but(&mut self, targets: &[Target]) {
        let kept = targets.iter().filter_map(|target| self.memories.remove_entry(&(target.lid_port, target.lid)));
        self.memories = kept.collect();
        self.sums.retain(|key, _| self.memories.contains_key(key));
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

        let with_sums = |(memory, target): (Memory, Target)| {
            let sums = self.sums.remove(&(target.lid_port, target.lid)).unwrap_or_default();
            // After a clear, and while LIDs are in doubt, what was last read says nothing. Ports that fail
            // must not come first in every sweep, as those that the sums do not know would.
            let is_of_use = self.uses_sums && confirm.is_none() && !memory.has_failed;
            ((is_of_use && target.ports.len() >= FEWEST_PORTS_FOR_A_SUM).then(|| Box::new(sums)), memory, target)
        };
        let due: Vec<_> = due.into_iter().map(with_sums).collect();

        let interval = self.interval;
        let visits = stream::iter(due).map(async |(mut sums, mut memory, target)| {
            let readings = visit(client, &target, (&mut memory, sums.as_deref_mut()), confirm, interval).await;
            (target, memory, sums, readings)
        });
        let mut visits = visits.buffer_unordered(client.limits().pma_in_flight as usize);
        let mut ports_read = 0;
        while let Some((target, memory, sums, readings)) = visits.next().await {
            self.sums.extend(sums.map(|sums| ((target.lid_port, target.lid), *sums)));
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
    (memory, sums): (&mut Memory, Option<&mut PortSums>),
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
        let (snapshots, error) = read_ports(client, &pma, &target.ports, (memory, sums), interval).await;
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
    memory.has_failed = readings.error.is_some();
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
    (memory, sums): (&mut Memory, Option<&mut PortSums>),
    interval: Duration,
) -> (Vec<(u8, Snapshot)>, Option<ReadError>) {
    let reader = PortReader::new(client, pma, memory.silence.is_failing(), interval);
    let mut order = ports.to_vec();
    order.rotate_left(memory.resume_at % ports.len().max(1));
    match sums.filter(|_| pma.has_extended() && pma.capabilities.is_some_and(Capabilities::sums_ports)) {
        Some(sums) => reader.read_with_sum(ports, &order, sums, &mut memory.asking_sum).await,
        None => reader.read_whole(&order).await,
    }
    memory.resume_at = (memory.resume_at + reader.begun()) % ports.len().max(1);
    reader.finish()
}
