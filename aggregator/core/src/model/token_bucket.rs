use std::time::Duration;

use super::clock::MonotonicTime;

/// A burst, and then one in each period.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RateLimit {
    pub burst: u32,
    pub period: Duration,
}

/// When all that has been spent at some pace will have been earned back.
#[derive(Clone, Copy, Debug, Default)]
pub struct TokenBucket(MonotonicTime);

impl TokenBucket {
    pub fn spend(&mut self, limit: RateLimit, now: MonotonicTime) -> bool {
        let after = self.0.max(now) + limit.period;
        let is_allowed = after.since(now) <= limit.period * limit.burst;
        self.0 = if is_allowed { after } else { self.0 };
        is_allowed
    }

    pub fn is_full(self, now: MonotonicTime) -> bool {
        self.0 <= now
    }
}
