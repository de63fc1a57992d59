//! What the colours of the map say.

use crate::api::condition::Condition;
use crate::text::links::higher_percent;
use crate::web::health::{Health, LEGEND};

#[derive(Clone, Copy, PartialEq)]
pub enum Colouring {
    Health,
    Load,
}

impl Colouring {
    pub fn class(self, condition: Condition) -> &'static str {
        match (self, condition.utilisation) {
            (Self::Health, _) => Health::of(condition).class(),
            (Self::Load, None) => "unknown",
            (Self::Load, Some(share)) => {
                let level = [0.1, 0.4, 0.7, 0.9].iter().filter(|&&least| share >= least).count();
                ["load0", "load1", "load2", "load3", "load4"][level]
            }
        }
    }

    pub fn sign(self, condition: Condition) -> String {
        match self {
            Self::Health => Health::of(condition).sign().to_owned(),
            Self::Load if condition.links_unread > 0 => higher_percent([condition.utilisation]) + " ?",
            Self::Load => higher_percent([condition.utilisation]),
        }
    }

    pub fn in_words(self, condition: Condition) -> String {
        match (self, condition.utilisation) {
            (Self::Health, _) => format!("{} {}", self.sign(condition), Health::of(condition).word()),
            (Self::Load, None) => "no load is known".to_owned(),
            (Self::Load, share) => {
                let unread = if condition.links_unread > 0 { ", but not all links were read" } else { "" };
                format!("up to {} full{unread}", higher_percent([share]))
            }
        }
    }

    /// The higher, the more it calls for a look. It is `None` for what needs none.
    pub fn rank(self, condition: Condition) -> Option<(Health, u32)> {
        match self {
            Self::Health => Some((Health::of(condition), 0)).filter(|&(health, _)| health != Health::Fine),
            Self::Load => Some((Health::Fine, (condition.utilisation? * 1e4) as u32)),
        }
    }

    pub fn legend(self) -> String {
        match self {
            Self::Health => format!(
                "A box shows the worst of its links: {LEGEND}. A thick line is critical, a dashed one has a lesser problem, \
                 and a dotted one is silenced, down or not read."
            ),
            Self::Load => {
                "A box shows its fullest link, and ? if some were not read. A thick line is over 90% full, and a dashed one over 70%.".to_owned()
            }
        }
    }
}
