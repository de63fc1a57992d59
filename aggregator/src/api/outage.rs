//! The hosts that depend on whole switches, for planning maintenance.

use std::collections::BTreeSet;

use ibscope_common::{Guid, PortId};
use ibscope_core::model::End;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::hosts::Hosts;
use super::parameters::{Failure, Parameters, bad_request};
use crate::daemon::Shared;

/// By the links that are up now.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Outage {
    pub switches: Vec<End>,
    /// The hosts that would have no way left to the larger part of the fabric.
    pub cut_off: Hosts,
    /// Those that would lose some of their ports, and keep others.
    pub lose_ports: Hosts,
    /// Those that would keep all their ports, and lose some of their shortest paths.
    pub lose_paths: Hosts,
    /// Into how many parts the other switches with hosts would fall. It is 1 if they stay connected.
    pub parts: usize,
    pub cuts_off_aggregator: bool,
    pub cuts_off_manager: bool,
}

pub fn outage(shared: &Shared, parameters: &Parameters) -> Result<Outage, Failure> {
    let monitor = shared.monitor();
    let (subnet, names, selection) = (monitor.subnet(), monitor.names(), parameters.selection(&monitor)?);
    let mut switches: Vec<End> = Vec::new();
    for (guid, number) in selection.named() {
        let end = names.end(PortId::new(guid, number.unwrap_or(0)));
        if end.port != 0 || !subnet.is_switch(guid) {
            return Err(bad_request(format!("{end} is not a whole switch")));
        }
        if !subnet.is_reachable(end.id()) {
            return Err(bad_request(format!("{end} cannot be reached already; see: ibscope problems")));
        }
        switches.push(end);
    }
    switches.sort_by(End::order);
    let gone: BTreeSet<Guid> = switches.iter().map(|end| end.guid).collect();
    let outage = subnet.without_switches(&gone);
    let apart: BTreeSet<PortId> = outage.apart.into_iter().collect();
    let ports_of_host = |port: &PortId| {
        let ports = names.adapters_of_host(port.guid).into_iter().flat_map(|adapter| subnet.cabled_ports(adapter));
        ports.map(|(own, _)| own).filter(|&own| subnet.is_reachable(own))
    };
    let (cut_off, lose_ports): (Vec<PortId>, Vec<PortId>) =
        apart.iter().partition(|port| ports_of_host(port).all(|own| apart.contains(&own)));
    let lose_paths = outage.rerouted.into_iter().filter(|port| !ports_of_host(port).any(|own| apart.contains(&own)));
    let is_lost = |port: &PortId| apart.contains(port) || gone.contains(&port.guid);
    Ok(Outage {
        switches,
        cut_off: Hosts::of(&monitor, cut_off),
        lose_ports: Hosts::of(&monitor, lose_ports),
        lose_paths: Hosts::of(&monitor, lose_paths),
        parts: outage.parts,
        cuts_off_aggregator: subnet.info().origin.as_ref().is_some_and(is_lost),
        cuts_off_manager: monitor.masters().unwrap_or_default().iter().any(is_lost),
    })
}
