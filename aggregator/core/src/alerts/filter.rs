use std::time::Duration;

use crate::model::{Event, EventKind, ProblemKind, RateLimit, Severity};

/// What one notifier is to be sent, and how fast.
#[derive(Clone, Debug, PartialEq)]
pub struct NotifierPolicy {
    pub name: String,
    /// `None` for all.
    pub problems: Option<Vec<ProblemKind>>,
    pub events: Vec<EventKind>,
    pub traps: Vec<u16>,
    pub severity: Severity,
    pub select: Vec<String>,
    pub group_wait: Duration,
    pub limit: RateLimit,
    /// How often it must be told again of each open problem, if it forgets them.
    pub refresh_every: Option<Duration>,
}

impl NotifierPolicy {
    /// By all but its selectors. The severity is asked only of problems: an event is wanted by name.
    pub fn wants(&self, event: &Event) -> bool {
        match &event.problem {
            Some(problem) => {
                problem.severity >= self.severity
                    && self.problems.as_ref().is_none_or(|kinds| kinds.contains(&problem.kind))
            }
            None if event.kind.is_told_as_a_problem() && self.problems.is_none() && event.severity >= self.severity => {
                true
            }
            None => self.events.contains(&event.kind) || event.trap.is_some_and(|number| self.traps.contains(&number)),
        }
    }
}
