use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::names::End;

/// Something that happened, with the names of that time.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Event {
    /// Rises with each event.
    pub id: u64,
    pub time: Timestamp,
    pub kind: EventKind,
    pub summary: String,
    pub ends: Vec<End>,
}

/// The order is part of the store: add at the end only.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "snake_case")]
#[value(rename_all = "snake_case")]
pub enum EventKind {
    LinkDown,
    LinkUp,
    CountersCleared,
    OutsideReset,
    HostRebooted,
    SmChanged,
    AgentDropped,
}
