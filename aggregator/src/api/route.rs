//! The route from one port to another, as the switches have it at this moment or had it at some time.

use axum::http::StatusCode;
use ibscope_common::mad::MadError;
use ibscope_common::mad::forwarding::PathRecord;
use ibscope_common::{Guid, Lid, PortId};
use ibscope_core::model::{End, Problem};
use ibscope_core::monitor::Monitor;
use ibscope_core::routing::{Routes, Tables};
use ibscope_core::topology::lid_in;
use ibscope_fabric::query::OnDemandQuery;
use ibscope_fabric::routing::{Fault, Map, Trace};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::links::LinkView;
use super::parameters::{Failure, Parameters, bad_request};
use super::{links, past_routes, problems};
use crate::daemon::{Shared, routes};
use jiff::Timestamp;

pub(super) fn note_on_adaptive_routing(monitor: &Monitor) -> String {
    match monitor.policy().adaptive_routing {
        true => "Routing is adaptive, so each shortest path counts as a possible one.",
        false => "Adaptive routing can use more links than the tables show.",
    }
    .to_owned()
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Route {
    pub from: End,
    pub to: End,
    pub lid: Lid,
    pub hops: Vec<Hop>,
    pub fault: Option<RouteFault>,
    pub path: Option<Path>,
    /// Why there is no `path`.
    pub path_error: Option<String>,
    pub note: String,
    /// With `at`: when the tables were read that held then.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tables_read: Option<Timestamp>,
    /// With adaptive routing: the other links between switches that a packet may take.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub other_hops: Vec<Hop>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Hop {
    pub from: End,
    pub to: End,
    pub link: Option<LinkView>,
    pub problems: Vec<Problem>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct RouteFault {
    /// `loop`, `dead_end` or `unread`.
    pub kind: String,
    pub at: End,
    pub summary: String,
}

/// The SA's PathRecord.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Path {
    pub sl: u8,
    pub mtu: Option<u16>,
    pub gigabits_per_second: Option<f64>,
    pub pkey: String,
}

pub(super) fn unreadable(what: &End, error: &MadError) -> Failure {
    Failure(StatusCode::BAD_GATEWAY, format!("the table of {what} cannot be read: {error}"))
}

/// A switch, or an adapter's port. Of one host's several ports it is the first that can be reached.
fn one_lid_port(monitor: &Monitor, selector: &[String]) -> Result<PortId, Failure> {
    let (subnet, selection) = (monitor.subnet(), monitor.select(selector)?);
    let of_node = |(guid, number): (Guid, Option<u8>)| {
        let cabled =
            subnet.cabled_ports(guid).map(|(own, _)| own).filter(move |own| number.is_none_or(|n| n == own.port));
        cabled.chain(subnet.is_switch(guid).then_some(PortId::new(guid, 0))).map(|port| subnet.lid_port(port))
    };
    let mut ends: Vec<End> =
        selection.named().flat_map(of_node).map(|lid_port| monitor.names().end(lid_port)).collect();
    ends.sort_by(|one, other| {
        subnet.is_reachable(other.id()).cmp(&subnet.is_reachable(one.id())).then(one.order(other))
    });
    let first = ends.first().ok_or_else(|| bad_request(format!("{} has never had a link", selector[0])))?;
    match ends.iter().find(|end| monitor.names().host(end.guid) != monitor.names().host(first.guid)) {
        Some(other) => Err(bad_request(format!("{:?} is both {first} and {other}; name one", selector[0]))),
        None => Ok(first.id()),
    }
}

fn explain(monitor: &Monitor, (at, fault): (PortId, Fault), to: &End, lid: Lid) -> RouteFault {
    let at = monitor.names().end(at);
    let (kind, summary) = match fault {
        Fault::Loop => ("loop", format!("The route is a loop: it comes back to {at}")),
        Fault::NoRoute => ("dead_end", format!("The route ends at {at}, which has no entry for LID {lid}")),
        Fault::NoLink => ("dead_end", format!("The route ends at {at}, which has no link")),
        Fault::WrongPort => ("dead_end", format!("The route ends at {at}, and not at {to}")),
        Fault::UnreadNode(error) => ("unread", format!("The table of {at} cannot be read: {error}")),
    };
    RouteFault { kind: kind.to_owned(), at, summary }
}

fn ask_switches(
    shared: &Shared,
    from: PortId,
    (to, typed_lid): (PortId, Option<Lid>),
) -> Result<(Lid, Trace, Result<PathRecord, String>), Failure> {
    let inventory = shared.inventory();
    let (map, lid_of) = (Map::of(inventory.subnet()), |lid_port| {
        inventory.subnet().port(lid_port).map(|port| port.lid).unwrap_or_default()
    });
    let lid = typed_lid.unwrap_or(lid_of(to));
    let (trace, path) =
        shared.ask_fabric(|answer| OnDemandQuery::Route { map, from: (from, lid_of(from)), to: (to, lid), answer })?;
    let path = path.map_err(|error| format!("the SA gave no path: {error}"));
    Ok((
        lid,
        trace,
        path.and_then(|path| path.ok_or_else(|| "the SA knows no path, as when no partition is shared".to_owned())),
    ))
}

/// The LID is the one that the port had then.
fn follow_stored(
    shared: &Shared,
    tables: &Tables,
    from: PortId,
    (to, typed_lid): (PortId, Option<Lid>),
) -> Result<(Lid, Trace, Result<PathRecord, String>), Failure> {
    let of_host =
        || tables.values().flat_map(|table| &table.links.to_hosts).find(|host| host.1 == to).map(|host| host.2);
    let lid = typed_lid.or(tables.get(&to.guid).map(|switch| switch.links.lid)).or_else(of_host);
    let lid = lid.ok_or_else(|| {
        bad_request(format!("{} had no active link at that time", shared.inventory().names().end(to)))
    })?;
    let trace = shared.ask_fabric(|answer| OnDemandQuery::StoredRoute {
        map: Map::of_stored(tables),
        from,
        to: (to, lid),
        answer,
    })?;
    Ok((lid, trace, Err("the SA knows only the present".to_owned())))
}

fn adaptive_trunks(tables: &Tables, from: PortId, lid: Lid) -> Vec<[PortId; 2]> {
    let routes = Routes::new(tables, true);
    routes.destinations().iter().find(|to| to.lid == lid).map(|&to| routes.trunks_between(from, to)).unwrap_or_default()
}

pub fn route(shared: &Shared, parameters: &Parameters) -> Result<Route, Failure> {
    let (source, destination, at) =
        (parameters.selectors("from")?, parameters.selectors("to")?, parameters.time("at")?);
    let monitor = shared.monitor();
    // With LMC, each of a port's LIDs has its own route.
    let (from, to) =
        (one_lid_port(&monitor, &source)?, (one_lid_port(&monitor, &destination)?, lid_in(&destination[0])));
    let stored = at.map(|time| past_routes::at(shared, &monitor, parameters, time)).transpose()?;
    let is_adaptive = monitor.policy().adaptive_routing;
    drop(monitor);
    let (lid, Trace { hops, fault }, path) = match &stored {
        Some((_, tables)) => follow_stored(shared, tables, from, to)?,
        None => ask_switches(shared, from, to)?,
    };
    let mut other_hops = match &stored {
        _ if !is_adaptive => Vec::new(),
        Some((_, tables)) => adaptive_trunks(tables, from, lid),
        None => adaptive_trunks(&routes::latest(shared)?.tables, from, lid),
    };
    other_hops.retain(|ends| !hops.contains(ends));

    let (monitor, now) = (shared.monitor(), shared.clock.now());
    let problems = match at {
        Some(time) => problems::open_at(shared, &monitor, time)?,
        None => monitor.problems().ranked().into_iter().cloned().collect(),
    };
    let hop = |ends: [PortId; 2]| {
        let is_here = |end: &End| ends.contains(&end.id()) || (end.port == 0 && end.guid == ends[0].guid);
        Hop {
            from: monitor.names().end(ends[0]),
            to: monitor.names().end(ends[1]),
            link: links::at(&monitor, ends[0], now).filter(|_| at.is_none()),
            problems: problems
                .iter()
                .filter(|problem| problem.ends.iter().any(is_here))
                .map(|problem| parameters.known_kinds.show_problem(problem.clone()))
                .collect(),
        }
    };
    let to = monitor.names().end(to.0);
    Ok(Route {
        from: monitor.names().end(from),
        hops: hops.into_iter().map(hop).collect(),
        other_hops: other_hops.into_iter().map(hop).collect(),
        fault: fault.map(|fault| explain(&monitor, fault, &to, lid)),
        path_error: path.as_ref().err().cloned(),
        path: path.ok().map(|path| Path {
            sl: path.service_level(),
            mtu: path.mtu_bytes(),
            gigabits_per_second: path.gigabits_per_second(),
            pkey: format!("{:#06x}", path.pkey.get()),
        }),
        note: note_on_adaptive_routing(&monitor),
        tables_read: stored.map(|(read, _)| read),
        to,
        lid,
    })
}
