//! Is the fabric healthy?

use ibscope_core::model::{Severity, counted};
use maud::html;

use super::health::Health;
use super::{Outcome, isolation, markup, problems, tables};
use crate::api::status::Status;
use crate::api::{self, Failure, Parameters, status, top};
use crate::daemon::Shared;
use crate::text;
use crate::text::problems::none_found;

/// An aggregator that cannot see the fabric never calls it healthy.
fn verdict(status: &Status, has_unseen: bool) -> (Health, String) {
    let counts = [
        (Severity::Critical, status.problems.critical, "critical problem"),
        (Severity::Warning, status.problems.warning, "warning"),
    ];
    let open: Vec<_> = counts.into_iter().filter(|&(_, count, _)| count > 0).collect();
    let listed = open.iter().map(|&(_, count, noun)| counted(count, noun)).collect::<Vec<_>>().join(" and ");
    match (status.faults.first(), open.first()) {
        (Some(fault), _) => (Health::Problem(Severity::Critical), format!("ibscope is not working in full: {fault}")),
        (None, Some(&(severity, ..))) => (Health::Problem(severity), listed),
        (None, None) if has_unseen => (Health::Problem(Severity::Warning), none_found(true).to_owned()),
        (None, None) if status.problems.silenced > 0 => (Health::Silenced, "All open problems are silenced".to_owned()),
        (None, None) => (Health::Fine, "The fabric is healthy".to_owned()),
    }
}

pub fn page(shared: &Shared, parameters: &Parameters) -> Result<Outcome, Failure> {
    let (status, all) = (
        status::in_memory(shared),
        Parameters { pairs: Vec::new(), ..parameters.clone() }.with("limit", 5).prepared(shared)?,
    );
    let (problems, top, (health, title)) = (
        api::problems::problems(shared, &all)?,
        top::top(shared, &all)?,
        verdict(&status, !all.caveats.unseen().is_empty()),
    );
    let Status { fabric, sweep, agents, .. } = &status;
    let body = html! {
        section #verdict .verdict.(health.class()) {
            h1 { (health.sign()) " " (title) }
            (markup::facts(&[
                ("Links", format!("{} up, {} down", fabric.links_up, fabric.links_down)),
                ("Nodes", format!("{}, {}", counted(fabric.switches, "switch"), counted(fabric.adapters, "adapter"))),
                ("Ports read", format!("{} of {}", sweep.ports_read + agents.ports, sweep.ports_read + agents.ports + sweep.ports_missed)),
                ("Agents", format!("{} of {} connected", agents.connected, agents.connected + agents.missing.len())),
                ("Subnet manager", fabric.manager.as_ref().and_then(|own| own.end.as_ref()).map_or("none found".to_owned(), ToString::to_string)),
                ("Last sweep", format!("{:.2} s, every {} s", sweep.seconds, sweep.interval_seconds)),
                ("Role", status.pair.as_ref().map(text::status::describe_pair).unwrap_or_default()),
            ]))
        }
        (problems::section("Problems", &problems))
        (isolation::section(shared, &all)?)
        (tables::top_links("Most errors", &top.most_errors))
        (tables::top_links("Most stalled", &top.most_stalled))
        (tables::top_links("Busiest", &top.busiest))
        @let warnings = crate::text::status::warnings(&status);
        @if !warnings.is_empty() {
            section { h2 { "About the monitoring" } @for warning in warnings { p { (markup::sentence(&warning)) } } }
        }
    };
    Ok(Outcome::page(title, body))
}
