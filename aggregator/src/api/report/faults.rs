//! What broke, what keeps breaking, and what is about to.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};

use ibscope_core::diagnose::PHYSICAL;
use ibscope_core::model::EventKind;
use ibscope_core::model::{End, Event, LinkId, Problem, ProblemKind, Severity};
use ibscope_core::monitor::Monitor;
use ibscope_store::Window;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::Observed;
use crate::api::parameters::Failure;
use crate::api::usage::{Subjects, Usage};
use crate::daemon::Shared;

/// Fewer errors than this are chance.
const FEWEST_WORSENING: u64 = 10;
/// As many as make a link flap, by default.
const FEWEST_DOWNS: u64 = 3;

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Fault {
    pub problem: Problem,
    /// Until it was resolved, or else until the end of the report.
    pub seconds: f64,
    pub open: bool,
    /// Why it was closed, unless it simply went away.
    pub closed_because: Option<String>,
}

impl Fault {
    /// It was not only put out of the way, or taken over by another problem.
    pub fn was_repaired(&self) -> bool {
        let is_no_repair = |why: &String| {
            ["isolated", "disabled", "another problem", "turned off", "undone", "forgotten", "primary"]
                .iter()
                .any(|word| why.contains(word))
        };
        !self.open && self.problem.kind.is_of_hardware() && !self.closed_because.as_ref().is_some_and(is_no_repair)
    }
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Offender {
    pub ends: [End; 2],
    pub problems: usize,
    /// At least so many, of a link between switches. A host's link also goes down with each reboot.
    pub downs: u64,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Worsening {
    /// The first is the end that counts the errors.
    pub ends: Vec<End>,
    pub sign: String,
}

pub(super) fn of(problems: &[Problem], events: &[Event], until: Timestamp) -> Vec<Fault> {
    let closed = events.iter().filter_map(|event| {
        Some(((&event.problem.as_ref()?.id, event.time), event.summary.strip_prefix("Resolved, ")?.split_once(": ")?.0))
    });
    let closed: HashMap<_, _> = closed.collect();
    let fault = |problem: &Problem| {
        let resolved = problem.resolved.filter(|&resolved| resolved <= until);
        Fault {
            seconds: resolved.unwrap_or(until).duration_since(problem.since).as_secs_f64().max(0.0).round(),
            open: resolved.is_none(),
            closed_because: resolved.and_then(|time| closed.get(&(&problem.id, time))).map(|&why| why.to_owned()),
            problem: problem.clone(),
        }
    };
    let mut faults: Vec<Fault> =
        problems.iter().filter(|problem| problem.severity > Severity::Info).map(fault).collect();
    faults.sort_by_key(|fault| Reverse((fault.open, fault.problem.severity, fault.seconds as u64)));
    faults
}

pub(super) fn repeat_offenders<'a>(
    monitor: &Monitor,
    faults: &[Fault],
    events: impl Iterator<Item = &'a Event>,
) -> Vec<Offender> {
    let mut counts: BTreeMap<LinkId, (usize, u64)> = BTreeMap::new();
    let is_its_own = |fault: &&Fault| {
        let is_superseded = fault.closed_because.as_ref().is_some_and(|why| why.contains("another problem"));
        fault.problem.kind.is_of_hardware()
            && !matches!(fault.problem.kind, ProblemKind::Isolated | ProblemKind::Miscabled)
            && !is_superseded
    };
    // A problem that a disable has closed opens again with the same start.
    let problems = faults.iter().filter(is_its_own).map(|fault| &fault.problem);
    let distinct: BTreeMap<_, _> =
        problems.map(|problem| ((&problem.id, problem.since.as_second()), problem)).collect();
    for link in distinct.into_values().filter_map(|problem| problem.link()) {
        counts.entry(link).or_default().0 += 1;
    }
    for (link, event) in events
        .filter(|event| event.kind.is_a_down() || event.kind == EventKind::LinkUp)
        .filter_map(|event| Some((event.link()?, event)))
    {
        // A summed event stands for ups and downs in turn.
        let downs = if event.kind.is_a_down() { event.count.div_ceil(2) } else { event.count / 2 };
        counts.entry(link).or_default().1 +=
            downs * u64::from(ibscope_core::isolation::is_trunk(monitor.subnet(), link));
    }
    let repeated = counts.into_iter().filter(|&(_, (problems, downs))| problems > 1 || downs >= FEWEST_DOWNS);
    let mut offenders: Vec<Offender> = repeated
        .map(|(link, (problems, downs))| Offender {
            ends: monitor.switch_first(link).map(|end| monitor.names().end(end)),
            problems,
            downs,
        })
        .collect();
    offenders.sort_by_key(|offender| Reverse((offender.problems, offender.downs)));
    offenders
}

/// Those whose errors have at least doubled from the first half of the observed time to the second, and the early warnings.
pub(super) fn worsening(
    shared: &Shared,
    monitor: &Monitor,
    observed: &Observed,
    faults: &[Fault],
) -> Result<Vec<Worsening>, Failure> {
    let is_a_warning = |fault: &&Fault| {
        fault.open
            && matches!(
                fault.problem.kind,
                ProblemKind::WeakSignal
                    | ProblemKind::WeakTransmitter
                    | ProblemKind::FibreLoss
                    | ProblemKind::BadReceiver
            )
    };
    let warned = faults
        .iter()
        .filter(is_a_warning)
        .map(|fault| Worsening { ends: fault.problem.ends.clone(), sign: fault.problem.summary.clone() });
    let Some([start, middle, end]) = observed.halves() else { return Ok(warned.collect()) };
    let present: Vec<LinkId> =
        monitor.subnet().links().iter().filter(|(_, link)| !link.retired).map(|(&id, _)| id).collect();
    let usage = |since, until| {
        Subjects::new(monitor, present.clone(), Window::new(Some(since), Some(until))).usage(&shared.archive, true)
    };
    let (first, second) = (usage(start, middle)?, usage(middle, end)?);
    // One bit error may move several counters, so the largest counts.
    let errors = |usage: Option<&Usage>, end: usize| {
        usage
            .and_then(|usage| usage[end].counts.as_ref())
            .and_then(|counts| PHYSICAL.iter().filter_map(|&counter| counts.get(counter)).max())
            .unwrap_or(0)
    };
    let directions = second.iter().flat_map(|(link, later)| {
        [0, 1].map(|end| (errors(Some(later), end), errors(first.get(link), end), [link[end], link[1 - end]]))
    });
    let mut rising: Vec<_> =
        directions.filter(|&(later, earlier, _)| later >= FEWEST_WORSENING.max(earlier.saturating_mul(2))).collect();
    rising.sort_by_key(|&rise| Reverse(rise));
    let rising = rising.into_iter().map(|(later, earlier, ends)| Worsening {
        ends: monitor.names().ends(&ends),
        sign: format!("{earlier} errors were counted in the first half of the time, and {later} in the second"),
    });
    Ok(rising.chain(warned).collect())
}
