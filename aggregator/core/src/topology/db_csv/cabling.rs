//! The nodes, ports and links of a dump.

use ibscope_common::mad::smp::PortInfo;
use ibscope_common::text::Mistake;
use ibscope_common::topology::{Node, NodeKind, Port, PortState, Topology};
use ibscope_common::{Ability, Guid, Lid, PortId, Rate, Speed, Width};

use super::Sections;
use super::sections::{Row, Section};

pub const SECTIONS: [&str; 4] = ["NODES", "PORTS", "LINKS", "EXTENDED_PORT_INFO"];

/// With the port that the dump was taken from.
pub fn read(sections: &Sections) -> Result<(Topology, PortId), Mistake> {
    let section = |name: &str| {
        sections.get(name).ok_or_else(|| Mistake {
            line: None,
            cause: format!("it has no {name} section: is this an ibdiagnet2.db_csv file?"),
        })
    };
    let (mut topology, mut origin) = (Topology::default(), None);
    for row in section("NODES")?.rows() {
        let row = row?;
        let (guid, node) = (row.node()?, node_of(&row)?);
        origin.get_or_insert(PortId::new(guid, node.lid_holder(row.number("LocalPortNum")?.unwrap_or(1))));
        if topology.nodes.insert(guid, node).is_some() {
            return Err(Mistake::at(row.line, format!("an earlier row has the GUID {guid} too")));
        }
    }
    for row in section("PORTS")?.rows() {
        let row = row?;
        let id = row.port()?;
        let node = topology.nodes.get_mut(&id.guid).filter(|node| id.port <= node.port_count);
        let node = node.ok_or_else(|| Mistake::at(row.line, "NODES has no node with this port"))?;
        node.ports.insert(id.port, port_of(&row, id, node.lid_holder(id.port) == id.port)?);
    }
    sections.get("EXTENDED_PORT_INFO").map(|section| mark_fdr10(&mut topology, section)).transpose()?;
    for row in section("LINKS")?.rows() {
        let row = row?;
        let end = |side: u8| {
            Ok(PortId::new(Guid(row.required(&format!("NodeGuid{side}"))?), row.required(&format!("PortNum{side}"))?))
        };
        let [one, other]: [PortId; 2] = [end(1)?, end(2)?];
        for (end, peer) in [(one, other), (other, one)] {
            let port = topology.port_mut(end).filter(|_| end.port > 0 && end != peer);
            let port = port.ok_or_else(|| Mistake::at(row.line, "PORTS has no row for an end of this link"))?;
            if port.peer.replace(peer).is_some_and(|earlier| earlier != peer) {
                return Err(Mistake::at(row.line, format!("{end} has two links")));
            }
        }
    }
    let origin = origin.filter(|_| topology.links().next().is_some());
    Ok((topology, origin.ok_or_else(|| Mistake { line: None, cause: "it has no links".to_owned() })?))
}

fn node_of(row: &Row) -> Result<Node, Mistake> {
    let kind = match row.required::<u8>("NodeType")? {
        2 => NodeKind::Switch,
        3 => NodeKind::Router,
        _ => NodeKind::Adapter,
    };
    let description = row.text("NodeDesc").unwrap_or_default().as_bytes();
    let mut node = Node::new(kind, &description[..description.len().min(64)], row.required::<u8>("NumPorts")?.min(254));
    node.system_guid = Guid(row.number("SystemImageGUID")?.unwrap_or(0));
    node.vendor_id = row.number("VendorID")?.unwrap_or(0);
    node.device_id = row.number("DeviceID")?.unwrap_or(0);
    node.recognise_aggregation();
    Ok(node)
}

fn widths(mask: u32) -> impl Iterator<Item = Width> {
    PortInfo::WIDTH_BITS.into_iter().filter(move |&(bit, _)| mask & u32::from(bit) != 0).map(|(_, width)| width)
}

/// Each later byte is the mask of later speeds.
fn speeds(mask: u32) -> impl Iterator<Item = Speed> {
    let [_, latest, extended, legacy] = mask.to_be_bytes();
    let of = |table: &'static [(u8, Speed)], mask: u8| {
        table.iter().filter(move |(bit, _)| mask & bit != 0).map(|&(_, speed)| speed)
    };
    of(&PortInfo::SPEED_BITS, legacy)
        .chain(of(&PortInfo::EXTENDED_SPEED_BITS, extended))
        .chain((latest != 0).then_some(Speed::Xdr))
}

fn port_of(row: &Row, id: PortId, has_lid: bool) -> Result<Port, Mistake> {
    const DISABLED: u8 = 3;
    let state = if row.number("PortPhyState")? == Some(DISABLED) {
        PortState::Disabled
    } else {
        PortState::from_code(row.required("PortState")?)
    };
    let mut port = Port::new(row.number("PortGuid")?.map_or(id.guid, Guid), state);
    let mask = |title: &str| row.number::<u32>(title).map(Option::unwrap_or_default);
    let rate = widths(mask("LinkWidthActv")?).next().zip(speeds(mask("LinkSpeedActv")?).max());
    port.rate = rate.filter(|_| id.port != 0 && state.has_link()).map(|(width, speed)| Rate::new(width, speed));
    let mut enabled = mask("LinkSpeedEn")?;
    if (enabled >> 8) as u8 == PortInfo::NO_EXTENDED_SPEED {
        enabled &= 0xFF;
    }
    port.ability =
        Ability::new(widths(mask("LinkWidthSup")? & mask("LinkWidthEn")?), speeds(mask("LinkSpeedSup")? & enabled));
    if has_lid {
        port.lid = Lid(row.required("LID")?);
        port.lmc = row.number::<u8>("LMC")?.unwrap_or(0).min(7);
        port.runs_a_manager = mask("CapMsk")? & PortInfo::IS_SM != 0;
    }
    Ok(port)
}

/// It reads as QDR in PORTS.
fn mark_fdr10(topology: &mut Topology, section: &Section) -> Result<(), Mistake> {
    for row in section.rows() {
        let row = row?;
        let rate =
            topology.port_mut(row.port()?).and_then(|port| port.rate.as_mut()).filter(|rate| rate.speed == Speed::Qdr);
        if let (Some(rate), Some(1u8)) = (rate, row.number("LinkSpeedActive")?) {
            rate.speed = Speed::Fdr10;
        }
    }
    Ok(())
}
