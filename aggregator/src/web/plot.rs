//! Two ends' values over time, as SVG that the style sheet colours.

use std::collections::BTreeMap;
use std::fmt::Write;

use ibscope_core::model::{Event, time};
use jiff::Timestamp;
use jiff::tz::TimeZone;
use maud::{Markup, html};

use crate::api::history::History;

const LEFT: f64 = 80.0;
const RIGHT: f64 = 1_190.0;
const TOP: f64 = 16.0;
const BOTTOM: f64 = 116.0;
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

pub fn draw(plot: &Plot, history: &History, events: &[Event]) -> Markup {
    let (bottom, top) = plot.range();
    let span = history.until.duration_since(history.since).as_secs_f64();
    let x = |time: Timestamp| (LEFT + (RIGHT - LEFT) * time.duration_since(history.since).as_secs_f64() / span).round();
    // Events that would overlap share a mark.
    let mut marks: BTreeMap<i64, (f64, Vec<&Event>)> = BTreeMap::new();
    for event in events.iter() {
        marks.entry(x(event.time) as i64 / 10).or_insert((x(event.time), Vec::new())).1.push(event);
    }
    html! {
        h2 { (plot.title) }
        svg viewBox="0 0 1200 162" role="img" aria-label=(format!("{}: {}", plot.title, plot.legends.join("; "))) {
            @for share in [0.0, 0.5, 1.0] {
                @let y = BOTTOM - share * (BOTTOM - TOP);
                line.grid x1=(LEFT) x2=(RIGHT) y1=(y) y2=(y) {}
                text.end.faint x=(LEFT - 8.0) y=(y + 4.0) { ((plot.label)(bottom + share * (top - bottom))) }
            }
            @for (time, label) in ticks(history).filter(|&(time, _)| x(time) < RIGHT - 25.0) {
                line.grid x1=(x(time)) x2=(x(time)) y1=(BOTTOM) y2=(BOTTOM + 4.0) {}
                text.faint x=(x(time)) y=(BOTTOM + 17.0) { (label) }
            }
            @for (at, some) in marks.values() {
                g.event {
                    title { @for event in some.iter().take(5) { (time::show(event.time)) " " (event.summary) "\n" } }
                    line x1=(at) x2=(at) y1=(TOP) y2=(BOTTOM) {}
                    text x=(at) y=(TOP - 3.0) { "▼" }
                }
            }
            @for (end, class) in ["a", "b"].into_iter().enumerate() {
                @let left = LEFT + end as f64 * (RIGHT - LEFT) / 2.0;
                path.trace.(class) d=(steps(&plot.values[end], bottom, top)) {}
                path.trace.(class) d=(format!("M{left} 150h24")) {}
                text.start x=(left + 30.0) y="154" { (plot.legends[end].chars().take(82).collect::<String>()) }
            }
        }
    }
}

/// To a number whose half is round too.
fn round_up(value: f64) -> f64 {
    let unit = 10f64.powf(value.log10().floor());
    [1.0, 2.0, 4.0, 6.0, 8.0].into_iter().map(|factor| factor * unit).find(|&top| top >= value).unwrap_or(10.0 * unit)
}

fn steps(values: &[Option<f64>], bottom: f64, top: f64) -> String {
    let (mut path, width) = (String::new(), (RIGHT - LEFT) / values.len() as f64);
    for (place, value) in values.iter().enumerate().filter_map(|(place, value)| Some((place, (*value)?))) {
        let command = if place > 0 && values[place - 1].is_some() { 'L' } else { 'M' };
        let _ = write!(
            path,
            "{command}{:.1} {:.1}h{width:.1}",
            LEFT + place as f64 * width,
            BOTTOM - (value - bottom) / (top - bottom) * (BOTTOM - TOP)
        );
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
        assert_eq!(
            steps(&[Some(4.0), Some(2.0), None, Some(0.0), None], 0.0, 4.0),
            "M80.0 16.0h222.0L302.0 66.0h222.0M746.0 116.0h222.0"
        );
    }
}
