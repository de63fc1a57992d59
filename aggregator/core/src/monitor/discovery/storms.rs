//! When to read a source of traps again, so that a storm costs little and holds up no other source.

use std::collections::BTreeMap;
use std::time::Duration;

use ibscope_common::PortId;

use crate::model::MonotonicTime;

const FIRST_WAIT: Duration = Duration::from_millis(20);
const LONGEST_WAIT: Duration = Duration::from_secs(1);
/// The cap grows by this with each source that keeps trapping, which bounds their reads together.
const SHARE_OF_EACH: Duration = Duration::from_millis(100);
/// OpenSM forwards ten identical traps, and then no more until none has come for five seconds.
/// Some of the ten may not reach us.
const MUTED_AFTER: u32 = 5;
const MUTED_FOR: Duration = Duration::from_secs(5);
/// How long a source that may be muted is read without a sign of change.
const WATCH_FOR: Duration = Duration::from_secs(30);

#[derive(Clone, Default)]
struct Source {
    is_pending: bool,
    wait: Duration,
    last_read: MonotonicTime,
    last_trap: MonotonicTime,
    /// Traps with no pause that would have ended a muting.
    run: u32,
    watched_until: MonotonicTime,
}

impl Source {
    fn is_watched(&self, now: MonotonicTime) -> bool {
        now < self.watched_until
    }
}

/// By the port that holds the source's LID.
#[derive(Clone, Default)]
pub struct Storms(BTreeMap<PortId, Source>);

impl Storms {
    pub fn trapped(&mut self, lid_port: PortId, times: u64, now: MonotonicTime) {
        let source = self.0.entry(lid_port).or_default();
        let quiet = now.since(source.last_trap);
        source.last_trap = now;
        if quiet > (2 * source.wait).max(LONGEST_WAIT / 4) {
            source.wait = Duration::ZERO;
        }
        source.run =
            if quiet < MUTED_FOR { source.run } else { 0 }.saturating_add(times.try_into().unwrap_or(u32::MAX));
        if source.run >= MUTED_AFTER {
            source.watched_until = now + WATCH_FOR;
        }
        source.is_pending = true;
    }

    /// One of its links has changed, so it has sent a trap even if none came.
    pub fn changed(&mut self, lid_port: PortId, now: MonotonicTime) {
        if let Some(source) = self.0.get_mut(&lid_port).filter(|source| source.is_watched(now)) {
            source.watched_until = now + WATCH_FOR;
        }
    }

    pub fn take_due(&mut self, now: MonotonicTime) -> Vec<PortId> {
        self.0
            .retain(|_, source| source.is_pending || source.is_watched(now) || now.since(source.last_trap) < MUTED_FOR);
        let storming = self.0.values().filter(|source| source.wait > FIRST_WAIT || source.is_watched(now)).count();
        let cap = LONGEST_WAIT.max(SHARE_OF_EACH * storming as u32);
        let mut due = Vec::new();
        for (&lid_port, source) in &mut self.0 {
            let waited = now.since(source.last_read);
            if (source.is_pending && waited >= source.wait) || (source.is_watched(now) && waited >= cap) {
                if std::mem::take(&mut source.is_pending) {
                    source.wait = (source.wait * 2).clamp(FIRST_WAIT, cap);
                }
                source.last_read = now;
                due.push(lid_port);
            }
        }
        due
    }

    pub fn watched(&self, now: MonotonicTime) -> impl Iterator<Item = PortId> {
        self.0.iter().filter(move |(_, source)| source.is_watched(now)).map(|(&lid_port, _)| lid_port)
    }
}

#[cfg(test)]
mod tests {
    use ibscope_common::Guid;

    use super::*;

    #[test]
    fn the_wait_doubles_up_to_a_cap_and_resets_and_another_source_is_served_at_once() {
        let ([noisy, other], at) =
            ([1, 2].map(|guid| PortId::new(Guid(guid), 0)), |ms: i64| MonotonicTime((100_000 + ms) * 1_000));
        let (mut storms, mut reads) = (Storms::default(), Vec::new());
        for ms in 0..3_500 {
            storms.trapped(noisy, 10, at(ms));
            reads.extend(storms.take_due(at(ms)).iter().map(|_| ms));
        }
        assert_eq!(reads, [0, 20, 60, 140, 300, 620, 1_260, 2_260, 3_260]);
        storms.trapped(other, 1, at(3_500));
        assert_eq!(storms.take_due(at(3_500)), [other]);

        assert_eq!([4_260, 5_260, 5_900].map(|ms| storms.take_due(at(ms)).len()), [1, 1, 0], "it may only be muted");
        storms.trapped(noisy, 1, at(5_900));
        assert_eq!(storms.take_due(at(5_900)), [noisy]);
        assert!(storms.take_due(at(40_000)).is_empty() && storms.0.is_empty());
    }
}
