//! The colour of a link or a switch. Each comes with a sign and a word.

use std::fmt::Display;

use ibscope_core::model::Severity;
use maud::{Markup, html};

use crate::api::condition::Condition;

pub const LEGEND: &str = "✕ critical, ! warning, i info, ~ silenced, ↓ down, ? not read, ✓ fine";

/// From the best to the worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Health {
    Fine,
    Unread,
    /// With no problem, as when its host was shut down.
    Down,
    Silenced,
    Problem(Severity),
}

impl Health {
    pub fn of(condition: Condition) -> Self {
        match condition {
            Condition { severity: Some(severity), .. } => Self::Problem(severity),
            Condition { silenced: true, .. } => Self::Silenced,
            Condition { links_down: 1.., .. } => Self::Down,
            Condition { links_unread: 1.., .. } => Self::Unread,
            _ => Self::Fine,
        }
    }

    pub fn class(self) -> &'static str {
        match self {
            Self::Unread | Self::Down | Self::Silenced => "unknown",
            Self::Fine | Self::Problem(_) => self.word(),
        }
    }

    pub fn sign(self) -> &'static str {
        self.sign_and_word().0
    }

    pub fn word(self) -> &'static str {
        self.sign_and_word().1
    }

    fn sign_and_word(self) -> (&'static str, &'static str) {
        match self {
            Self::Fine => ("✓", "fine"),
            Self::Unread => ("?", "not read"),
            Self::Down => ("↓", "down"),
            Self::Silenced => ("~", "silenced"),
            Self::Problem(Severity::Info) => ("i", "info"),
            Self::Problem(Severity::Warning) => ("!", "warning"),
            Self::Problem(Severity::Critical) => ("✕", "critical"),
        }
    }

    pub fn badge(self, text: impl Display) -> Markup {
        html! { span.badge.(self.class()) { (self.sign()) " " (text) } }
    }
}
