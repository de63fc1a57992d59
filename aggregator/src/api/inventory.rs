//! The switches and adapters: what each is, its firmware and its health.

use std::collections::{BTreeMap, HashMap};

use ibscope_common::mad::vendor::{MELLANOX, chip_name};
use ibscope_common::physical::{Health, Identity, Level};
use ibscope_common::topology::NodeKind;
use ibscope_common::wire::HostPort;
use ibscope_common::{Guid, PortId};
use ibscope_core::model::{End, Location, Now, natural_order};
use ibscope_core::monitor::Monitor;
use ibscope_core::topology::Selection;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::parameters::{Failure, Parameters};
use super::physical::why_device_is_unread;
use crate::daemon::Shared;

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct DeviceView {
    pub guid: Guid,
    pub name: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub short_name: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub location: Option<Box<Location>>,
    pub kind: NodeKind,
    /// As its device id tells.
    pub chip: Option<String>,
    /// A switch's part number, or an adapter's type.
    pub model: Option<String>,
    pub product: Option<String>,
    pub revision: Option<String>,
    pub serial: Option<String>,
    pub psid: Option<String>,
    pub firmware: Option<String>,
    /// What most devices of its model have, if that is another.
    pub usual_firmware: Option<String>,
    /// When its registers were last read. If that is too long ago, it has none of the four below.
    pub time: Option<Timestamp>,
    pub uptime_seconds: Option<u32>,
    pub temperatures: Vec<SensorView>,
    pub fans: Vec<FanView>,
    pub supplies: Vec<SupplyView>,
    /// Why they have not been read lately.
    pub unread: Option<String>,
    pub unserved_registers: Vec<String>,
}

impl DeviceView {
    pub fn title(&self) -> &str {
        self.short_name.as_ref().unwrap_or(&self.name)
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct SensorView {
    pub name: String,
    pub temperature_celsius: f64,
    pub warning_celsius: Option<f64>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct FanView {
    pub tachometer: u8,
    pub rpm: Option<u16>,
    pub failed: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct SupplyView {
    /// From 1.
    pub number: u8,
    pub present: bool,
    pub has_power: bool,
    pub watts: Option<u32>,
    pub part: Option<String>,
    pub serial: Option<String>,
}

fn reported_by_agent(monitor: &Monitor, adapter: Guid) -> Option<&HostPort> {
    monitor.agents().owner(adapter)?.1.inventory.iter().find(|port| port.id.guid == adapter)
}

fn identity(monitor: &Monitor, node: Guid) -> Option<&Identity> {
    Some(&monitor.physical().device(node)?.identity.as_ref()?.0)
}

/// Devices that take the same firmware: their id, and their board or else their type.
type Like<'a> = (u16, Option<&'a str>);

fn firmware_of(monitor: &Monitor, node: Guid) -> Option<(Like<'_>, String)> {
    let (agent, identity) = (reported_by_agent(monitor, node), identity(monitor, node));
    let firmware = agent.and_then(|port| port.firmware.clone()).or_else(|| Some(identity?.firmware?.to_string()))?;
    let board = agent
        .and_then(|port| port.board.as_deref())
        .or_else(|| identity?.psid.as_deref())
        .or_else(|| agent?.model.as_deref());
    Some(((monitor.subnet().node(node)?.device_id, board), firmware))
}

/// The firmware that most devices of each kind have, in the whole fabric.
pub struct UsualFirmware<'a>(HashMap<Like<'a>, String>);

impl<'a> UsualFirmware<'a> {
    pub fn of(monitor: &'a Monitor) -> Self {
        let mut counts: HashMap<Like, BTreeMap<String, usize>> = HashMap::new();
        for (like, firmware) in monitor
            .subnet()
            .nodes()
            .keys()
            .filter(|&&node| is_listed(monitor, node))
            .filter_map(|&node| firmware_of(monitor, node))
        {
            *counts.entry(like).or_default().entry(firmware).or_default() += 1;
        }
        let usual = |(like, versions): (_, BTreeMap<String, usize>)| {
            Some((like, versions.into_iter().max_by_key(|&(_, count)| count)?.0))
        };
        Self(counts.into_iter().filter_map(usual).collect())
    }
}

fn is_listed(monitor: &Monitor, node: Guid) -> bool {
    monitor.subnet().kind(node) != Some(NodeKind::Aggregation) && monitor.subnet().cabled_ports(node).next().is_some()
}

pub fn device(monitor: &Monitor, guid: Guid, usual: Option<&UsualFirmware>, now: Now) -> Option<DeviceView> {
    let (node, physical, whole) = (monitor.subnet().node(guid)?, monitor.physical(), PortId::new(guid, 0));
    let (agent, device) = (reported_by_agent(monitor, guid), physical.device(guid));
    let read = device.and_then(|device| device.identity.as_ref());
    let is_fresh = |read_at| now.monotonic.since(read_at) <= physical.freshness();
    let fresh = read.filter(|&&(_, read_at)| is_fresh(read_at));
    let health = device.and_then(|device| device.health.as_ref()).filter(|&&(_, read_at)| is_fresh(read_at));
    let Health { sensors, fans, supplies } = health.map(|(health, _)| (**health).clone()).unwrap_or_default();
    let product = read.and_then(|(identity, _)| identity.product.as_deref()).cloned().unwrap_or_default();
    let chip = chip_name(node.device_id).filter(|_| node.vendor_id == MELLANOX).map(str::to_owned);
    let firmware = firmware_of(monitor, guid);
    let End { name, short_name, location, .. } = monitor.names().end(whole);
    Some(DeviceView {
        guid,
        name,
        short_name,
        location,
        kind: node.kind,
        model: product.part.or(agent.and_then(|port| port.model.clone())).or(read.and(chip.clone())),
        chip,
        product: product.name,
        revision: product.revision,
        serial: product.serial,
        psid: read.and_then(|(identity, _)| identity.psid.clone()).or(agent.and_then(|port| port.board.clone())),
        usual_firmware: firmware
            .as_ref()
            .and_then(|(like, own)| usual?.0.get(like).filter(|&usual| usual != own).cloned()),
        firmware: firmware.map(|(_, firmware)| firmware),
        time: read.map(|&(_, read_at)| now.wall_at(read_at)),
        uptime_seconds: fresh.and_then(|(identity, read_at)| {
            Some(identity.uptime_seconds?.saturating_add(now.monotonic.since(*read_at).as_secs() as u32))
        }),
        temperatures: sensors
            .iter()
            .map(|sensor| SensorView {
                name: sensor.title(),
                temperature_celsius: sensor.temperature.get(),
                warning_celsius: sensor.warning.map(Level::get),
            })
            .collect(),
        fans: fans
            .iter()
            .map(|fan| FanView { tachometer: fan.index, rpm: fan.rpm, failed: fan.has_failed() })
            .collect(),
        supplies: supplies
            .into_iter()
            .map(|supply| SupplyView {
                number: supply.index + 1,
                present: supply.is_present,
                has_power: supply.is_present && supply.has_power,
                watts: supply.watts,
                part: supply.part,
                serial: supply.serial,
            })
            .collect(),
        unread: fresh.is_none().then(|| why_device_is_unread(monitor, whole)),
        unserved_registers: device.map(|device| device.unserved.clone()).unwrap_or_default(),
    })
}

/// Switches first.
pub fn of(monitor: &Monitor, is_wanted: impl Fn(Guid) -> bool, now: Now) -> Vec<DeviceView> {
    let usual = UsualFirmware::of(monitor);
    let nodes = monitor.subnet().nodes().keys().copied().filter(|&node| is_wanted(node) && is_listed(monitor, node));
    let mut views: Vec<DeviceView> = nodes.filter_map(|node| device(monitor, node, Some(&usual), now)).collect();
    views.sort_by(|one, other| one.kind.cmp(&other.kind).then_with(|| natural_order(one.title(), other.title())));
    views
}

pub fn selected(monitor: &Monitor, selection: &Selection, now: Now) -> Vec<DeviceView> {
    of(monitor, |node| selection.contains(PortId::new(node, 0)), now)
}

pub fn inventory(shared: &Shared, parameters: &Parameters) -> Result<Vec<DeviceView>, Failure> {
    let monitor = shared.monitor();
    Ok(selected(&monitor, &parameters.selection(&monitor)?, shared.clock.now()))
}
