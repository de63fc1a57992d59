//! What may be isolated: the limits that a site sets, and the paths that must stay. `docs/isolation.md` gives the rules.

mod limits;
mod settings;
mod trunks;

pub use limits::{Budget, Onsets};
pub use settings::{IsolationMode, IsolationSettings};
pub use trunks::{Harm, Trunks, is_trunk};
