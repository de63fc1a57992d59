//! Changing and rebooting the simulated devices.

use std::time::Duration;

use ibscope_common::Guid;
use ibscope_common::topology::PortState;

use crate::fabric::Fabric;
use crate::hardware::{SignalCounts, SimDevice};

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
