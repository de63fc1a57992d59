//! A link, with both ends plotted over time.

use ibscope_core::model::{End, Severity, scaled, time};
use maud::{Markup, html};

use super::plot::{Plot, Scale};
use super::{Page, parts, plot};
use crate::api::history::{History, LinkHistory};
use crate::api::levels::LevelsAt;
use crate::api::links::LinkState;
use crate::api::{Failure, Parameters, bad_request, history, nodes, show, status};
use crate::daemon::Shared;
use crate::text::links;

const SPANS: [&str; 6] = ["10m", "1h", "6h", "24h", "7d", "30d"];
const EVENTS_SHOWN: usize = 50;

pub fn page(shared: &Shared, parameters: &Parameters) -> Result<Page, Failure> {
    let typed = parameters.selectors("select")?.join(",");
    let Some(end) = nodes::nodes(shared, &parameters.clone().with("limit", 0))?.only_port else {
        return Ok(Page::Elsewhere(parts::address("search", &[("select", &typed)])));
    };
    let shown = show::show(shared, &parameters.clone().with("brief", true))?;
    let port =
        shown.nodes.iter().flat_map(|node| &node.ports).next().ok_or_else(|| bad_request("there is no such port"))?;
    // Most of an hour would be empty on an aggregator that has just been installed.
    let began = status::in_memory(shared).fabric.first_discovered;
    let is_young = |began: &jiff::Timestamp| shared.clock.now().wall.duration_since(*began).as_hours() < 1;
    let began = began.filter(is_young).filter(|_| parameters.window().is_ok_and(|window| window.is_none()));
    let history =
        history::history(shared, &began.iter().fold(parameters.clone(), |all, began| all.with("since", began)))?;

    let (own, whole) = (end.id().to_string(), |end: &End| parts::end(&end.node()));
    let (since, until) = (history.since.to_string(), history.until.to_string());
    let body = html! {
        h1 { @for (place, one) in [Some(&port.own), port.peer.as_ref()].into_iter().flatten().enumerate() {
            @if place > 0 { " ↔ " } (whole(&one.end)) "/" (one.end.port)
                @if let Some(label) = &one.end.label { " (" (label) ")" }
        } }
        @match &port.link {
            Some(link) => p {
                (parts::badge((link.state == LinkState::Down).then_some(Severity::Critical), links::state(link)))
                " since " (time::show(link.since)) ", " (links::rate(link.width, link.speed))
            },
            None => p { "This port has no cable." },
        }
        @if let Some(whereabouts) = port.link.as_ref().and_then(|link| End::whereabouts(&link.ends)) { p.faint { (whereabouts) "." } }
        (parts::problems(&shown.problems))
        form.controls action="link" {
            @for span in SPANS {
                @let is_current = parameters.all("since") == [span];
                a href=(parts::address("link", &[("select", &own), ("since", span)])) aria-current=[is_current.then_some("true")] { (span) }
            }
            input type="hidden" name="select" value=(own);
            label { "Since " input name="since" value=(parameters.all("since").concat()) placeholder="2h, 02:47 or a date"; }
            label { "Until " input name="until" value=(parameters.all("until").concat()) placeholder="now"; }
            button { "Show" }
            a href=(parts::address("ticket", &[("select", &own)])) { "Text for the vendor" }
            a #permanent href=(parts::address("link", &[("select", &own), ("since", &since), ("until", &until)])) { "Address of this time, for a ticket" }
        }
        @if history.links.is_empty() { section { "There was no link here at that time." } }
        @for link in &history.links { (plots(link, &history)) }
        section {
            h2 { "Both ends now" }
            table {
                tr { th {} @for one in [Some(&port.own), port.peer.as_ref()].into_iter().flatten() { th.number { (one.end) } } }
                @for row in crate::text::nodes::port_rows(port) {
                    tr { @for (place, cell) in row.iter().enumerate() { td.number[place > 0] { (cell) } } }
                }
            }
        }
    };
    Ok(Page::Shown { title: end.to_string(), body })
}

/// Those that have any value.
fn level_plots(link: &LinkHistory, history: &History) -> impl Iterator<Item = Plot> {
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

fn plots(link: &LinkHistory, history: &History) -> Markup {
    let (whole, ends) = (&link.whole, &link.ends);
    let values = |value: &dyn Fn(&history::Step, usize) -> Option<f64>| {
        [0, 1].map(|end| link.steps.iter().map(|step| value(step, end)).collect())
    };
    let traffic = Plot {
        title: "Traffic",
        values: values(&|step, end| Some(step.bytes_per_second[end]? * 8.0)),
        legends: [0, 1].map(|end| {
            let (mean, peak) =
                (links::higher_percent([whole.utilisation[end]]), links::higher_percent([whole.peak_utilisation[end]]));
            format!("from {}: mean {mean}, peak {peak}", ends[end])
        }),
        scale: Scale::FromZero(1e3),
        label: |bits| scaled(bits, "b/s"),
    };
    let errors = Plot {
        title: "Errors in each step",
        values: values(&|step, end| step.error_count(end).map(|count| count as f64)),
        legends: [0, 1].map(|end| match links::step_errors(whole, end) {
            _ if whole.counts[end].is_none() => format!("at {}: not read", ends[end]),
            list if list.is_empty() => format!("at {}: none", ends[end]),
            list => format!("at {}: {list}", ends[end]),
        }),
        scale: Scale::FromZero(2.0),
        label: |count| scaled(count, ""),
    };
    let stalls = Plot {
        title: "Time stalled",
        values: values(&|step, end| step.stalled[end]),
        legends: [0, 1].map(|end| {
            format!(
                "{}: {}",
                ends[end],
                whole.stalled[end].map_or("not known".to_owned(), |mean| links::higher_percent([Some(mean)]))
            )
        }),
        scale: Scale::FromZero(0.1),
        label: |share| links::higher_percent([Some(share)]),
    };
    html! {
        section.plots {
            @if link.retired { p { "When it was cabled to " (parts::end(&ends[1])) ":" } }
            @for one in [traffic, errors, stalls].into_iter().chain(level_plots(link, history)) { (plot::draw(&one, history, &link.events)) }
            p.faint { "Steps of " (history.step_seconds) " s. A break in a line is a time with no readings, and ▼ marks an event." }
        }
        section { h2 { "Events" } (parts::events(&link.events[link.events.len().saturating_sub(EVENTS_SHOWN)..])) }
    }
}
