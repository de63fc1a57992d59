//! What operators have done to a port.

use ibscope_common::mad::port_change::PortChange;
use ibscope_common::text::printable;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

pub const MAX_REASON_CHARACTERS: usize = 500;

/// A port that was disabled through us.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[schema(as = Hold)]
pub struct AdminDisable {
    pub user: String,
    pub since: Timestamp,
    #[serde(default)]
    pub reason: Option<String>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize, ToSchema)]
pub struct LastReset {
    pub time: Timestamp,
    pub by_ibscope: bool,
}

/// A change of a port that is stored before it is sent, and until its outcome is known.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PortIntent {
    pub change: PortChange,
    /// Who asked for it.
    pub user: String,
    pub reason: Option<String>,
    pub since: Timestamp,
}

/// In a dry run, what it would be.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ChangeOutcome {
    Applied,
    /// The port was as wanted already, so nothing was sent.
    Unchanged,
    /// The port is known to be as before, for this cause.
    Failed(String),
    /// The change was sent, and nothing has shown whether it was made.
    Unknown(String),
}

/// An operator's reason, as it is kept.
pub fn read_reason(typed: &str) -> Result<String, String> {
    let is_fit = (1..=MAX_REASON_CHARACTERS).contains(&typed.trim().chars().count());
    if is_fit { Ok(printable(typed.trim())) } else { Err(format!("give from 1 to {MAX_REASON_CHARACTERS} characters")) }
}
