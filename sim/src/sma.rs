//! The subnet management agent of every simulated node.

use ibscope_common::mad::forwarding::{SwitchInfo, UnicastBlock};
use ibscope_common::mad::smp::{
    MellanoxPortInfo, NodeDescription, NodeInfo, PartitionBlock, PortInfo, PortInfoExtended, SmInfo,
};
use ibscope_common::mad::{Attribute, Mad, status};
use ibscope_common::topology::{Node, NodeKind, Port, PortState};
use ibscope_common::{PortId, Speed};
use zerocopy::FromZeros;

use crate::subnet::Subnet;

pub fn reply(request: &Mad, attribute: &impl Attribute) -> Mad {
    let mut answer = request.response(0);
    answer.put(attribute);
    answer
}

pub fn description(node: &Node) -> NodeDescription {
    NodeDescription(std::array::from_fn(|index| node.description.get(index).copied().unwrap_or(0)))
}

impl Subnet {
    pub fn answer_smp(&mut self, at: PortId, request: &Mad) -> Option<Mad> {
        match request.attribute.get() {
            UnicastBlock::ID => {
                return Some(reply(request, &self.unicast_block(at.guid, request.modifier.get() as u16)));
            }
            SwitchInfo::ID => {
                let mut info = SwitchInfo::new_zeroed();
                info.unicast_top.set(self.highest_lid());
                return Some(reply(request, &info));
            }
            _ => {}
        }
        let node = self.topology.nodes.get(&at.guid)?;
        let number = match request.modifier.get() as u8 {
            0 if !node.is_switch() => at.port,
            number => number,
        };
        let uncabled = Port::new(at.guid, PortState::Down);
        let port = node.ports.get(&number).unwrap_or(&uncabled);
        Some(match request.attribute.get() {
            NodeInfo::ID => reply(request, &self.node_info(at, node)),
            NodeDescription::ID => reply(request, &description(node)),
            PortInfo::ID | MellanoxPortInfo::ID if number > node.port_count => request.response(status::BAD_FIELD),
            PortInfo::ID => reply(request, &self.port_info(at, node, number, port)),
            MellanoxPortInfo::ID => {
                let mut info = MellanoxPortInfo::new_zeroed();
                info.speed_active = u8::from(port.rate.is_some_and(|rate| rate.speed == Speed::Fdr10));
                reply(request, &info)
            }
            PartitionBlock::ID => {
                let entry = |index| self.pkeys(at.guid).get(index).copied().unwrap_or(0);
                reply(request, &PartitionBlock(std::array::from_fn(|index: usize| entry(index).into())))
            }
            PortInfoExtended::ID => {
                let is_fast = port.rate.is_some_and(|rate| rate.speed >= Speed::Edr);
                reply(request, &PortInfoExtended { capabilities: 1.into(), fec_mode: (2 * u16::from(is_fast)).into() })
            }
            SmInfo::ID if !self.masters.contains(&self.holder(at)) => return None,
            SmInfo::ID => reply(request, &self.sm_info(port)),
            _ => request.response(status::UNSUPPORTED_ATTRIBUTE),
        })
    }

    pub fn sm_info(&self, port: &Port) -> SmInfo {
        let mut info = SmInfo::new_zeroed();
        info.port_guid.set(port.guid.0);
        info.activity.set(self.now().saturating_sub(self.manager_started).as_secs() as u32);
        info.priority_and_state = SmInfo::MASTER;
        info
    }

    pub fn holder(&self, at: PortId) -> PortId {
        PortId::new(at.guid, self.topology.nodes.get(&at.guid).map_or(at.port, |node| node.lid_holder(at.port)))
    }

    pub fn node_info(&self, at: PortId, node: &Node) -> NodeInfo {
        let guid = self.behaviour(at.guid).reported_guid.unwrap_or(at.guid);
        let mut info = NodeInfo::new_zeroed();
        info.node_type = match node.kind {
            NodeKind::Adapter | NodeKind::Aggregation => 1,
            NodeKind::Switch => 2,
            NodeKind::Router => 3,
        };
        info.port_count = node.port_count;
        info.system_guid.set(node.system_guid.0);
        info.node_guid.set(guid.0);
        info.port_guid.set(node.ports.get(&node.lid_holder(at.port)).map_or(guid, |port| port.guid).0);
        info.device_id.set(node.device_id);
        info.partition_capacity.set(32);
        info.local_port = at.port;
        info.vendor_id.copy_from_slice(&node.vendor_id.to_be_bytes()[1..]);
        info
    }

    pub fn port_info(&self, at: PortId, node: &Node, number: u8, port: &Port) -> PortInfo {
        let mut info = PortInfo::new_zeroed();
        info.local_port = at.port;
        // As on hardware, a switch's other ports leave these fields empty.
        if node.lid_holder(number) == number {
            let is_manager = if self.masters.contains(&PortId::new(at.guid, number)) { PortInfo::IS_SM } else { 0 };
            info.lid.set(port.lid.0);
            info.sm_lid.set(self.topology.port(self.manager).map_or(0, |manager| manager.lid.0));
            info.protection_and_lmc = port.lmc | self.m_key(PortId::new(at.guid, number)).map_or(0, |_| 2 << 6);
            info.capabilities.set(PortInfo::HAS_EXTENDED_SPEEDS | PortInfo::HAS_CAPABILITIES_2 | is_manager);
            info.capabilities_2.set(PortInfo::HAS_EXTENDED_SPEEDS_2);
        }
        let (logical, physical) = match port.state {
            PortState::Disabled => (1, 3),
            PortState::Down => (1, 2),
            PortState::Init => (2, 5),
            PortState::Armed => (3, 5),
            PortState::Active => (4, 5),
        };
        info.speed_supported_and_state = logical;
        info.physical_state_and_default = physical << 4;
        if let Some(rate) = port.rate {
            info.width_active = code(&PortInfo::WIDTH_BITS, rate.width);
            info.speed_active_and_enabled = code(&PortInfo::SPEED_BITS, rate.speed.min(Speed::Qdr)) << 4;
            info.extended_active_and_supported = code(&PortInfo::EXTENDED_SPEED_BITS, rate.speed.min(Speed::Ndr)) << 4;
            info.extended_speeds_2 = u8::from(rate.speed == Speed::Xdr) << 5;
        }
        if let Some(best) = port.ability.best() {
            let up_to = |table: &[(u8, Speed)]| {
                table.iter().filter(|entry| entry.1 <= best.speed).map(|entry| entry.0).sum::<u8>()
            };
            info.width_supported = code(&PortInfo::WIDTH_BITS, best.width) | 1;
            info.width_enabled = info.width_supported;
            info.speed_supported_and_state |= up_to(&PortInfo::SPEED_BITS) << 4;
            info.speed_active_and_enabled |= up_to(&PortInfo::SPEED_BITS);
            info.extended_active_and_supported |= up_to(&PortInfo::EXTENDED_SPEED_BITS);
            info.extended_enabled = up_to(&PortInfo::EXTENDED_SPEED_BITS);
            info.extended_speeds_2 |= u8::from(best.speed == Speed::Xdr) * 0b1001;
        }
        info
    }
}

fn code<T: PartialEq>(table: &[(u8, T)], value: T) -> u8 {
    table.iter().find(|(_, entry)| *entry == value).map_or(0, |(bit, _)| *bit)
}
