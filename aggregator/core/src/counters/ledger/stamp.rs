//! When a reading was taken, and by whom.

use std::time::Duration;

use ibscope_common::pma::Snapshot;
use ibscope_common::wire::{Access, BootId, ClockOffset};
use serde::{Deserialize, Serialize};

use crate::model::{MonotonicTime, Now};

/// Two clocks that NTP may each slew by 500 ppm drift apart by at most one part in this.
const DRIFT: u32 = 1_000;
/// How late a message may have been, when nothing bounds it.
const LONGEST_DELAY: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Reader {
    Sweep,
    Agent { boot: BootId, access: Access },
}

impl Reader {
    /// `None` for the sweep. Readers that differ in this may count different traffic.
    pub fn access(self) -> Option<Access> {
        match self {
            Self::Sweep => None,
            Self::Agent { access, .. } => Some(access),
        }
    }

    fn boot(self) -> Option<BootId> {
        match self {
            Self::Sweep => None,
            Self::Agent { boot, .. } => Some(boot),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "StoredStamp", into = "StoredStamp")]
pub struct Stamp {
    pub reader: Reader,
    /// The reading was certainly taken between these two, on the aggregator's clock.
    pub earliest: MonotonicTime,
    pub latest: MonotonicTime,
    /// On the reader's own clock, which orders its readings exactly.
    started: MonotonicTime,
    finished: MonotonicTime,
}

/// Each time as its difference from the one before.
type StoredStamp = (Reader, [i64; 4]);

impl From<Stamp> for StoredStamp {
    fn from(stamp: Stamp) -> Self {
        let (times, mut last) = ([stamp.latest, stamp.earliest, stamp.started, stamp.finished], 0);
        (stamp.reader, times.map(|time| time.0.wrapping_sub(std::mem::replace(&mut last, time.0))))
    }
}

impl From<StoredStamp> for Stamp {
    fn from((reader, mut times): StoredStamp) -> Self {
        for at in 1..times.len() {
            times[at] = times[at].wrapping_add(times[at - 1]);
        }
        let [latest, earliest, started, finished] = times.map(MonotonicTime);
        Self { reader, earliest, latest, started, finished }
    }
}

impl Stamp {
    pub fn of_sweep(snapshot: &Snapshot, now: Now) -> Self {
        let (started, finished) = (now.monotonic_at(snapshot.started), now.monotonic_at(snapshot.finished));
        Self { reader: Reader::Sweep, earliest: started, latest: finished, started, finished }
    }

    /// `offset` bounds the agent's clock from below. If the batch was `sent` in the boot that took
    /// the reading, its arrival bounds the clock from above.
    pub fn of_agent(
        reader: Reader,
        snapshot: &Snapshot,
        offset: ClockOffset,
        sent: Option<Duration>,
        arrived: MonotonicTime,
    ) -> Self {
        let drift = |from: Duration| from.abs_diff(snapshot.finished) / DRIFT;
        let latest = match sent {
            Some(sent) => arrived - sent.saturating_sub(snapshot.finished) + drift(sent),
            None => MonotonicTime(offset.micros) + snapshot.finished + drift(offset.measured) + LONGEST_DELAY,
        };
        let latest = latest.min(arrived);
        let earliest = (MonotonicTime(offset.micros) + snapshot.started - drift(offset.measured)).min(latest);
        Self {
            reader,
            earliest,
            latest,
            started: MonotonicTime(0) + snapshot.started,
            finished: MonotonicTime(0) + snapshot.finished,
        }
    }

    /// Whether this reading was certainly taken after `other`. When in doubt it was not: an old
    /// reading taken for a new one would look like a reset.
    pub fn follows(&self, other: &Self) -> bool {
        if self.shares_clock(other) {
            self.started >= other.finished && self.finished > other.finished
        } else {
            self.earliest > other.latest
        }
    }

    /// The best estimate of the time between two readings' last MADs, which carry the traffic.
    pub fn span_since(&self, other: &Self) -> Duration {
        if self.shares_clock(other) { self.finished.since(other.finished) } else { self.latest.since(other.latest) }
    }

    /// How many microseconds longer this reading took than `other`.
    pub fn skew_from(&self, other: &Self) -> i64 {
        let took = |stamp: &Self| stamp.finished.0.saturating_sub(stamp.started.0);
        took(self).saturating_sub(took(other))
    }

    /// The best estimate of when it was taken. After a day's outage, the bounds are minutes apart.
    pub fn middle(&self) -> MonotonicTime {
        MonotonicTime(self.earliest.0.midpoint(self.latest.0))
    }

    /// The longest that can have passed since `other`.
    pub fn most_since(&self, other: &Self) -> Duration {
        if self.shares_clock(other) { self.finished.since(other.started) } else { self.latest.since(other.earliest) }
    }

    fn shares_clock(&self, other: &Self) -> bool {
        self.reader.boot() == other.reader.boot()
    }
}
