//! Tables. On a phone each row is a list, so each cell carries its heading.

use ibscope_core::model::{Event, Severity, scaled, time, word};
use maud::{Markup, html};

use super::health::Health;
use super::markup;
use crate::api::links::{LinkState, LinkView};
use crate::api::top::TopLink;
use crate::text::{counters, links};

pub const ROWS_SHOWN: usize = 500;

pub struct Row {
    /// The same at each refresh, so that the row keeps its focus and its selection when others come and go.
    pub key: String,
    pub cells: Vec<Markup>,
}

impl Row {
    /// `links` come first, and tell the row from the others. Without any, the first cell does.
    pub fn new(links: impl IntoIterator<Item = Markup>, texts: Vec<String>) -> Self {
        let cells: Vec<Markup> = links.into_iter().chain(texts.iter().map(|text| html! { (text) })).collect();
        let key = cells.iter().take((cells.len() - texts.len()).max(1)).map(|cell| cell.0.as_str()).collect::<String>();
        Self { key: format!("{:x}", crc32fast::hash(key.as_bytes())), cells }
    }
}

/// The heading of a column of numbers starts with `>`.
pub fn table(headings: &[&str], mut rows: impl Iterator<Item = Row>) -> Markup {
    let is_number = |heading: &str| heading.starts_with('>');
    html! {
        table.rows {
            thead { tr { @for heading in headings { th.number[is_number(heading)] { (heading.trim_start_matches('>')) } } } }
            tbody {
                @for row in rows.by_ref().take(ROWS_SHOWN) {
                    tr data-key=(row.key) {
                        @for (cell, heading) in row.cells.iter().zip(headings) {
                            td.number[is_number(heading)] data-heading=(heading.trim_start_matches('>')) { (cell) }
                        }
                    }
                }
            }
        }
        @let more = rows.count();
        @if more > 0 { p { "These are the first " (ROWS_SHOWN) " of " (ROWS_SHOWN + more) "." } }
    }
}

pub fn top_links(title: &str, links: &[TopLink]) -> Markup {
    let errors = |one: &TopLink, end: usize| counters::errors(&one.recent_errors[end], &one.recent_lower_bounds[end]);
    let rows = links.iter().map(|one| (&one.link, [0, 1].map(|end| errors(one, end))));
    link_table(title, "Errors in the last hour", rows.collect())
}

pub fn links_with_totals<'a>(title: &str, all: impl Iterator<Item = &'a LinkView>) -> Markup {
    let errors = |link: &LinkView, end: usize| match link.errors[end] {
        None => "not read".to_owned(),
        Some(_) => links::errors(link, end),
    };
    link_table(title, "All errors", all.map(|link| (link, [0, 1].map(|end| errors(link, end)))).collect())
}

/// Each link comes with the errors of its two ends in words.
fn link_table(title: &str, errors_heading: &str, rows: Vec<(&LinkView, [String; 2])>) -> Markup {
    let row = |(link, errors): &(&LinkView, [String; 2])| {
        let mut row = Row::new(link.ends.iter().map(markup::end), Vec::new());
        row.cells.push(match link.state {
            LinkState::Up => html! { span.whole { (links::rate(link.width, link.speed)) } },
            LinkState::Down => Health::Down.badge(links::state(link)),
        });
        row.cells.extend([0, 1].map(|from| load(link.bytes_per_second[from], link.utilisation[from])));
        row.cells.push(html! { (links::higher_percent(link.stalled)) });
        row.cells.push(html! {
            @for (letter, list) in ["A", "B"].iter().zip(errors).filter(|(_, list)| !list.is_empty()) { div { (letter) ": " (list) } }
        });
        row
    };
    let headings = ["End A", "End B", "Rate", ">A to B", ">B to A", ">Stalled", errors_heading];
    html! { @if !rows.is_empty() { section.links { h2 { (title) } (table(&headings, rows.iter().map(row))) } } }
}

fn load(bytes_per_second: Option<f64>, share: Option<f64>) -> Markup {
    html! {
        @if let Some(bytes) = bytes_per_second { span.faint { (scaled(bytes * 8.0, "b/s")) } " " }
        (links::higher_percent([share]))
        @if let Some(share) = share { meter value=(share) high="0.9" optimum="0" aria-hidden="true" {} }
    }
}

/// Newest first.
pub fn events(events: &[Event]) -> Markup {
    let row = |event: &Event| {
        let is_resolved = event.problem.as_ref().is_some_and(|problem| problem.resolved.is_some());
        let kind = match event.severity {
            severity if severity == Severity::Info || is_resolved => html! { (word(event.kind)) },
            severity => Health::Problem(severity).badge(word(event.kind)),
        };
        let summary = html! {
            @if let Some(first) = event.ends.first() { a href=(first.page_address()) { (event.summary) } } @else { (event.summary) }
        };
        Row { key: event.id.to_string(), cells: vec![html! { span.whole { (time::show(event.time)) } }, kind, summary] }
    };
    html! {
        @if events.is_empty() { p.faint { "There are no events." } }
        @else { (table(&["Time", "Kind", "What happened"], events.iter().rev().map(row))) }
    }
}
