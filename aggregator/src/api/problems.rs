use std::collections::BTreeSet;

use clap::ValueEnum;
use ibscope_common::PortId;
use ibscope_core::isolation::is_trunk;
use ibscope_core::model::{Event, EventKind, Problem, ProblemKind, Severity};
use ibscope_core::monitor::Monitor;
use ibscope_core::topology::Selection;
use ibscope_fabric::query::OnDemandQuery;
use ibscope_fabric::routing::Map;
use ibscope_store::Window;

use super::hosts::Hosts;
use super::{Failure, Parameters, bad_request, events, past_problems};
use crate::daemon::Shared;
use jiff::Timestamp;

/// Each costs a read of the tables upstream of it.
const MAX_TRUNK_ENDS: usize = 200;

/// The open ones, worst first, and then those that were open in the window and are resolved, latest first.
pub fn problems(shared: &Shared, parameters: &Parameters) -> Result<Vec<Problem>, Failure> {
    let monitor = shared.monitor();
    let selection = parameters.selection(&monitor)?;
    match parameters.past_end() {
        Some(until) => parameters.caveats.add(past_problems::unread_ports(
            shared,
            &monitor,
            &selection,
            parameters.time("since")?,
            until,
        )?),
        None => parameters.caveats.add(monitor.unseen(&selection, shared.clock.now())),
    }
    if !parameters.flag("routes")? {
        return find(shared, &monitor, parameters, &selection);
    }
    parameters.selectors("select")?;
    if parameters.past_end().is_none() {
        let subnet = monitor.subnet();
        let trunks = subnet.links().keys().filter(|&&link| is_trunk(subnet, link)).flatten().copied();
        let trunks = trunks.filter(|&port| subnet.peer(port).is_some());
        let unseen = monitor.unseen(&Selection::of_ports(trunks), shared.clock.now());
        parameters.caveats.add(unseen.into_iter().filter(|caveat| caveat.bars_all_clear));
    }
    let everywhere = find(shared, &monitor, parameters, &Selection::default())?;
    drop(monitor);
    on_routes(shared, &selection, everywhere)
}

/// With the words that each had then.
pub(super) fn open_at(shared: &Shared, monitor: &Monitor, time: Timestamp) -> Result<Vec<Problem>, Failure> {
    let mut problems: Vec<Problem> = monitor.problems().ranked().into_iter().cloned().collect();
    let resolved = events::in_window(shared, monitor, Window::new(Some(time), None), |event| {
        event.kind == EventKind::ProblemResolved
    })?;
    problems.extend(resolved.into_iter().filter_map(|event| Some(*event.problem?)));
    problems.retain(|problem| problem.since <= time);
    past_problems::rewind_problems(shared, monitor, &mut problems, time)?;
    Ok(problems)
}

/// Those of the selected hosts, and of the links between switches by which they now reach each other.
fn on_routes(shared: &Shared, selection: &Selection, mut problems: Vec<Problem>) -> Result<Vec<Problem>, Failure> {
    let map = Map::of(shared.monitor().subnet()).among(|host| selection.contains(host));
    let exits: BTreeSet<PortId> = problems
        .iter()
        .flat_map(|problem| &problem.ends)
        .map(|end| end.id())
        .filter(|&end| map.is_trunk(end))
        .collect();
    if exits.len() > MAX_TRUNK_ENDS {
        let limit = MAX_TRUNK_ENDS / 2;
        return Err(bad_request(format!(
            "more than the limit of {limit} links between switches have problems; choose some kinds"
        )));
    }
    let exits = exits.into_iter().collect();
    let crossings = shared.ask_fabric(|answer| OnDemandQuery::Crossings { map, exits, answer })?;
    let monitor = shared.monitor();
    problems.retain_mut(|problem| {
        let lines = problem.ends.iter().filter_map(|end| match crossings.get(&end.id())? {
            Ok(crossing) if !crossing.sources.is_empty() => Some(format!(
                "{end} carries what {} send to others of these hosts",
                Hosts::of(&monitor, crossing.sources.iter().copied()).list
            )),
            Ok(crossing) if crossing.unread.is_empty() => None,
            _ => Some(format!("{end} may be on their routes: some tables cannot be read")),
        });
        let lines: Vec<String> = lines.collect();
        let is_theirs = !lines.is_empty() || selection.is_hit_by(problem);
        problem.evidence.extend(lines);
        is_theirs
    });
    Ok(problems)
}

fn find(
    shared: &Shared,
    monitor: &Monitor,
    parameters: &Parameters,
    selection: &Selection,
) -> Result<Vec<Problem>, Failure> {
    let (window, kinds) = (
        parameters.observed_window(shared, monitor)?,
        parameters.each("kind", |typed| ProblemKind::from_str(typed, true))?,
    );
    let selection = selection.clone().with_predecessors(monitor.subnet());
    let is_wanted = |problem: &Problem| {
        window.is_none_or(|window| problem.since.as_millisecond() <= window.until)
            && (kinds.is_empty() || kinds.contains(&parameters.known_kinds.shown_kind(problem)))
            && selection.is_hit_by(problem)
    };
    let mut problems: Vec<Problem> =
        monitor.problems().ranked().into_iter().filter(|problem| is_wanted(problem)).cloned().collect();
    if let Some(window) = window {
        let wanted =
            |event: &Event| event.kind == EventKind::ProblemResolved && event.problem.as_deref().is_some_and(is_wanted);
        let resolved = events::in_window(shared, monitor, Window::new(window.start(), None), wanted)?;
        problems.extend(resolved.into_iter().rev().filter_map(|event| Some(*event.problem?)));
    }
    if let Some(until) = parameters.past_end() {
        past_problems::rewind_problems(shared, monitor, &mut problems, until)?;
    }
    let least = parameters.one("severity", |typed| Severity::from_str(typed, true))?;
    problems.retain(|problem| Some(problem.severity) >= least);
    Ok(problems.into_iter().map(|problem| parameters.known_kinds.show_problem(problem)).collect())
}
