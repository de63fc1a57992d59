//! Some links in steps of a tenth of a second, for the bursts and stalls that the sweep's average hides.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use axum::Json;
use axum::http::StatusCode;
use axum::response::IntoResponse;
use ibscope_common::PortId;
use ibscope_common::settings::duration_in;
use ibscope_core::counters::RATED;
use ibscope_core::model::{Caveat, End, ReadError, counted, some_of};
use ibscope_core::monitor::Monitor;
use ibscope_core::topology::Subnet;
use ibscope_fabric::poll::Pace;
use ibscope_fabric::poll::{CloseUpOrder, CloseUpReading, CloseUpReadings, CloseUpRefusal};
use ibscope_fabric::query::CloseUpQuery;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tokio::sync::oneshot;
use utoipa::ToSchema;

use super::usage::rounded_share;
use super::{Answer, Budget, Failure, Parameters, bad_request};
use crate::daemon::{Shared, Stopping};

const USUAL_STEP: Duration = Duration::from_millis(100);
const USUAL_LENGTH: Duration = Duration::from_secs(10);
const MAX_PORTS: usize = 1_024;
/// Of all ports together. The answer has about 200 bytes for each.
const MAX_READINGS: usize = 250_000;
/// A reading may be so much of a step slower than the port's usual one. Any later, its time is too uncertain.
const LATENESS: f64 = 0.1;
/// More than this share of the link's rate is more than lateness can explain.
const IMPOSSIBLE_SHARE: f64 = 1.25;

/// With a smaller share of the steps that were asked for, a burst may well have been missed.
const ENOUGH_STEPS: f64 = 0.8;

/// Places in `RATED`.
const SENT: usize = 0;
const RECEIVED: usize = 1;
const WAITED: usize = 2;

pub fn parse_step(typed: &str) -> Result<Duration, String> {
    duration_in(typed, USUAL_STEP..=Duration::from_secs(10))
}

pub fn parse_length(typed: &str) -> Result<Duration, String> {
    duration_in(typed, USUAL_STEP..=Duration::from_secs(600))
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct CloseUp {
    pub since: Timestamp,
    pub until: Timestamp,
    pub step_seconds: f64,
    /// Both of each link. The most stalled come first, and then the busiest.
    pub directions: Vec<CloseUpDirection>,
}

/// Each share is of the link's rate, or of the time, and `None` where it is not known.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct CloseUpDirection {
    pub from: End,
    pub to: End,
    pub utilisation: Option<f64>,
    pub peak_utilisation: Option<f64>,
    pub stalled: Option<f64>,
    pub peak_stalled: Option<f64>,
    pub steps: Vec<CloseUpStep>,
}

/// From one reading to the next. Where readings were lost or late, it is longer than was asked for.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct CloseUpStep {
    /// From `since` until it began.
    pub start_seconds: f64,
    pub seconds: f64,
    pub bytes_per_second: Option<f64>,
    pub utilisation: Option<f64>,
    pub stalled: Option<f64>,
}

/// A host may count only a virtual port, so a link is read at its switches, if it has any.
fn is_read(subnet: &Subnet, [own, other]: [PortId; 2]) -> bool {
    subnet.is_switch(own.guid) || !subnet.is_switch(other.guid)
}

/// Returns the links, and the order that reads them.
pub fn plan(monitor: &Monitor, parameters: &Parameters) -> Result<(Vec<[PortId; 2]>, CloseUpOrder), Failure> {
    let (subnet, selection) = (monitor.subnet(), parameters.selection(monitor)?);
    let step = parameters.one("step", parse_step)?.unwrap_or(USUAL_STEP);
    let steps =
        parameters.one("for", parse_length)?.unwrap_or(USUAL_LENGTH).div_duration_f64(step).round().max(1.0) as u32;
    let is_selected =
        |link: &[PortId; 2]| subnet.peer(link[0]) == Some(link[1]) && link.iter().any(|&end| selection.contains(end));
    let (links, down): (Vec<_>, Vec<_>) =
        subnet.links().keys().copied().filter(is_selected).partition(|link| subnet.is_up(link[0]));
    let down = some_of(down.iter().map(|link| monitor.names().joined(link)));
    parameters.caveats.add((!down.is_empty()).then(|| Caveat::unseen(format!("Down, and not read: {down}"))));

    let mut by_lid_port: BTreeMap<PortId, Vec<u8>> = BTreeMap::new();
    for [port, _] in
        links.iter().flat_map(|&[one, other]| [[one, other], [other, one]]).filter(|&ends| is_read(subnet, ends))
    {
        by_lid_port.entry(subnet.lid_port(port)).or_default().push(port.port);
    }
    let ports: usize = by_lid_port.values().map(Vec::len).sum();
    if ports == 0 {
        return Err(bad_request("no selected link is up"));
    } else if ports > MAX_PORTS {
        return Err(bad_request(format!(
            "that is {ports} ports, and the limit is {MAX_PORTS}. Name fewer, such as the busiest in: ibscope top"
        )));
    } else if ports * steps as usize > MAX_READINGS {
        let (ports, steps) = (counted(ports, "port"), counted(steps, "step"));
        return Err(bad_request(format!(
            "{steps} of {ports} are past the limit of {MAX_READINGS} readings. Give a shorter --for, or a longer --step"
        )));
    }
    let targets = by_lid_port.into_iter().filter_map(|(lid_port, ports)| subnet.target(lid_port, ports)).collect();
    Ok((links, CloseUpOrder { targets, pace: Pace { step, steps } }))
}

/// The start and the length of each span between two timely readings, and each counter's increase a second in it.
fn rates(readings: &[CloseUpReading], step: Duration) -> Vec<(f64, f64, [Option<f64>; RATED.len()])> {
    let mut times: Vec<Duration> = readings.iter().map(|reading| reading.took).collect();
    times.sort_unstable();
    let usual = times.get(times.len().saturating_sub(1) / 2).copied().unwrap_or_default();
    let mut timely: Vec<_> = readings.iter().filter(|reading| reading.took <= usual + step.mul_f64(LATENESS)).collect();
    // A reading that waited for its turn leaves a span that is too short for what is uncertain about it.
    timely.dedup_by(|later, earlier| later.finished < earlier.finished + step / 2);
    let between = |pair: &[&CloseUpReading]| {
        let seconds = (pair[1].finished - pair[0].finished).as_secs_f64();
        let rate = |place: usize| {
            let count = pair[1].values[place]?.checked_sub(pair[0].values[place]?)?;
            Some(RATED[place].in_named_units(count) as f64 / seconds)
        };
        (pair[0].finished.as_secs_f64(), seconds, std::array::from_fn(rate))
    };
    timely.windows(2).map(between).collect()
}

/// With what is doubtful about it, if anything is.
fn direction(
    monitor: &Monitor,
    [from, to]: [PortId; 2],
    read: &CloseUpReadings,
    pace: Pace,
) -> (CloseUpDirection, Option<Doubt>) {
    let subnet = monitor.subnet();
    let rate = subnet.link_at(from).and_then(|link| link.rate);
    let capacity = rate.map_or(f64::NAN, |rate| rate.bits_per_second() as f64 / 8.0);
    let (port, place) = if is_read(subnet, [from, to]) { (from, SENT) } else { (to, RECEIVED) };
    let tick =
        rate.and_then(|rate| monitor.counters().throughput().bytes_per_tick(subnet, from.guid, rate.width.lanes()));
    let readings = read.ports.get(&port).map(Result::as_deref);
    let micros = |seconds: f64| (seconds * 1e6).round() / 1e6;
    let steps = rates(readings.and_then(Result::ok).unwrap_or_default(), pace.step).into_iter().map(
        |(start, seconds, rates)| CloseUpStep {
            start_seconds: micros(start),
            seconds: micros(seconds),
            bytes_per_second: rates[place].map(f64::round),
            utilisation: rates[place].and_then(|bytes| rounded_share(bytes / capacity)),
            stalled: rates[WAITED]
                .zip(tick)
                .and_then(|(ticks, bytes)| rounded_share(ticks * f64::from(bytes) / capacity)),
        },
    );
    let steps: Vec<CloseUpStep> = steps.collect();
    let has_too_few = |figure: fn(&CloseUpStep) -> Option<f64>| {
        let as_asked =
            steps.iter().filter(|step| figure(step).is_some() && step.seconds < 1.5 * pace.step.as_secs_f64());
        (as_asked.count() as f64) < ENOUGH_STEPS * f64::from(pace.steps)
    };
    let doubt = match readings {
        Some(Err(ReadError::Moved)) => Some(Doubt::Moved),
        _ if steps.iter().all(|step| step.bytes_per_second.is_none()) => Some(Doubt::Unread),
        _ if steps
            .iter()
            .any(|step| step.bytes_per_second.is_some_and(|bytes| bytes > capacity * IMPOSSIBLE_SHARE)) =>
        {
            Some(Doubt::Cached)
        }
        _ if has_too_few(|step| step.bytes_per_second) => Some(Doubt::Slow),
        _ if subnet.is_switch(from.guid) && has_too_few(|step| step.stalled) => Some(Doubt::Stalls),
        _ => None,
    };
    let mean_and_peak = |share: fn(&CloseUpStep) -> Option<f64>| {
        let known = || steps.iter().filter_map(|step| Some((share(step)?, step.seconds)));
        let (sum, seconds) =
            known().fold((0.0, 0.0), |(sum, all), (share, seconds)| (sum + share * seconds, all + seconds));
        (rounded_share(sum / seconds), known().map(|(share, _)| share).reduce(f64::max))
    };
    let (utilisation, peak_utilisation) = mean_and_peak(|step| step.utilisation);
    let (stalled, peak_stalled) = mean_and_peak(|step| step.stalled);
    let [from, to] = [from, to].map(|end| monitor.names().end(end));
    (CloseUpDirection { from, to, utilisation, peak_utilisation, stalled, peak_stalled, steps }, doubt)
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Doubt {
    Unread,
    Moved,
    Cached,
    Slow,
    Stalls,
}

impl Doubt {
    fn text(self) -> &'static str {
        match self {
            Self::Unread => "Not read, or its counters are stuck",
            Self::Moved => "Not read, because a LID has moved",
            Self::Cached => {
                "Its counters are updated less often than they were read, so its bursts are not real; give a longer --step"
            }
            Self::Stalls => "Its stalls are not known, because xmit_wait is stuck or cannot be read",
            Self::Slow => "Many steps are missing or longer than was asked for, because answers were lost or late",
        }
    }
}

pub fn directions(
    monitor: &Monitor,
    links: &[[PortId; 2]],
    read: &CloseUpReadings,
    pace: Pace,
) -> (Vec<CloseUpDirection>, Vec<Caveat>) {
    let (mut all, mut doubts) = (Vec::new(), BTreeMap::<Doubt, Vec<String>>::new());
    for ends in links.iter().flat_map(|&[one, other]| [[one, other], [other, one]]) {
        let (direction, doubt) = direction(monitor, ends, read, pace);
        if let Some(doubt) = doubt {
            doubts.entry(doubt).or_default().push(format!("{} to {}", direction.from, direction.to));
        }
        all.push(direction);
    }
    // Stalls of under a percent are everyday, and must not push the bursts down the list.
    let rank = |own: &CloseUpDirection| {
        [own.peak_stalled, own.peak_utilisation].map(|share| (share.unwrap_or(0.0) * 100.0).round() as u8)
    };
    all.sort_by(|one, other| rank(other).cmp(&rank(one)).then_with(|| one.from.order(&other.from)));
    (
        all,
        doubts.into_iter().map(|(doubt, all)| Caveat::unseen(format!("{}: {}", doubt.text(), some_of(all)))).collect(),
    )
}

impl From<CloseUpRefusal> for Failure {
    fn from(refusal: CloseUpRefusal) -> Self {
        match refusal {
            CloseUpRefusal::AnotherIsRunning => {
                Self(StatusCode::CONFLICT, "another close-up is running. Try again when it has ended".to_owned())
            }
            CloseUpRefusal::OverTheCap { needed, allowed } => bad_request(format!(
                "that takes {needed} MADs a second, and half of mads_per_second is {allowed}. Name fewer ports, or give a longer --step"
            )),
        }
    }
}

/// The reading ends if the client goes away, since that drops this future.
pub(super) async fn close_up(shared: Arc<Shared>, parameters: Parameters, budget: Budget) -> Answer {
    let (planning, caveats) = (shared.clone(), parameters.caveats.clone());
    let planned = move || {
        let parameters = parameters.prepared(&planning)?;
        plan(&planning.monitor(), &parameters)
    };
    let (links, order) = budget.spend(planned).await?;
    let ((answer, answered), pace, since) = (oneshot::channel(), order.pace, shared.clock.now().time());
    shared.close_ups.send(CloseUpQuery { order, answer }).await.map_err(|_| Stopping)?;
    let read = answered.await.map_err(|_| Stopping)??;
    let since = since.checked_add(read.preparation).unwrap_or(since);
    let described = move || {
        let (directions, doubts) = directions(&shared.monitor(), &links, &read, pace);
        caveats.add(doubts);
        Ok(Json(CloseUp { since, until: shared.clock.now().time(), step_seconds: pace.step.as_secs_f64(), directions })
            .into_response())
    };
    budget.spend(described).await
}
