use std::collections::BTreeMap;
use std::fmt::Display;

use ibscope_common::counter::Counter;
use ibscope_common::topology::NodeKind;
use ibscope_core::model::{counted, some_of, time, word};

use super::{cables, counters, devices, links, or_empty};
use crate::api::counters::AgentView;
use crate::api::links::LinkView;
use crate::api::show::{CabledPort, NodeView, PortDetail};

/// With more, a node gets a line for each link.
const PORTS_IN_FULL: usize = 2;

pub fn node_facts(node: &NodeView) -> Vec<(&'static str, String)> {
    let mut facts = vec![
        ("GUID", format!("{}, system {}", node.guid, node.system_guid)),
        ("Description", node.description.clone()),
        ("Device", format!("vendor {:#x}, id {:#x}", node.vendor_id, node.device_id)),
    ];
    facts.extend(node.location.as_ref().and_then(|location| location.place()).map(|place| ("Location", place)));
    facts.extend((!node.replaces.is_empty()).then(|| ("Replaces", some_of(&node.replaces))));
    facts.extend(node.lid.filter(|_| node.kind == NodeKind::Switch).map(|lid| ("LID", lid.to_string())));
    let agent = node.ports.iter().find_map(|port| port.own.counters.as_ref()?.agent.as_ref());
    facts.extend(node.device.iter().flat_map(devices::facts));
    facts.extend(agent.map(describe_agent).into_iter().flatten());
    if agent.is_none() && node.kind == NodeKind::Adapter {
        let has_firmware = node.device.as_ref().is_some_and(|device| device.firmware.is_some());
        facts.push((
            "Agent",
            format!(
                "none, so its {} not known",
                if has_firmware { "PCIe link is" } else { "firmware and PCIe link are" }
            ),
        ));
    }
    facts
}

/// Those that have a value, a line each.
pub fn list(facts: impl IntoIterator<Item = (&'static str, String)>) -> String {
    facts
        .into_iter()
        .filter(|(_, value)| !value.is_empty())
        .map(|(label, value)| format!("  {label:<13}{value}\n"))
        .collect()
}

pub fn describe(node: &NodeView) -> String {
    let kind = [word(node.kind), counted(node.port_count, "port")]
        .into_iter()
        .chain((!node.reachable).then(|| "not reachable".to_owned()));
    let facts = node_facts(node);
    let mut text = format!("{}: {}\n", node.title(), kind.collect::<Vec<_>>().join(", "));
    text += &list(facts);
    if node.ports.len() > PORTS_IN_FULL {
        let cabled: Vec<&LinkView> = node.ports.iter().filter_map(|port| port.link.as_ref()).collect();
        return format!("{text}\n{}\n", links::table(&cabled, true));
    }
    text.extend(node.ports.iter().map(|port| format!("\n{}", describe_port(port))));
    text + "\n"
}

fn describe_agent(agent: &AgentView) -> Vec<(&'static str, String)> {
    let state = if agent.connected { "connected" } else { "not connected" };

    let pcie = agent.pcie.map(|pcie| {
        format!(
            "{} GT/s x{}, of {} GT/s x{}",
            pcie.gigatransfers_per_second, pcie.lanes, pcie.max_gigatransfers_per_second, pcie.max_lanes
        )
    });
    let above = agent
        .pcie_path
        .iter()
        .skip(1)
        .map(|link| format!("{} at {}, of {}", link.address, link.trained, link.possible));
    vec![
        ("Agent", format!("{} on {}, version {}, {state}", agent.name, agent.host_name, agent.version)),
        ("PCIe", or_empty(pcie)),
        ("PCIe above", above.collect::<Vec<_>>().join("; ")),
    ]
}

pub fn describe_port(port: &CabledPort) -> String {
    let heading = match &port.link {
        Some(link) => {
            let possible = link.possible.filter(|best| Some((best.width, best.speed)) != link.width.zip(link.speed));
            let (rate, could) = (
                links::rate(link.width, link.speed),
                or_empty(possible.map(|best| format!(" (both ends can do {best})"))),
            );
            format!(
                "{} is cabled to {}: {} since {}, {rate}{could}\n",
                link.ends[0],
                link.ends[1],
                links::state(link),
                time::show(link.since)
            )
        }
        None => format!("{} has no known link\n", port.own.end),
    };
    heading + &table_of_ends(port, port_rows(port))
}

pub fn table_of_ends(port: &CabledPort, rows: Vec<Vec<String>>) -> String {
    let ends = [Some(&port.own), port.peer.as_ref()].into_iter().flatten();
    let headings: Vec<String> = [String::new()].into_iter().chain(ends.map(|end| format!(">{}", end.end))).collect();
    super::table(&headings, rows)
}

/// A row for each label that some end has a value for. All ends have the same labels.
pub fn side_by_side<L: Display>(ends: Vec<Vec<(L, Option<String>)>>) -> Vec<Vec<String>> {
    let labels = ends
        .first()
        .into_iter()
        .flatten()
        .enumerate()
        .filter(|&(place, _)| ends.iter().any(|facts| facts[place].1.is_some()));
    let row = |(place, (label, _)): (usize, &(L, _))| {
        [format!("  {label}")]
            .into_iter()
            .chain(ends.iter().map(|facts| facts[place].1.clone().unwrap_or("-".to_owned())))
            .collect()
    };
    labels.map(row).collect()
}

/// Each is a label, and a cell for each end.
pub fn port_rows(port: &CabledPort) -> Vec<Vec<String>> {
    let ends: Vec<&PortDetail> = [Some(&port.own), port.peer.as_ref()].into_iter().flatten().collect();
    let mut rows: Vec<Vec<String>> = Vec::new();
    let mut row = |label: &str, cell: &dyn Fn(usize, &PortDetail) -> Option<String>| {
        let cells: Vec<Option<String>> =
            ends.iter().enumerate().map(|(place, end)| cell(place, end).filter(|text| !text.is_empty())).collect();
        if cells.iter().any(Option::is_some) {
            rows.push(
                [format!("  {label}")]
                    .into_iter()
                    .chain(cells.into_iter().map(|cell| cell.unwrap_or("-".to_owned())))
                    .collect(),
            );
        }
    };
    let joined = |items: Vec<String>| items.join(" ");
    row("state", &|_, end| end.state.map(|state| state.to_string()));
    row("cable", &|_, end| end.end.location.as_ref()?.cable.clone());
    row("location", &|_, end| end.end.location.as_ref()?.place());
    row("disabled by", &|_, end| {
        end.disabled.as_ref().map(|hold| format!("{} at {}", hold.user, time::show(hold.since)))
    });
    row("port GUID", &|_, end| end.port_guid.map(|guid| guid.to_string()));
    row("LID", &|_, end| {
        Some(format!("{}{}", end.lid?, or_empty(end.lmc.filter(|&lmc| lmc > 0).map(|lmc| format!(", LMC {lmc}")))))
    });
    row("IPoIB", &|_, end| Some(joined(end.addresses.iter().map(ToString::to_string).collect())));
    row("partitions", &|_, end| end.facts.partitions.clone().map(joined));
    row("sends", &|place, _| {
        port.link.as_ref().map(|link| links::traffic(link.bytes_per_second[place], link.utilisation[place]))
    });
    row("read", &|_, end| {
        end.counters.as_ref().map(|read| format!("{} by {}", counters::age(read), word(read.source)))
    });
    row("last reset", &|_, end| {
        let reset = end.counters.as_ref()?.last_reset;
        Some(reset.map_or("none seen".to_owned(), |reset| {
            format!("{} by {}", time::show(reset.time), if reset.by_ibscope { "ibscope" } else { "something else" })
        }))
    });
    for counter in Counter::all() {
        row(counter.name(), &|_, end| {
            end.counters
                .as_ref()
                .filter(|read| read.totals.contains_key(&counter))
                .map(|read| counters::exact(read, counter))
        });
    }
    row("error details", &|_, end| end.facts.error_details.as_ref().map(causes));
    row("discard details", &|_, end| end.facts.discard_details.as_ref().map(causes));
    row("corrected FEC blocks", &|_, end| end.corrected_fec_blocks.map(|count| count.to_string()));
    row("uncorrectable FEC blocks", &|_, end| end.uncorrectable_fec_blocks.map(|count| count.to_string()));
    row("retransmissions", &|_, end| {
        Some(&end.counters.as_ref()?.agent.as_ref()?.retransmissions).filter(|all| !all.is_empty()).map(causes)
    });
    row("module not read", &|_, end| end.module_unread.clone());
    rows.extend(side_by_side(
        ends.iter()
            .map(|end| [cables::module_facts(end.module.as_ref()), cables::signal_facts(end.signal.as_ref())].concat())
            .collect(),
    ));
    rows
}

fn causes<N: Copy + Into<u64>>(counts: &BTreeMap<String, N>) -> String {
    let counted = counts.iter().map(|(name, &count)| (name, count.into())).filter(|&(_, count): &(_, u64)| count > 0);
    counted
        .map(|(name, count)| format!("{name} {count}"))
        .reduce(|one, other| format!("{one}, {other}"))
        .unwrap_or("none".to_owned())
}
