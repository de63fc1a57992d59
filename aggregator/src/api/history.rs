//! Links over time, in steps, as the API gives them.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use axum::http::StatusCode;
use ibscope_common::counter::Counter;
use ibscope_common::{PortId, Speed, Width};
use ibscope_core::model::{Caveat, End, Event, EventKind, LinkId, counted, time};
use ibscope_store::{DAY_MILLISECONDS, EventQuery, Grain, ROLLUP_MILLISECONDS, StoreError, Tier, Window};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::levels::{self, LevelsAt};
use super::parameters::{Failure, Parameters};
use super::usage::{Rated, Subjects, Usage, Viewpoint};
use crate::daemon::Shared;

const USUAL_WINDOW: Duration = Duration::from_secs(3_600);
const USUAL_STEPS: i64 = 64;
/// In seconds. Above them a step is a number of days.
const ROUND_STEPS: [i64; 16] = [1, 2, 5, 10, 20, 30, 60, 120, 300, 600, 900, 1_800, 3_600, 10_800, 21_600, 43_200];
/// Of all links together.
const MAX_STEPS: i64 = 200_000;
const MAX_EVENTS: usize = 10_000;
/// Each port's levels take a search of their own.
const MAX_LINKS_WITH_LEVELS: usize = 160;

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct History {
    /// What was asked for, widened to whole steps.
    pub since: Timestamp,
    pub until: Timestamp,
    pub step_seconds: f64,
    pub links: Vec<LinkHistory>,
    /// Only the newest events are given.
    pub events_cut: bool,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct LinkHistory {
    pub ends: [End; 2],
    pub width: Option<Width>,
    pub speed: Option<Speed>,
    pub retired: bool,
    pub whole: Step,
    pub steps: Vec<Step>,
    pub events: Vec<Event>,
    /// Of each end.
    #[serde(default)]
    pub levels: [Vec<LevelsAt>; 2],
}

impl LinkHistory {
    /// For each step, the value of the last reading up to its end. A step in which that end was not read has none.
    pub fn held(&self, end: usize, step_seconds: f64, value: impl Fn(&LevelsAt) -> Option<f64>) -> Vec<Option<f64>> {
        let levels = &self.levels[end];
        let of_step = |step: &Step| {
            let seconds_until = |reading: &LevelsAt| step.time.duration_since(reading.time).as_secs_f64();
            let last = levels[..levels.partition_point(|reading| seconds_until(reading) > -step_seconds)].last()?;
            value(last).filter(|_| step.counts[end].is_some() && seconds_until(last) < levels::HOLDS_FOR.as_secs_f64())
        };
        self.steps.iter().map(of_step).collect()
    }
}

/// Each pair is in the order of the link's ends, and tells what that end sent or counted.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Step {
    /// Its start.
    pub time: Timestamp,
    pub bytes_per_second: [Option<f64>; 2],
    pub peak_bytes_per_second: [Option<f64>; 2],
    pub utilisation: [Option<f64>; 2],
    pub peak_utilisation: [Option<f64>; 2],
    pub stalled: [Option<f64>; 2],
    /// Those that are not 0, or `None` for an end that was not read.
    pub counts: [Option<BTreeMap<Counter, u64>>; 2],
    /// The counts that may be short.
    pub lower_bounds: [Vec<Counter>; 2],
    /// All kinds together, over the time that the readings of this step cover.
    #[serde(default)]
    pub errors_per_second: [Option<f64>; 2],
}

impl Step {
    /// `None` for a gap.
    pub fn error_count(&self, end: usize) -> Option<u64> {
        let errors = self.counts[end].as_ref()?.iter().filter(|(counter, _)| counter.is_error());
        Some(errors.fold(0, |sum: u64, (_, &count)| sum.saturating_add(count)))
    }

    fn new(start: i64, usage: &Usage, viewpoint: Viewpoint) -> Self {
        let sent = viewpoint.sent(usage);
        Self {
            time: at(start),
            bytes_per_second: sent.map(Rated::per_second),
            peak_bytes_per_second: sent.map(Rated::peak_per_second),
            utilisation: sent.map(Rated::share),
            peak_utilisation: sent.map(Rated::peak_share),
            stalled: viewpoint.stalled(usage),
            counts: viewpoint.ends(usage).map(|end| end.in_named_units(|_| true)),
            lower_bounds: viewpoint.ends(usage).map(|end| end.lower_bounds(|_| true)),
            errors_per_second: viewpoint.ends(usage).map(|end| end.errors_per_second()),
        }
    }
}

fn at(milliseconds: i64) -> Timestamp {
    Timestamp::from_millisecond(milliseconds).unwrap_or(Timestamp::MAX)
}

/// Steps start at multiples of their length since 1970, so that rollups and summaries fit them.
#[derive(Clone, Copy)]
struct Grid {
    window: Window,
    step: i64,
}

impl Grid {
    /// `shortest` is the least that the readings or the rollups of that time allow.
    fn new(asked: Window, step: Option<i64>, shortest: i64) -> Self {
        let up_to = |value: i64, unit: i64| (value + unit - 1).div_euclid(unit) * unit;
        let usual = ((asked.until - asked.since) / USUAL_STEPS).max(shortest);
        let round = ROUND_STEPS.into_iter().map(|seconds| seconds * 1_000).find(|&round| round >= usual);
        let step = step.or(round).unwrap_or_else(|| up_to(usual, DAY_MILLISECONDS)).max(shortest);
        let step = if shortest == ROLLUP_MILLISECONDS { up_to(step, shortest) } else { step };
        Self { window: Window { since: asked.since.div_euclid(step) * step, until: up_to(asked.until, step) }, step }
    }

    fn len(self) -> i64 {
        (self.window.until - self.window.since) / self.step
    }

    fn start(self, index: usize) -> i64 {
        self.window.since + index as i64 * self.step
    }

    /// Of the step that a time ends in.
    fn index(self, time: i64) -> usize {
        ((time.max(self.window.since + 1) - self.window.since - 1) / self.step) as usize
    }

    fn grain(self) -> Grain {
        let fitting = [(DAY_MILLISECONDS, Grain::Day), (ROLLUP_MILLISECONDS, Grain::Rollup)];
        fitting.into_iter().find(|(length, _)| self.step % length == 0).map_or(Grain::Reading, |(_, grain)| grain)
    }
}

pub fn history(shared: &Shared, parameters: &Parameters) -> Result<History, Failure> {
    let (mut asked, step) = (parameters.window()?.unwrap_or(Window::ALL), parameters.one("step", time::parse_step)?);
    asked.until = asked.until.clamp(1, shared.clock.now().wall.as_millisecond());
    let usual_start = asked.until - USUAL_WINDOW.as_millis() as i64;
    asked.since = if asked.since == i64::MIN { usual_start } else { asked.since }.clamp(0, asked.until - 1);
    let reach = |tier| shared.archive.reach(tier).map(Timestamp::as_millisecond);
    let needs_rollups = reach(Tier::Samples) > Some(asked.since) && reach(Tier::Samples) > reach(Tier::Summaries);
    let interval = shared.interval.as_millis() as i64;
    let shortest = if needs_rollups { interval.max(ROLLUP_MILLISECONDS) } else { interval };
    let grid = Grid::new(asked, step.map(|step| step.as_millis() as i64), shortest);

    let monitor = shared.monitor();
    let selection = parameters.selection(&monitor)?.with_predecessors(monitor.subnet());
    let mut selected = super::links::selected(&monitor, &selection);
    selected.retain(|&id| !monitor.subnet().is_internal(id) || id.iter().all(|&end| selection.contains(end)));
    let subjects = Subjects::new(&monitor, selected, grid.window);
    if grid.len().saturating_mul(subjects.links.len().max(1) as i64) > MAX_STEPS {
        let (links, steps) = (counted(subjects.links.len(), "link"), grid.len());
        let cause =
            format!("{steps} steps of {links} are past the limit of {MAX_STEPS}; select fewer, or take a longer step");
        return Err(Failure(StatusCode::BAD_REQUEST, cause));
    }
    let describe = |&id: &LinkId| {
        let (ends, link) = (super::links::shown_ends(&monitor, id, &selection), &monitor.subnet().links()[&id]);
        (
            id,
            ends.map(|end| monitor.names().end(end)),
            subjects.rate_at(id, asked.until).or(link.rate),
            link.retired,
            Viewpoint::of(&monitor, ends),
        )
    };
    let described: Vec<_> = subjects.links.iter().map(describe).collect();
    let (unsaved, longest) = (monitor.event_log().unsaved().cloned().collect(), monitor.freshness().as_millis() as u64);
    let physical = monitor.physical().clone();
    drop(monitor);
    let has_levels = subjects.links.len() <= MAX_LINKS_WITH_LEVELS;
    if !has_levels && subjects.links.iter().flatten().any(|&end| physical.was_ever_read(end)) {
        parameters
            .caveats
            .add([Caveat::note(format!("Light and BER are given for at most {MAX_LINKS_WITH_LEVELS} links"))]);
    }
    let levels_of = |id: LinkId, end: &End, is_retired: bool| {
        let mut levels = if has_levels {
            levels::over(&shared.archive, &physical, end.id(), grid.window, shared.clock.now())?
        } else {
            Vec::new()
        };
        levels.retain(|reading| !is_retired || subjects.rate_at(id, reading.time.as_millisecond()).is_some());
        Ok::<_, StoreError>(levels)
    };
    let usage = shared.archive.with_quarantine(|| gather(shared, &subjects, grid, longest))?;
    let concerns = |event: &Event, id: &LinkId| event.involved().any(|end| is_of_link(end.id(), event.kind, id));
    let wanted = |event: &Event| {
        parameters.known_kinds.can_read(event)
            && event.time <= at(grid.window.until)
            && subjects.links.iter().any(|id| concerns(event, id))
    };
    let query =
        EventQuery { after: 0, since: Some(at(grid.window.since)), limit: MAX_EVENTS, oldest: false, wanted: &wanted };
    let events = parameters.known_kinds.show_events(shared.archive.events(&query, unsaved)?);
    let links = described.into_iter().map(|(id, ends, rate, retired, viewpoint)| {
        let (whole, steps) = &usage[&id];
        Ok(LinkHistory {
            levels: [levels_of(id, &ends[0], retired)?, levels_of(id, &ends[1], retired)?],
            ends,
            width: rate.map(|rate| rate.width),
            speed: rate.map(|rate| rate.speed),
            retired,
            whole: Step::new(grid.window.since, whole, viewpoint),
            steps: steps
                .iter()
                .enumerate()
                .map(|(index, usage)| Step::new(grid.start(index), usage, viewpoint))
                .collect(),
            events: events.iter().filter(|event| concerns(event, &id)).cloned().collect(),
        })
    });
    let mut links = links.collect::<Result<Vec<LinkHistory>, StoreError>>()?;
    links.sort_by(|one, other| one.ends[0].order(&other.ends[0]).then(one.retired.cmp(&other.retired)));
    let (since, until, step_seconds) = (at(grid.window.since), at(grid.window.until), grid.step as f64 / 1e3);
    Ok(History { since, until, step_seconds, links, events_cut: events.len() == MAX_EVENTS })
}

/// A switch's problems concern all its links, but its traps do not say which they are about.
fn is_of_link(port: PortId, kind: EventKind, link: &LinkId) -> bool {
    link.iter().any(|&end| end == port || (port == PortId::new(end.guid, 0) && kind.is_of_a_problem()))
}

/// Each link's usage in the whole window, and in each step.
type Gathered = HashMap<LinkId, (Usage, Vec<Usage>)>;

/// A count goes to the step in which it was read. A rate goes to each step that it spans, unless
/// it spans over `longest` milliseconds: those steps are a gap.
fn gather(shared: &Shared, subjects: &Subjects, grid: Grid, longest: u64) -> Result<Gathered, StoreError> {
    let blank = || (Usage::default(), vec![Usage::default(); grid.len() as usize]);
    let mut usage: Gathered = subjects.links.iter().map(|&id| (id, blank())).collect();
    subjects.each_sample(&shared.archive, (grid.grain(), false), |link, end, sample, capacity| {
        let (Some((whole, steps)), last) = (usage.get_mut(&link), grid.index(sample.end)) else { return };
        whole[end].count(sample);
        whole[end].rate(sample, 1.0, capacity);
        steps[last][end].count(sample);
        if grid.grain() != Grain::Reading || sample.milliseconds == 0 {
            return steps[last][end].rate(sample, 1.0, capacity);
        }
        let start = sample.end.saturating_sub_unsigned(sample.milliseconds);
        let first = if sample.milliseconds <= longest { grid.index(start + 1) } else { last };
        for (index, step) in steps.iter_mut().enumerate().take(last + 1).skip(first) {
            let overlap = sample.end.min(grid.start(index + 1)) - start.max(grid.start(index));
            step[end].rate(sample, overlap as f64 / sample.milliseconds as f64, capacity);
        }
    })?;
    Ok(usage)
}
