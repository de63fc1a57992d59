//! A switch with its front panel, or an adapter.

use ibscope_common::PortId;
use ibscope_common::topology::NodeKind;
use ibscope_core::model::{End, Severity, link_id, word};
use maud::{Markup, html};

use super::health::{Health, LEGEND};
use super::{Outcome, isolation, jobs, markup, problems, search, tables};
use crate::api::condition::Conditions;
use crate::api::show::NodeView;
use crate::api::{Failure, Parameters, nodes, show};
use crate::daemon::Shared;
use crate::text::links;

pub fn page(shared: &Shared, typed: &Parameters) -> Result<Outcome, Failure> {
    let parameters = typed.clone().with("select", typed.selectors("select")?.join(",")).prepared(shared)?;
    if !nodes::nodes(shared, &parameters.clone().with("limit", 0)).is_ok_and(|found| found.count == 1) {
        return search::page(shared, typed);
    }
    let shown = show::show(shared, &parameters.clone().with("brief", true))?;
    let [node] = &shown.nodes[..] else { return search::page(shared, typed) };
    let addresses = node.ports.iter().flat_map(|port| &port.own.addresses).map(ToString::to_string);
    let mut facts = vec![("Kind", word(node.kind))];
    facts.extend(crate::text::nodes::node_facts(node));
    facts.push(("IPoIB", addresses.collect::<Vec<_>>().join(" ")));
    let cabled = node.ports.iter().filter_map(|port| port.link.as_ref());
    let body = html! {
        h1 { (node.title()) @if !node.reachable { " " (Health::Problem(Severity::Critical).badge("not reachable")) } }
        nav aria-label="More on it" {
            @for (page, name) in [("map", "On the map"), ("events", "Its events"), ("cables", "Its cables"), ("ticket", "Text for the vendor")] {
                a href={ (page) "?select=" (node.guid) } { (name) }
            }
        }
        section #facts { (markup::facts(&facts)) }
        @if node.kind == NodeKind::Switch { (panel(node, &Conditions::new(&shared.monitor(), shared.clock.now()))) }
        (problems::section("Problems", &shown.problems))
        (isolation::section(shared, &parameters)?)
        (tables::links_with_totals("Links", cabled.filter(|link| !link.internal || node.kind != NodeKind::Switch)))
        (jobs::section(shared, &parameters)?)
    };
    Ok(Outcome::page(node.title(), body))
}

/// Odd ports above even ones, as on the switch.
fn panel(node: &NodeView, conditions: &Conditions) -> Markup {
    let socket = |number: u8| {
        let link = node.ports.iter().find(|port| port.own.end.port == number).and_then(|port| port.link.as_ref());
        let Some(link) = link else {
            let port = End::named(PortId::new(node.guid, number), String::new());
            return match Health::of(conditions.of_port(port.id())) {
                Health::Fine => html! { span.port.empty title="No link" { (number) b { "·" } } },
                health => {
                    html! { a.port.(health.class()) href=(port.page_address()) title="No link" { (number) b { (health.sign()) } } }
                }
            };
        };
        let health = Health::of(conditions.of_link(link_id(link.ends[0].id(), link.ends[1].id())));
        let (load, rate) = (links::higher_percent(link.utilisation), links::rate(link.width, link.speed));
        let title = format!("{} to {}: {}, {rate}, {load} full", link.ends[0], link.ends[1], health.word());
        html! {
            @if !link.internal {
                a.port.(health.class()) href=(link.ends[0].page_address()) title=(title) aria-label=(title) {
                    (number) b { @if health == Health::Fine { (load) } @else { (health.sign()) } }
                }
            }
        }
    };
    html! {
        section {
            h2 { "Ports" }
            div.panel { @for number in 1..=node.port_count { (socket(number)) } }
            p.faint { "A port shows how full it is, or · if it has no link. The other signs are: " (LEGEND.trim_end_matches(", ✓ fine")) "." }
        }
    }
}
