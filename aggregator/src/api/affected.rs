//! The hosts and the jobs that depend on a link.

use std::collections::BTreeSet;

use ibscope_common::PortId;
use ibscope_core::jobs::allocations;
use ibscope_core::model::{End, JobOfUser};
use ibscope_core::monitor::Monitor;
use ibscope_core::routing::Routes;
use ibscope_fabric::query::OnDemandQuery;
use ibscope_fabric::routing::{Crossing, Map};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::hosts::Hosts;
use super::link_users::LinkUsers;
use super::links::LinkView;
use super::parameters::{Failure, Parameters, bad_request};
use super::route::{note_on_adaptive_routing, unreadable};
use super::{links, past_routes, runs};
use crate::daemon::{Shared, routes};
use jiff::Timestamp;

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Affected {
    pub link: LinkView,
    pub directions: Vec<Direction>,
    /// The ports that would lose the rest of the fabric without it.
    pub cut_off: Hosts,
    /// Switches whose tables could not be read, so that sources may be missing.
    pub unread: Vec<End>,
    pub note: String,
    /// Those that have a host on it, or routes between their hosts over it.
    #[serde(default)]
    pub jobs: Vec<JobOfUser>,
    /// With `at`: when the tables were read that held then.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tables_read: Option<Timestamp>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Direction {
    pub from: End,
    pub to: End,
    pub sources: Hosts,
    pub destinations: Hosts,
}

/// What crosses a link in each direction, and the ports that it alone joins to the rest.
type Dependents = ([Crossing; 2], Vec<PortId>);

fn ask_switches(shared: &Shared, monitor: &Monitor, link: &LinkView) -> Result<Dependents, Failure> {
    let (ends, map) = (link.ends.each_ref().map(End::id), Map::of(monitor.subnet()));
    let exits = ends.into_iter().filter(|&end| monitor.subnet().is_reachable(end)).collect();
    let mut crossings = shared.ask_fabric(|answer| OnDemandQuery::Crossings { map, exits, answer })?;
    let [there, back] = link.ends.each_ref().map(|end| {
        crossings.remove(&end.id()).unwrap_or(Ok(Crossing::default())).map_err(|error| unreadable(end, &error))
    });
    Ok(([there?, back?], monitor.subnet().without_links_at(&ends).apart))
}

fn look_up(routes: &Routes, ends: [PortId; 2]) -> Dependents {
    let hosts: BTreeSet<PortId> = routes.destinations().iter().map(|to| to.host).collect();
    let out_of = |exit: PortId| {
        let mut crossing = Crossing { unread: routes.unread().collect(), ..Crossing::default() };
        if hosts.contains(&exit) {
            crossing.sources.insert(exit);
            crossing.destinations.extend(hosts.iter().filter(|&&host| host != exit));
        }
        for flow in routes.flows_out_of(exit, |_| true) {
            crossing.sources.extend(flow.sources);
            crossing.destinations.insert(flow.destination.host);
        }
        crossing
    };
    (
        ends.map(out_of),
        ends.into_iter().flat_map(|end| routes.cut_off_without(end)).collect::<BTreeSet<_>>().into_iter().collect(),
    )
}

/// As it is now, or as it was at that time.
fn one_link(
    shared: &Shared,
    monitor: &Monitor,
    parameters: &Parameters,
    at: Option<Timestamp>,
) -> Result<LinkView, Failure> {
    let mut found = match at {
        Some(time) => {
            let moment = Parameters { caveats: Default::default(), ..parameters.clone() };
            links::links(
                shared,
                &moment.with("since", time.checked_sub(monitor.freshness()).unwrap_or(time)).with("until", time),
            )?
        }
        None => {
            let selection = parameters.selection(monitor)?;
            let present =
                links::selected(monitor, &selection).into_iter().filter(|id| !monitor.subnet().links()[id].retired);
            present
                .filter_map(|id| links::at(monitor, links::shown_ends(monitor, id, &selection)[0], shared.clock.now()))
                .collect()
        }
    };
    let (count, or_switches) = (found.len(), if at.is_none() { ", or whole switches" } else { "" });
    found
        .pop()
        .filter(|_| count == 1)
        .ok_or_else(|| bad_request(format!("that selects {count} links; name one, as in leaf01/7{or_switches}")))
}

pub fn affected(shared: &Shared, parameters: &Parameters) -> Result<Affected, Failure> {
    let (monitor, at) = (shared.monitor(), parameters.time("at")?);
    let stored = at.map(|time| past_routes::at(shared, &monitor, parameters, time)).transpose()?;
    let link = one_link(shared, &monitor, parameters, at)?;
    let (ends, is_adaptive) = (link.ends.each_ref().map(End::id), monitor.policy().adaptive_routing);
    let running = match at {
        Some(time) => runs::during(shared, &monitor, time, time)?,
        None => allocations(monitor.jobs().running().values().cloned()),
    };
    let past = stored.as_ref().map(|(_, tables)| Routes::new(tables, is_adaptive));
    let latest = (at.is_none() && (is_adaptive || !running.is_empty())).then(|| routes::latest(shared)).transpose()?;
    let routes = past.as_ref().or(latest.as_ref().map(|reading| &reading.routes));
    let (crossings, cut_off) = match routes.filter(|_| at.is_some() || is_adaptive) {
        Some(routes) => look_up(routes, ends),
        None => ask_switches(shared, &monitor, &link)?,
    };
    let (mut unread, mut directions) = (BTreeSet::new(), Vec::new());
    for (end, crossing) in crossings.into_iter().enumerate() {
        let [from, to] = [end, 1 - end].map(|end| link.ends[end].clone());
        unread.extend(crossing.unread);
        let [sources, destinations] = [crossing.sources, crossing.destinations].map(|ports| Hosts::of(&monitor, ports));
        directions.push(Direction { from, to, sources, destinations });
    }
    let users = LinkUsers::among(&monitor, running);
    let jobs: BTreeSet<JobOfUser> =
        [ends, [ends[1], ends[0]]].into_iter().flat_map(|ends| users.on(ends, routes)).collect();
    parameters.caveats.add(runs::why_incomplete(shared, &monitor).filter(|caveat| caveat.bars_all_clear));
    Ok(Affected {
        link,
        directions,
        cut_off: Hosts::of(&monitor, cut_off),
        unread: unread.into_iter().map(|switch| monitor.names().node(switch)).collect(),
        note: note_on_adaptive_routing(&monitor),
        jobs: jobs.into_iter().collect(),
        tables_read: stored.map(|(read, _)| read),
    })
}
