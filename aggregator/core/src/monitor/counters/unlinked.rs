//! Reading the ports of switches that have had no link since we first looked: all before the first sweep,
//! and from then on a few after each.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use ibscope_common::counter::{Counter, CounterSet};
use ibscope_common::{Guid, PortId};

use super::Counters;
use crate::counters::{Observation, Stamp};
use crate::diagnose::{PHYSICAL, UnlinkedPort};
use crate::format::RecordWriter;
use crate::model::{CopyOnWrite, Job, MonotonicTime, NodeReadings, Now};
use crate::monitor::policy::Policy;
use crate::topology::Subnet;

const PORTS_AFTER_A_SWEEP: usize = 512;
/// How long the first sweep waits for the first round, so that its verdict is whole.
const FIRST_ROUND_TIME: Duration = Duration::from_millis(500);

#[derive(Clone, Default)]
pub struct Unlinked {
    /// Only these are in the ledger. A cage that was never used leaves no trace.
    erring: BTreeMap<PortId, UnlinkedPort>,
    /// The switches that this round has still to read.
    pending: BTreeSet<Guid>,
    read_once: CopyOnWrite<BTreeSet<Guid>>,
    next_round: MonotonicTime,
    /// When the first round began.
    began: Option<MonotonicTime>,
    is_reading: bool,
    unsaved: BTreeSet<PortId>,
}

impl Unlinked {
    pub fn new(erring: BTreeMap<PortId, UnlinkedPort>) -> Self {
        Self { erring, ..Self::default() }
    }

    pub fn retain(&mut self, stays: impl Fn(PortId) -> bool) {
        self.unsaved.extend(self.erring.extract_if(.., |&port, _| !stays(port)).map(|(port, _)| port));
    }

    fn note_read(&mut self, switch: Guid) {
        self.pending.remove(&switch);
        self.read_once.insert(switch);
    }

    pub fn has_unsaved(&self) -> bool {
        !self.unsaved.is_empty()
    }

    pub fn save(&mut self, records: &mut RecordWriter) {
        for port in records.wanted(self.erring.keys().copied(), &mut self.unsaved) {
            records.unlinked_port(port, self.erring.get(&port));
        }
    }
}

impl Counters {
    /// Those that have counted errors.
    pub fn unlinked_ports(&self) -> &BTreeMap<PortId, UnlinkedPort> {
        &self.unlinked.erring
    }

    /// The switches of which they have not been read yet, though the sweep can read the others.
    pub fn switches_with_unread_ports(&self) -> impl Iterator<Item = Guid> {
        let is_unread = |&switch: &Guid| {
            !self.unlinked.read_once.contains(&switch) && !self.read_errors.contains_key(&PortId::new(switch, 0))
        };
        self.unlinked.pending.iter().copied().filter(is_unread)
    }

    pub fn has_begun_unlinked_ports(&self) -> bool {
        self.unlinked.began.is_some()
    }

    pub fn awaits_unlinked_ports(&self, now: MonotonicTime) -> bool {
        self.unlinked.is_reading && self.unlinked.began.is_some_and(|began| now.since(began) < FIRST_ROUND_TIME)
    }

    pub fn dismiss_unlinked_ports(&mut self, is_meant: impl Fn(PortId) -> bool) {
        for (&port, known) in self.unlinked.erring.iter_mut().filter(|(port, _)| is_meant(**port)) {
            known.is_dismissed = true;
            self.unlinked.unsaved.insert(port);
        }
    }

    /// A round begins as often as a discovery does.
    pub fn due_unlinked_job(&mut self, subnet: &Subnet, policy: &Policy, now: MonotonicTime) -> Option<Job> {
        let unlinked = &mut self.unlinked;
        unlinked.retain(|port| subnet.peer(port).is_none());
        if unlinked.is_reading {
            return None;
        }
        let is_first = unlinked.began.is_none();
        unlinked.began.get_or_insert(now);
        let is_new_round = now >= unlinked.next_round;
        if is_new_round {
            unlinked.next_round = now + policy.discover_every;
        }
        let switches = subnet.switches_in_reach().filter(|&switch| policy.is_swept(subnet, PortId::new(switch, 0)));
        let is_due =
            |switch: &Guid| is_new_round || unlinked.pending.contains(switch) || !unlinked.read_once.contains(switch);
        let due: BTreeSet<Guid> = switches.filter(is_due).collect();
        unlinked.pending.clone_from(&due);
        let (mut targets, mut count) = (Vec::new(), 0);
        for (guid, switch) in due.into_iter().filter_map(|guid| Some((guid, subnet.node(guid)?))) {
            if count >= PORTS_AFTER_A_SWEEP && !is_first {
                break;
            }
            let is_unlinked = |&number: &u8| {
                let port = PortId::new(guid, number);
                let has_had_a_link = subnet.peer(port).is_some()
                    || (self.ledger.port_totals(port).is_some() && !unlinked.erring.contains_key(&port));
                !has_had_a_link && subnet.port(port).is_none_or(|port| !port.state.has_link())
            };
            let (lid_port, ports) =
                (PortId::new(guid, 0), (1..=switch.port_count.min(254)).filter(is_unlinked).collect::<Vec<_>>());
            if ports.is_empty() {
                unlinked.note_read(guid);
            } else if !self.read_errors.contains_key(&lid_port) {
                count += ports.len();
                targets.extend(subnet.target(lid_port, ports));
            }
        }
        unlinked.is_reading = !targets.is_empty();
        unlinked.is_reading.then_some(Job::ReadUnlinked(targets))
    }

    pub fn unlinked_read(&mut self, switches: Vec<NodeReadings>, subnet: &Subnet, policy: &Policy, now: Now) {
        self.unlinked.is_reading = false;
        for whole in switches.iter().filter(|switch| switch.error.is_none()) {
            self.unlinked.note_read(whole.lid_port.guid);
        }
        let snapshots = switches.into_iter().flat_map(|switch| {
            switch
                .snapshots
                .into_iter()
                .map(move |(number, snapshot)| (PortId::new(switch.lid_port.guid, number), snapshot))
        });
        let telling: CounterSet =
            PHYSICAL.into_iter().chain([Counter::LinkErrorRecovery, Counter::LinkDowned]).collect();
        for (port, snapshot) in snapshots {
            let has_errors =
                !((snapshot.reading.narrow.nonzero() | snapshot.reading.wide.nonzero()) & telling).is_empty();
            if subnet.peer(port).is_some() || !(has_errors || self.unlinked.erring.contains_key(&port)) {
                continue;
            }
            self.unlinked.erring.entry(port).or_default();
            self.unlinked.unsaved.insert(port);
            let stamp = Stamp::of_sweep(&snapshot, now);
            let observation = Observation {
                stamp,
                purpose: snapshot.purpose,
                reading: &snapshot.reading,
                confirmed: false,
                rate: None,
            };
            self.apply(port, &observation, subnet, policy);
        }
    }
}
