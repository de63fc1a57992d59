//! The aggregator's clock. Readings are ordered on a timeline that is never stepped, and only
//! what people see is turned into wall time.

use std::ops::{Add, Sub};
use std::time::Duration;

use ibscope_common::wire::BootId;
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

/// Microseconds on a timeline that only moves forward, through restarts and reboots too.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct MonotonicTime(pub i64);

impl MonotonicTime {
    /// Zero if `earlier` is not.
    pub fn since(self, earlier: Self) -> Duration {
        Duration::from_micros(self.0.saturating_sub(earlier.0).max(0) as u64)
    }
}

fn micros(duration: Duration) -> i64 {
    duration.as_micros().try_into().unwrap_or(i64::MAX)
}

impl Add<Duration> for MonotonicTime {
    type Output = Self;

    fn add(self, duration: Duration) -> Self {
        Self(self.0.saturating_add(micros(duration)))
    }
}

impl Sub<Duration> for MonotonicTime {
    type Output = Self;

    fn sub(self, duration: Duration) -> Self {
        Self(self.0.saturating_sub(micros(duration)))
    }
}

/// One instant on all three clocks.
#[derive(Clone, Copy, Debug)]
pub struct Now {
    pub uptime: Duration,
    pub monotonic: MonotonicTime,
    pub wall: Timestamp,
}

impl Now {
    pub fn monotonic_at(self, uptime: Duration) -> MonotonicTime {
        self.monotonic - self.uptime + uptime
    }

    /// To the millisecond, which is what is stored and shown.
    pub fn wall_at(self, time: MonotonicTime) -> Timestamp {
        let wall = self.wall.checked_add(SignedDuration::from_micros(time.0.saturating_sub(self.monotonic.0)));
        wall.and_then(|wall| Timestamp::from_millisecond(wall.as_millisecond())).unwrap_or_default()
    }

    pub fn time(self) -> Timestamp {
        self.wall_at(self.monotonic)
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Clock {
    pub boot: BootId,
    at_boot: MonotonicTime,
}

impl Clock {
    /// Carries on from the `last` instant that was stored, if there is one.
    pub fn resume(last: Option<(BootId, Now)>, boot: BootId, uptime: Duration, wall: Timestamp) -> Self {
        let at_boot = match last {
            None => MonotonicTime(wall.as_microsecond()) - uptime,
            Some((last_boot, last)) if last_boot == boot && last.uptime <= uptime => last.monotonic - last.uptime,
            // Only the wall clock saw the reboot, and it may be wrong. At least the uptime has passed.
            Some((_, last)) => {
                let passed = Duration::try_from(wall.duration_since(last.wall)).unwrap_or_default();
                last.monotonic + passed.saturating_sub(uptime)
            }
        };
        Self { boot, at_boot }
    }

    pub fn at(self, uptime: Duration, wall: Timestamp) -> Now {
        Now { uptime, monotonic: self.at_boot + uptime, wall }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_timeline_goes_on_whatever_the_wall_clock_does() {
        let (wall, seconds) = (|second| Timestamp::from_second(second).unwrap(), Duration::from_secs);
        let last = Clock::resume(None, BootId(1), seconds(500), wall(90_000)).at(seconds(500), wall(90_000));
        let passed = |boot, uptime, second| {
            let clock = Clock::resume(Some((BootId(1), last)), BootId(boot), seconds(uptime), wall(second));
            clock.at(seconds(uptime), wall(second)).monotonic.since(last.monotonic).as_secs()
        };
        assert_eq!(passed(1, 507, 1_000), 7, "stepped back");
        assert_eq!(passed(1, 507, 900_000), 7, "stepped forward");
        assert_eq!(passed(2, 20, 90_300), 300, "rebooted");
        assert_eq!(passed(2, 20, 0), 20, "rebooted into 1970");
    }
}
