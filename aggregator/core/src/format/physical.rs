//! What is stored of the physical layer. Levels and counts are read again after a start.

use ibscope_common::physical::{Identity, Module};
use ibscope_common::{Guid, PortId};
use serde::{Deserialize, Serialize};

use crate::model::MonotonicTime;
use crate::physical::{Baseline, Device, PhysicalLayer, PhysicalPort};

#[derive(Serialize, Deserialize)]
pub struct StoredPort {
    number: u8,
    read_at: MonotonicTime,
    module: Option<Module>,
    is_empty: bool,
    baseline: Baseline,
}

#[derive(Serialize, Deserialize)]
pub struct StoredDevice {
    identity: (Identity, MonotonicTime),
    had_supplies: u8,
    dismissed_supplies: u8,
}

/// `None` if it has none.
pub fn stored_ports(physical: &PhysicalLayer, node: Guid) -> Option<Vec<StoredPort>> {
    let stored = physical.ports.of_node(node).map(|(number, port)| StoredPort {
        number,
        read_at: port.read_at,
        module: port.last_module,
        is_empty: port.is_empty,
        baseline: port.baseline,
    });
    Some(stored.collect::<Vec<_>>()).filter(|ports| !ports.is_empty())
}

pub fn restore_ports(physical: &mut PhysicalLayer, node: Guid, ports: Vec<StoredPort>) {
    for StoredPort { number, read_at, module, is_empty, baseline } in ports {
        let port = PhysicalPort { read_at, last_module: module, is_empty, baseline, ..PhysicalPort::default() };
        physical.ports.get_or_insert_with(PortId::new(node, number), || port.into());
    }
}

pub fn stored_device(physical: &PhysicalLayer, node: Guid) -> Option<StoredDevice> {
    let &Device { ref identity, had_supplies, dismissed_supplies, .. } = physical.devices.get(PortId::new(node, 0))?;
    Some(StoredDevice { identity: identity.clone()?, had_supplies, dismissed_supplies })
}

pub fn restore_device(physical: &mut PhysicalLayer, node: Guid, stored: StoredDevice) {
    let StoredDevice { identity, had_supplies, dismissed_supplies } = stored;
    *physical.device_to_change(node) =
        Device { identity: Some(identity), had_supplies, dismissed_supplies, ..Device::default() };
}
