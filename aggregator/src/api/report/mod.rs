//! The review of a week, or of another time.

mod availability;
mod faults;
mod parts;

use std::time::Duration;

pub use availability::Availability;
pub use faults::{Fault, Offender, Worsening};
use ibscope_core::model::{Event, EventKind, Gap};
use ibscope_store::Window;
use jiff::Timestamp;
pub use parts::PartToOrder;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::jobs::{self, JobView};
use super::parameters::{Failure, Parameters, bad_request};
use super::{events, problems};
use crate::daemon::Shared;

const USUAL_TIME: Duration = Duration::from_secs(7 * 86_400);

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Report {
    pub fabric: String,
    pub simulated: bool,
    pub since: Timestamp,
    pub until: Timestamp,
    pub observed_seconds: f64,
    /// What was not seen, or may be missing.
    pub unseen: Vec<String>,
    pub links_between_switches: Availability,
    pub links_of_hosts: Availability,
    /// The problems from `warning` up that were open in that time, the longest first.
    pub faults: Vec<Fault>,
    pub repeat_offenders: Vec<Offender>,
    pub worsening: Vec<Worsening>,
    pub hurt_jobs: Vec<JobView>,
    /// As they are now, whatever the time that was asked about.
    pub parts_to_order: Vec<PartToOrder>,
    /// What automatic isolation did, advised and refused.
    pub isolation: Vec<Event>,
}

/// The times that were observed, oldest first.
#[derive(Clone)]
struct Observed(Vec<Gap>);

impl Observed {
    fn without(gaps: &[Gap], since: Timestamp, until: Timestamp) -> Self {
        let starts = [since].into_iter().chain(gaps.iter().map(|gap| gap.until));
        let ends = gaps.iter().map(|gap| gap.since).chain([until]);
        Self(
            starts
                .zip(ends)
                .filter(|(since, until)| since < until)
                .map(|(since, until)| Gap { since, until })
                .collect(),
        )
    }

    fn seconds_between(&self, since: Timestamp, until: Timestamp) -> f64 {
        self.0
            .iter()
            .map(|time| time.until.min(until).duration_since(time.since.max(since)).as_secs_f64().max(0.0))
            .sum::<f64>()
            + 0.0
    }

    fn seconds(&self) -> f64 {
        self.seconds_between(Timestamp::MIN, Timestamp::MAX)
    }

    /// Its start, the time by which half of it had been observed, and its end.
    fn halves(&self) -> Option<[Timestamp; 3]> {
        let half = self.seconds() / 2.0;
        let second = self.0.iter().find(|time| self.seconds_between(Timestamp::MIN, time.until) >= half)?;
        let rest = Duration::try_from_secs_f64(half - self.seconds_between(Timestamp::MIN, second.since)).ok()?;
        Some([self.0.first()?.since, second.since.checked_add(rest).ok()?, self.0.last()?.until])
    }
}

pub(super) fn report(shared: &Shared, parameters: &Parameters) -> Result<Report, Failure> {
    let (monitor, now) = (shared.monitor(), shared.clock.now());
    parameters.window()?;
    let until = parameters.time("until")?.map_or(now.time(), |until| until.min(now.time()));
    let since = parameters.time("since")?.unwrap_or(until.checked_sub(USUAL_TIME).unwrap_or(until));
    if since >= until {
        return Err(bad_request("that time has not come yet"));
    }
    let asked = parameters.clone().with("since", since);
    let observed =
        Observed::without(&monitor.gaps(since, until, super::caveats::kept_since(shared, &monitor), now), since, until);
    let all_problems = problems::problems(shared, &asked)?;
    let is_wanted = |event: &Event| {
        event.kind.is_a_down()
            || event.kind.is_of_isolation()
            || matches!(event.kind, EventKind::LinkUp | EventKind::PortChanged | EventKind::ProblemResolved)
    };
    let later = events::in_window(shared, &monitor, Window::new(Some(since), None), is_wanted)?;
    let during = || later.iter().filter(|event| (since..=until).contains(&event.time));
    let [links_between_switches, links_of_hosts] = availability::of(&monitor, &observed, &later, &all_problems, since);
    let faults = faults::of(&all_problems, &later, until);
    let hurt_jobs = jobs::jobs(shared, &asked.clone().with("hurt", true))?;
    let is_summed =
        during().any(|event| event.count > 1 && (event.kind.is_a_down() || event.kind == EventKind::LinkUp));
    let mut unseen: Vec<String> = parameters.caveats.take().into_iter().map(|caveat| caveat.text).collect();
    unseen.extend(is_summed.then(|| {
        "Some links went down too often for each time to be recorded, so their time down is a lower bound".to_owned()
    }));
    unseen.extend(parts::why_incomplete(&monitor, now));
    Ok(Report {
        fabric: shared.fabric_label(),
        simulated: shared.simulated,
        since,
        until,
        observed_seconds: observed.seconds().round(),
        unseen,
        links_between_switches,
        links_of_hosts,
        repeat_offenders: faults::repeat_offenders(&monitor, &faults, during()),
        worsening: faults::worsening(shared, &monitor, &observed, &faults)?,
        faults,
        hurt_jobs,
        parts_to_order: parts::of(&monitor, since, now),
        isolation: during().filter(|event| event.kind.is_of_isolation()).cloned().collect(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_halves_of_a_time_with_gaps_are_each_observed_as_long() {
        let at = |second| Timestamp::from_second(second).unwrap();
        let gaps = [(0, 10), (20, 70)].map(|(since, until)| Gap { since: at(since), until: at(until) });
        let observed = Observed::without(&gaps, at(0), at(100));
        assert_eq!((observed.seconds(), observed.seconds_between(at(15), at(75))), (40.0, 10.0));
        assert_eq!(observed.halves(), Some([10, 80, 100].map(at)));
    }
}
