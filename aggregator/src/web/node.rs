//! A switch with its front panel, or an adapter.

use ibscope_common::topology::NodeKind;
use ibscope_core::model::{Problem, Severity, word};
use maud::{Markup, html};

use super::{Page, parts};
use crate::api::links::LinkState;
use crate::api::show::NodeView;
use crate::api::{Failure, Parameters, nodes, show};
use crate::daemon::Shared;
use crate::text::links;

pub fn page(shared: &Shared, parameters: &Parameters) -> Result<Page, Failure> {
    let typed = parameters.selectors("select")?.join(",");
    let elsewhere = || Page::Elsewhere(parts::address("search", &[("select", &typed)]));
    if nodes::nodes(shared, &parameters.clone().with("limit", 0))?.count != 1 {
        return Ok(elsewhere());
    }
    let shown = show::show(shared, &parameters.clone().with("brief", true))?;
    let [node] = &shown.nodes[..] else { return Ok(elsewhere()) };
    let addresses = node.ports.iter().flat_map(|port| &port.own.addresses).map(ToString::to_string);
    let mut facts = vec![("Kind", word(node.kind))];
    facts.extend(
        crate::text::nodes::node_facts(node).into_iter().chain([("IPoIB", addresses.collect::<Vec<_>>().join(" "))]),
    );
    let cabled = node
        .ports
        .iter()
        .filter_map(|port| port.link.as_ref())
        .filter(|link| !link.internal || node.kind != NodeKind::Switch);
    let body = html! {
        h1 { (node.title()) @if !node.reachable { " " (parts::badge(Some(Severity::Critical), "not reachable")) } }
        nav {
            @for (page, name) in [("map", "On the map"), ("events", "Its events"), ("cables", "Its cables"), ("ticket", "Text for the vendor")] { a href={ (page) "?select=" (node.guid) } { (name) } }
        }
        section { (parts::facts(&facts)) }
        @if node.kind == NodeKind::Switch { (panel(node, &shown.problems)) }
        (parts::problems(&shown.problems))
        (parts::link_table("Links", "All errors", cabled.map(|link| (link, [0, 1].map(|end| links::errors(link, end)))).collect()))
    };
    Ok(Page::Shown { title: node.title().to_owned(), body })
}

/// Odd ports above even ones, as on the switch.
fn panel(node: &NodeView, problems: &[Problem]) -> Markup {
    let socket = |number: u8| {
        let link = node.ports.iter().find(|port| port.own.end.port == number).and_then(|port| port.link.as_ref());
        let Some(link) = link else { return html! { span.port.unknown title="No cable" { (number) b { "·" } } } };
        let own = problems.iter().filter(|problem| {
            problem.silenced.is_none()
                && problem.ends.iter().any(|end| link.ends.iter().any(|own| own.id() == end.id()))
        });
        let (severity, load) = (own.map(|problem| problem.severity).max(), links::higher_percent(link.utilisation));
        let (class, sign) = match parts::health(severity) {
            (class, _) if link.state == LinkState::Down => (severity.map_or("unknown", |_| class), "↓"),
            (class, _) if severity.is_none() => (class, &load[..]),
            marked => marked,
        };
        let title =
            format!("{}: {}, {}, {load} full", link.ends[1], links::state(link), links::rate(link.width, link.speed));
        html! { @if !link.internal { a.port.(class) href=(link.ends[0].page_address()) title=(title) { (number) b { (sign) } } } }
    };
    html! {
        section {
            h2 { "Ports" }
            div.panel { @for number in 1..=node.port_count { (socket(number)) } }
            p.faint { "Under each port: how full it is; or ✕ critical, ! warning, i info, ↓ down, · no cable." }
        }
    }
}
