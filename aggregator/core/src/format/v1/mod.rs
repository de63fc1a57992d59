//! Version 1 of the store, as 0.1.0 wrote it and must always be able to read it.
//!
//! bincode is not self-describing, so nothing here may gain, lose or move a field or a variant. Each
//! type is a copy of one in the layers below, which is therefore free to change. What a copy cannot
//! hold goes into a tagged record. A port's totals are not copied: their layout, in the ledger, serves
//! only the store.

mod events;
mod records;
mod topology;

pub use events::{Event, has_event_kind, has_problem_kind};
pub use records::{Evidence, Hold, Key, Open, Progress, Reset, Silences};
pub use topology::{Agent, Link, Node, Outline};
