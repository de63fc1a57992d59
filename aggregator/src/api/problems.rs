use clap::ValueEnum;

use super::events::MAX_EVENTS;
use super::{Failure, Parameters};
use crate::diagnose::{Problem, ProblemKind};
use crate::engine::Shared;
use crate::event::{Event, EventKind};
use crate::store::{EventQuery, Window};

/// The open ones, worst first, and then those that were open in the window and are resolved, latest first.
pub fn problems(shared: &Shared, parameters: &Parameters) -> Result<Vec<Problem>, Failure> {
    let (window, kinds) = (parameters.window()?, parameters.each("kind", |typed| ProblemKind::from_str(typed, true))?);
    let monitor = shared.monitor();
    let selection = monitor.select(&parameters.all("select"))?;
    let is_wanted = |problem: &Problem| {
        window.is_none_or(|window| problem.since.as_millisecond() <= window.until)
            && (kinds.is_empty() || kinds.contains(&problem.kind))
            && selection.concerns(problem.involved())
    };
    let mut problems: Vec<Problem> =
        monitor.problems.ranked().into_iter().filter(|problem| is_wanted(problem)).cloned().collect();
    if let Some(since) = window.map(Window::start) {
        let (unsaved, last) = (monitor.unsaved_events().to_vec(), monitor.last_event());
        drop(monitor);
        let wanted = |event: &Event| {
            event.kind == EventKind::ProblemResolved
                && event.id <= last
                && event.problem.as_deref().is_some_and(is_wanted)
        };
        let query = EventQuery { after: 0, since, limit: MAX_EVENTS as usize, oldest: false, wanted: &wanted };
        let resolved = shared.archive.events(&query, unsaved)?;
        problems.extend(resolved.into_iter().rev().filter_map(|event| Some(*event.problem?)));
    }
    Ok(problems)
}
