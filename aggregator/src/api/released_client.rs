//! Answering the command line of 0.1.0, which fails on a kind that it does not know.

use axum::http::{HeaderMap, header};
use ibscope_core::format::{v1_has_event_kind, v1_has_problem_kind};
use ibscope_core::model::{Event, Problem, ProblemKind};

/// The kinds of events and problems that a client can read.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum KnownKinds {
    #[default]
    Any,
    OfV1,
}

impl KnownKinds {
    pub fn of(headers: &HeaderMap) -> Self {
        if headers.get(header::USER_AGENT).is_some_and(|agent| agent == "ibscope/0.1.0") {
            Self::OfV1
        } else {
            Self::Any
        }
    }

    /// An event that the client cannot read is left out.
    pub fn can_read(self, event: &Event) -> bool {
        self == Self::Any || v1_has_event_kind(event.kind)
    }

    /// A problem is never left out, since that would be a false all-clear.
    pub fn shown_kind(self, problem: &Problem) -> ProblemKind {
        if self == Self::Any || v1_has_problem_kind(problem.kind) { problem.kind } else { ProblemKind::Threshold }
    }

    pub fn show_problem(self, problem: Problem) -> Problem {
        Problem { kind: self.shown_kind(&problem), ..problem }
    }

    pub fn show_events(self, events: Vec<Event>) -> Vec<Event> {
        let show = |event: Event| Event {
            problem: event.problem.map(|problem| Box::new(self.show_problem(*problem))),
            ..event
        };
        events.into_iter().map(show).collect()
    }
}
