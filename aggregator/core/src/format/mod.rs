//! What is stored, and how it is encoded. `docs/formats.md` specifies it.
//!
//! Whatever version 1 can express is stored as version 1, which 0.1.0 can read after a rollback.
//! All else is tagged, and 0.1.0 passes over it.

mod commit;
mod event;
mod journal;
mod physical;
mod state;
mod tagged;
mod v1;
mod writer;

pub use commit::{Commit, DECODE_LIMIT, Format, Gauge, JournalEntry, Record, decode};
pub use event::{decode_event, encode_event};
pub use journal::{KeyRange, StoredRoutes};
pub use state::{Progress, State};
pub use v1::{has_event_kind as v1_has_event_kind, has_problem_kind as v1_has_problem_kind};
pub use writer::RecordWriter;
