use std::time::Duration;

/// When to ask again something that keeps failing. One failure costs no wait: it may be loss.
#[derive(Clone, Copy, Debug, Default)]
pub struct Backoff {
    failures: u32,
    until: Duration,
}

impl Backoff {
    const FIRST: Duration = Duration::from_secs(5);
    const LONGEST: Duration = Duration::from_secs(60);

    pub fn is_failing(self) -> bool {
        self.failures > 0
    }

    pub fn is_due(self, now: Duration) -> bool {
        now >= self.until
    }

    pub fn fail(&mut self, now: Duration) {
        if self.is_failing() {
            self.until = now + (Self::FIRST * (1 << (self.failures - 1).min(4))).min(Self::LONGEST);
        }
        self.failures = self.failures.saturating_add(1);
    }
}
