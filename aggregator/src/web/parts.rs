//! What several pages show. A colour always comes with a sign or a word.

use std::fmt::Display;

use ibscope_core::model::{End, Event, Problem, Severity, rough_duration, scaled, time, word};
use jiff::Timestamp;
use maud::{Markup, html};

use crate::api::links::{LinkState, LinkView};
use crate::api::top::TopLink;
use crate::text::{counters, links};

pub const ROWS_SHOWN: usize = 500;
const PROBLEMS_IN_FULL: usize = 10;
const MAX_PROBLEMS: usize = 200;
const AFFECTED_SHOWN: usize = 6;

pub fn address(page: &str, query: &[(&str, &str)]) -> String {
    format!("{page}?{}", serde_urlencoded::to_string(query).unwrap_or_default().replace("%2F", "/").replace("%3A", ":"))
}

pub fn end(end: &End) -> Markup {
    html! { a href=(end.page_address()) { (end) } }
}

/// Its class, and its sign.
pub fn health(severity: Option<Severity>) -> (&'static str, &'static str) {
    match severity {
        None => ("fine", "✓"),
        Some(Severity::Info) => ("info", "i"),
        Some(Severity::Warning) => ("warning", "!"),
        Some(Severity::Critical) => ("critical", "✕"),
    }
}

pub fn badge(severity: Option<Severity>, text: impl Display) -> Markup {
    let (class, sign) = health(severity);
    html! { span.badge.(class) { (sign) " " (text) } }
}

/// Each row has its links, and then its other cells.
pub fn table(headings: &[&str], rows: impl Iterator<Item = (Vec<Markup>, Vec<String>)>) -> Markup {
    html! {
        table.links {
            tr { @for heading in headings { th.number[heading.starts_with('>')] { (heading.trim_start_matches('>')) } } }
            @for (links, cells) in rows.take(ROWS_SHOWN) {
                tr {
                    @for link in &links { td { (link) } }
                    @for (cell, heading) in cells.iter().zip(&headings[links.len()..]) { td.number[heading.starts_with('>')] { (cell) } }
                }
            }
        }
    }
}

pub fn facts(facts: &[(&str, String)]) -> Markup {
    html! {
        dl { @for (name, value) in facts.iter().filter(|(_, value)| !value.is_empty()) { div { dt { (name) } dd { (value) } } } }
    }
}

pub fn problems(problems: &[Problem]) -> Markup {
    html! {
        @if !problems.is_empty() {
            section #problems {
                h2 { "Problems" }
                @for (place, one) in problems.iter().take(MAX_PROBLEMS).enumerate() { (problem(one, place < PROBLEMS_IN_FULL)) }
                @if problems.len() > MAX_PROBLEMS { p { "`ibscope problems` lists all " (problems.len()) "." } }
            }
        }
    }
}

fn problem(problem: &Problem, in_full: bool) -> Markup {
    let lasted = rough_duration(
        problem.resolved.unwrap_or_else(Timestamp::now).duration_since(problem.since).try_into().unwrap_or_default(),
    );
    let class = if problem.silenced.is_some() { "unknown" } else { health(Some(problem.severity)).0 };
    html! {
        article.problem.(class) {
            h3 {
                (badge(Some(problem.severity), word(problem.severity))) " "
                @if let Some(first) = problem.ends.first() { a href=(first.page_address()) { (problem.summary) } } @else { (problem.summary) }
            }
            @if in_full {
                p.faint {
                    "Since " (time::show(problem.since)) " (" (lasted) ")"
                    @if let Some(resolved) = problem.resolved { ", resolved at " (time::show(resolved)) }
                    @if problem.recovering { ", not seen just now" } ". "
                    @for line in &problem.evidence { (line.trim_end_matches('.')) ". " }
                    @if let Some(reason) = &problem.silenced { "Silenced: " (reason) }
                }
                @if !problem.affected.is_empty() {
                    p {
                        "Affected: "
                        @for (place, one) in problem.affected.iter().take(AFFECTED_SHOWN).enumerate() { @if place > 0 { ", " } (end(one)) }
                        @if problem.affected.len() > AFFECTED_SHOWN { " and more" }
                    }
                }
                @if !problem.jobs.is_empty() {
                    nav { @for job in problem.jobs.iter().take(AFFECTED_SHOWN) { a href=(address("job", &[("job", &job.id)])) { "Job " (job.id) } } }
                }
                @if problem.resolved.is_none() { p { b { "Next: " } (problem.action) "." } }
            }
        }
    }
}

pub fn top_links(title: &str, links: &[TopLink]) -> Markup {
    let errors = |one: &TopLink, end: usize| counters::errors(&one.recent_errors[end], &one.recent_lower_bounds[end]);
    link_table(
        title,
        "Errors in the last hour",
        links.iter().map(|one| (&one.link, [0, 1].map(|end| errors(one, end)))).collect(),
    )
}

/// Each link comes with the errors of its two ends in words.
pub fn link_table(title: &str, errors_heading: &str, rows: Vec<(&LinkView, [String; 2])>) -> Markup {
    html! {
        @if !rows.is_empty() {
            section {
                h2 { (title) }
                table.links {
                    tr {
                        th { "End A" } th { "End B" } th { "Rate" } th.number { "A to B" } th.number { "B to A" }
                        th.number { "Stalled" } th { (errors_heading) }
                    }
                    @for (link, errors) in rows {
                        tr {
                            @for one in &link.ends { td { (end(one)) } }
                            td.whole {
                                @if link.state == LinkState::Up { (links::rate(link.width, link.speed)) }
                                @else { (badge(Some(Severity::Critical), links::state(link))) }
                            }
                            @for from in 0..2 { td.number { (load(link.bytes_per_second[from], link.utilisation[from])) } }
                            td.number { (links::higher_percent(link.stalled)) }
                            td {
                                @for (letter, list) in ["A", "B"].iter().zip(&errors).filter(|(_, list)| !list.is_empty()) {
                                    div { (letter) ": " (list) }
                                }
                            }
                        }
                    }
                }
            }
        }
    }
}

fn load(bytes_per_second: Option<f64>, share: Option<f64>) -> Markup {
    html! {
        @if let Some(bytes) = bytes_per_second { span.faint { (scaled(bytes * 8.0, "b/s")) } " " }
        (links::higher_percent([share]))
        @if let Some(share) = share { meter value=(share) high="0.9" optimum="0" {} }
    }
}

/// Newest first.
pub fn events(events: &[Event]) -> Markup {
    html! {
        @if events.is_empty() { p.faint { "No events." } }
        table {
            @for event in events.iter().rev() {
                tr {
                    td.whole { (time::show(event.time)) }
                    td.whole {
                        @let kind = word(event.kind);
                        @if event.severity == Severity::Info || event.problem.as_ref().is_some_and(|problem| problem.resolved.is_some()) { (kind) }
                        @else { (badge(Some(event.severity), kind)) }
                    }
                    td {
                        @if let Some(first) = event.ends.first() { a href=(first.page_address()) { (event.summary) } } @else { (event.summary) }
                    }
                }
            }
        }
    }
}
