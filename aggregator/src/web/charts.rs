//! What is plotted of a link.

use ibscope_core::model::{scaled, time};
use jiff::Timestamp;
use maud::{Markup, html};

use super::plot::{self, Plot, Scale, TimeAxis};
use super::tables::Row;
use super::{markup, tables};
use crate::api::history::{History, LinkHistory, Step};
use crate::api::levels::LevelsAt;
use crate::text::links;

const EVENTS_SHOWN: usize = 50;

/// A step that ends after `read_until` is no gap yet.
pub fn sections(link: &LinkHistory, history: &History, read_until: Timestamp) -> Markup {
    let axis = TimeAxis::new(history, link, read_until);
    let plots = [traffic(link), errors(link), stalls(link)].into_iter().chain(levels(link, history));
    html! {
        section.plots data-key={ "plots to " (link.ends[1].id()) } {
            @if link.retired { p { "When it was cabled to " (markup::end(&link.ends[1])) ":" } }
            @for one in plots { (plot::draw(&one, &axis)) }
            p.faint { "Each step is " (history.step_seconds) " s. Drag over a chart to zoom in. " (plot::LEGEND) }
            details { summary { "The steps as a table" } (step_table(link)) }
        }
        section data-key={ "events to " (link.ends[1].id()) } {
            h2 { "Events" @if link.events.len() > EVENTS_SHOWN { ": the last " (EVENTS_SHOWN) } }
            (tables::events(&link.events[link.events.len().saturating_sub(EVENTS_SHOWN)..]))
        }
    }
}

fn of_each_end(link: &LinkHistory, value: impl Fn(&Step, usize) -> Option<f64>) -> [Vec<Option<f64>>; 2] {
    [0, 1].map(|end| link.steps.iter().map(|step| value(step, end)).collect())
}

fn errors_in_words(step: &Step, end: usize) -> String {
    match links::step_errors(step, end) {
        _ if step.counts[end].is_none() => "not read".to_owned(),
        list if list.is_empty() => "none".to_owned(),
        list => list,
    }
}

fn traffic(link: &LinkHistory) -> Plot {
    let legend = |end: usize| {
        let [mean, peak] =
            [link.whole.utilisation, link.whole.peak_utilisation].map(|both| links::higher_percent([both[end]]));
        format!("from {}: mean {mean}, peak {peak}", link.ends[end])
    };
    Plot {
        title: "Traffic",
        values: of_each_end(link, |step, end| Some(step.bytes_per_second[end]? * 8.0)),
        legends: [0, 1].map(legend),
        scale: Scale::FromZero(1e3),
        label: |bits| scaled(bits, "b/s"),
    }
}

fn errors(link: &LinkHistory) -> Plot {
    let mut values = of_each_end(link, |step, end| step.errors_per_second[end]);
    // A step that lies between two readings has the rate of the later one.
    for (end, rates) in values.iter_mut().enumerate() {
        for place in (1..rates.len()).rev() {
            rates[place - 1] =
                rates[place - 1].or(rates[place].filter(|_| link.steps[place - 1].counts[end].is_some()));
        }
    }
    let highest = values.iter().flatten().flatten().copied().fold(0.0, f64::max);
    let (seconds, label): (f64, fn(f64) -> String) = match highest {
        1.0.. => (1.0, |rate| scaled(rate, "") + " a second"),
        0.02.. => (60.0, |rate| scaled(rate, "") + " a minute"),
        _ => (3_600.0, |rate| scaled(rate, "") + " an hour"),
    };
    values.iter_mut().flatten().flatten().for_each(|rate| *rate *= seconds);
    let legends = [0, 1].map(|end| format!("at {}: {}", link.ends[end], errors_in_words(&link.whole, end)));
    Plot { title: "Errors", values, legends, scale: Scale::FromZero(2.0), label }
}

fn stalls(link: &LinkHistory) -> Plot {
    let mean =
        |end: usize| link.whole.stalled[end].map_or("not known".to_owned(), |mean| links::higher_percent([Some(mean)]));
    Plot {
        title: "Time stalled",
        values: of_each_end(link, |step, end| step.stalled[end]),
        legends: [0, 1].map(|end| format!("at {}: {}", link.ends[end], mean(end))),
        scale: Scale::FromZero(0.1),
        label: |share| links::higher_percent([Some(share)]),
    }
}

/// Those that have any value.
fn levels(link: &LinkHistory, history: &History) -> impl Iterator<Item = Plot> {
    let plot = |title, value: fn(&LevelsAt) -> Option<f64>, unit, label: fn(f64) -> String| {
        let values = [0, 1].map(|end| link.held(end, history.step_seconds, value));
        let last = |end: usize| {
            values[end]
                .iter()
                .flatten()
                .next_back()
                .map_or("not read".to_owned(), |&value| format!("last {}", label(value)))
        };
        Plot {
            title,
            legends: [0, 1].map(|end| format!("at {}: {}", link.ends[end], last(end))),
            values,
            scale: Scale::Around(unit),
            label,
        }
    };
    let dbm = |dbm| format!("{dbm:.1} dBm");
    let plots = [
        plot("Light received, on the darkest lane", LevelsAt::lowest_rx_dbm, 2.0, dbm),
        plot("Light sent, on the darkest lane", LevelsAt::lowest_tx_dbm, 2.0, dbm),
        plot(
            "Raw bit error rate",
            |reading| reading.raw_ber.filter(|&rate| rate > 0.0).map(f64::log10),
            2.0,
            |decades| format!("{:.0e}", 10f64.powf(decades)),
        ),
        plot("Module temperature", |reading| reading.temperature_celsius, 10.0, |celsius| format!("{celsius:.0} °C")),
    ];
    plots.into_iter().filter(|plot| plot.values.iter().flatten().any(Option::is_some))
}

fn step_table(link: &LinkHistory) -> Markup {
    let [near, far] = link.ends.each_ref().map(ToString::to_string);
    let headings = [
        "Start",
        &format!(">From {near}"),
        &format!(">From {far}"),
        &format!("Errors at {near}"),
        &format!("Errors at {far}"),
    ];
    let row = |step: &Step| {
        let traffic = [0, 1].map(|end| links::traffic(step.bytes_per_second[end], step.utilisation[end]));
        let errors = [0, 1].map(|end| errors_in_words(step, end));
        Row::new([], [time::show(step.time)].into_iter().chain(traffic).chain(errors).collect())
    };
    tables::table(&headings, link.steps.iter().rev().map(row))
}
