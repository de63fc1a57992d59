//! Links as the API gives them.

use std::collections::BTreeMap;

use ibscope_common::counter::{Counter, CounterSet};
use ibscope_common::{PortId, Rate, Speed, Width};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::clock::Now;
use crate::links::{Link, LinkId};
use crate::monitor::Monitor;
use crate::names::End;
use crate::selector::Selection;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum LinkState {
    Up,
    Down,
}

/// Each pair is in the order of `ends`.
#[derive(Debug, Serialize, Deserialize)]
pub struct LinkView {
    pub ends: [End; 2],
    pub state: LinkState,
    pub width: Option<Width>,
    pub speed: Option<Speed>,
    /// The best that both ends support and have enabled.
    pub possible: Option<Rate>,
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
    /// The error totals that are not 0, or `None` for an end that has not been read.
    pub errors: [Option<BTreeMap<Counter, u64>>; 2],
    pub lower_bounds: [Vec<Counter>; 2],
}

impl LinkView {
    pub fn has_errors(&self) -> bool {
        self.errors.iter().flatten().any(|errors| !errors.is_empty())
    }
}

pub fn of(monitor: &Monitor, selection: &Selection, now: Now) -> Vec<LinkView> {
    let selected = monitor.subnet.links().iter().filter(|(ends, _)| ends.iter().any(|&end| selection.contains(end)));
    let mut views: Vec<LinkView> = selected.map(|(&id, link)| view(monitor, id, link, selection, now)).collect();
    views.sort_by(|one, other| one.ends[0].order(&other.ends[0]).then(other.since.cmp(&one.since)));
    views
}

pub fn state(monitor: &Monitor, id: LinkId, link: &Link) -> LinkState {
    if link.up && id.iter().any(|&end| monitor.subnet.is_reachable(end)) { LinkState::Up } else { LinkState::Down }
}

fn view(monitor: &Monitor, id: LinkId, link: &Link, selection: &Selection, now: Now) -> LinkView {
    let mut ends = monitor.switch_first(id);
    ends.sort_by_key(|&end| !selection.contains(end));
    let state = state(monitor, id, link);
    let sent = [(ends[0], ends[1]), (ends[1], ends[0])]
        .map(|(from, to)| monitor.traffic(from, to, now).filter(|_| state == LinkState::Up));
    let share = |bytes: Option<f64>| Some(bytes? * 8.0 / link.rate.map(Rate::bits_per_second)? as f64);
    let account = |end: PortId| monitor.ledger.account(end).filter(|_| !link.retired);
    let errors = ends.map(|end| {
        let totals = account(end)?.totals();
        Some(totals.only(totals.nonzero() & CounterSet::ERRORS))
    });
    let bounded = |index: usize| Some(account(ends[index])?.lower_bounds() & errors[index].as_ref()?.present());
    LinkView {
        ends: ends.map(|end| monitor.names.end(end)),
        state,
        width: link.rate.map(|rate| rate.width),
        speed: link.rate.map(|rate| rate.speed),
        possible: monitor.subnet.possible_rate(id),
        since: link.since,
        unreachable: link.up && state == LinkState::Down,
        retired: link.retired,
        internal: monitor.subnet.is_internal(id),
        bytes_per_second: sent.map(|bytes| bytes.map(f64::round)),
        utilisation: sent.map(|bytes| share(bytes).map(|share| (share * 1e4).round() / 1e4)),
        lower_bounds: [0, 1].map(|index| bounded(index).unwrap_or_default().iter().collect()),
        errors: errors.map(|errors| Some(errors?.iter().collect())),
    }
}
