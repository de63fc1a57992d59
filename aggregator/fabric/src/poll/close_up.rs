//! Reading a few ports many times a second. It takes at most half of each limit on MADs, so the sweep goes on.

use std::collections::BTreeMap;
use std::time::Duration;

use futures_util::future::join_all;
use ibscope_common::PortId;
use ibscope_common::counter::{Counter, Reading};
use ibscope_common::pma::{Pma, Snapshot};
use ibscope_core::counters::RATED;
use ibscope_core::model::{ReadError, Target};
use tokio::sync::Semaphore;

use super::Poller;
use super::lids::Lids;

const MADS_FOR_A_READING: f64 = 2.0;

pub struct CloseUpOrder {
    pub targets: Vec<Target>,
    pub pace: Pace,
}

#[derive(Clone, Copy)]
pub struct Pace {
    pub step: Duration,
    pub steps: u32,
}

#[derive(Clone, Copy, Debug)]
pub struct CloseUpReading {
    /// When its last answer came, from the start of the close-up.
    pub finished: Duration,
    pub took: Duration,
    /// In the order of `RATED`. `None` for one that is stuck, or that the port lacks.
    pub values: [Option<u64>; RATED.len()],
}

pub struct CloseUpReadings {
    /// From the order until the first step.
    pub preparation: Duration,
    /// A port that has no reading has the reason.
    pub ports: BTreeMap<PortId, Result<Vec<CloseUpReading>, ReadError>>,
}

#[derive(Debug, PartialEq, Eq)]
pub enum CloseUpRefusal {
    AnotherIsRunning,
    /// In MADs a second.
    OverTheCap {
        needed: u32,
        allowed: u32,
    },
}

fn value(reading: &Reading, counter: Counter) -> Option<u64> {
    // A 64-bit form that is 0 may be dead.
    if counter.is_traffic() && reading.wide.get(counter) > Some(0) {
        return reading.plausible_wide(counter);
    }
    reading.best(counter).filter(|_| !reading.is_saturated(counter))
}

impl Poller {
    pub async fn close_up(&self, order: &CloseUpOrder) -> Result<CloseUpReadings, CloseUpRefusal> {
        let (client, limits) = (&self.client, self.client.limits());
        let ports: usize = order.targets.iter().map(|target| target.ports.len()).sum();
        let needed = (MADS_FOR_A_READING * ports as f64 / order.pace.step.as_secs_f64()).ceil() as u32;
        if limits.per_second > 0 && needed > limits.per_second / 2 {
            return Err(CloseUpRefusal::OverTheCap { needed, allowed: limits.per_second / 2 });
        }
        let places = Semaphore::new((limits.pma_in_flight as usize).div_ceil(2));
        let ordered = client.now();
        let pmas = self.confirmed_pmas(&order.targets, &places).await;
        let start = client.now();
        let follow = async |(target, pma): (&Target, Result<Pma, ReadError>)| {
            let (pma, end) = (pma?, start + order.pace.step * (order.pace.steps + 1));
            let (mut ports, mut due) = (vec![Err(ReadError::Slow); target.ports.len()], start);
            while due < end {
                client.sleep_until(due).await;
                for (&port, readings) in target.ports.iter().zip(&mut ports).take_while(|_| client.now() < end) {
                    let _place = places.acquire().await;
                    add(readings, pma.read(client, port).await.map_err(ReadError::Failed), &pma, start);
                }
                // A step that has been missed is not made up for.
                due += order.pace.step * (1 + (client.now() - due).div_duration_f64(order.pace.step) as u32);
            }
            Ok(ports)
        };
        let read: Vec<Result<Vec<_>, ReadError>> = join_all(order.targets.iter().zip(pmas).map(follow)).await;
        // The answers carry no GUID, and a LID may have moved meanwhile.
        let lids = Lids::of(client, &self.access, order.targets.iter().map(|target| target.lid)).await;
        let confirmed = async |(target, read): (&Target, Result<Vec<_>, ReadError>)| {
            let ports = read?;
            lids.confirm(client, target).await.map(|_| ports)
        };
        let read = join_all(order.targets.iter().zip(read).map(confirmed)).await;
        let mut all = BTreeMap::new();
        for (target, read) in order.targets.iter().zip(read) {
            let ports = read.unwrap_or_else(|error| vec![Err(error); target.ports.len()]);
            all.extend(target.ports.iter().map(|&port| PortId::new(target.lid_port.guid, port)).zip(ports));
        }
        Ok(CloseUpReadings { preparation: start - ordered, ports: all })
    }

    async fn confirmed_pmas(&self, targets: &[Target], places: &Semaphore) -> Vec<Result<Pma, ReadError>> {
        let client = &self.client;
        let lids = Lids::of(client, &self.access, targets.iter().map(|target| target.lid)).await;
        let confirmed = async |target: &Target| {
            let _place = places.acquire().await;
            lids.confirm(client, target).await?;
            let mut pma = Pma::new(target.lid_port.guid, client.at_pma(target.lid));
            pma.learn_capabilities(client).await.map_err(ReadError::Failed)?;
            Ok(pma)
        };
        join_all(targets.iter().map(confirmed)).await
    }
}

fn add(
    readings: &mut Result<Vec<CloseUpReading>, ReadError>,
    read: Result<Snapshot, ReadError>,
    pma: &Pma,
    start: Duration,
) {
    let Snapshot { started, finished, reading, .. } = match read {
        Ok(snapshot) => snapshot,
        Err(_) if readings.is_ok() => return,
        Err(error) => return *readings = Err(error),
    };
    // The values of one attribute do not continue those of the other.
    if reading.narrow.present().is_empty() || (pma.has_extended() && reading.wide.present().is_empty()) {
        return;
    }
    let values = RATED.map(|counter| value(&reading, counter));
    let new =
        CloseUpReading { finished: finished.saturating_sub(start), took: finished.saturating_sub(started), values };
    match readings {
        Ok(earlier) => earlier.push(new),
        Err(_) => *readings = Ok(vec![new]),
    }
}
