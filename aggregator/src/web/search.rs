use ibscope_core::model::{End, counted, word};
use maud::html;

use super::{Page, parts};
use crate::api::{Failure, Parameters, job_in, nodes, problems, top};
use crate::daemon::Shared;
use ibscope_common::PortId;

const NODES_SHOWN: usize = 200;

/// The page of the job, if just one is searched for.
pub fn job_address(parameters: &Parameters) -> Option<String> {
    let typed = parameters.all("select").concat();
    job_in(typed.trim()).filter(|id| !id.contains(',')).map(|id| parts::address("job", &[("job", id)]))
}

/// A single port or node is shown at once.
pub fn page(shared: &Shared, parameters: &Parameters) -> Result<Page, Failure> {
    let typed = parameters.selectors("select")?.join(",");
    let found = nodes::nodes(shared, &parameters.clone().with("limit", NODES_SHOWN))?;
    let whole = |node: &nodes::NodeSummary| End {
        short_name: node.short_name.clone(),
        ..End::named(PortId::new(node.guid, 0), node.name.clone())
    };
    if let Some(only) = found.only_port.or(found.nodes.first().filter(|_| found.count == 1).map(whole)) {
        return Ok(Page::Elsewhere(only.page_address()));
    }
    let top = top::top(shared, &parameters.clone().with("limit", 10))?;
    let body = html! {
        h1 { (counted(found.count, "node")) " for " (typed) }
        nav { @for (page, name) in [("map", "On the map"), ("events", "Their events")] { a href=(parts::address(page, &[("select", &typed)])) { (name) } } }
        (parts::problems(&problems::problems(shared, &parameters.clone().with("routes", false))?))
        (parts::top_links("Most errors", &top.most_errors))
        (parts::top_links("Most stalled", &top.most_stalled))
        (parts::top_links("Busiest", &top.busiest))
        section {
            h2 { "Nodes" @if found.count > NODES_SHOWN { ": the first " (NODES_SHOWN) } }
            table {
                tr { th { "Name" } th { "Kind" } th { "GUID" } th.number { "Links up" } th.number { "Down" } }
                @for node in &found.nodes {
                    tr {
                        td { (parts::end(&whole(node))) } td { (word(node.kind)) } td { (node.guid) }
                        td.number { (node.links_up) } td.number { (node.links_down) }
                    }
                }
            }
        }
    };
    Ok(Page::Shown { title: typed, body })
}
