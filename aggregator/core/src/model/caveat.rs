//! What an answer does not cover.

use jiff::Timestamp;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Caveat {
    /// A sentence with no full stop.
    pub text: String,
    /// Something that was asked about was not seen, so nothing may pass.
    pub bars_all_clear: bool,
}

impl Caveat {
    pub fn unseen(text: String) -> Self {
        Self { text, bars_all_clear: true }
    }

    pub fn note(text: String) -> Self {
        Self { text, bars_all_clear: false }
    }
}

/// A time in which the fabric was not observed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Gap {
    pub since: Timestamp,
    pub until: Timestamp,
}
