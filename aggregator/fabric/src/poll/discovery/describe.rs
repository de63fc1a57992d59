//! Reading one node: its description, and the state and rate of its ports.

use std::cell::Cell;

use futures_util::{StreamExt, stream};
use ibscope_common::mad::smp::{MellanoxPortInfo, NodeDescription, NodeInfo, PortInfo};
use ibscope_common::mad::{Address, Client, MadError};
use ibscope_common::topology::{Node, NodeKind, Port};
use ibscope_common::{Guid, Speed};

/// Unanswered queries after which a node is not asked about its other ports.
const STRIKES: u32 = 3;

/// The node with those of `ports` that could be read. Its description is empty if that could not.
pub async fn describe(client: &Client, to: &Address, info: &NodeInfo, ports: impl Iterator<Item = u8>) -> Node {
    let description = client.get::<NodeDescription>(info.guid(), to, 0).await;
    let mut node = node_of(info, description.as_ref().map_or(&[][..], NodeDescription::bytes));
    let reader = PortReader { client, to, info, strikes: Cell::new(0) };
    // The masks that say which speed fields are valid are in port 0 of a switch.
    let management = if node.is_switch() { reader.port_info(0, false).await } else { None };
    if let Some(management) = &management {
        node.ports.insert(0, port_of(info, 0, management, management));
    } else if node.is_switch() {
        return node;
    }
    let reads = stream::iter(ports).map(async |number| Some((number, reader.read(number, management.as_ref()).await?)));
    let read: Vec<_> = reads.buffer_unordered(client.limits().per_device as usize).collect().await;
    node.ports.extend(read.into_iter().flatten());
    node
}

/// Without its ports.
pub fn node_of(info: &NodeInfo, description: &[u8]) -> Node {
    let mut node = Node::new(info.kind().unwrap_or(NodeKind::Adapter), description, info.port_count);
    node.system_guid = Guid(info.system_guid.get());
    node.vendor_id = info.vendor();
    node.device_id = info.device_id.get();
    node.recognise_aggregation();
    node
}

/// `lid_port` is port 0 on a switch, and the port itself elsewhere.
pub fn port_of(node: &NodeInfo, number: u8, info: &PortInfo, lid_port: &PortInfo) -> Port {
    let mut port = Port::new(Guid(node.port_guid.get()), info.state());
    port.rate = info.rate(lid_port).filter(|_| number != 0 && info.state().has_link());
    port.ability = info.ability(lid_port);
    if number == 0 || node.kind() != Some(NodeKind::Switch) {
        port.lid = info.lid();
        port.lmc = info.lmc();
        port.runs_a_manager = info.runs_a_manager();
    }
    port
}

struct PortReader<'a> {
    client: &'a Client,
    to: &'a Address,
    info: &'a NodeInfo,
    strikes: Cell<u32>,
}

impl PortReader<'_> {
    async fn read(&self, number: u8, management: Option<&PortInfo>) -> Option<Port> {
        let mut info = self.port_info(number, management.is_some_and(PortInfo::has_extended_speeds)).await?;
        let mut port = port_of(self.info, number, &info, management.unwrap_or(&info));
        let looks_like_qdr = |port: &Port| port.rate.is_some_and(|rate| rate.speed == Speed::Qdr);
        if management.is_none() && looks_like_qdr(&port) && info.has_extended_speeds() {
            info = self.port_info(number, true).await?;
            port = port_of(self.info, number, &info, &info);
        }
        if looks_like_qdr(&port) && MellanoxPortInfo::is_offered_by(self.info.vendor(), self.info.device_id.get()) {
            match self.client.get::<MellanoxPortInfo>(self.info.guid(), self.to, number.into()).await {
                Ok(vendor) if vendor.speed_active & MellanoxPortInfo::FDR10 != 0 => {
                    port.rate = port.rate.map(|rate| ibscope_common::Rate { speed: Speed::Fdr10, ..rate });
                }
                // Not knowing is better than a link that seems to have slowed down.
                Err(MadError::Timeout) => port.rate = None,
                _ => {}
            }
        }
        Some(port)
    }

    /// Old devices refuse the modifier bit for extended speeds, so only those that have them get it.
    async fn port_info(&self, number: u8, extended: bool) -> Option<PortInfo> {
        if self.strikes.get() >= STRIKES {
            return None;
        }
        let modifier = u32::from(number) | if extended { PortInfo::KNOWS_EXTENDED_SPEEDS } else { 0 };
        let answer = self.client.get(self.info.guid(), self.to, modifier).await;
        self.strikes.set(if matches!(answer, Err(MadError::Timeout)) { self.strikes.get() + 1 } else { 0 });
        answer.ok()
    }
}
