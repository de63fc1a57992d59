//! Following the FEC counters: of every port now and then, and of erring ports after each sweep.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use ibscope_common::mad::perf::FecBlocks;
use ibscope_common::{Guid, PortId, Speed};

use super::{Action, Monitor};
use crate::diagnose::{Counted, PHYSICAL, Signal};
use crate::model::{FecReadings, FecTarget, Job, MonotonicTime, Now, ProblemKind};

const ALL_PORTS_EVERY: Duration = Duration::from_secs(600);
/// Past this many, erring ports wait for the reading of all.
const MAX_SUSPECTS: usize = 256;

#[derive(Default)]
pub struct DetailState {
    pub is_reading: bool,
    next_of_all: MonotonicTime,
    blocks: HashMap<PortId, (FecBlocks, MonotonicTime)>,
    /// Symbol times in a tick of `xmit_wait`, on the switches whose model does not tell.
    ticks: HashMap<Guid, u32>,
}

impl Monitor {
    /// As last read.
    pub fn fec_blocks(&self, port: PortId) -> Option<FecBlocks> {
        Some(self.details.blocks.get(&port)?.0)
    }

    /// What a switch's port could have sent in one tick of `xmit_wait`. It is not known for adapters.
    pub fn bytes_per_tick(&self, node: Guid, lanes: u8) -> Option<u32> {
        match self.subnet.node(node).filter(|node| node.is_switch())?.device_id {
            // Quantum, at any width.
            0xd2f0..=0xd2f4 => Some(8),
            // SwitchX and Switch-IB.
            0xc738..=0xc73b | 0xcb20 | 0xcf08 => Some(32 * u32::from(lanes)),
            _ => Some(self.details.ticks.get(&node)? * u32::from(lanes)),
        }
    }

    pub(super) fn start_details(&mut self, now: Now) {
        if self.details.is_reading {
            return;
        }
        let of_all = !self.policy.one_pass && now.monotonic >= self.details.next_of_all;
        let mut wanted: BTreeMap<PortId, Vec<u8>> = BTreeMap::new();
        if of_all {
            self.details.next_of_all = now.monotonic + ALL_PORTS_EVERY;
            wanted.extend(
                self.subnet.reachable_lid_ports().map(|lid_port| (lid_port, self.subnet.counted_ports(lid_port))),
            );
        } else {
            let suspects = self.suspects(now).into_iter().take(MAX_SUSPECTS);
            suspects.for_each(|port| wanted.entry(self.subnet.lid_port(port)).or_default().push(port.port));
        }
        let targets = wanted
            .into_iter()
            .filter(|&(lid_port, _)| self.is_swept(lid_port) && !self.read_errors.contains_key(&lid_port));
        let targets = targets.filter_map(|(lid_port, mut ports)| {
            let wants_tick = of_all && lid_port.port == 0 && self.bytes_per_tick(lid_port.guid, 1).is_none();
            let link = |port| self.subnet.link_at(PortId::new(lid_port.guid, port)).filter(|link| link.up);
            let has_fec = |port| link(port).and_then(|link| link.rate).is_some_and(|rate| rate.speed >= Speed::Fdr10);
            ports.retain(|&port| wants_tick || (has_fec(port) && self.policy.rules.is_on(ProblemKind::BitErrors)));
            let target = self.subnet.target(lid_port, ports).filter(|target| !target.ports.is_empty())?;
            Some(FecTarget { target, wants_tick })
        });
        let targets: Vec<FecTarget> = targets.collect();
        self.details.is_reading = !targets.is_empty();
        self.actions.extend(self.details.is_reading.then_some(Action::Poll(Job::ReadFec(targets))));
    }

    fn suspects(&self, now: Now) -> Vec<PortId> {
        if self.policy.one_pass {
            let has_errors =
                |totals: ibscope_common::counter::Values| PHYSICAL.iter().any(|&counter| totals.get(counter) > Some(0));
            return self
                .ledger
                .all_totals()
                .filter(|(_, port_totals)| has_errors(port_totals.totals()))
                .map(|(port, _)| port)
                .collect();
        }
        let (signals, lately) = (PHYSICAL.map(Signal::ForRule), now.monotonic - self.freshness());
        let is_erring = |&port: &PortId| {
            signals
                .iter()
                .chain(&[Signal::UncorrectableBlocks])
                .any(|&signal| self.evidence.after(port, signal, lately).is_some())
        };
        self.evidence.all().keys().copied().filter(is_erring).collect()
    }

    pub(super) fn detailed(&mut self, details: FecReadings, now: Now) {
        self.details.ticks.extend(details.tick.map(|tick| (details.lid_port.guid, u32::from(tick) + 1)));
        for (number, blocks) in details.blocks {
            let port = PortId::new(details.lid_port.guid, number);
            let Some((before, then)) = self.details.blocks.insert(port, (blocks, now.monotonic)) else { continue };
            // A retrain may have changed the kind of FEC, and a fall is a reset: both only start a new baseline.
            let rise = |new: Option<u64>, old: Option<u64>| {
                new?.checked_sub(old?).filter(|_| self.evidence.is_steady_since(port, then))
            };
            let (corrected, uncorrectable) =
                (rise(blocks.corrected, before.corrected), rise(blocks.uncorrectable, before.uncorrectable));
            // Every fast link corrects blocks all the time, so they are kept only beside errors.
            let is_erring = uncorrectable > Some(0) || self.evidence.all().contains_key(&port);
            for (signal, count) in [(Signal::UncorrectableBlocks, uncorrectable), (Signal::CorrectedBlocks, corrected)]
            {
                let seen = Counted::in_one_reading((then, now.monotonic), count.filter(|_| is_erring).unwrap_or(0));
                self.evidence.add(port, signal, seen, &self.policy.rules);
            }
        }
    }
}
