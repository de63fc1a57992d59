//! What a device has said of itself, and whether it serves its registers.

use std::time::Duration;

use ibscope_common::physical::{Firmware, Health, Identity, PowerSupply, ReadFailure};

use crate::model::MonotonicTime;

#[derive(Clone, Debug, Default)]
pub struct Device {
    /// With when it was read.
    pub identity: Option<(Identity, MonotonicTime)>,
    pub health: Option<(Box<Health>, MonotonicTime)>,
    /// Of its last reading.
    pub failure: Option<ReadFailure>,
    pub unserved: Vec<String>,
    /// A bit for each supply: those that it has had, and those that an operator has said it may lack.
    pub(crate) had_supplies: u8,
    pub(crate) dismissed_supplies: u8,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DeviceChange {
    Rebooted { uptime: Duration },
    Firmware { earlier: Firmware, later: Firmware },
}

fn bit(supply: &PowerSupply) -> u8 {
    1 << (supply.index % 8)
}

impl Device {
    pub(super) fn take_identity(&mut self, identity: Identity, now: MonotonicTime) -> Vec<DeviceChange> {
        let Some((before, read_at)) = self.identity.take() else {
            self.identity = Some((identity, now));
            return Vec::new();
        };
        let uptime = identity.uptime_seconds.map(|seconds| Duration::from_secs(seconds.into()));
        let had_uptime = Duration::from_secs(before.uptime_seconds.unwrap_or(0).into());
        // It has started since the last reading. The second test allows for clocks that do not quite agree.
        let is_new = |&uptime: &Duration| {
            uptime < now.since(read_at)
                && uptime + Duration::from_secs(10) < had_uptime + now.since(read_at).mul_f64(0.99)
        };
        let rebooted = uptime.filter(is_new).map(|uptime| DeviceChange::Rebooted { uptime });
        let firmware = before.firmware.zip(identity.firmware).filter(|(earlier, later)| earlier != later);
        self.identity = Some((Identity { product: identity.product.or(before.product), ..identity }, now));
        rebooted.into_iter().chain(firmware.map(|(earlier, later)| DeviceChange::Firmware { earlier, later })).collect()
    }

    /// Returns whether what is stored of it has changed.
    pub(super) fn take_health(&mut self, health: Health, now: MonotonicTime) -> bool {
        let before = (self.had_supplies, self.dismissed_supplies);
        for supply in health.supplies.iter().filter(|supply| supply.is_present) {
            self.had_supplies |= bit(supply);
            self.dismissed_supplies &= if supply.has_power { !bit(supply) } else { u8::MAX };
        }
        self.health = Some((Box::new(health), now));
        before != (self.had_supplies, self.dismissed_supplies)
    }

    /// A slot that was always empty is none of them.
    pub fn failed_supplies(&self) -> impl Iterator<Item = &PowerSupply> {
        let all = self.health.iter().flat_map(|(health, _)| &health.supplies);
        all.filter(|supply| {
            !(supply.is_present && supply.has_power) && self.had_supplies & !self.dismissed_supplies & bit(supply) != 0
        })
    }

    pub(super) fn dismiss_supplies(&mut self) {
        self.dismissed_supplies |= self.failed_supplies().map(bit).fold(0, |all, bit| all | bit);
    }
}
