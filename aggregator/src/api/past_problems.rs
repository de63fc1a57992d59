//! Problems as they were at some time, and the ports of which that cannot be known.

use super::usage::Subjects;
use super::{Failure, events, links};
use crate::daemon::Shared;
use ibscope_common::PortId;
use ibscope_core::model::{Caveat, Event, EventKind, LinkId, Problem, some_of, time};
use ibscope_core::monitor::Monitor;
use ibscope_core::topology::Selection;
use ibscope_store::Window;
use jiff::Timestamp;
use std::collections::HashMap;

/// Gives each problem that outlasted `until` the words and the severity that it had by then.
pub fn rewind_problems(
    shared: &Shared,
    monitor: &Monitor,
    problems: &mut [Problem],
    until: Timestamp,
) -> Result<(), Failure> {
    let mut outlasting: HashMap<_, _> = problems
        .iter_mut()
        .filter(|problem| problem.resolved.is_none_or(|resolved| resolved > until))
        .map(|problem| ((problem.id.clone(), problem.since), problem))
        .collect();
    let Some(earliest) = outlasting.keys().map(|&(_, since)| since).min() else { return Ok(()) };
    // One that began just before then was opened a little later, when it had been confirmed.
    let is_wanted = |event: &Event| {
        (event.kind == EventKind::ProblemOpened || (event.kind == EventKind::ProblemWorsened && event.time <= until))
            && event.problem.as_ref().is_some_and(|told| outlasting.contains_key(&(told.id.clone(), told.since)))
    };
    for event in events::in_window(shared, monitor, Window::new(Some(earliest), None), is_wanted)?.into_iter().rev() {
        let Some(mut told) = event.problem else { continue };
        if let Some(problem) = outlasting.remove(&(told.id.clone(), told.since)) {
            told.evidence.push(format!("These figures are of {}", time::show(event.time)));
            told.set_remarks(std::mem::take(&mut problem.remarks));
            *problem = Problem { resolved: problem.resolved, silenced: problem.silenced.take(), ..*told };
        }
    }
    for problem in outlasting.into_values() {
        problem.evidence.push("These figures are from after that time".to_owned());
    }
    Ok(())
}

/// The ends of the selected links that were read for less than half of a time.
pub fn unread_ports(
    shared: &Shared,
    monitor: &Monitor,
    selection: &Selection,
    since: Option<Timestamp>,
    until: Timestamp,
) -> Result<Option<Caveat>, Failure> {
    let start =
        since.max(monitor.discovery().status().began).filter(|&start| start < until && !selection.is_everything());
    let Some(start) = start else { return Ok(None) };
    // The reading that covers its end comes after it.
    let window = Window::new(Some(start), until.checked_add(monitor.freshness()).ok());
    let needed = until.duration_since(start).unsigned_abs().saturating_sub(monitor.freshness()).as_millis() as u64 / 2;
    let mut selected = links::selected(monitor, selection);
    selected.retain(|&id| !monitor.subnet().is_internal(id));
    let usage = Subjects::new(monitor, selected.clone(), window).usage(&shared.archive, false)?;
    let ends = |id: &LinkId| {
        [0, 1].map(|end| {
            (
                id[end],
                usage.get(id).map(|usage| usage[end].milliseconds).filter(|&read| read > 0 && read >= needed).is_some(),
            )
        })
    };
    let present = selected.iter().filter(|id| !monitor.subnet().links()[*id].retired);
    let unread: Vec<PortId> = present.flat_map(ends).filter(|&(_, was_read)| !was_read).map(|(port, _)| port).collect();
    Ok((!unread.is_empty())
        .then(|| Caveat::unseen(format!("Not read for most of that time: {}", some_of(monitor.names().ends(&unread))))))
}
