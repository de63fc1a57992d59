//! What each port has counted lately. Only ports with errors take any room.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::time::Duration;

use ibscope_common::PortId;
use ibscope_common::counter::{Counter, CounterSet};

use super::Rules;
use super::series::{Counted, Series};
use crate::counters::Interval;
use crate::model::MonotonicTime;

/// Errors on the way into a port, which blame its link.
pub const PHYSICAL: [Counter; 3] = [Counter::SymbolErrors, Counter::RcvErrors, Counter::LocalLinkIntegrityErrors];
/// A link makes errors and discards as it goes down, and for this long after it has trained.
const SETTLING: Duration = Duration::from_secs(5);
const REMEMBER_RETRAINING: Duration = Duration::from_secs(3_600);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize, serde::Deserialize)]
pub enum Signal {
    /// Over the window of the rule that reads it.
    ForRule(Counter),
    /// Over the window of its threshold.
    ForThreshold(Counter),
    CorrectedBlocks,
    UncorrectableBlocks,
    /// Those of the link that no reboot accounts for, kept at its lesser end.
    Downs,
}

impl Signal {
    fn window(self, rules: &Rules) -> Option<Duration> {
        match self {
            Self::ForRule(Counter::Vl15Dropped) => Some(Rules::VL15_WINDOW),
            Self::ForRule(Counter::RcvRemotePhysicalErrors | Counter::LinkErrorRecovery) => {
                Some(rules.bit_error_window)
            }
            Self::ForRule(counter) => PHYSICAL.contains(&counter).then_some(rules.bit_error_window),
            Self::ForThreshold(counter) => rules.threshold(counter).map(|threshold| threshold.window),
            Self::CorrectedBlocks | Self::UncorrectableBlocks => Some(rules.bit_error_window),
            Self::Downs => Some(rules.flapping_window),
        }
    }
}

pub type PortEvidence = BTreeMap<Signal, Series>;

#[derive(Clone, Default)]
pub struct Evidence {
    ports: BTreeMap<PortId, PortEvidence>,
    retrained: HashMap<PortId, MonotonicTime>,
    /// Ports with an error counter that is stuck at its maximum.
    pub saturated: BTreeSet<PortId>,
    /// Ports whose evidence differs from what is stored.
    pub changed: BTreeSet<PortId>,
}

impl Evidence {
    pub fn all(&self) -> &BTreeMap<PortId, PortEvidence> {
        &self.ports
    }

    pub fn restore(&mut self, port: PortId, evidence: PortEvidence) {
        self.ports.insert(port, evidence);
    }

    pub fn note_retraining(&mut self, ends: [PortId; 2], time: MonotonicTime) {
        self.retrained.extend(ends.map(|end| (end, time)));
    }

    /// Whether the port's link has been steady from `time` on.
    pub fn is_steady_since(&self, port: PortId, time: MonotonicTime) -> bool {
        self.retrained.get(&port).is_none_or(|&retrained| retrained + SETTLING < time)
    }

    pub fn take_in(&mut self, port: PortId, interval: &Interval, link_is_up: bool, rules: &Rules) {
        let (from, counted) = (interval.end - interval.span, interval.increments.nonzero());
        let is_steady = link_is_up && self.is_steady_since(port, from);
        let telling = if is_steady { counted } else { counted & CounterSet::from(Counter::LinkDowned) };
        for counter in telling.iter() {
            let count = counter.in_named_units(interval.increments.get(counter).unwrap_or(0));
            let is_lower_bound = interval.inexact.contains(counter);
            let seen = Counted { is_lower_bound, ..Counted::in_one_reading((from, interval.end), count) };
            for signal in [Signal::ForRule(counter), Signal::ForThreshold(counter)] {
                self.add(port, signal, seen, rules);
            }
        }
    }

    pub fn add(&mut self, port: PortId, signal: Signal, seen: Counted, rules: &Rules) {
        if let Some(window) = signal.window(rules).filter(|_| seen.count > 0) {
            self.ports.entry(port).or_default().entry(signal).or_default().add(seen, window);
            self.changed.insert(port);
        }
    }

    pub fn after(&self, port: PortId, signal: Signal, time: MonotonicTime) -> Option<Counted> {
        self.ports.get(&port)?.get(&signal)?.after(time)
    }

    /// Of the error counters that a rule or a threshold watches.
    pub fn errors_after(&self, port: PortId, time: MonotonicTime) -> BTreeMap<Counter, Counted> {
        let mut errors = BTreeMap::<Counter, Counted>::new();
        for (signal, series) in self.ports.get(&port).into_iter().flatten() {
            if let (&Signal::ForRule(counter) | &Signal::ForThreshold(counter), Some(counted)) =
                (signal, series.after(time))
                && counter.is_error()
                && errors.get(&counter).is_none_or(|other| counted.count > other.count)
            {
                errors.insert(counter, counted);
            }
        }
        errors
    }

    pub fn forget(&mut self, port: PortId, is_meant: impl Fn(Signal) -> bool) {
        if let Some(evidence) = self.ports.get_mut(&port) {
            evidence.retain(|&signal, _| !is_meant(signal));
            self.changed.insert(port);
        }
    }

    pub fn expire(&mut self, rules: &Rules, now: MonotonicTime) {
        self.retrained.retain(|_, &mut time| now.since(time) < REMEMBER_RETRAINING);
        self.ports.retain(|&port, evidence| {
            evidence.retain(|signal, series| signal.window(rules).is_some_and(|window| series.expire(now - window)));
            if evidence.is_empty() {
                self.changed.insert(port);
            }
            !evidence.is_empty()
        });
    }
}
