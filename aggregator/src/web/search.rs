//! Whatever was typed into the search field: a selector, a part of a name, a serial or a job.

use axum::http::StatusCode;
use ibscope_common::PortId;
use ibscope_core::model::{End, counted, word};
use ibscope_core::topology::hostlist;
use maud::{Markup, html};

use super::tables::{ROWS_SHOWN, Row};
use super::{Outcome, Page, address, hardware, markup, problems, tables};
use crate::api::nodes::{NodeSummary, Nodes};
use crate::api::{self, Failure, Parameters, job_in, nodes, search, top};
use crate::daemon::Shared;

const NODES_SHOWN: usize = 200;

fn whole(node: &NodeSummary) -> End {
    End { short_name: node.short_name.clone(), ..End::named(PortId::new(node.guid, 0), node.name.clone()) }
}

fn job_page(id: &str) -> Outcome {
    Outcome::Elsewhere(address::of("job", &[("job", id)]))
}

/// A single port, node or job is shown at once.
pub fn page(shared: &Shared, typed: &Parameters) -> Result<Outcome, Failure> {
    let text = typed.selectors("select")?.join(",").trim().to_owned();
    if let Some(id) = job_in(&text).filter(|id| !id.contains(',')) {
        return Ok(job_page(id));
    }
    let as_selector = |selector: &str| {
        let parameters = typed.clone().with("select", selector).prepared(shared)?;
        let found = nodes::nodes(shared, &parameters.clone().with("limit", NODES_SHOWN))?;
        let only = found.only_port.clone().or(found.nodes.first().filter(|_| found.count == 1).map(whole));
        // The next page would not name the hosts that were not found.
        let is_all_found = shared.monitor().select_with_unmatched(&parameters.all("select"))?.1.is_empty();
        Ok::<_, Failure>(match only.filter(|_| is_all_found) {
            Some(only) => Outcome::Elsewhere(only.page_address()),
            None => Outcome::page(
                &text,
                html! { h1 { (counted(found.count, "node")) " for " (text) } (selected(shared, &parameters, &found)?) },
            ),
        })
    };
    let failure = match as_selector(&text) {
        Err(failure) if failure.0.is_client_error() => failure,
        answer => return answer,
    };
    if let Some(outcome) = resembling(shared, typed, &text)? {
        return Ok(outcome);
    }
    // A list that is pasted from a terminal has blanks between its hosts.
    let words: Vec<&str> = text.split_whitespace().collect();
    as_selector(&words.join(",")).or_else(|_| Ok(nothing_found(shared, &text, failure)))
}

/// `None` if no name, serial, ticket or job has the text in it.
fn resembling(shared: &Shared, typed: &Parameters, text: &str) -> Result<Option<Outcome>, Failure> {
    let search::Matches { nodes, cables, is_a_job } = search::matches(shared, text);
    let mut ports = nodes.iter().map(|&guid| PortId::new(guid, 0)).chain(cables.iter().copied());
    match (ports.next(), ports.next(), is_a_job) {
        (None, _, false) => return Ok(None),
        (None, _, true) => return Ok(Some(job_page(text))),
        (Some(only), None, false) => {
            return Ok(Some(Outcome::Elsewhere(shared.monitor().names().end(only).page_address())));
        }
        _ => {}
    }
    let selecting = |items: Vec<String>| typed.clone().with("select", items.join(","));
    let body = html! {
        h1 { "What has “" (text) "” in it" }
        @if is_a_job { p { (markup::job(text, format!("Job {text}"))) } }
        @if !nodes.is_empty() {
            @let parameters = selecting(nodes.iter().map(ToString::to_string).collect());
            (node_section(&nodes::nodes(shared, &parameters.with("limit", NODES_SHOWN))?))
        }
        @if !cables.is_empty() {
            @let title = counted(cables.len(), "cable") + if cables.len() > ROWS_SHOWN { ", of which these are some" } else { "" };
            (hardware::cable_section(shared, &selecting(cables.iter().take(ROWS_SHOWN).map(ToString::to_string).collect()), &title)?)
        }
    };
    Ok(Some(Outcome::page(text, body)))
}

fn nothing_found(shared: &Shared, text: &str, Failure(status, cause): Failure) -> Outcome {
    let first = hostlist::split(text).next().unwrap_or(text);
    let body = html! {
        h1 { "Not found" }
        p.failure { (markup::sentence(&cause)) }
        @if status == StatusCode::NOT_FOUND { p { "No name, serial, part number, cable label, ticket or job has “" (text) "” in it." } }
        section #near {
            h2 { "The nearest names" }
            nav {
                @for name in search::near_names(&shared.monitor(), first) { a href=(address::of("search", &[("select", &name)])) { (name) } }
            }
        }
    };
    Outcome::Shown(Page { status, title: "Not found".to_owned(), body })
}

fn selected(shared: &Shared, parameters: &Parameters, found: &Nodes) -> Result<Markup, Failure> {
    let (top, selector) =
        (top::top(shared, &parameters.clone().with("limit", 10))?, parameters.all("select").join(","));
    Ok(html! {
        nav aria-label="More on them" {
            @for (page, name) in [("map", "On the map"), ("events", "Their events"), ("jobs", "Their jobs"), ("cables", "Their cables")] {
                a href=(address::of(page, &[("select", &selector)])) { (name) }
            }
        }
        (problems::section("Problems", &api::problems::problems(shared, &parameters.clone().with("routes", false))?))
        (super::isolation::section(shared, parameters)?)
        (tables::top_links("Most errors", &top.most_errors))
        (tables::top_links("Most stalled", &top.most_stalled))
        (tables::top_links("Busiest", &top.busiest))
        (node_section(found))
    })
}

fn node_section(found: &Nodes) -> Markup {
    let row = |node: &NodeSummary| {
        let cells =
            vec![word(node.kind), node.guid.to_string(), node.links_up.to_string(), node.links_down.to_string()];
        Row::new([markup::end(&whole(node))], cells)
    };
    html! {
        section #nodes {
            h2 { (counted(found.count, "node")) @if found.count > NODES_SHOWN { ", of which these are the first " (NODES_SHOWN) } }
            (tables::table(&["Name", "Kind", "GUID", ">Links up", ">Down"], found.nodes.iter().map(row)))
        }
    }
}
