//! Is the fabric healthy?

use ibscope_core::model::word;
use ibscope_core::model::{Severity, counted};
use maud::html;

use super::{Page, parts};
use crate::api::isolation;
use crate::api::status::Status;
use crate::api::{Failure, Parameters, problems, status, top};
use crate::daemon::Shared;
use crate::text;
use crate::text::problems::none_found;

/// An aggregator that cannot see the fabric never calls it healthy.
fn verdict(status: &Status, has_unseen: bool) -> (Option<Severity>, String) {
    let counts = [
        (Severity::Critical, status.problems.critical, "critical problem"),
        (Severity::Warning, status.problems.warning, "warning"),
    ];
    let open: Vec<_> = counts.into_iter().filter(|&(_, count, _)| count > 0).collect();
    let listed = open.iter().map(|&(_, count, noun)| counted(count, noun)).collect::<Vec<_>>().join(" and ");
    match (status.faults.first(), open.first()) {
        (Some(fault), _) => (Some(Severity::Critical), format!("ibscope is not working in full: {fault}")),
        (None, Some(&(severity, ..))) => (Some(severity), listed),
        (None, None) if has_unseen => (Some(Severity::Warning), none_found(true).to_owned()),
        (None, None) if status.problems.silenced > 0 => {
            (Some(Severity::Info), "All open problems are silenced".to_owned())
        }
        (None, None) => (None, "The fabric is healthy".to_owned()),
    }
}

pub fn page(shared: &Shared, parameters: &Parameters) -> Result<Page, Failure> {
    let (status, all) =
        (status::in_memory(shared), Parameters { pairs: Vec::new(), ..parameters.clone() }.with("limit", 5));
    let (problems, top, (severity, title)) = (
        problems::problems(shared, &all)?,
        top::top(shared, &all)?,
        verdict(&status, !all.caveats.unseen().is_empty()),
    );
    let Status { fabric, sweep, agents, .. } = &status;
    let isolation = isolation::list(shared, &all)?;
    let (class, sign) = parts::health(severity);
    let body = html! {
        section.verdict.(class) {
            h1 { (sign) " " (title) }
            (parts::facts(&[
                ("Links", format!("{} up, {} down", fabric.links_up, fabric.links_down)),
                ("Nodes", format!("{}, {}", counted(fabric.switches, "switch"), counted(fabric.adapters, "adapter"))),
                ("Ports read", format!("{} of {}", sweep.ports_read + agents.ports, sweep.ports_read + agents.ports + sweep.ports_missed)),
                ("Agents", format!("{} of {} connected", agents.connected, agents.connected + agents.missing.len())),
                ("Subnet manager", fabric.manager.as_ref().and_then(|own| own.end.as_ref()).map_or("none found".to_owned(), ToString::to_string)),
                ("Last sweep", format!("{:.2} s, every {} s", sweep.seconds, sweep.interval_seconds)),
                ("Role", status.pair.as_ref().map(text::status::describe_pair).unwrap_or_default()),
            ]))
        }
        (parts::problems(&problems))
        @if !isolation.links.is_empty() || isolation.status.pause.is_some() {
            section #isolation {
                h2 { "Isolation" }
                p { "Mode " (text::isolation::tally(&isolation.status)) "." }
                (parts::table(&["Port", "Leads to", "Stage", "Cause", "Now"], isolation.links.iter().map(|link| {
                    (link.ends.iter().map(parts::end).collect(), vec![word(link.stage), link.cause.clone(), text::isolation::stage(link)])
                })))
            }
        }
        (parts::top_links("Most errors", &top.most_errors))
        (parts::top_links("Most stalled", &top.most_stalled))
        (parts::top_links("Busiest", &top.busiest))
        @let warnings = crate::text::status::warnings(&status);
        @if !warnings.is_empty() {
            section { h2 { "About the monitoring" } @for warning in warnings { p { (warning) } } }
        }
    };
    Ok(Page::Shown { title, body })
}
