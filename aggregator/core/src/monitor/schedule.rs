//! When to discover, and when to sweep.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::time::Duration;

use ibscope_common::counter::CounterSet;
use ibscope_common::mad::MadError;
use ibscope_common::{Guid, PortId};

use super::{Action, Monitor};
use crate::model::{EventKind, Job, LinkId, MonotonicTime, Now, SweepSummary, Target};

const FIRST_DOUBT_WAIT: Duration = Duration::from_secs(1);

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

#[derive(Default)]
struct PendingCounterOps {
    reads: BTreeSet<u8>,
    clears: BTreeMap<u8, CounterSet>,
    resets: BTreeMap<u8, CounterSet>,
}

#[derive(Default)]
pub struct Schedule {
    is_discovering: bool,
    next_discovery: MonotonicTime,
    last_discovery: MonotonicTime,
    /// A LID may have moved since the last discovery began.
    has_doubts: bool,
    /// Doubts that the discovery under way will settle.
    is_settling_doubts: bool,
    /// Discoveries in a row that were started by doubts. Each makes the next wait twice as long.
    doubted: u32,
    /// A sweep or errands. One at a time, so that a port's readings never overlap.
    is_counting: bool,
    pub is_sweeping: bool,
    pub is_asking_managers: bool,
    /// Since the last discovery, which a change of manager brings.
    has_asked_administrator: bool,
    /// Errands get a turn after each sweep, even when the next is overdue.
    errands_are_next: bool,
    next_sweep: MonotonicTime,
    errands: BTreeMap<PortId, PendingCounterOps>,
    /// For each switch, the ports to look at again and whether to probe them.
    pub looks: BTreeMap<Guid, BTreeMap<u8, bool>>,
    pub looking: HashSet<Guid>,
    /// Links that have just come up, with when to look whether they are active, and the wait after that.
    pub follow_ups: BTreeMap<LinkId, (MonotonicTime, Duration)>,
    /// Ports to ask the SA about again: when, once that is set, and how often it has been.
    pub sa_rechecks: BTreeMap<PortId, (Option<MonotonicTime>, usize)>,
}

impl Schedule {
    pub fn suspect_lids(&mut self) {
        self.has_doubts = true;
    }

    pub fn read_again(&mut self, lid_port: PortId, port: u8) {
        self.errands.entry(lid_port).or_default().reads.insert(port);
    }

    pub fn clear(&mut self, lid_port: PortId, port: u8, counters: CounterSet) {
        self.errands.entry(lid_port).or_default().clears.insert(port, counters);
    }

    pub fn reset(&mut self, lid_port: PortId, port: u8, counters: CounterSet) {
        self.errands.entry(lid_port).or_default().resets.insert(port, counters);
    }

    pub fn counter_job_ended(&mut self) {
        (self.is_counting, self.is_sweeping) = (false, false);
    }

    pub fn discovery_ended(&mut self, succeeded: bool, wait: Duration, now: MonotonicTime) {
        self.has_asked_administrator &= !succeeded;
        self.has_doubts |= self.is_settling_doubts && !succeeded;
        (self.is_discovering, self.is_settling_doubts, self.last_discovery) = (false, false, now);
        self.next_discovery = now + wait;
    }

    fn start_discovery(&mut self, now: MonotonicTime) -> bool {
        let is_regular = now >= self.next_discovery;
        let doubt_wait = FIRST_DOUBT_WAIT * (1 << self.doubted.min(16));
        if self.is_discovering || !(is_regular || (self.has_doubts && now >= self.last_discovery + doubt_wait)) {
            return false;
        }
        self.doubted = if self.has_doubts { self.doubted.saturating_add(1) } else { 0 };
        (self.is_discovering, self.is_settling_doubts) = (true, std::mem::take(&mut self.has_doubts));
        true
    }
}

impl Monitor {
    pub(super) fn start_due_jobs(&mut self, now: Now) {
        if self.schedule.start_discovery(now.monotonic) {
            self.actions.push(Action::Poll(Job::Discover(self.subnet.hints())));
        }
        // LIDs from the store are not used before a discovery has confirmed them.
        if self.discovered.is_none() {
            return;
        }
        self.start_rescans(now);
        let schedule = &mut self.schedule;
        let sweep_is_due = now.monotonic >= schedule.next_sweep;
        if schedule.is_counting {
            return;
        }
        if !schedule.errands.is_empty() && (schedule.errands_are_next || !sweep_is_due) {
            (schedule.is_counting, schedule.errands_are_next) = (true, false);
            let targets = std::mem::take(&mut schedule.errands).into_iter().filter_map(|(lid_port, errand)| {
                let target = self.subnet.target(lid_port, errand.reads.into_iter().collect())?;
                Some(Target {
                    clears: errand.clears.into_iter().collect(),
                    resets: errand.resets.into_iter().collect(),
                    ..target
                })
            });
            self.actions.push(Action::Poll(Job::CounterOps(targets.collect())));
        } else if sweep_is_due {
            (schedule.is_counting, schedule.is_sweeping, schedule.errands_are_next) = (true, true, true);
            // Keep the beat, unless a whole one has been missed.
            let on_beat = schedule.next_sweep + self.policy.interval;
            self.sweeps.skipped += u64::from(on_beat <= now.monotonic && self.sweeps.count > 0);
            schedule.next_sweep = if on_beat > now.monotonic { on_beat } else { now.monotonic + self.policy.interval };
            let confirm = schedule.has_doubts || schedule.is_settling_doubts;
            let targets = self.sweep_targets(now);
            self.actions.push(Action::Poll(Job::Sweep { targets, confirm }));
        }
    }

    pub(super) fn is_swept(&self, lid_port: PortId) -> bool {
        self.subnet.kind(lid_port.guid).is_some_and(|kind| self.policy.swept_kinds.contains(&kind))
    }

    /// The one that answered as master in this sweep need not be asked again.
    fn ask_other_managers(&mut self) {
        const MAX_MANAGERS: usize = 16;
        let ours =
            self.sweeps.last.as_ref().and_then(|sweep| sweep.manager.clone().ok()?).filter(|ours| ours.is_master);
        let ours = ours.and_then(|ours| self.subnet.lid_port_of(ours.lid));
        let others = self.subnet.manager_ports().iter().filter(|&&port| Some(port) != ours).take(MAX_MANAGERS);
        let others: Vec<_> = others.filter_map(|&port| self.subnet.address(port)).collect();
        self.other_managers.retain(|known| others.iter().any(|other| other.lid_port == known.port));
        if !others.is_empty() && !std::mem::replace(&mut self.schedule.is_asking_managers, true) {
            self.actions.push(Action::Poll(Job::AskManagers(others)));
        }
    }

    fn sweep_targets(&mut self, now: Now) -> Vec<Target> {
        let (mut targets, mut wanted) = (Vec::new(), 0);
        for lid_port in self
            .subnet
            .reachable_lid_ports()
            .filter(|&lid_port| self.is_swept(lid_port) && !self.is_held_by_agent(lid_port, now))
        {
            let ports = self.subnet.counted_ports(lid_port);
            wanted += ports.len();
            targets.extend(self.subnet.target(lid_port, ports).filter(|target| !target.ports.is_empty()));
        }
        self.sweeps.ports_wanted = wanted;
        let swept: HashSet<PortId> = targets.iter().map(|target| target.lid_port).collect();
        self.read_errors.retain(|lid_port, _| swept.contains(lid_port));
        targets
    }

    pub(super) fn swept(&mut self, summary: SweepSummary, now: Now) {
        self.schedule.counter_job_ended();
        self.fabric_error = summary.manager.as_ref().err().map(ToString::to_string);
        // The subnet may have been given an M_Key.
        if summary.manager == Err(MadError::Timeout) {
            self.schedule.suspect_lids();
        }
        if let (true, Ok(Some(manager))) = (summary.manager_changed, &summary.manager) {
            self.schedule.suspect_lids();
            let port = self.subnet.lid_port_of(manager.lid);
            let place = port.map_or_else(|| format!("LID {}", manager.lid), |port| self.named(&[port]));
            let summary = format!("The subnet manager has started or changed; it is on {place}");
            self.record_event(EventKind::SmChanged, port.as_slice(), summary, now);
        }
        let has_manager = matches!(summary.manager, Ok(Some(_))) && !self.policy.one_pass;
        if has_manager && !std::mem::replace(&mut self.schedule.has_asked_administrator, true) {
            self.actions.push(Action::Poll(Job::AskSa));
        }
        self.sweeps.count += 1;
        self.sweeps.ports_missed = self.sweeps.ports_wanted.saturating_sub(summary.ports_read);
        (self.unsaved.is_urgent, self.unsaved.sweep) = (true, Some(summary.started));
        self.sweeps.last = Some(summary);
        self.rescan_unsettled_links();
        self.ask_other_managers();
        self.start_details(now);
        self.passes.bring_forward(now.monotonic);
    }
}
