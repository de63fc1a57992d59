//! A link, with both ends plotted over time.

use ibscope_core::model::{End, link_id, time};
use ibscope_store::ROLLUP_MILLISECONDS;
use jiff::{SignedDuration, Timestamp};
use maud::{Markup, html};

use super::form::{Control, Field, Form};
use super::health::Health;
use super::{Outcome, Page, address, charts, isolation, jobs, markup, problems, search};
use crate::api::condition::Conditions;
use crate::api::history::History;
use crate::api::show::CabledPort;
use crate::api::{self, Failure, Parameters, bad_request, history, nodes, show, status};
use crate::daemon::Shared;
use crate::text::links;

const SPANS: [&str; 6] = ["10m", "1h", "6h", "24h", "7d", "30d"];
/// Of the address for a ticket.
const FEWEST_STEPS: i32 = 6;

pub fn page(shared: &Shared, typed: &Parameters) -> Result<Outcome, Failure> {
    let selector = typed.selectors("select")?.join(",");
    let only_port = Parameters { pairs: Vec::new(), ..typed.clone() }.with("select", selector).prepared(shared)?;
    let Some(end) = nodes::nodes(shared, &only_port.clone().with("limit", 0)).ok().and_then(|found| found.only_port)
    else {
        return search::page(shared, typed);
    };
    let shown = show::show(shared, &only_port.clone().with("brief", true))?;
    let port =
        shown.nodes.iter().flat_map(|node| &node.ports).next().ok_or_else(|| bad_request("there is no such port"))?;
    let hidden = Field { name: "select", label: "", if_empty: "", control: Control::Hidden };
    let form = Form { action: "link", fields: vec![hidden, Field::since("1h"), Field::until()] };
    let (status, over_time) = form.answer(shared, typed, |parameters| over_time(shared, parameters, &end));
    let has_fixed_end = !typed.all("until").is_empty();
    let problems = match api::problems::problems(shared, typed) {
        Ok(of_that_time) if has_fixed_end => problems::section("Problems in that time", &of_that_time),
        _ => problems::section("Problems", &shown.problems),
    };
    let body = html! {
        (heading(shared, port))
        (problems)
        (isolation::section(shared, &only_port)?)
        (over_time)
        section #ends {
            h2 { "Both ends now" }
            table {
                tr { td {} @for one in [Some(&port.own), port.peer.as_ref()].into_iter().flatten() { th { (one.end) } } }
                @for row in crate::text::nodes::port_rows(port) {
                    tr data-key=(row[0].trim()) { th { (row[0]) } @for cell in &row[1..] { td { (cell) } } }
                }
            }
            p { a href=(address::of("ticket", &[("select", &end.id().to_string())])) { "Text for the vendor" } }
        }
    };
    Ok(Outcome::Shown(Page { status, title: end.to_string(), body }))
}

fn heading(shared: &Shared, port: &CabledPort) -> Markup {
    html! {
        h1 { @for (place, one) in [Some(&port.own), port.peer.as_ref()].into_iter().flatten().enumerate() {
            @if place > 0 { " ↔ " } (markup::end(&one.end.node())) "/" (one.end.port)
                @if let Some(label) = &one.end.label { " (" (label) ")" }
        } }
        @match &port.link {
            Some(link) => p #state {
                @let id = link_id(link.ends[0].id(), link.ends[1].id());
                @let health = Health::of(Conditions::new(&shared.monitor(), shared.clock.now()).of_link(id));
                (health.badge(health.word())) " It has been " (links::state(link)) " since " (time::show(link.since))
                ", at " (links::rate(link.width, link.speed)) "."
            },
            None => p #state { "This port has no link." },
        }
        @if let Some(whereabouts) = port.link.as_ref().and_then(|link| End::whereabouts(&link.ends)) { p.faint { (whereabouts) "." } }
    }
}

fn over_time(shared: &Shared, parameters: &Parameters, end: &End) -> Result<Markup, Failure> {
    let now = shared.clock.now().wall;
    // Most of an hour would be empty on an aggregator that has just been installed.
    let began =
        status::in_memory(shared).fabric.first_discovered.filter(|&began| now.duration_since(began).as_hours() < 1);
    let asked = match began {
        Some(began) if parameters.window()?.is_none() => parameters.clone().with("since", began),
        _ => parameters.clone(),
    };
    let (history, own) = (history::history(shared, &asked)?, end.id().to_string());
    let of_time = |since: Timestamp, until: Timestamp| {
        let until = if until < now { format!("{until:.0}") } else { String::new() };
        address::of("link", &[("select", &own), ("since", &format!("{since:.0}")), ("until", &until)])
    };
    let (since, until) = (history.since, history.until);
    let (half, fourth) = (until.duration_since(since) / 2, until.duration_since(since) / 4);
    let moved = |time: Timestamp, by: SignedDuration| time.checked_add(by).unwrap_or(time);
    let moves =
        [("Earlier", -half, -half), ("Later", half, half), ("Zoom in", fourth, -fourth), ("Zoom out", -half, half)];
    // The newest steps may still get their readings.
    let read_until = now.checked_sub(shared.monitor().freshness()).unwrap_or(now);
    Ok(html! {
        nav #times .controls aria-label="Time" {
            @for span in SPANS {
                @let is_current = parameters.all("since") == [span] && parameters.all("until").is_empty();
                a data-key=(span) href=(address::of("link", &[("select", &own), ("since", span)])) aria-current=[is_current.then_some("true")] { (span) }
            }
            @for (name, start, end) in moves.into_iter().filter(|&(name, ..)| name != "Later" || until < now) {
                a data-key=(name) href=(of_time(moved(since, start), moved(until, end))) { (name) }
            }
            (address::copy_button(&lasting_address(&own, &history, now)))
        }
        @if history.links.is_empty() { section { "There was no link here at that time." } }
        @for link in &history.links { (charts::sections(link, &history, read_until)) }
        (jobs::section(shared, &parameters.clone().with("since", since))?)
    })
}

/// In steps that the rollups can give, so that it shows the same when the samples have gone.
fn lasting_address(port: &str, history: &History, now: Timestamp) -> String {
    let seconds = (history.step_seconds as u64).max(1).next_multiple_of(ROLLUP_MILLISECONDS as u64 / 1_000);
    let until = history.until.min(now);
    let latest_start = until.checked_sub(SignedDuration::from_secs(seconds as i64) * FEWEST_STEPS).unwrap_or(until);
    let [since, until] = [history.since.min(latest_start), until].map(|time| format!("{time:.0}"));
    address::of("link", &[("select", port), ("since", &since), ("until", &until), ("step", &format!("{seconds}s"))])
}
