//! Which head the next commit goes into.

use jiff::Timestamp;

use crate::head::Head;

/// Sealing holds a 256th of a head in memory, and agents that replay days would make that large.
const MAX_SAMPLES_IN_A_HEAD: usize = 50_000_000;

#[derive(Clone, Copy)]
pub struct Position {
    /// The number of the newest head, or 0.
    last_number: u64,
    /// `None` before the first commit.
    head: Option<Head>,
    /// How many that head holds.
    samples: usize,
    /// The last commit failed, so it may or may not be in the head.
    in_doubt: bool,
}

impl Position {
    pub(super) fn after(last_number: u64) -> Self {
        Self { last_number, head: None, samples: 0, in_doubt: false }
    }

    /// Whether a commit at `now` begins a head, and so must hold the whole state.
    pub fn wants_whole(self, now: Timestamp) -> bool {
        self.head_at(now).is_empty()
    }

    /// A commit that is in doubt is written again in the same place, so that it is there once.
    pub(super) fn head_at(self, now: Timestamp) -> Head {
        let goes_on = |head: &Head| (head.covers(now) && self.samples < MAX_SAMPLES_IN_A_HEAD) || self.in_doubt;
        self.head.filter(goes_on).unwrap_or_else(|| Head::after(self.last_number, now))
    }

    /// The next commit begins a head.
    pub(super) fn end_head(&mut self) {
        *self = Self::after(self.last_number);
    }

    /// `stored_samples` is `None` if the commit to `head` has failed.
    pub(super) fn advance(&mut self, head: Head, stored_samples: Option<usize>) {
        let earlier = if head.number == self.last_number { self.samples } else { 0 };
        *self = Self {
            last_number: head.number,
            head: Some(head),
            samples: earlier + stored_samples.unwrap_or(0),
            in_doubt: stored_samples.is_none(),
        };
    }
}
