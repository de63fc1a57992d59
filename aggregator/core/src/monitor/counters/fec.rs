//! Following the FEC counters: of every port now and then, and of erring ports after each sweep.

use std::collections::BTreeMap;
use std::mem;
use std::time::Duration;

use ibscope_common::counter::Values;
use ibscope_common::mad::perf::FecBlocks;
use ibscope_common::{Guid, PortId, Speed};

use super::Counters;
use crate::diagnose::PHYSICAL;
use crate::model::{FecReadings, FecTarget, Job, MonotonicTime, PortHashMap, ProblemKind};
use crate::monitor::policy::Policy;
use crate::topology::Subnet;

const ALL_PORTS_EVERY: Duration = Duration::from_secs(600);
/// Past this many, erring ports wait for the reading of all.
const MAX_SUSPECTS: usize = 256;

#[derive(Clone, Default)]
pub struct Fec {
    is_reading: bool,
    next_of_all: MonotonicTime,
    blocks: PortHashMap<(FecBlocks, MonotonicTime)>,
}

impl Fec {
    pub fn remove_node(&mut self, node: Guid) {
        self.blocks.remove_node(node);
    }
}

/// The blocks that a port has counted since its last reading. A count that fell was reset, and is `None`.
pub struct FecIncrement {
    pub port: PortId,
    pub since: MonotonicTime,
    pub corrected: Option<u64>,
    pub uncorrectable: Option<u64>,
}

impl Counters {
    /// As last read, with when that was.
    pub fn fec_blocks(&self) -> &PortHashMap<(FecBlocks, MonotonicTime)> {
        &self.fec.blocks
    }

    /// `erring` are the ports that have counted errors lately.
    pub fn due_fec_job(
        &mut self,
        subnet: &Subnet,
        policy: &Policy,
        erring: impl Iterator<Item = PortId>,
        now: MonotonicTime,
    ) -> Option<Job> {
        if self.fec.is_reading {
            return None;
        }
        let of_all = !policy.one_pass && now >= self.fec.next_of_all;
        let wanted = if of_all {
            self.fec.next_of_all = now + ALL_PORTS_EVERY;
            subnet.reachable_lid_ports().map(|lid_port| (lid_port, subnet.counted_ports(lid_port))).collect()
        } else if policy.one_pass {
            by_lid_port(subnet, self.ports_with_physical_errors())
        } else {
            by_lid_port(subnet, erring)
        };
        let is_readable =
            |&(lid_port, _): &_| policy.is_swept(subnet, lid_port) && !self.read_errors.contains_key(&lid_port);
        let target = |(lid_port, mut ports): (PortId, Vec<u8>)| {
            let wants_tick =
                of_all && lid_port.port == 0 && self.throughput.bytes_per_tick(subnet, lid_port.guid, 1).is_none();
            let link = |port| subnet.link_at(PortId::new(lid_port.guid, port)).filter(|link| link.up);
            let has_fec = |port| link(port).and_then(|link| link.rate).is_some_and(|rate| rate.speed >= Speed::Fdr10);
            ports.retain(|&port| wants_tick || (has_fec(port) && policy.rules.is_on(ProblemKind::BitErrors)));
            let target = subnet.target(lid_port, ports).filter(|target| !target.ports.is_empty())?;
            Some(FecTarget { target, wants_tick })
        };
        let targets: Vec<FecTarget> = wanted.into_iter().filter(is_readable).filter_map(target).collect();
        self.fec.is_reading = !targets.is_empty();
        self.fec.is_reading.then_some(Job::ReadFec(targets))
    }

    pub fn fec_read(&mut self, readings: FecReadings, now: MonotonicTime) -> Vec<FecIncrement> {
        let node = readings.lid_port.guid;
        if let Some(tick) = readings.tick {
            self.throughput.set_tick(node, tick);
        }
        let rise = |new: Option<u64>, old: Option<u64>| new?.checked_sub(old?);
        let mut increments = Vec::new();
        for (number, blocks) in readings.blocks {
            let port = PortId::new(node, number);
            // A first reading is its own baseline, and so counts nothing.
            let last = self.fec.blocks.get_or_insert_with(port, || (blocks, now));
            let (before, since) = mem::replace(last, (blocks, now));
            increments.push(FecIncrement {
                port,
                since,
                corrected: rise(blocks.corrected, before.corrected),
                uncorrectable: rise(blocks.uncorrectable, before.uncorrectable),
            });
        }
        increments
    }

    pub fn fec_job_ended(&mut self) {
        self.fec.is_reading = false;
    }

    fn ports_with_physical_errors(&self) -> impl Iterator<Item = PortId> {
        let has_errors = |totals: Values| PHYSICAL.iter().any(|&counter| totals.get(counter) > Some(0));
        self.ledger.all_totals().filter(move |(_, totals)| has_errors(totals.totals())).map(|(port, _)| port)
    }
}

fn by_lid_port(subnet: &Subnet, suspects: impl Iterator<Item = PortId>) -> BTreeMap<PortId, Vec<u8>> {
    let mut ports: BTreeMap<PortId, Vec<u8>> = BTreeMap::new();
    for port in suspects.take(MAX_SUSPECTS) {
        ports.entry(subnet.lid_port(port)).or_default().push(port.port);
    }
    ports
}
