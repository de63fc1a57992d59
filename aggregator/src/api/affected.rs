//! The hosts that depend on a link.

use std::collections::BTreeSet;

use ibscope_common::PortId;
use ibscope_core::model::End;
use ibscope_core::monitor::Monitor;
use ibscope_core::topology::hostlist;
use ibscope_fabric::query::OnDemandQuery;
use ibscope_fabric::routing::{Crossing, Map};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::links;
use super::links::LinkView;
use super::parameters::{Failure, Parameters, bad_request};
use super::route::{ADAPTIVE_ROUTING, unreadable};
use crate::daemon::Shared;

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Affected {
    pub link: LinkView,
    pub directions: Vec<Direction>,
    /// The ports that would lose the rest of the fabric without it.
    pub cut_off: Hosts,
    /// Switches whose tables could not be read, so that sources may be missing.
    pub unread: Vec<End>,
    pub note: String,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Direction {
    pub from: End,
    pub to: End,
    pub sources: Hosts,
    pub destinations: Hosts,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Hosts {
    /// As a Slurm host list.
    pub list: String,
    pub count: usize,
    pub ports: Vec<End>,
}

impl Hosts {
    pub(super) fn of(monitor: &Monitor, ports: impl IntoIterator<Item = PortId>) -> Self {
        let of_hosts = ports.into_iter().filter(|port| !monitor.subnet().is_switch(port.guid));
        let mut ports: Vec<End> = of_hosts.map(|port| monitor.names().end(port)).collect();
        ports.sort_by(End::order);
        let names: BTreeSet<String> = ports.iter().map(|port| monitor.names().host(port.guid)).collect();
        Self { count: names.len(), list: hostlist::compress(names), ports }
    }
}

pub fn affected(shared: &Shared, parameters: &Parameters) -> Result<Affected, Failure> {
    let monitor = shared.monitor();
    let selection = parameters.selection(&monitor)?;
    let mut present = links::selected(&monitor, &selection);
    present.retain(|id| !monitor.subnet().links()[id].retired);
    let [id] = present[..] else {
        return Err(bad_request(format!(
            "that selects {} links; name one, as in leaf01/7, or whole switches",
            present.len()
        )));
    };
    let (ends, map) = (links::shown_ends(&monitor, id, &selection), Map::of(monitor.subnet()));
    let link = links::at(&monitor, ends[0], shared.clock.now()).ok_or_else(|| bad_request("that link is gone"))?;
    let cut = monitor.subnet().without_links_at(&ends);
    let exits = ends.into_iter().filter(|&end| monitor.subnet().is_reachable(end)).collect();
    drop(monitor);
    let mut crossings = shared.ask_fabric(|answer| OnDemandQuery::Crossings { map, exits, answer })?;
    let crossings = ends.map(|end| crossings.remove(&end).unwrap_or(Ok(Crossing::default())));
    let (monitor, mut unread, mut directions) = (shared.monitor(), BTreeSet::new(), Vec::new());
    for (end, crossing) in crossings.into_iter().enumerate() {
        let [from, to] = [end, 1 - end].map(|end| link.ends[end].clone());
        let crossing = crossing.map_err(|error| unreadable(&from, &error))?;
        unread.extend(crossing.unread);
        let [sources, destinations] = [crossing.sources, crossing.destinations].map(|ports| Hosts::of(&monitor, ports));
        directions.push(Direction { from, to, sources, destinations });
    }
    let unread = unread.into_iter().map(|switch| monitor.names().end(PortId::new(switch, 0))).collect();
    Ok(Affected {
        link,
        directions,
        cut_off: Hosts::of(&monitor, cut.apart),
        unread,
        note: ADAPTIVE_ROUTING.to_owned(),
    })
}
