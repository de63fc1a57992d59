//! Reading the counters: when, of which ports, and the totals and rates that come of it.

mod fec;
mod probes;
mod schedule;
mod unlinked;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

pub use fec::FecIncrement;
use ibscope_common::counter::{Counter, CounterSet};
use ibscope_common::{Guid, PortId, Rate};
use unlinked::Unlinked;

use self::fec::Fec;
use self::schedule::CounterSchedule;
use super::policy::{HANDOVER_INTERVALS, Policy};
use super::stats::IngestStats;
use crate::counters::{Interval, Ledger, Observation, Outcome, PortTotals};
use crate::diagnose::{Throughput, UnlinkedPort};
use crate::format::RecordWriter;
use crate::model::{MonotonicTime, Now, ReadError, SweepSummary, UnreadNode};
use crate::topology::Subnet;

#[derive(Clone, Debug, Default)]
pub struct SweepStatus {
    pub count: u64,
    pub last: Option<SweepSummary>,
    /// Ports that the last sweep should have read, and did not.
    pub ports_missed: usize,
    /// From the start of the last sweep that is stored until it was.
    pub stored_after: Duration,
    /// Intervals in which no sweep began, because the one before was not over.
    pub skipped: u64,
    ports_wanted: usize,
}

impl SweepStatus {
    pub fn last_duration(&self) -> Duration {
        self.last.as_ref().map_or(Duration::ZERO, |summary| summary.duration)
    }
}

#[derive(Clone, Default)]
pub struct Counters {
    ledger: Ledger,
    throughput: Throughput,
    sweeps: SweepStatus,
    read_errors: BTreeMap<PortId, UnreadNode>,
    schedule: CounterSchedule,
    fec: Fec,
    unlinked: Unlinked,
    is_probing: bool,
    partly_read: BTreeSet<PortId>,
    /// Only its counts of clears, resets and implausible increments.
    stats: IngestStats,
    unsaved_nodes: BTreeSet<Guid>,
}

impl Counters {
    pub fn new(ledger: Ledger, unlinked: BTreeMap<PortId, UnlinkedPort>) -> Self {
        Self { ledger, unlinked: Unlinked::new(unlinked), ..Self::default() }
    }

    pub fn ledger(&self) -> &Ledger {
        &self.ledger
    }

    pub fn throughput(&self) -> &Throughput {
        &self.throughput
    }

    pub fn is_sweeping(&self) -> bool {
        self.schedule.is_sweeping()
    }

    pub fn sweeps(&self) -> &SweepStatus {
        &self.sweeps
    }

    /// The nodes at which the sweep could not read all ports, by the port that has the LID.
    pub fn read_errors(&self) -> &BTreeMap<PortId, UnreadNode> {
        &self.read_errors
    }

    pub fn stats(&self) -> IngestStats {
        self.stats
    }

    /// The time from one sweep to the next.
    pub fn sweep_period(&self, policy: &Policy) -> Duration {
        policy.interval.max(self.sweeps.last_duration())
    }

    /// How long a reading stays the latest word on its port.
    pub fn freshness(&self, policy: &Policy) -> Duration {
        self.sweep_period(policy) * HANDOVER_INTERVALS
    }

    pub fn apply(&mut self, port: PortId, observation: &Observation, subnet: &Subnet, policy: &Policy) -> Outcome {
        let outcome = self.ledger.apply(port, observation);
        match &outcome {
            Outcome::Unconfirmed => self.read_again(subnet, port),
            Outcome::Stale(None) => {}
            Outcome::Stale(Some(_)) => drop(self.unsaved_nodes.insert(port.guid)),
            Outcome::Applied(applied) => {
                self.unsaved_nodes.insert(port.guid);
                let size = |counters: CounterSet| counters.iter().count() as u64;
                self.stats.clears += size(applied.cleared);
                self.stats.outside_resets += size(applied.outside_reset);
                self.stats.implausible_increments += size(applied.set_aside);
                if let Some(interval) = &applied.interval {
                    self.note_throughput(port, interval, observation.rate, subnet, policy);
                    self.note_unread_counters(port, interval);
                }
            }
        }
        outcome
    }

    fn note_throughput(
        &mut self,
        port: PortId,
        interval: &Interval,
        rate: Option<Rate>,
        subnet: &Subnet,
        policy: &Policy,
    ) {
        let oldest = interval.end - self.freshness(policy);
        if self.throughput.add(port, interval, rate, policy.interval / 2, oldest) {
            self.throughput.check_limits(subnet, port, &policy.rules, interval.end);
        }
    }

    fn note_unread_counters(&mut self, port: PortId, interval: &Interval) {
        // Whatever moves the other counters of link errors moves one of these.
        let telling: CounterSet =
            [Counter::SymbolErrors, Counter::RcvErrors, Counter::LinkDowned].into_iter().collect();
        let lacking = telling - interval.increments.present();
        let is_unread = |totals: &PortTotals| !(totals.unread() & lacking).is_empty();
        if !lacking.is_empty() && self.ledger.port_totals(port).is_some_and(is_unread) {
            self.partly_read.insert(port);
        } else {
            self.partly_read.remove(&port);
        }
    }

    /// The ports whose latest reading lacked a counter of link errors that they have.
    pub fn partly_read(&self) -> &BTreeSet<PortId> {
        &self.partly_read
    }

    /// Returns the counters that need a clear. The intent must be stored before the port's reader is told.
    pub fn order_clear(&mut self, port: PortId, now: MonotonicTime) -> CounterSet {
        self.ledger.order_clear(port, now)
    }

    pub fn node_was_read(&mut self, lid_port: PortId) {
        self.read_errors.remove(&lid_port);
    }

    pub fn node_was_not_read(&mut self, lid_port: PortId, error: ReadError, is_silent: bool, now: MonotonicTime) {
        let new = || UnreadNode { error: error.clone(), silent_sweeps: 0, since: now, probe: None };
        let unread = self.read_errors.entry(lid_port).or_insert_with(new);
        unread.error = error;
        // Reads between sweeps may come many times a second.
        unread.silent_sweeps =
            if is_silent { unread.silent_sweeps.saturating_add(self.schedule.is_sweeping().into()) } else { 0 };
    }

    /// While our own port fails, no node's silence says anything of that node.
    pub fn forget_read_errors(&mut self) {
        self.read_errors.clear();
    }

    pub fn swept(&mut self, summary: SweepSummary) {
        self.job_ended();
        self.sweeps.count += 1;
        self.sweeps.ports_missed = self.sweeps.ports_wanted.saturating_sub(summary.ports_read);
        self.sweeps.last = Some(summary);
    }

    /// `started` is when the sweep began, as uptime.
    pub fn sweep_was_stored(&mut self, started: Duration, now: Now) {
        self.sweeps.stored_after = now.uptime.saturating_sub(started);
    }

    pub fn remove_node(&mut self, node: Guid) {
        self.ledger.remove_node(node);
        self.throughput.remove_node(node);
        self.fec.remove_node(node);
        self.unlinked.retain(|port| port.guid != node);
        self.partly_read.retain(|port| port.guid != node);
        self.unsaved_nodes.insert(node);
    }

    pub fn has_unsaved(&self) -> bool {
        !self.unsaved_nodes.is_empty() || self.unlinked.has_unsaved()
    }

    pub fn save(&mut self, subnet: &Subnet, records: &mut RecordWriter) {
        self.unlinked.save(records);
        for node in records.wanted(subnet.nodes().keys().copied(), &mut self.unsaved_nodes) {
            records.totals(node, &self.ledger.totals_of(node).collect::<Vec<_>>());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::{at, host, leaf, policy, subnet};
    use crate::model::Job;

    #[test]
    fn one_job_runs_at_a_time_and_clears_get_a_turn_between_overdue_sweeps() {
        let (mut counters, subnet) = (Counters::default(), subnet());
        let due = |counters: &mut Counters, second| {
            counters.due_job(&subnet, &policy(), |port| port == host(2), false, at(second).monotonic)
        };
        let Some(Job::Sweep { targets, .. }) = due(&mut counters, 1) else { panic!("a sweep comes first") };
        assert_eq!(targets.len(), 7, "four switches, and the three hosts that no agent reads");
        counters.clear(&subnet, leaf(1, 2), CounterSet::ERRORS);
        assert!(due(&mut counters, 30).is_none());

        counters.job_ended();
        let Some(Job::CounterOps(targets)) = due(&mut counters, 30) else { panic!("the clear comes next") };
        assert_eq!((targets[0].lid_port, &targets[0].clears[..]), (leaf(1, 0), &[(2, CounterSet::ERRORS)][..]));
        counters.job_ended();
        counters.read_again(&subnet, leaf(1, 2));
        assert!(matches!(due(&mut counters, 30), Some(Job::Sweep { .. })));
    }
}
