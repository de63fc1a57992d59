//! All that a vendor's support asks for, about a few links or devices.

use std::collections::BTreeSet;

use ibscope_core::model::{Event, Problem, link_id};
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::inventory::{self, DeviceView};
use super::levels::{self, LevelsAt};
use super::parameters::{Failure, Parameters, bad_request};
use super::show::{self, CabledPort};
use super::{events, problems};
use crate::daemon::Shared;

const USUAL_SPAN: SignedDuration = SignedDuration::from_hours(7 * 24);
/// Of more, only those with a problem are given.
const FEW_LINKS: usize = 8;
const MAX_LINKS: usize = 64;
const MAX_DEVICES: usize = 64;
const MAX_EVENTS: usize = 200;

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Ticket {
    pub version: String,
    pub simulated: bool,
    pub since: Timestamp,
    pub until: Timestamp,
    /// Open ones first.
    pub problems: Vec<Problem>,
    pub links: Vec<TicketLink>,
    /// Those that were selected among many, and have had no problem.
    pub links_left_out: usize,
    pub devices: Vec<DeviceView>,
    /// The newest, oldest first.
    pub events: Vec<Event>,
    pub events_cut: bool,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct TicketLink {
    #[serde(flatten)]
    pub port: CabledPort,
    /// Of that port, and of its peer.
    pub levels: [Vec<LevelsAt>; 2],
}

pub fn ticket(shared: &Shared, parameters: &Parameters) -> Result<Ticket, Failure> {
    parameters.selectors("select")?;
    let (now, monitor) = (shared.clock.now(), shared.monitor());
    let usual = now.wall.checked_sub(USUAL_SPAN).ok().max(monitor.discovery().status().began).unwrap_or_default();
    let since = parameters.time("since")?.unwrap_or(usual);
    let parameters = parameters.clone().with("since", since).with("brief", true).with("limit", MAX_EVENTS + 1);
    let window = parameters.window()?.ok_or_else(|| bad_request("`since` is missing"))?;
    let (nodes, problems) = (show::show(shared, &parameters)?.nodes, problems::problems(shared, &parameters)?);

    let mut devices: BTreeSet<_> = nodes.iter().map(|node| node.guid).collect();
    let mut seen = BTreeSet::new();
    let is_new =
        |port: &CabledPort| seen.insert(link_id(port.own.end.id(), port.peer.as_ref().unwrap_or(&port.own).end.id()));
    let mut ports: Vec<CabledPort> = nodes
        .into_iter()
        .flat_map(|node| node.ports)
        .filter(|port| port.link.as_ref().is_none_or(|link| !link.internal))
        .filter(is_new)
        .collect();
    let (selected, troubled) =
        (ports.len(), problems.iter().flat_map(|problem| &problem.ends).map(|end| end.id()).collect::<BTreeSet<_>>());
    ports.retain(|port| selected <= FEW_LINKS || troubled.contains(&port.own.end.id()));
    if ports.len() > MAX_LINKS || devices.len() > MAX_DEVICES {
        return Err(bad_request(format!(
            "a ticket holds at most {MAX_LINKS} links and {MAX_DEVICES} devices; select fewer"
        )));
    }
    devices.extend(ports.iter().filter_map(|port| Some(port.peer.as_ref()?.end.guid)));

    let with_levels = |port: CabledPort| {
        let over = |end: Option<&show::PortDetail>| {
            end.map_or(Ok(Vec::new()), |end| {
                levels::over(&shared.archive, monitor.physical(), end.end.id(), window, now)
            })
        };
        Ok(TicketLink { levels: [over(Some(&port.own))?, over(port.peer.as_ref())?], port })
    };
    let links: Vec<TicketLink> = ports.into_iter().map(with_levels).collect::<Result<_, Failure>>()?;
    let mut events = events::events(shared, &parameters)?;
    let events_cut = events.drain(..events.len().saturating_sub(MAX_EVENTS)).count() > 0;
    Ok(Ticket {
        version: env!("CARGO_PKG_VERSION").to_owned(),
        simulated: shared.simulated,
        since,
        until: now.time(),
        problems,
        links_left_out: selected - links.len(),
        links,
        devices: inventory::of(&monitor, |node| devices.contains(&node), now),
        events,
        events_cut,
    })
}
