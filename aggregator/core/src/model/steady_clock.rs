//! The aggregator's clock, kept from following a system clock that is far ahead for a short time.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};

use super::clock::{Clock, Now};

/// More than any mistake of a time zone, or any drift.
const LARGEST_BELIEVED_STEP: SignedDuration = SignedDuration::from_hours(48);
const BELIEVED_AFTER: Duration = Duration::from_secs(600);

pub struct SteadyClock {
    clock: Clock,
    wall: Mutex<Wall>,
}

/// Each time is what a clock says that it was at boot.
#[derive(Default)]
struct Wall {
    believed: Option<Timestamp>,
    /// What was believed before the last large step back, and its uptime. A prompt return needs no wait.
    before_step_back: Option<(Timestamp, Duration)>,
    /// The uptime since which the system's clock is doubted, and how far ahead it is.
    doubt: Option<(Duration, SignedDuration)>,
}

impl SteadyClock {
    pub fn new(clock: Clock) -> Self {
        Self { clock, wall: Mutex::default() }
    }

    pub fn now(&self) -> Now {
        self.at(ibscope_common::uptime(), Timestamp::now())
    }

    pub fn at(&self, uptime: Duration, system: Timestamp) -> Now {
        let mut wall = self.wall();
        let boot = system.checked_sub(uptime).unwrap_or_default();
        let believed = wall.believed.unwrap_or(boot);
        let step = boot.duration_since(believed);
        let is_a_return = wall.before_step_back.is_some_and(|(before, stepped)| {
            uptime < stepped + BELIEVED_AFTER && boot.duration_since(before).abs() <= LARGEST_BELIEVED_STEP
        });
        let doubted_since = wall.doubt.map_or(uptime, |(since, _)| since);
        if step > LARGEST_BELIEVED_STEP && !is_a_return && uptime < doubted_since + BELIEVED_AFTER {
            wall.doubt = Some((doubted_since, step));
            return self.clock.at(uptime, believed.checked_add(uptime).unwrap_or(system));
        }
        if step < -LARGEST_BELIEVED_STEP {
            wall.before_step_back = Some((believed, uptime));
        }
        wall.believed = Some(boot);
        wall.doubt = None;
        self.clock.at(uptime, system)
    }

    /// How far the system's clock is ahead, while it is not believed.
    pub fn doubted_step(&self) -> Option<Duration> {
        self.wall().doubt.map(|(_, step)| step.unsigned_abs())
    }

    fn wall(&self) -> MutexGuard<'_, Wall> {
        self.wall.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[cfg(test)]
mod tests {
    use ibscope_common::wire::BootId;

    use super::*;

    #[test]
    fn a_large_step_ahead_is_believed_only_when_it_lasts_and_any_other_at_once() {
        const YEAR: i64 = 365 * 86_400;
        const BOOT: i64 = 1_800_000_000;
        let clock = SteadyClock::new(Clock::resume(None, BootId(1), Duration::ZERO, Timestamp::UNIX_EPOCH));
        // The uptime, the system clock's error, and the error that is believed.
        let steps = [
            (0, 0, 0),
            (10, YEAR, 0),
            (20, 0, 0),
            (30, 7_200, 7_200),
            (40, -YEAR, -YEAR),
            (50, 0, 0),
            (60, YEAR, 0),
            (659, YEAR, 0),
            (660, YEAR, YEAR),
            (670, 0, 0),
        ];
        for (uptime, error, believed) in steps {
            let now =
                clock.at(Duration::from_secs(uptime as u64), Timestamp::from_second(BOOT + uptime + error).unwrap());
            assert_eq!(
                (now.wall.as_second() - BOOT - uptime, clock.doubted_step().is_some()),
                (believed, believed != error),
                "at {uptime}"
            );
        }
    }
}
