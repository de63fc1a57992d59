//! A switch's tables, as it has them at this moment.

use std::collections::{BTreeMap, BTreeSet};

use ibscope_common::{Guid, Lid};
use ibscope_core::model::End;
use ibscope_fabric::query::{ForwardingTables, OnDemandQuery};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::parameters::{Failure, Parameters, bad_request};
use super::route::unreadable;
use crate::daemon::Shared;

const MAX_SWITCH_TABLES: usize = 64;

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Forwarding {
    pub switch: End,
    pub unicast: Vec<UnicastRoute>,
    pub multicast: Vec<MulticastRoute>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct UnicastRoute {
    pub lid: Lid,
    pub port: u8,
    pub destination: Option<End>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct MulticastRoute {
    pub lid: Lid,
    pub ports: Vec<u8>,
}

pub fn forwarding(shared: &Shared, parameters: &Parameters) -> Result<Vec<Forwarding>, Failure> {
    let monitor = shared.monitor();
    let selection = parameters.selection(&monitor)?;
    let switches: BTreeSet<Guid> =
        selection.named().map(|(guid, _)| guid).filter(|&guid| monitor.subnet().is_switch(guid)).collect();
    if !(1..=MAX_SWITCH_TABLES).contains(&switches.len()) {
        return Err(bad_request(format!(
            "that selects {} switches; name from 1 to {MAX_SWITCH_TABLES}",
            switches.len()
        )));
    }
    let mut ends: Vec<End> = switches.into_iter().map(|guid| monitor.names().node(guid)).collect();
    ends.sort_by(End::order);
    drop(monitor);
    ends.into_iter().map(|switch| tables_of(shared, switch)).collect::<Result<Vec<_>, _>>()
}

fn tables_of(shared: &Shared, switch: End) -> Result<Forwarding, Failure> {
    let address = shared
        .monitor()
        .subnet()
        .address(switch.id())
        .ok_or_else(|| bad_request(format!("{switch} cannot be reached")))?;
    let tables = shared.ask_fabric(|answer| OnDemandQuery::Tables { switch: address, answer })?;
    let ForwardingTables { unicast, multicast } = tables.map_err(|error| unreadable(&switch, &error))?;
    let (monitor, mut groups) = (shared.monitor(), BTreeMap::<Lid, Vec<u8>>::new());
    for (lid, port) in multicast {
        groups.entry(lid).or_default().push(port);
    }
    let entries = unicast.into_iter().flat_map(|(number, block)| block.entries(number));
    let route = |(lid, port)| UnicastRoute {
        lid,
        port,
        destination: monitor.subnet().lid_port_of(lid).map(|lid_port| monitor.names().end(lid_port)),
    };
    Ok(Forwarding {
        switch,
        unicast: entries.map(route).collect(),
        multicast: groups.into_iter().map(|(lid, ports)| MulticastRoute { lid, ports }).collect(),
    })
}
