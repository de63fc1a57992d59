//! When to sweep, and when to read and clear ports between sweeps.

use std::collections::{BTreeMap, BTreeSet};
use std::mem;
use std::time::Duration;

use foldhash::HashSet;
use ibscope_common::PortId;
use ibscope_common::counter::CounterSet;

use super::Counters;
use crate::model::{Job, MonotonicTime, Target};
use crate::monitor::policy::Policy;
use crate::topology::Subnet;

#[derive(Clone, Copy, PartialEq, Eq)]
enum CounterJob {
    Sweep,
    CounterOps,
}

/// By port number.
#[derive(Clone, Default)]
struct PendingCounterOps {
    reads: BTreeSet<u8>,
    clears: BTreeMap<u8, CounterSet>,
    resets: BTreeMap<u8, CounterSet>,
}

#[derive(Clone, Default)]
pub struct CounterSchedule {
    /// One at a time, so that a port's readings never overlap.
    running: Option<CounterJob>,
    last_started: Option<CounterJob>,
    next_sweep: MonotonicTime,
    /// By the port that has the LID.
    pending: BTreeMap<PortId, PendingCounterOps>,
}

impl CounterSchedule {
    pub fn is_sweeping(&self) -> bool {
        self.running == Some(CounterJob::Sweep)
    }

    fn start_if_due(&mut self, now: MonotonicTime) -> Option<CounterJob> {
        let is_sweep_due = now >= self.next_sweep;
        // What is pending gets a turn after each sweep, even when the next is overdue.
        let has_turn = !is_sweep_due || self.last_started == Some(CounterJob::Sweep);
        let job = match self.running {
            None if has_turn && !self.pending.is_empty() => CounterJob::CounterOps,
            None if is_sweep_due => CounterJob::Sweep,
            _ => return None,
        };
        self.running = Some(job);
        self.last_started = Some(job);
        Some(job)
    }
}

impl Counters {
    pub fn read_again(&mut self, subnet: &Subnet, port: PortId) {
        self.pending_at(subnet, port).reads.insert(port.port);
    }

    pub fn clear(&mut self, subnet: &Subnet, port: PortId, counters: CounterSet) {
        self.pending_at(subnet, port).clears.insert(port.port, counters);
    }

    /// A clear that an operator wants, however little the counters hold.
    pub fn reset(&mut self, subnet: &Subnet, port: PortId, counters: CounterSet) {
        self.pending_at(subnet, port).resets.insert(port.port, counters);
    }

    pub fn sweep_at(&mut self, time: MonotonicTime) {
        self.schedule.next_sweep = time;
    }

    pub fn job_ended(&mut self) {
        self.schedule.running = None;
    }

    /// A sweep leaves out the ports that are leased to agents. With `confirm` it checks each LID first.
    pub fn due_job(
        &mut self,
        subnet: &Subnet,
        policy: &Policy,
        is_leased: impl Fn(PortId) -> bool,
        confirm: bool,
        now: MonotonicTime,
    ) -> Option<Job> {
        Some(match self.schedule.start_if_due(now)? {
            CounterJob::CounterOps => Job::CounterOps(self.take_pending(subnet)),
            CounterJob::Sweep => {
                self.schedule_next_sweep(policy.interval, now);
                let is_wanted = |lid_port| policy.is_swept(subnet, lid_port) && !is_leased(lid_port);
                Job::Sweep { targets: self.sweep_targets(subnet, is_wanted), confirm }
            }
        })
    }

    fn pending_at(&mut self, subnet: &Subnet, port: PortId) -> &mut PendingCounterOps {
        self.schedule.pending.entry(subnet.lid_port(port)).or_default()
    }

    fn take_pending(&mut self, subnet: &Subnet) -> Vec<Target> {
        let target = |(lid_port, PendingCounterOps { reads, clears, resets })| {
            let target = subnet.target(lid_port, Vec::from_iter(reads))?;
            Some(Target { clears: Vec::from_iter(clears), resets: Vec::from_iter(resets), ..target })
        };
        mem::take(&mut self.schedule.pending).into_iter().filter_map(target).collect()
    }

    /// Sweeps start a whole interval apart, unless one has been missed.
    fn schedule_next_sweep(&mut self, interval: Duration, now: MonotonicTime) {
        let on_time = self.schedule.next_sweep + interval;
        self.sweeps.skipped += u64::from(on_time <= now && self.sweeps.count > 0);
        self.schedule.next_sweep = if on_time > now { on_time } else { now + interval };
    }

    fn sweep_targets(&mut self, subnet: &Subnet, is_wanted: impl Fn(PortId) -> bool) -> Vec<Target> {
        let mut targets = Vec::new();
        self.sweeps.ports_wanted = 0;
        for lid_port in subnet
            .reachable_lid_ports()
            .filter(|&lid_port| is_wanted(lid_port) && subnet.counted_port(lid_port) == lid_port)
        {
            let ports = subnet.counted_ports(lid_port);
            self.sweeps.ports_wanted += ports.len();
            targets.extend(subnet.target(lid_port, ports).filter(|target| !target.ports.is_empty()));
        }
        let swept: HashSet<PortId> = targets.iter().map(|target| target.lid_port).collect();
        self.read_errors.retain(|lid_port, _| swept.contains(lid_port));
        targets
    }
}
