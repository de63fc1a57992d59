//! The tags of the records and events that this version writes. A tag is never given a new meaning.

/// An event, or a problem's, of a kind that version 1 lacks.
pub const EVENT: &str = "event";
/// An open problem of such a kind, by its id.
pub const PROBLEM: &str = "problem";
/// Such an event in a notifier's queue, by the notifier's name and a number.
pub const NOTIFICATION: &str = "notification";
