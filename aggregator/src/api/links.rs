//! Links as the API gives them.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap, HashSet};

use ibscope_common::counter::{Counter, CounterSet, Values};
use ibscope_common::{PortId, Rate, Speed, Width};
use ibscope_core::diagnose::PHYSICAL;
use ibscope_core::model::{End, Event, LinkId, Now, link_id};
use ibscope_core::monitor::Monitor;
use ibscope_core::topology::{Link, RatePeriods, Selection};
use ibscope_store::{StoreError, Window};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::parameters::{Failure, Parameters};
use super::past;
use super::usage::{Rated, Subjects, Viewpoint, rounded_share};
use crate::daemon::Shared;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum LinkState {
    Up,
    Down,
}

/// Each pair is in the order of `ends`.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct LinkView {
    pub ends: [End; 2],
    pub state: LinkState,
    pub width: Option<Width>,
    pub speed: Option<Speed>,
    /// The best that both ends support and have enabled.
    pub possible: Option<Rate>,
    /// What the settings or the cabling sheet state for it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub expected: Option<String>,
    /// What `forget` has accepted.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub accepted: Option<Rate>,
    pub since: Timestamp,
    /// It was up when last seen, but no way leads to it now.
    pub unreachable: bool,
    /// One of its ends has since been cabled to something else, or an operator has said that it is gone.
    pub retired: bool,
    /// To the aggregation node inside a switch: there is no cable.
    pub internal: bool,
    /// What each end sends.
    pub bytes_per_second: [Option<f64>; 2],
    pub utilisation: [Option<f64>; 2],
    /// The share of time in which each end could not send. It is known only of switches.
    pub stalled: [Option<f64>; 2],
    /// Only for a span of time, of which the three above are then the mean.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub peak_utilisation: Option<[Option<f64>; 2]>,
    /// The error totals that are not 0, or `None` for an end that has not been read.
    pub errors: [Option<BTreeMap<Counter, u64>>; 2],
    pub lower_bounds: [Vec<Counter>; 2],
}

impl LinkView {
    pub fn has_errors(&self) -> bool {
        self.errors.iter().flatten().any(|errors| !errors.is_empty())
    }
}

pub(super) fn selected(monitor: &Monitor, selection: &Selection) -> Vec<LinkId> {
    monitor.subnet().links().keys().copied().filter(|ends| ends.iter().any(|&end| selection.contains(end))).collect()
}

pub(super) fn shown_ends(monitor: &Monitor, id: LinkId, selection: &Selection) -> [PortId; 2] {
    let mut ends = monitor.switch_first(id);
    ends.sort_by_key(|&end| !selection.contains(end));
    ends
}

pub fn of(monitor: &Monitor, selection: &Selection, now: Now) -> Vec<LinkView> {
    views(monitor, &selected(monitor, selection), selection, now)
}

fn views(monitor: &Monitor, links: &[LinkId], selection: &Selection, now: Now) -> Vec<LinkView> {
    let mut views: Vec<LinkView> = links
        .iter()
        .map(|id| view(monitor, shown_ends(monitor, *id, selection), &monitor.subnet().links()[id], now))
        .collect();
    views.sort_by(|one, other| one.ends[0].order(&other.ends[0]).then(other.since.cmp(&one.since)));
    views
}

/// The errors that blame the link itself come first, and the rest only break a tie.
pub(super) fn badness(errors: impl Iterator<Item = (Counter, u64)>) -> Reverse<[u128; 2]> {
    let mut sums = [0; 2];
    for (counter, count) in errors.filter(|(counter, _)| counter.is_error()) {
        let is_own = PHYSICAL.contains(&counter) || matches!(counter, Counter::LinkErrorRecovery | Counter::LinkDowned);
        sums[usize::from(!is_own)] += u128::from(count);
    }
    Reverse(sums)
}

/// As they are now, or over a window. With `worst`, only so many of those with errors.
pub fn links(shared: &Shared, parameters: &Parameters) -> Result<Vec<LinkView>, Failure> {
    let (monitor, worst) = (shared.monitor(), parameters.one("worst", str::parse::<usize>)?);
    let window = parameters.observed_window(shared, &monitor)?;
    let selection = parameters.selection(&monitor)?;
    let mut views = match window {
        Some(window) => over(shared, &monitor, &selection.clone().with_predecessors(monitor.subnet()), window, worst)?,
        None => of(&monitor, &selection, shared.clock.now()),
    };
    if let Some(until) = parameters.past_end() {
        rewind_links(shared, &monitor, &mut views, parameters.time("since")?, until)?;
        parameters.caveats.add(past::uncertain_states(&monitor, &selection, until));
    }
    if let Some(count) = worst {
        views.retain(LinkView::has_errors);
        views.sort_by_cached_key(|view| {
            badness(view.errors.iter().flatten().flatten().map(|(&counter, &count)| (counter, count)))
        });
        views.truncate(count);
    }
    Ok(views)
}

fn over(
    shared: &Shared,
    monitor: &Monitor,
    selection: &Selection,
    window: Window,
    worst: Option<usize>,
) -> Result<Vec<LinkView>, StoreError> {
    let links = selected(monitor, selection);
    let mut subjects = Subjects::new(monitor, links, window);
    // Errors are few, so ranking by them is quick, and then only the worst need their traffic read.
    if let Some(count) = worst {
        let usage = subjects.usage(&shared.archive, true)?;
        let mut links: Vec<LinkId> = subjects.links.into_iter().filter(|id| usage.contains_key(id)).collect();
        links.sort_by_cached_key(|id| {
            badness(usage[id].iter().filter_map(|end| end.counts.as_ref()).flat_map(Values::iter))
        });
        links.truncate(count);
        subjects = Subjects::new(monitor, links, window);
    }
    let mut usage = subjects.usage(&shared.archive, false)?;
    let mut views = views(monitor, &subjects.links, selection, shared.clock.now());
    for view in &mut views {
        let ends = view.ends.each_ref().map(End::id);
        let (usage, viewpoint) =
            (usage.remove(&link_id(ends[0], ends[1])).unwrap_or_default(), Viewpoint::of(monitor, ends));
        view.stalled = viewpoint.stalled(&usage);
        let (sent, ends) = (viewpoint.sent(&usage), viewpoint.ends(&usage));
        view.bytes_per_second = sent.map(Rated::per_second);
        view.utilisation = sent.map(Rated::share);
        view.peak_utilisation = Some(sent.map(Rated::peak_share));
        view.errors = ends.map(|end| end.in_named_units(Counter::is_error));
        view.lower_bounds = ends.map(|end| end.lower_bounds(Counter::is_error));
    }
    Ok(views)
}

pub fn state(monitor: &Monitor, id: LinkId, link: &Link) -> LinkState {
    if link.up && id.iter().any(|&end| monitor.subnet().is_reachable(end)) { LinkState::Up } else { LinkState::Down }
}

/// The present link of a port, with that port first.
pub(super) fn at(monitor: &Monitor, port: PortId, now: Now) -> Option<LinkView> {
    Some(view(monitor, [port, monitor.subnet().peer(port)?], monitor.subnet().link_at(port)?, now))
}

pub(super) fn view(monitor: &Monitor, ends: [PortId; 2], link: &Link, now: Now) -> LinkView {
    let id = link_id(ends[0], ends[1]);
    let state = state(monitor, id, link);
    let sent = [(ends[0], ends[1]), (ends[1], ends[0])]
        .map(|(from, to)| monitor.traffic(from, to, now).filter(|_| state == LinkState::Up));
    let share = |bytes: Option<f64>| Some(bytes? * 8.0 / link.rate.map(Rate::bits_per_second)? as f64);
    let port_totals = |end: PortId| monitor.ledger().port_totals(end).filter(|_| !link.retired);
    let errors = ends.map(|end| {
        let totals = port_totals(end)?.totals();
        Some(totals.only(totals.nonzero() & CounterSet::ERRORS))
    });
    let bounded = |index: usize| Some(port_totals(ends[index])?.lower_bounds() & errors[index].as_ref()?.present());
    LinkView {
        ends: ends.map(|end| monitor.names().end(end)),
        state,
        width: link.rate.map(|rate| rate.width),
        speed: link.rate.map(|rate| rate.speed),
        possible: monitor.subnet().possible_rate(id),
        expected: monitor.subnet().expected_rate(id).map(|expected| expected.rate.to_string()),
        accepted: monitor.subnet().accepted_rate(id),
        since: link.since,
        unreachable: link.up && state == LinkState::Down,
        retired: link.retired,
        internal: monitor.subnet().is_internal(id),
        bytes_per_second: sent.map(|bytes| bytes.map(f64::round)),
        utilisation: sent.map(|bytes| share(bytes).and_then(rounded_share)),
        stalled: ends.map(|end| monitor.stalled(end, now).filter(|_| state == LinkState::Up).and_then(rounded_share)),
        peak_utilisation: None,
        lower_bounds: [0, 1].map(|index| bounded(index).unwrap_or_default().iter().collect()),
        errors: errors.map(|errors| Some(errors?.iter().collect())),
    }
}

/// Gives each view the state and the rate that its link had at `until`.
fn rewind_links(
    shared: &Shared,
    monitor: &Monitor,
    views: &mut Vec<LinkView>,
    since: Option<Timestamp>,
    until: Timestamp,
) -> Result<(), Failure> {
    let Some(began) = monitor.discovery().status().began.filter(|&began| began <= until) else {
        views.clear();
        return Ok(());
    };
    let start = since.unwrap_or(began).max(began);
    let changes = past::link_changes(shared, monitor, start)?;
    let (earlier, later): (Vec<Event>, Vec<Event>) = changes.into_iter().partition(|event| event.time <= until);
    let changed: HashMap<LinkId, Timestamp> =
        earlier.iter().filter_map(|event| Some((event.link()?, event.time))).collect();
    let subnet = monitor.subnet();
    let up: HashSet<LinkId> = subnet.links_up_at(until, &later).into_iter().map(|(id, _)| id).collect();
    let reached: HashSet<LinkId> =
        subnet.topology_at(until, &later).links().map(|[one, other]| link_id(one, other)).collect();
    let id_of = |view: &LinkView| link_id(view.ends[0].id(), view.ends[1].id());
    let periods = RatePeriods::of(subnet, &views.iter().map(id_of).collect::<Vec<_>>());
    for view in views {
        let id = id_of(view);
        let period = periods.at(id, until.as_millisecond());
        view.state = if reached.contains(&id) { LinkState::Up } else { LinkState::Down };
        view.unreachable = up.contains(&id) && !reached.contains(&id);
        view.retired &= period.is_none();
        if let Some(period) = period {
            view.width = period.rate.map(|rate| rate.width);
            view.speed = period.rate.map(|rate| rate.speed);
        }
        if view.since > until {
            view.since = changed.get(&id).copied().unwrap_or(start);
        }
    }
    Ok(())
}
