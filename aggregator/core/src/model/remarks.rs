//! What operators have said of a problem.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::time;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Remarks {
    /// Until the problem worsens or is resolved.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub acknowledged: Option<Acknowledgement>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ticket: Option<String>,
    /// Oldest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<Note>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Acknowledgement {
    pub user: String,
    pub time: Timestamp,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Note {
    pub user: String,
    pub time: Timestamp,
    pub text: String,
}

impl Remarks {
    const ACKNOWLEDGED: &str = "Acknowledged by ";
    pub const TICKET: &str = "Ticket: ";
    const NOTE: &str = "Note by ";

    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// As lines of a problem's evidence, which every output and every stored event has.
    pub fn lines(&self) -> impl Iterator<Item = String> {
        let acknowledged = self
            .acknowledged
            .iter()
            .map(|Acknowledgement { user, time }| format!("{}{user} at {}", Self::ACKNOWLEDGED, time::show(*time)));
        let ticket = self.ticket.iter().map(|ticket| format!("{}{ticket}", Self::TICKET));
        let notes = self
            .notes
            .iter()
            .map(|Note { user, time, text }| format!("{}{user} at {}: {text}", Self::NOTE, time::show(*time)));
        acknowledged.chain(ticket).chain(notes)
    }

    pub fn is_one_of_the_lines(line: &str) -> bool {
        [Self::ACKNOWLEDGED, Self::TICKET, Self::NOTE].iter().any(|start| line.starts_with(start))
    }
}

/// It is stored as it is, so its fields are fixed.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct KeptRemarks {
    pub acknowledged: Option<Acknowledgement>,
    pub ticket: Option<String>,
    pub notes: Vec<Note>,
    /// When its problem was, unless that is open.
    pub resolved: Option<Timestamp>,
}

impl From<KeptRemarks> for Remarks {
    fn from(KeptRemarks { acknowledged, ticket, notes, .. }: KeptRemarks) -> Self {
        Self { acknowledged, ticket, notes }
    }
}
