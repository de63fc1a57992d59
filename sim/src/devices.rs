//! What a simulated device says of itself, and how its firmware treats vendor MADs.

use std::time::Duration;

use ibscope_common::Guid;
use ibscope_common::mad::Key;
use ibscope_common::registers::Register;
use ibscope_common::topology::{Node, PortState};

use crate::fabric::Fabric;
use crate::signal::SignalCounts;

#[derive(Clone, Debug)]
pub struct SimDevice {
    pub firmware: [u32; 3],
    pub serial: String,
    /// The chip's, and then the ambient sensors'.
    pub celsius: Vec<f64>,
    pub fan_rpm: Vec<u16>,
    /// Whether each has power. `None` for an empty slot.
    pub supplies: [Option<bool>; 2],
    /// What it says in GeneralInfo.
    pub serves_registers: bool,
    pub unserved: Vec<Register>,
    /// It leaves a request for these unanswered.
    pub ignored: Vec<Register>,
    /// As old firmware, it gives light in whole dBm whatever is asked.
    pub is_coarse: bool,
    pub busy_share: f64,
    /// It ignores a MAD with any other.
    pub key: Option<Key>,
    /// Its own limit on the raw BER: a coefficient and a negative exponent.
    pub raw_ber_warning: [u8; 2],
    /// Its uptime, at a time of the simulation.
    pub(crate) uptime: (Duration, Duration),
}

impl SimDevice {
    pub(crate) fn new(guid: Guid, node: &Node, now: Duration) -> Self {
        use Register::{FanAlarms, FanSpeed, Fans, PortNumber, PowerSupplies, Product};
        Self {
            firmware: if node.is_switch() { [27, 2012, 1068] } else { [20, 39, 1002] },
            serial: format!("SIM{:08X}", guid.0 as u32),
            celsius: vec![52.0, 29.5],
            fan_rpm: vec![6_100, 5_400, 6_150, 5_450],
            supplies: [Some(true); 2],
            serves_registers: true,
            unserved: if node.is_switch() {
                Vec::new()
            } else {
                vec![FanAlarms, FanSpeed, Fans, PortNumber, PowerSupplies, Product]
            },
            ignored: Vec::new(),
            is_coarse: false,
            busy_share: 0.0,
            key: None,
            raw_ber_warning: [5, 5],
            uptime: (Duration::from_secs(30 * 86_400), now),
        }
    }

    pub(crate) fn uptime_seconds(&self, now: Duration) -> u32 {
        (self.uptime.0 + now.saturating_sub(self.uptime.1)).as_secs() as u32
    }
}

impl Fabric {
    /// It does nothing before `fit_cables`.
    pub fn change_device(&self, node: Guid, change: impl FnOnce(&mut SimDevice)) {
        if let Some(device) = self.subnet().devices.get_mut(&node) {
            change(device);
        }
    }

    /// Its links go down and come up, and its uptime and physical counters start again.
    pub fn reboot(&self, node: Guid) {
        self.set_links_of(node, PortState::Down);
        let now = self.now();
        self.change_device(node, |device| device.uptime = (Duration::from_secs(1), now));
        for (_, end) in self.subnet().ends.iter_mut().filter(|(port, _)| port.guid == node) {
            end.counts = SignalCounts::since(now);
        }
        self.set_links_of(node, PortState::Active);
    }
}
