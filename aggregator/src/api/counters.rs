//! Ports and their totals as the API gives them.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::net::IpAddr;

use ibscope_common::counter::{Counter, Values};
use ibscope_common::sysfs::{Pcie, PcieLink};
use ibscope_common::wire::Access;
use ibscope_common::{Lid, PortId};
use ibscope_core::counters::PortTotals;
use ibscope_core::model::{End, LastReset, Now};
use ibscope_core::monitor::Monitor;
use ibscope_core::topology::Selection;
use ibscope_store::{Archive, Grain, SampleQuery, StoreError, Window};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::usage::EndUsage;
use super::{Failure, Parameters};
use crate::daemon::Shared;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
#[schema(as = Reader)]
pub enum Source {
    Agent,
    Sweep,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct PortView {
    #[serde(flatten)]
    pub end: End,
    pub lid: Option<Lid>,
    pub source: Source,
    /// Of the last reading.
    pub time: Timestamp,
    pub totals: BTreeMap<Counter, u64>,
    pub saturated: Vec<Counter>,
    /// The totals that may have missed counts.
    pub lower_bounds: Vec<Counter>,
    /// When its hardware counters were last zeroed, if that was seen.
    pub last_reset: Option<LastReset>,
    /// What the stored samples add up to, when a time was asked for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub increase: Option<BTreeMap<Counter, u64>>,
    /// The increases that may be short.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub increase_lower_bounds: Option<Vec<Counter>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub agent: Option<AgentView>,
}

/// What the port's agent last said of it.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct AgentView {
    pub name: String,
    pub connected: bool,
    pub access: Option<Access>,
    pub host_name: String,
    pub boot_id: Option<String>,
    pub version: String,
    pub device: String,
    pub firmware: Option<String>,
    pub model: Option<String>,
    pub board: Option<String>,
    pub pcie: Option<Pcie>,
    /// From the card's own link up to the root port.
    #[serde(default)]
    pub pcie_path: Vec<PcieLink>,
    #[schema(value_type = Vec<String>)]
    pub addresses: Vec<IpAddr>,
    pub retransmissions: BTreeMap<String, u64>,
}

pub fn counters(shared: &Shared, parameters: &Parameters) -> Result<Vec<PortView>, Failure> {
    let monitor = shared.monitor();
    let mut ports = of(&monitor, &parameters.selection(&monitor)?, shared.clock.now());
    let window = parameters.observed_window(shared, &monitor)?;
    drop(monitor);
    if let Some(window) = window {
        add_increases(&mut ports, &shared.archive, window)?;
    }
    Ok(ports)
}

pub fn of(monitor: &Monitor, selection: &Selection, now: Now) -> Vec<PortView> {
    let selected = monitor.ledger().all_totals().filter(|&(port, _)| selection.contains(port));
    let mut views: Vec<PortView> = selected.map(|(port, port_totals)| view(monitor, port, port_totals, now)).collect();
    views.sort_by(|one, other| one.end.order(&other.end));
    views
}

fn in_named_units(values: &Values) -> BTreeMap<Counter, u64> {
    values.iter().map(|(counter, count)| (counter, counter.in_named_units(count))).collect()
}

pub(super) fn view(monitor: &Monitor, port: PortId, port_totals: &PortTotals, now: Now) -> PortView {
    let (totals, access) = (in_named_units(&port_totals.totals()), port_totals.reader().access());
    let overflowed = totals.iter().filter(|(_, total)| **total == u64::MAX).map(|(&counter, _)| counter).collect();
    PortView {
        end: monitor.names().end(port),
        lid: monitor.subnet().node(port.guid).and_then(|node| node.lid_of(port.port)),
        source: if access.is_some() { Source::Agent } else { Source::Sweep },
        time: now.wall_at(port_totals.read_at()),
        totals,
        saturated: port_totals.saturated().iter().collect(),
        lower_bounds: (port_totals.lower_bounds() | overflowed).iter().collect(),
        last_reset: monitor.port_control().last_reset(port),
        increase: None,
        increase_lower_bounds: None,
        agent: agent_view(monitor, port, access),
    }
}

fn agent_view(monitor: &Monitor, port: PortId, access: Option<Access>) -> Option<AgentView> {
    let (name, agent) = monitor.agents().owner(port.guid)?;
    let facts = agent.inventory.iter().find(|reported| reported.id == port)?.clone();
    Some(AgentView {
        name: name.to_owned(),
        connected: monitor.connections().is_connected(name),
        access,
        host_name: agent.host_name.clone(),
        boot_id: agent.boot.map(|boot| format!("{:032x}", boot.0)),
        version: agent.software.clone(),
        pcie_path: monitor.connections().pcie().path(name, &facts).into_owned(),
        device: facts.device,
        firmware: facts.firmware,
        model: facts.model,
        board: facts.board,
        pcie: facts.pcie,
        addresses: facts.addresses,
        retransmissions: facts.retransmissions.into_iter().collect(),
    })
}

fn add_increases(views: &mut [PortView], archive: &Archive, window: Window) -> Result<(), StoreError> {
    let ports: BTreeSet<PortId> = views.iter().map(|view| view.end.id()).collect();
    let mut sums = archive.with_quarantine(|| {
        let mut sums: HashMap<PortId, EndUsage> = HashMap::new();
        let query = SampleQuery { ports: &ports, window, grain: Grain::Day, only_errors: false };
        archive.each_sample(query, |sample| sums.entry(sample.port).or_default().count(sample))?;
        Ok(sums)
    })?;
    for view in views {
        let usage = sums.remove(&view.end.id()).unwrap_or_default();
        view.increase = Some(in_named_units(&usage.counts.unwrap_or_default()));
        view.increase_lower_bounds = Some(usage.inexact.iter().collect());
    }
    Ok(())
}
