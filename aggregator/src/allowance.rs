use std::time::Duration;

use crate::clock::Steady;

/// A burst, and then one in each period.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Pace {
    pub burst: u32,
    pub period: Duration,
}

/// When all that has been spent at some pace will have been earned back.
#[derive(Clone, Copy, Debug, Default)]
pub struct Allowance(Steady);

impl Allowance {
    pub fn spend(&mut self, pace: Pace, now: Steady) -> bool {
        let after = self.0.max(now) + pace.period;
        let is_allowed = after.since(now) <= pace.period * pace.burst;
        self.0 = if is_allowed { after } else { self.0 };
        is_allowed
    }

    pub fn is_full(self, now: Steady) -> bool {
        self.0 <= now
    }
}
