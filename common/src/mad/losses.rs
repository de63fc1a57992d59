//! Counting lost MADs, and giving up on one sooner while many are being lost.

use std::collections::HashSet;
use std::time::Duration;

use crate::Guid;

/// Below this share, or on fewer devices, every request gets the whole timeout.
const LOSSY_FROM_ONE_IN: u64 = 500;
const LOSSY_FROM_DEVICES: usize = 8;
const TIMES_THE_SLOWEST: u32 = 4;
/// The kernel's timers are no finer.
const SHORTEST_TIMEOUT: Duration = Duration::from_millis(4);
const QUICK_TRIES: u32 = 2;

/// MADs that were lost on the way to devices that did answer in the end.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Loss {
    pub answered: u64,
    pub lost: u64,
    /// How many devices the lost ones were for.
    pub devices: usize,
    /// The longest round trip of a counter query.
    slowest: Duration,
}

impl Loss {
    fn is_widespread(self) -> bool {
        self.devices >= LOSSY_FROM_DEVICES && self.lost * LOSSY_FROM_ONE_IN >= self.answered
    }
}

#[derive(Default)]
pub(super) struct Losses {
    current: Loss,
    previous: Loss,
    devices: HashSet<Guid>,
    /// Queries to many devices have been overdue at once, which shows before any of them has timed out.
    has_many_overdue: bool,
}

impl Losses {
    pub fn note_answer(&mut self, device: Guid, lost: u32, round_trip: Duration) {
        self.devices.extend((lost > 0).then_some(device));
        let loss = &mut self.current;
        (loss.answered, loss.lost, loss.devices) = (loss.answered + 1, loss.lost + u64::from(lost), self.devices.len());
        loss.slowest = loss.slowest.max(round_trip);
    }

    pub fn take(&mut self) -> Loss {
        self.devices.clear();
        self.has_many_overdue = false;
        self.previous = std::mem::take(&mut self.current);
        self.previous
    }

    /// A lost query holds one of the few places in flight for a thousand round trips. So under loss
    /// the first tries wait only a few times the slowest answer, and the usual ones follow them.
    pub fn quick_timeout(&self, quick_tries: u32) -> Option<Duration> {
        (quick_tries < QUICK_TRIES && self.is_lossy()).then(|| self.patience() * (1 << quick_tries))
    }

    fn is_lossy(&self) -> bool {
        self.has_many_overdue || self.current.is_widespread() || self.previous.is_widespread()
    }

    fn patience(&self) -> Duration {
        (self.current.slowest.max(self.previous.slowest) * TIMES_THE_SLOWEST).max(SHORTEST_TIMEOUT)
    }

    /// Takes the device and the age of each counter query that is in flight.
    pub fn note_waiting(&mut self, queries: impl Iterator<Item = (Guid, Duration)>) {
        // Without a sweep before this one, it is not known how long an answer takes.
        if self.is_lossy() || self.previous.slowest.is_zero() {
            return;
        }
        let patience = self.patience();
        let overdue: HashSet<Guid> = queries.filter(|&(_, age)| age > patience).map(|(device, _)| device).collect();
        self.has_many_overdue = overdue.len() >= LOSSY_FROM_DEVICES;
    }
}
