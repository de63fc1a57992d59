//! What is stored, and how it is encoded. `docs/formats.md` specifies it.

mod commit;
mod key;
mod state;
mod writer;

pub use commit::{Commit, Record, decode};
pub use state::{Progress, State};
pub use writer::RecordWriter;
