//! What the links of one run carried, what stands out in that, and with whom it shared its busiest links.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use ibscope_common::PortId;
use ibscope_common::counter::Counter;
use ibscope_core::jobs::{Allocation, Placement};
use ibscope_core::model::{Caveat, End, JobOfUser, LinkId, link_id, some_of};
use ibscope_core::monitor::Monitor;
use ibscope_core::routing::{Routes, Tables};
use ibscope_core::topology::Selection;
use ibscope_store::{Grain, ROLLUP_MILLISECONDS, SampleQuery, Tier, Window};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::job_outliers::{self, RailTraffic};
use super::job_problems::span_of;
use super::link_users::LinkUsers;
use super::usage::{Subjects, Usage, Viewpoint};
use super::{Failure, Parameters, past_routes};
use crate::daemon::Shared;

const LINKS_SHOWN: usize = 5;
/// A longer run is measured in whole steps of the rollups, which takes a thirtieth of the reading.
const LONGEST_EXACT_MILLISECONDS: i64 = 3_600_000;

/// Counters do not tell jobs apart, so this is all that those links carried.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct JobTraffic {
    /// The time that was measured.
    pub since: Timestamp,
    pub until: Timestamp,
    /// By its hosts. `None` if none was read.
    pub sent_bytes: Option<f64>,
    pub received_bytes: Option<f64>,
    /// The hosts, rails and ports that differ much from the others, in words.
    pub outliers: Vec<String>,
    /// Of its hosts' links and those on its routes, the ones that waited longest to send.
    pub most_stalled: Vec<LinkUse>,
    /// Of the links between switches on its routes.
    pub busiest: Vec<LinkUse>,
    pub links_between_switches: usize,
    /// Those links are all that adaptive routing may have taken.
    pub adaptive: bool,
}

/// Of one direction. Each share is of the link's rate, or of the time.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct LinkUse {
    pub from: End,
    pub to: End,
    pub utilisation: Option<f64>,
    pub peak_utilisation: Option<f64>,
    pub stalled: Option<f64>,
    /// Those that ran at the same time, and had routes over it.
    pub other_jobs: Vec<JobOfUser>,
}

/// One direction of a link.
#[derive(Clone, Copy)]
struct Direction {
    ends: [PortId; 2],
    bytes: Option<f64>,
    share: Option<f64>,
    peak_share: Option<f64>,
    stalled: Option<f64>,
}

fn window_of(shared: &Shared, run: &Allocation) -> Window {
    let (start, end) = span_of(run, shared.clock.now().wall);
    let (since, until) = (start.as_millisecond(), end.as_millisecond());
    let floor = |time: i64| time - time.rem_euclid(ROLLUP_MILLISECONDS);
    let ceiling = |time: i64| floor(time + ROLLUP_MILLISECONDS - 1);
    let has_only_rollups = || shared.archive.reach(Tier::Samples).is_some_and(|first| first > end);
    if until - since > LONGEST_EXACT_MILLISECONDS {
        Window { since: ceiling(since), until: floor(until) }
    } else if has_only_rollups() {
        Window { since: floor(since), until: ceiling(until) }
    } else {
        // The reading that covers its end comes after it.
        Window { since, until: until + shared.interval.as_millis() as i64 }
    }
}

/// The tables that held for the longest part of the run.
fn main_routes(shared: &Shared, monitor: &Monitor, run: &Allocation) -> Result<Option<Routes>, Failure> {
    let (span, mut longest) = (span_of(run, shared.clock.now().wall), None::<(_, Tables)>);
    past_routes::each_period(shared, monitor, span, |period| {
        let length = period.until.duration_since(period.since.max(span.0));
        if let Some(tables) = period.tables.filter(|_| longest.as_ref().is_none_or(|&(known, _)| length > known)) {
            longest = Some((length, tables));
        }
    })?;
    Ok(longest.map(|(_, tables)| Routes::new(&tables, monitor.policy().adaptive_routing)))
}

fn direction(monitor: &Monitor, usage: &HashMap<LinkId, Usage>, ends: [PortId; 2]) -> Option<Direction> {
    let (usage, viewpoint) = (usage.get(&link_id(ends[0], ends[1]))?, Viewpoint::of(monitor, ends));
    let sent = viewpoint.sent(usage)[0];
    Some(Direction {
        ends,
        bytes: sent.bytes(),
        share: sent.share(),
        peak_share: sent.peak_share(),
        stalled: viewpoint.stalled(usage)[0],
    })
}

fn highest(mut directions: Vec<Direction>, value: impl Fn(&Direction) -> Option<f64>) -> Vec<Direction> {
    directions.retain(|direction| value(direction) > Some(0.0));
    directions.sort_by(|one, other| value(other).unwrap_or(0.0).total_cmp(&value(one).unwrap_or(0.0)));
    directions.truncate(LINKS_SHOWN);
    directions
}

/// The ends that were read for less than half of the time.
fn unread_ports(
    shared: &Shared,
    monitor: &Monitor,
    subjects: &Subjects,
    usage: &HashMap<LinkId, Usage>,
    window: Window,
) -> Option<Caveat> {
    let now = shared.clock.now();
    let length = window.until.min(now.wall.as_millisecond()) - window.since;
    let needed = (length - 2 * monitor.freshness().as_millis() as i64).max(0) as u64 / 2;
    // The readings of a run that has only just begun are still to be stored.
    let is_new = needed == 0 && now.wall.as_millisecond() - window.until < monitor.freshness().as_millis() as i64;
    let was_read = |id: &LinkId, end: usize| {
        let milliseconds = usage.get(id).map_or(0, |usage| usage[end].milliseconds);
        milliseconds > needed
            || monitor.subnet().counted_port(id[end]) != id[end]
            || (is_new && monitor.is_read_in_full(id[end], now))
    };
    let ends =
        subjects.links.iter().flat_map(|id| [0, 1].into_iter().filter(|&end| !was_read(id, end)).map(|end| id[end]));
    let unread = some_of(ends.map(|port| monitor.names().end(port)));
    (!unread.is_empty()).then(|| Caveat::unseen(format!("Not read for most of the job's time: {unread}")))
}

/// Without a trap, a down is dated when it is noticed, which may be after the job that it ended.
fn counted_downs(
    shared: &Shared,
    monitor: &Monitor,
    run: &Allocation,
    links: impl Iterator<Item = LinkId>,
) -> Result<Option<Caveat>, Failure> {
    let (start, end) = span_of(run, shared.clock.now().wall);
    let period = monitor.counters().sweep_period(monitor.policy()) + monitor.counters().sweeps().last_duration();
    let window = Window::new(Some(start), end.checked_add(period).ok());
    let (query, mut counted) = (
        SampleQuery { ports: &links.flatten().collect(), window, grain: Grain::Reading, only_errors: true },
        BTreeSet::new(),
    );
    shared.archive.each_sample(query, |sample| {
        counted.extend((sample.increments.get(Counter::LinkDowned) > Some(0)).then_some(sample.port));
    })?;
    let ends = some_of(counted.into_iter().map(|port| monitor.names().end(port)));
    Ok((!ends.is_empty())
        .then(|| Caveat::unseen(format!("A link went down within a reading of the job's time, at {ends}"))))
}

/// Each of `rails` has the host's port first.
fn unknown_routes(
    monitor: &Monitor,
    placement: &Placement,
    rails: &[[PortId; 2]],
    routes: Option<&Routes>,
) -> Option<Caveat> {
    let leaves: BTreeSet<_> = rails.iter().map(|ends| ends[1].guid).collect();
    if placement.hosts_found < 2 || leaves.len() < 2 {
        return None;
    }
    let Some(routes) = routes.filter(|_| monitor.policy().routing_interval.is_some()) else {
        return Some(Caveat::unseen("The routes between its hosts are not known for that time".to_owned()));
    };
    let routed: HashSet<PortId> = (0..routes.switch_count()).flat_map(|leaf| routes.hosts_on(leaf)).collect();
    let missing =
        some_of(rails.iter().filter(|ends| !routed.contains(&ends[0])).map(|ends| monitor.names().end(ends[0])));
    (!missing.is_empty()).then(|| Caveat::unseen(format!("Not in the tables for most of the job's time: {missing}")))
}

fn unlinked_hosts(monitor: &Monitor, placement: &Placement, rails: &[[PortId; 2]]) -> Option<Caveat> {
    let linked: HashSet<usize> = rails.iter().map(|ends| placement.host_of[&ends[0].guid]).collect();
    let others = placement.host_of.iter().filter(|(_, host)| !linked.contains(host));
    let names: BTreeMap<usize, String> =
        others.map(|(&adapter, &host)| (host, monitor.names().host(adapter))).collect();
    (!names.is_empty()).then(|| Caveat::unseen(format!("No known link in its time: {}", some_of(names.values()))))
}

/// What was not read of it becomes a caveat. `hurt_at` has the ports of the problems that are known to have hurt it.
pub fn measure(
    shared: &Shared,
    monitor: &Monitor,
    parameters: &Parameters,
    (run, placement): &(Allocation, Placement),
    hurt_at: &HashSet<PortId>,
) -> Result<JobTraffic, Failure> {
    let (subnet, window) = (monitor.subnet(), window_of(shared, run));
    let routes = if placement.hosts_found > 1 { main_routes(shared, monitor, run)? } else { None };
    let trunks: Vec<[PortId; 2]> = routes.iter().flat_map(|routes| routes.trunks_among(&placement.host_of)).collect();
    let both_ways = subnet.links().keys().flat_map(|&[one, other]| [[one, other], [other, one]]);
    let rails: Vec<[PortId; 2]> = both_ways.filter(|ends| placement.host_of.contains_key(&ends[0].guid)).collect();
    let mut links: Vec<LinkId> = rails.iter().chain(&trunks).map(|ends| link_id(ends[0], ends[1])).collect();
    links.sort_unstable();
    links.dedup();
    let subjects = Subjects::new(monitor, links, window);
    let usage = subjects.usage(&shared.archive, false)?;

    let present: Vec<[PortId; 2]> =
        rails.iter().copied().filter(|ends| subjects.links.binary_search(&link_id(ends[0], ends[1])).is_ok()).collect();
    let untold = subjects.links.iter().copied().filter(|link| !link.iter().any(|end| hurt_at.contains(end)));
    let doubts = [
        counted_downs(shared, monitor, run, untold)?,
        unread_ports(shared, monitor, &subjects, &usage, window),
        unknown_routes(monitor, placement, &present, routes.as_ref()),
        unlinked_hosts(monitor, placement, &present),
    ];
    parameters.caveats.add(doubts.into_iter().flatten());
    // A fault of its last moments may not be a problem yet.
    let now = shared.clock.now();
    if run.end.is_none_or(|end| now.wall.duration_since(end).unsigned_abs() <= monitor.freshness()) {
        let up = subjects.links.iter().flatten().copied().filter(|&port| subnet.peer(port).is_some());
        parameters.caveats.add(monitor.unseen(&Selection::of_ports(up), now));
    }

    let of = |ends: [PortId; 2]| direction(monitor, &usage, ends);
    let of_rails: Vec<[Direction; 2]> =
        rails.iter().filter_map(|&[own, peer]| Some([of([own, peer])?, of([peer, own])?])).collect();
    let of_trunks: Vec<Direction> = trunks.iter().copied().filter_map(of).collect();
    let total = |way: usize| of_rails.iter().filter_map(|both| both[way].bytes).reduce(|one, other| one + other);
    let rail_traffic = of_rails.iter().filter_map(|[out, back]| {
        Some(RailTraffic { port: out.ends[0], bytes: out.bytes? + back.bytes?, share: out.share?.max(back.share?) })
    });
    let most_stalled = highest([of_rails.concat(), of_trunks.clone()].concat(), |direction| direction.stalled);
    // A problem of congestion keeps only its latest victims, so an earlier one shows only here.
    let worst = most_stalled.first().and_then(|direction| Some((direction.ends[0], 100.0 * direction.stalled?)));
    parameters.caveats.add(worst.filter(|&(_, percent)| percent >= monitor.policy().rules.stalled_percent).map(
        |(port, percent)| {
            Caveat::unseen(format!("{} was stalled for {percent:.0}% of the job's time", monitor.names().end(port)))
        },
    ));
    let busiest = highest(of_trunks, |direction| direction.share);

    let others = if busiest.is_empty() && most_stalled.is_empty() {
        LinkUsers::default()
    } else {
        LinkUsers::beside(shared, monitor, run)?
    };
    let view = |direction: Direction| LinkUse {
        from: monitor.names().end(direction.ends[0]),
        to: monitor.names().end(direction.ends[1]),
        utilisation: direction.share,
        peak_utilisation: direction.peak_share,
        stalled: direction.stalled,
        other_jobs: others.on(direction.ends, routes.as_ref()),
    };
    let time =
        |milliseconds| Timestamp::from_millisecond(milliseconds).unwrap_or_default().min(shared.clock.now().time());
    Ok(JobTraffic {
        since: time(window.since),
        until: time(window.until),
        sent_bytes: total(0),
        received_bytes: total(1),
        outliers: job_outliers::find(monitor.names(), &rail_traffic.collect::<Vec<_>>()),
        most_stalled: most_stalled.into_iter().map(view).collect(),
        busiest: busiest.into_iter().map(view).collect(),
        links_between_switches: subjects
            .links
            .iter()
            .filter(|link| link.iter().all(|end| subnet.is_switch(end.guid)))
            .count(),
        adaptive: monitor.policy().adaptive_routing,
    })
}
