//! For how much of the observed time the links were up.

use std::collections::{HashMap, HashSet};

use ibscope_common::PortId;
use ibscope_core::isolation::is_trunk;
use ibscope_core::model::{End, Event, EventKind, LinkId, Problem, ProblemKind};
use ibscope_core::monitor::Monitor;
use ibscope_core::topology::RatePeriods;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::Observed;

/// A link that was disabled, or whose host was off, counts as down.
#[derive(Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct Availability {
    pub links: usize,
    pub links_that_were_down: usize,
    /// Summed over the links.
    pub observed_seconds: f64,
    pub down_seconds: f64,
}

/// Of the links between switches, and of the others. `later` has the events from `since` up to now.
pub(super) fn of(
    monitor: &Monitor,
    observed: &Observed,
    later: &[Event],
    problems: &[Problem],
    since: Timestamp,
) -> [Availability; 2] {
    let subnet = monitor.subnet();
    let mut changes: HashMap<LinkId, Vec<&Event>> = HashMap::new();
    for event in later.iter().filter(|event| event.kind.is_a_down() || event.kind == EventKind::LinkUp) {
        event.link().into_iter().for_each(|link| changes.entry(link).or_default().push(event));
    }
    let is_an_outage = |problem: &&Problem| {
        matches!(
            problem.kind,
            ProblemKind::LinkDown
                | ProblemKind::HostDown
                | ProblemKind::SwitchDown
                | ProblemKind::Isolated
                | ProblemKind::Flapping
        )
    };
    let known_before: HashSet<PortId> = problems
        .iter()
        .filter(is_an_outage)
        .filter(|problem| problem.since <= since)
        .flat_map(Problem::involved)
        .chain(later.iter().filter(|event| event.kind == EventKind::PortChanged).flat_map(|event| &event.ends))
        .map(End::id)
        .collect();
    let outages_of_switches = |link: LinkId| {
        problems.iter().filter(move |problem| {
            problem.kind == ProblemKind::SwitchDown && problem.affected.iter().any(|end| link.contains(&end.id()))
        })
    };
    let ids: Vec<LinkId> = subnet.links().keys().copied().filter(|&id| !subnet.is_internal(id)).collect();
    let (periods, mut both) = (RatePeriods::of(subnet, &ids), [Availability::default(), Availability::default()]);
    for id in ids {
        let (link, events) = (&subnet.links()[&id], changes.get(&id).map_or(&[][..], Vec::as_slice));
        let last_period = periods.during(id[0], i64::MIN, i64::MAX).iter().rfind(|(_, own)| *own == id);
        let retired = last_period
            .and_then(|(period, _)| Timestamp::from_millisecond(period.until).ok())
            .unwrap_or(Timestamp::MAX);
        // A link whose first event is that it came up is new, unless it had a problem before or was enabled.
        let first_up = events.first().filter(|event| event.kind == EventKind::LinkUp).map(|event| event.time);
        let first_seen =
            first_up.filter(|_| id.iter().all(|end| !known_before.contains(end))).unwrap_or(Timestamp::MIN);
        // Retiring a link that is up marks it as down then, with no event.
        let was_down_all_along = events.is_empty() && !link.up && link.since < retired;
        let mut downs = times_down(events, first_up.is_some() || was_down_all_along);
        // A host's link behind a dead switch is not seen to go down.
        if !is_trunk(subnet, id) {
            downs.extend(
                outages_of_switches(id).map(|problem| (problem.since, problem.resolved.unwrap_or(Timestamp::MAX))),
            );
        }
        let seconds =
            |(from, to): (Timestamp, Timestamp)| observed.seconds_between(from.max(first_seen), to.min(retired));
        let (observed_seconds, down_seconds) =
            (seconds((Timestamp::MIN, Timestamp::MAX)), without_overlaps(downs).map(seconds).sum::<f64>());
        let has_bounced = events.iter().any(|event| {
            event.kind.is_a_down() && observed.0.iter().any(|time| (time.since..=time.until).contains(&event.time))
        });
        let own = &mut both[usize::from(!is_trunk(subnet, id))];
        own.links += usize::from(observed_seconds > 0.0);
        own.links_that_were_down += usize::from(down_seconds > 0.0 || has_bounced);
        own.observed_seconds += observed_seconds;
        own.down_seconds += down_seconds;
    }
    both
}

fn times_down(events: &[&Event], was_down: bool) -> Vec<(Timestamp, Timestamp)> {
    let (mut times, mut down_since) = (Vec::new(), was_down.then_some(Timestamp::MIN));
    for event in events {
        match event.kind {
            EventKind::LinkDown => down_since = down_since.or(Some(event.time)),
            EventKind::LinkUp => times.extend(down_since.take().map(|since| (since, event.time))),
            _ => {}
        }
    }
    times.extend(down_since.map(|since| (since, Timestamp::MAX)));
    times
}

fn without_overlaps(mut times: Vec<(Timestamp, Timestamp)>) -> impl Iterator<Item = (Timestamp, Timestamp)> {
    times.sort();
    times.into_iter().scan(Timestamp::MIN, |covered, (since, until)| {
        let start = since.max(*covered);
        *covered = until.max(*covered);
        Some((start, until))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_time_that_two_outages_share_is_counted_once() {
        let at = |second| Timestamp::from_second(second).unwrap();
        let (observed, times) = (
            Observed::without(&[], at(0), at(100)),
            [(30, 60), (10, 40), (15, 20), (70, 80)].map(|(since, until)| (at(since), at(until))),
        );
        assert_eq!(
            without_overlaps(times.into()).map(|(since, until)| observed.seconds_between(since, until)).sum::<f64>(),
            60.0
        );
    }
}
