//! `ibscope-agent --once`: this node's ports as they are now.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::net::IpAddr;

use ibscope_common::counter::Counter;
use ibscope_common::sysfs::Pcie;
use ibscope_common::topology::PortState;
use ibscope_common::wire::Access;
use ibscope_common::{Guid, Lid, Speed, Width};
use serde::Serialize;

use crate::Opener;
use crate::ports::{self, Ports};
use crate::settings::Settings;

#[derive(Serialize)]
pub struct PortView {
    device: String,
    port: u8,
    link_layer: String,
    guid: Option<Guid>,
    state: Option<PortState>,
    lid: Option<Lid>,
    width: Option<Width>,
    speed: Option<Speed>,
    firmware: Option<String>,
    model: Option<String>,
    pcie: Option<Pcie>,
    addresses: Vec<IpAddr>,
    access: Access,
    totals: BTreeMap<Counter, u64>,
    saturated: Vec<Counter>,
    retransmissions: BTreeMap<String, u64>,
}

pub fn read(settings: &Settings, open: Opener) -> Vec<PortView> {
    let mut ports = Ports::new(settings, open);
    ports.refresh();
    let addresses = ports.addresses();
    let views = ports.read(|_| true).into_iter().map(|(port, access, snapshot)| {
        let (facts, reading) = (ports::describe(port, &addresses), snapshot.reading);
        let total = |counter: Counter| Some((counter, counter.in_named_units(reading.best(counter)?)));
        // A port without a link keeps showing the LID and rate that it last had.
        let linked = facts.state.is_none_or(PortState::has_link);
        let rate = facts.rate.filter(|_| linked);
        PortView {
            device: facts.device,
            port: facts.id.port,
            link_layer: port.link_layer.clone(),
            guid: port.node_guid,
            state: facts.state,
            lid: facts.lid.filter(|lid| linked && lid.is_unicast()),
            width: rate.map(|rate| rate.width),
            speed: rate.map(|rate| rate.speed),
            firmware: facts.firmware,
            model: facts.model,
            pcie: facts.pcie,
            addresses: facts.addresses,
            access,
            totals: Counter::all().filter_map(total).collect(),
            saturated: Counter::all().filter(|&counter| reading.is_saturated(counter)).collect(),
            retransmissions: facts.retransmissions.into_iter().collect(),
        }
    });
    views.collect()
}

/// The ports as text for people.
pub fn describe(ports: &[PortView]) -> String {
    if ports.is_empty() {
        return "No ports were found.\n".to_owned();
    }
    ports.iter().map(describe_port).collect::<Vec<_>>().join("\n")
}

fn describe_port(port: &PortView) -> String {
    let facts = [
        Some(port.link_layer.clone()),
        port.state.map(|state| state.to_string()),
        port.width.zip(port.speed).map(|(width, speed)| format!("{width} {speed}")),
        port.lid.map(|lid| format!("LID {lid}")),
        port.guid.map(|guid| guid.to_string()),
        port.firmware.as_ref().map(|version| format!("firmware {version}")),
        port.pcie.map(|pcie| format!("PCIe x{} at {} GT/s", pcie.lanes, pcie.gigatransfers_per_second)),
    ];
    let facts: Vec<String> = facts.into_iter().flatten().chain(port.addresses.iter().map(IpAddr::to_string)).collect();
    let mut text = format!("{} port {}: {}\n", port.device, port.port, facts.join(", "));
    if port.totals.is_empty() {
        text.push_str("  no counters can be read\n");
    }
    let totals = port.totals.iter().map(|(counter, total)| (counter.name(), total, port.saturated.contains(counter)));
    let retransmissions = port.retransmissions.iter().map(|(name, count)| (name.as_str(), count, false));
    for (name, value, saturated) in totals.chain(retransmissions) {
        let _ = writeln!(text, "  {name:<32}{value:>20}{}", if saturated { "  saturated" } else { "" });
    }
    text
}
