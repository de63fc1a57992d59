//! When to discover the whole subnet.

use std::time::Duration;

use crate::model::MonotonicTime;

/// From the end of a discovery to one that suspect LIDs bring forward.
const FIRST_EARLY_WAIT: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Progress {
    #[default]
    Idle,
    Running,
    /// It began while LIDs were suspect, and they are until it succeeds.
    ConfirmingLids,
}

#[derive(Clone, Default)]
pub struct DiscoverySchedule {
    progress: Progress,
    next: MonotonicTime,
    last_end: MonotonicTime,
    /// A LID may have moved since the last discovery began.
    lids_suspect: bool,
    /// Discoveries in a row that began with suspect LIDs. Each makes the next wait twice as long.
    early_in_a_row: u32,
}

impl DiscoverySchedule {
    pub fn suspect_lids(&mut self) {
        self.lids_suspect = true;
    }

    pub fn hurry(&mut self) {
        self.next = self.last_end;
    }

    pub fn are_lids_suspect(&self) -> bool {
        self.lids_suspect || self.progress == Progress::ConfirmingLids
    }

    pub fn start_if_due(&mut self, now: MonotonicTime) -> bool {
        let early = self.last_end + FIRST_EARLY_WAIT * (1 << self.early_in_a_row.min(16));
        let is_due = now >= self.next || (self.lids_suspect && now >= early);
        if self.progress != Progress::Idle || !is_due {
            return false;
        }
        self.early_in_a_row = if self.lids_suspect { self.early_in_a_row.saturating_add(1) } else { 0 };
        self.progress = if self.lids_suspect { Progress::ConfirmingLids } else { Progress::Running };
        self.lids_suspect = false;
        true
    }

    pub fn end(&mut self, succeeded: bool, wait: Duration, now: MonotonicTime) {
        self.lids_suspect |= self.progress == Progress::ConfirmingLids && !succeeded;
        self.progress = Progress::Idle;
        self.last_end = now;
        self.next = now + wait;
    }
}
