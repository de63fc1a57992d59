//! The problems that were on the links of some jobs while those ran, and which of them disturbed its traffic then.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::time::Duration;

use ibscope_common::PortId;
use ibscope_common::counter::{Counter, CounterSet};
use ibscope_core::diagnose::PHYSICAL;
use ibscope_core::jobs::{Allocation, JobIndex, Placement};
use ibscope_core::model::{Event, EventKind, Gap, Problem, ProblemKind, Severity};
use ibscope_core::monitor::Monitor;
use ibscope_core::routing::Routes;
use ibscope_store::{Grain, SampleQuery, Window};
use jiff::{SignedDuration, Timestamp};

use super::{Failure, events, past_routes};
use crate::daemon::Shared;

/// From when, and until when.
type Span = (Timestamp, Timestamp);

pub struct JobProblems {
    pub problems: Vec<Problem>,
    /// For each run, the places of its problems, and whether each disturbed it.
    pub of_run: Vec<BTreeMap<usize, bool>>,
    /// When the tables were not known, or not all of them.
    pub without_routes: Vec<Gap>,
}

fn common(one: Span, other: Span) -> Option<Span> {
    Some((one.0.max(other.0), one.1.min(other.1))).filter(|(since, until)| since <= until)
}

pub fn span_of(run: &Allocation, now: Timestamp) -> Span {
    (run.start, run.end.unwrap_or(now).max(run.start))
}

/// Each with the time in which it was found. It is resolved only a while after that.
fn problems_during(shared: &Shared, monitor: &Monitor, span: Span) -> Result<Vec<(Problem, Span)>, Failure> {
    let (now, policy) = (shared.clock.now(), monitor.policy());
    let open = monitor.problems().ranked().into_iter().map(|problem| {
        let last_found = monitor
            .problems()
            .get(&problem.id)
            .filter(|_| problem.recovering)
            .map(|open| now.wall_at(open.last_found()));
        (problem.clone(), last_found.unwrap_or(Timestamp::MAX))
    });
    let is_wanted = |event: &Event| {
        event.kind == EventKind::ProblemResolved
            && event.problem.as_ref().is_some_and(|problem| problem.since <= span.1)
    };
    let resolved = events::in_window(shared, monitor, Window::new(Some(span.0), None), is_wanted)?.into_iter().rev();
    let hold = policy.interval * policy.rules.hold_intervals;
    let resolved = resolved.filter_map(|event| Some((*event.problem?, event.time.checked_sub(hold).ok()?)));
    let with_span = |(problem, last_found): (Problem, Timestamp)| {
        let own = (problem.since, last_found.max(problem.since));
        common(own, span).map(|_| (problem, own))
    };
    let mut problems: Vec<_> = open.chain(resolved).filter_map(with_span).collect();
    let is_a_down = |event: &Event| event.kind.is_a_down() && event.time >= span.0;
    let downs = events::in_window(shared, monitor, Window::new(Some(span.0), Some(span.1)), is_a_down)?;
    problems.extend(brief_downs(downs, &problems, monitor.freshness()));
    Ok(problems)
}

/// A link that goes down once, for a moment, opens no problem and may still end a job. Each such down is given as one.
fn brief_downs(downs: Vec<Event>, problems: &[(Problem, Span)], slack: Duration) -> Vec<(Problem, Span)> {
    let mut told: HashMap<PortId, Vec<Span>> = HashMap::new();
    let is_of_downs = |kind| {
        matches!(kind, ProblemKind::LinkDown | ProblemKind::HostDown | ProblemKind::SwitchDown | ProblemKind::Flapping)
    };
    for (problem, span) in problems.iter().filter(|(problem, _)| is_of_downs(problem.kind)) {
        problem.involved().for_each(|end| told.entry(end.id()).or_default().push(*span));
    }
    let as_problem = |Event { time, summary, ends, .. }: Event| {
        let around = (time.checked_sub(slack).ok()?, time.checked_add(slack).ok()?);
        if ends.iter().filter_map(|end| told.get(&end.id())).flatten().any(|&span| common(span, around).is_some()) {
            return None;
        }
        let problem = Problem {
            id: format!("{}:{}", ProblemKind::LinkDown.name(), ends.first()?.id()),
            kind: ProblemKind::LinkDown,
            severity: Severity::Warning,
            summary,
            evidence: vec![
                "That opened no problem, since it was brief, or a reboot or a command explains it".to_owned(),
            ],
            action: format!("Look at its history: ibscope events {}", ends.first()?.id()),
            since: time,
            resolved: Some(time),
            ends,
            affected: Vec::new(),
            recovering: false,
            silenced: None,
            jobs: Vec::new(),
            remarks: Default::default(),
        };
        Some((problem, (time, time)))
    };
    downs.into_iter().filter_map(as_problem).collect()
}

/// These stay open long after their last error or down, and a job that runs meanwhile loses nothing.
fn comes_and_goes(problem: &Problem) -> bool {
    matches!(problem.kind, ProblemKind::BitErrors | ProblemKind::Flapping | ProblemKind::Threshold)
}

/// When the ports counted errors, or their links were down.
fn troubled_times(
    shared: &Shared,
    monitor: &Monitor,
    ports: &BTreeSet<PortId>,
    counters: &[Counter],
    since: Timestamp,
) -> Result<HashMap<PortId, Vec<Span>>, Failure> {
    let (window, mut times) = (Window::new(Some(since), None), HashMap::<PortId, Vec<Span>>::new());
    shared.archive.each_sample(SampleQuery { ports, window, grain: Grain::Reading, only_errors: true }, |sample| {
        let time = |milliseconds| Timestamp::from_millisecond(milliseconds).unwrap_or_default();
        if counters.iter().any(|&counter| sample.increments.get(counter) > Some(0)) {
            times
                .entry(sample.port)
                .or_default()
                .push((time(sample.end.saturating_sub_unsigned(sample.milliseconds)), time(sample.end)));
        }
    })?;
    let is_a_change = |event: &Event| {
        (event.kind.is_a_down() || event.kind == EventKind::LinkUp)
            && event.ends.iter().any(|end| ports.contains(&end.id()))
    };
    let mut down_since: HashMap<PortId, Timestamp> = HashMap::new();
    for event in events::in_window(shared, monitor, window, is_a_change)? {
        // A summed event stands for those of the minute before it.
        let first = event.time.checked_sub(SignedDuration::from_mins(i64::from(event.count > 1))).unwrap_or(event.time);
        for port in event.ends.iter().map(|end| end.id()) {
            times
                .entry(port)
                .or_default()
                .push((down_since.remove(&port).map_or(first, |down| down.min(first)), event.time));
            down_since.extend((event.kind == EventKind::LinkDown).then_some((port, event.time)));
        }
    }
    for (port, down) in down_since {
        times.entry(port).or_default().push((down, Timestamp::MAX));
    }
    Ok(times)
}

/// For each problem, by its place, the times in which it disturbed traffic.
fn disturbances(
    shared: &Shared,
    monitor: &Monitor,
    problems: &BTreeMap<usize, &(Problem, Span)>,
) -> Result<BTreeMap<usize, Vec<Span>>, Failure> {
    let physical = [&PHYSICAL[..], &[Counter::LinkDowned, Counter::LinkErrorRecovery]].concat();
    let is_a_threshold = |problem: &Problem| problem.kind == ProblemKind::Threshold;
    let times_of = |of_thresholds: bool, counters: &[Counter]| {
        let fitful = || {
            problems
                .values()
                .map(|(problem, _)| problem)
                .filter(|problem| comes_and_goes(problem) && is_a_threshold(problem) == of_thresholds)
        };
        let ports = fitful().flat_map(|problem| &problem.ends).map(|end| end.id()).collect();
        let first = fitful().filter_map(|problem| problem.since.checked_sub(monitor.freshness()).ok()).min();
        first
            .map(|since| troubled_times(shared, monitor, &ports, counters, since))
            .transpose()
            .map(Option::unwrap_or_default)
    };
    let times = [times_of(false, &physical)?, times_of(true, &Vec::from_iter(CounterSet::ERRORS.iter()))?];
    let of = |(problem, span): &(Problem, Span)| {
        let of_ends = problem
            .ends
            .iter()
            .filter(|_| comes_and_goes(problem))
            .filter_map(|end| times[usize::from(is_a_threshold(problem))].get(&end.id()));
        let own: Vec<Span> = of_ends.flatten().filter_map(|&troubled| common(troubled, *span)).collect();
        // With no times to go by, as for errors that only the vendor's registers show, it is all the time.
        Vec::from_iter(problem.disturbs_traffic().then(|| if own.is_empty() { vec![*span] } else { own })).concat()
    };
    Ok(problems.iter().map(|(&place, problem)| (place, of(problem))).collect())
}

impl JobProblems {
    pub fn of(shared: &Shared, monitor: &Monitor, runs: &[(Allocation, Placement)]) -> Result<Self, Failure> {
        let (now, mut index) = (shared.clock.now().wall, JobIndex::default());
        runs.iter().enumerate().for_each(|(place, (_, placement))| index.add(place, placement));
        let spans: Vec<Span> = runs.iter().map(|(run, _)| span_of(run, now)).collect();
        let whole =
            spans.iter().copied().reduce(|one, other| (one.0.min(other.0), one.1.max(other.1))).unwrap_or((now, now));
        let problems = problems_during(shared, monitor, whole)?;

        let mut exposures: Vec<(usize, usize, Span)> = Vec::new();
        let mut note = |place: usize, reached: BTreeSet<usize>, when: Span| {
            exposures.extend(reached.into_iter().filter_map(|run| Some((run, place, common(spans[run], when)?))));
        };
        for (place, (problem, span)) in problems.iter().enumerate() {
            note(place, index.runs_with_a_host_in(problem, monitor.subnet()), *span);
        }
        let of_trunks: Vec<_> = problems
            .iter()
            .enumerate()
            .filter(|(_, (problem, _))| JobIndex::needs_routes(problem, monitor.subnet()))
            .collect();
        let mut without_routes = Vec::new();
        past_routes::each_period(shared, monitor, whole, |period| {
            if period.tables.as_ref().is_none_or(|tables| tables.values().any(|table| table.exits.is_none())) {
                without_routes.push(Gap { since: period.since, until: period.until });
            }
            let (mut routes, Some(tables)) = (None, &period.tables) else { return };
            for &(place, (problem, span)) in &of_trunks {
                let Some(when) = common(*span, (period.since, period.until)) else { continue };
                let routes = routes.get_or_insert_with(|| Routes::new(tables, monitor.policy().adaptive_routing));
                note(place, index.runs_routed_over(problem, routes, |run| common(spans[run], when).is_some()), when);
            }
        })?;
        // Routes matter only where something was wrong on them.
        without_routes
            .retain(|gap| of_trunks.iter().any(|(_, (_, span))| common(*span, (gap.since, gap.until)).is_some()));

        // A problem's history may be months long, so it is read only if the problem reached a run.
        let reaching = exposures.iter().map(|&(_, place, _)| (place, &problems[place])).collect();
        let (disturbances, mut of_run) = (disturbances(shared, monitor, &reaching)?, vec![BTreeMap::new(); runs.len()]);
        for (run, place, when) in exposures {
            *of_run[run].entry(place).or_default() |=
                disturbances[&place].iter().any(|&span| common(span, when).is_some());
        }
        Ok(Self { problems: problems.into_iter().map(|(problem, _)| problem).collect(), of_run, without_routes })
    }
}
