//! Two ends' values over time, as SVG that the style sheet colours.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::ops::Range;

use ibscope_core::model::{End, Event, EventKind, time};
use jiff::Timestamp;
use jiff::tz::TimeZone;
use maud::{Markup, html};

use crate::api::history::{History, LinkHistory};

pub const LEGEND: &str = "▼ marks a down, ▲ an up, ◆ a clear of counters and ● any other event. \
    A hatched band is a time with no readings: the upper half for the first end, and the lower for the second.";

/// In pixels. Across, all is in percent, so that a plot fits any screen and its text keeps its size.
const TOP: f64 = 18.0;
const HEIGHT: f64 = 100.0;
/// In seconds.
const TICKS: [i64; 16] = [1, 2, 5, 10, 30, 60, 120, 300, 600, 1_800, 3_600, 10_800, 21_600, 86_400, 604_800, 7_776_000];

pub struct Plot {
    pub title: &'static str,
    /// For each end, one for each step.
    pub values: [Vec<Option<f64>>; 2],
    pub legends: [String; 2],
    pub scale: Scale,
    pub label: fn(f64) -> String,
}

#[derive(Clone, Copy)]
pub enum Scale {
    /// Up to at least this, so that next to nothing does not fill the plot.
    FromZero(f64),
    /// Around the values, in whole multiples of this.
    Around(f64),
}

impl Plot {
    /// The values at the bottom and at the top.
    fn range(&self) -> (f64, f64) {
        let values = || self.values.iter().flatten().flatten().copied();
        match self.scale {
            Scale::FromZero(least) => (0.0, round_up(values().fold(least, f64::max))),
            Scale::Around(unit) => {
                let [low, high] = [f64::min, f64::max].map(|extreme| values().reduce(extreme).unwrap_or(0.0) / unit);
                (((low - 0.25).floor()) * unit, ((high + 0.25).ceil()) * unit)
            }
        }
    }
}

/// What all plots of a link have in common.
pub struct TimeAxis<'a> {
    history: &'a History,
    ends: &'a [End; 2],
    /// For each end, the steps in which it was not read.
    gaps: [Vec<Range<usize>>; 2],
    steps: usize,
    /// Events with one sign that would overlap share a mark.
    marks: BTreeMap<(&'static str, i64), Vec<&'a Event>>,
}

impl<'a> TimeAxis<'a> {
    pub fn new(history: &'a History, link: &'a LinkHistory, read_until: Timestamp) -> Self {
        let is_over = |start: Timestamp| read_until.duration_since(start).as_secs_f64() >= history.step_seconds;
        let gaps =
            [0, 1].map(|end| runs(link.steps.iter().map(|step| step.counts[end].is_none() && is_over(step.time))));
        let mut axis = Self { history, ends: &link.ends, gaps, steps: link.steps.len(), marks: BTreeMap::new() };
        for event in &link.events {
            let place = axis.percent(event.time) as i64;
            axis.marks.entry((sign(event.kind), place)).or_default().push(event);
        }
        axis
    }

    fn percent(&self, time: Timestamp) -> f64 {
        let since_start = |time: Timestamp| time.duration_since(self.history.since).as_secs_f64();
        100.0 * since_start(time) / since_start(self.history.until)
    }
}

fn sign(kind: EventKind) -> &'static str {
    match kind {
        EventKind::LinkDown | EventKind::LinkBounced => "▼",
        EventKind::LinkUp => "▲",
        EventKind::CountersCleared | EventKind::CountersReset | EventKind::OutsideReset => "◆",
        _ => "●",
    }
}

/// The places of each run of `true`.
fn runs(flags: impl Iterator<Item = bool>) -> Vec<Range<usize>> {
    let mut runs: Vec<Range<usize>> = Vec::new();
    for (place, _) in flags.enumerate().filter(|&(_, flag)| flag) {
        match runs.last_mut().filter(|last| last.end == place) {
            Some(last) => last.end += 1,
            None => runs.push(place..place + 1),
        }
    }
    runs
}

pub fn draw(plot: &Plot, axis: &TimeAxis) -> Markup {
    let ((bottom, top), history) = (plot.range(), axis.history);
    let x = |time| format!("{:.2}%", axis.percent(time));
    let across = |steps: usize| format!("{:.2}%", 100.0 * steps as f64 / axis.steps as f64);
    html! {
        figure data-key=(plot.title) {
            h2 { (plot.title) }
            svg.plot height="140" role="img" aria-label=(format!("{}: {}", plot.title, plot.legends.join("; ")))
                data-since=(history.since.as_millisecond()) data-until=(history.until.as_millisecond()) {
                pattern #hatching width="6" height="6" patternUnits="userSpaceOnUse" { path.grid d="M0 6L6 0" {} }
                @for (end, gap) in (0..2).flat_map(|end| axis.gaps[end].iter().map(move |gap| (end, gap))) {
                    rect.gap x=(across(gap.start)) width=(across(gap.len())) y=(TOP + end as f64 * HEIGHT / 2.0) height=(HEIGHT / 2.0) {
                        title { (axis.ends[end]) " was not read" }
                    }
                }
                @for (place, (time, label)) in ticks(history).filter(|&(time, _)| (4.0..96.0).contains(&axis.percent(time))).enumerate() {
                    g.tick.minor[place % 3 != 1] {
                        line.grid x1=(x(time)) x2=(x(time)) y1=(TOP + HEIGHT) y2=(TOP + HEIGHT + 4.0) {}
                        text.faint x=(x(time)) y=(TOP + HEIGHT + 17.0) { (label) }
                    }
                }
                @for share in [0.0, 0.5, 1.0] { line.grid x1="0" x2="100%" y1=(TOP + share * HEIGHT) y2=(TOP + share * HEIGHT) {} }
                @for ((sign, _), events) in axis.marks.iter().rev() {
                    g.event {
                        title { @for event in events.iter().take(5) { (time::show(event.time)) " " (event.summary) "\n" } }
                        line x1=(x(events[0].time)) x2=(x(events[0].time)) y1=(TOP) y2=(TOP + HEIGHT) {}
                        text x=(x(events[0].time)) y=(TOP - if *sign == "●" { -10.0 } else { 4.0 }) { (sign) }
                    }
                }
                svg y=(TOP) height=(HEIGHT) viewBox=(format!("0 0 {} {HEIGHT}", axis.steps)) preserveAspectRatio="none" {
                    @for (values, class) in plot.values.iter().zip(["a", "b"]) { path.trace.(class) d=(steps(values, bottom, top)) {} }
                }
                @for (share, shift) in [(0.0, -4.0), (0.5, -4.0), (1.0, 13.0)] {
                    text.scale x="3" y=(TOP + (1.0 - share) * HEIGHT + shift) { ((plot.label)(bottom + share * (top - bottom))) }
                }
                rect.dragged y=(TOP) height=(HEIGHT) {}
            }
            figcaption { @for (legend, class) in plot.legends.iter().zip(["a", "b"]) { span.legend.(class) { (legend) } } }
        }
    }
}

/// To a number whose half is round too.
fn round_up(value: f64) -> f64 {
    let unit = 10f64.powf(value.log10().floor());
    [1.0, 2.0, 4.0, 6.0, 8.0].into_iter().map(|factor| factor * unit).find(|&top| top >= value).unwrap_or(10.0 * unit)
}

/// Each step is one unit wide.
fn steps(values: &[Option<f64>], bottom: f64, top: f64) -> String {
    let mut path = String::new();
    for (place, value) in values.iter().enumerate().filter_map(|(place, value)| Some((place, (*value)?))) {
        let command = if place > 0 && values[place - 1].is_some() { 'L' } else { 'M' };
        let _ = write!(path, "{command}{place} {:.1}h1", HEIGHT * (top - value) / (top - bottom));
    }
    path
}

/// At round times of the local zone.
fn ticks(history: &History) -> impl Iterator<Item = (Timestamp, String)> {
    let (zone, since, until) = (TimeZone::system(), history.since.as_second(), history.until.as_second());
    let every = TICKS.into_iter().find(|every| (until - since) / every <= 9).unwrap_or((until - since) / 9);
    let offset = i64::from(zone.to_offset(history.since).seconds());
    let first = since + (-since - offset).rem_euclid(every);
    let layout =
        [(60, "%H:%M:%S"), (21_600, "%H:%M"), (86_400, "%b %e %H:%M")].into_iter().find(|&(below, _)| every < below);
    (first..=until).step_by(every as usize).filter_map(move |second| {
        let time = Timestamp::from_second(second).ok()?;
        Some((
            time,
            time.to_zoned_datetime(zone.clone()).strftime(layout.map_or("%Y-%m-%d", |(_, layout)| layout)).to_string(),
        ))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_gap_breaks_the_line() {
        let values = [Some(4.0), Some(2.0), None, None, Some(0.0), None];
        assert_eq!(steps(&values, 0.0, 4.0), "M0 0.0h1L1 50.0h1M4 100.0h1");
        assert_eq!(runs(values.iter().map(Option::is_none)), [2..4, 5..6]);
    }
}
