//! Following the resets of counters, whoever makes them.

use std::collections::BTreeMap;
use std::time::Duration;

use ibscope_common::PortId;
use ibscope_common::counter::CounterSet;
use ibscope_common::pma::Purpose;

use super::PortControl;
use crate::counters::Applied;
use crate::model::{LastReset, MonotonicTime, Now};
use crate::monitor::request::{Reply, RequestId, ResetState};

/// With no port finishing, beyond the sweep that may be under way.
const RESET_TIMEOUT: Duration = Duration::from_secs(5);

/// The resets that one operator is waiting for.
#[derive(Clone)]
pub struct PendingResets {
    ports: BTreeMap<PortId, ResetState>,
    unfinished: usize,
    last_progress: MonotonicTime,
}

impl PendingResets {
    /// Returns whether this reading shows the port's reset to be done.
    fn note_reading(&mut self, port: PortId, purpose: Purpose, cleared: CounterSet, now: MonotonicTime) -> bool {
        let Some(state) = self.ports.get_mut(&port) else { return false };
        match (*state, purpose) {
            (ResetState::Ordered, Purpose::BeforeClear(counters)) => *state = ResetState::Sent(counters),
            (ResetState::Sent(counters), Purpose::AfterClear) => {
                // A little traffic may be overtaken before it is read back, but errors are not.
                let is_done = ((counters & CounterSet::ERRORS) - cleared).is_empty()
                    && (counters.is_empty() || !cleared.is_empty());
                *state = if is_done { ResetState::Done } else { ResetState::Failed };
                self.unfinished -= 1;
                self.last_progress = now;
                return is_done;
            }
            _ => {}
        }
        false
    }
}

impl PortControl {
    /// When the port's error counters were last zeroed.
    pub fn last_reset(&self, port: PortId) -> Option<LastReset> {
        self.last_resets.get(&port).copied()
    }

    pub fn await_resets(&mut self, request: RequestId, ports: &[PortId], now: MonotonicTime) {
        let ports: BTreeMap<_, _> = ports.iter().map(|&port| (port, ResetState::Ordered)).collect();
        self.pending_resets.insert(request, PendingResets { unfinished: ports.len(), ports, last_progress: now });
    }

    /// `taken` is when the reading was.
    pub fn note_reading(&mut self, port: PortId, purpose: Purpose, applied: &Applied, taken: MonotonicTime, now: Now) {
        let mut by_ibscope = !(applied.cleared & CounterSet::ERRORS).is_empty();
        for pending in self.pending_resets.values_mut() {
            by_ibscope |= pending.note_reading(port, purpose, applied.cleared, now.monotonic);
        }
        if by_ibscope || !applied.outside_reset.is_empty() {
            self.last_resets.insert(port, LastReset { time: now.wall_at(taken), by_ibscope });
            self.unsaved_resets.insert(port);
        }
    }

    /// The requests whose resets have all finished, or have timed out.
    pub fn take_ended_resets(&mut self, sweep_duration: Duration, now: MonotonicTime) -> Vec<(RequestId, Reply)> {
        let timeout = RESET_TIMEOUT + 2 * sweep_duration;
        let ended = self
            .pending_resets
            .extract_if(.., |_, pending| pending.unfinished == 0 || now.since(pending.last_progress) >= timeout);
        ended.map(|(request, pending)| (request, Reply::CountersReset(pending.ports))).collect()
    }
}

#[cfg(test)]
mod tests {
    use ibscope_common::counter::Counter;

    use super::*;
    use crate::fixtures::{at, leaf};

    #[test]
    fn each_reset_is_done_failed_or_unanswered_and_the_reply_waits_for_the_timeout() {
        let (mut control, errors) = (PortControl::default(), CounterSet::from(Counter::SymbolErrors));
        control.await_resets(RequestId(1), &[leaf(1, 1), leaf(1, 2), leaf(1, 3)], at(1).monotonic);
        for (port, cleared) in [(leaf(1, 1), errors), (leaf(1, 2), CounterSet::NONE)] {
            control.note_reading(port, Purpose::BeforeClear(errors), &Applied::default(), at(3).monotonic, at(3));
            control.note_reading(
                port,
                Purpose::AfterClear,
                &Applied { cleared, ..Applied::default() },
                at(3).monotonic,
                at(3),
            );
        }
        assert!(control.take_ended_resets(Duration::ZERO, at(7).monotonic).is_empty());
        let [(RequestId(1), Reply::CountersReset(ports))] =
            &control.take_ended_resets(Duration::ZERO, at(8).monotonic)[..]
        else {
            panic!("the request has timed out")
        };
        assert_eq!(
            Vec::from_iter(ports.values().copied()),
            [ResetState::Done, ResetState::Failed, ResetState::Ordered]
        );
        assert_eq!([1, 2].map(|port| control.last_reset(leaf(1, port)).is_some()), [true, false]);
    }
}
