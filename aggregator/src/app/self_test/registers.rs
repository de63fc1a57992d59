//! What ibscope assumes of the vendor's registers, judged by what the scan has read.

use ibscope_common::PortId;
use ibscope_core::model::{End, Now};
use ibscope_core::monitor::Monitor;

use super::finding::Finding;
use crate::api::inventory::DeviceView;
use crate::api::physical::{self, ModuleView};

/// Each of two modules may misjudge light by 3 dB.
const LIGHT_TOLERANCE_DB: f64 = 6.0;
const MOST_WATTS: u32 = 10_000;

pub fn served(device: &DeviceView, whole: End) -> Finding {
    match (&device.unread, &device.unserved_registers[..]) {
        (Some(why), _) => Finding::unknown(why),
        (None, []) => Finding::pass("it answered for every vendor register that was asked for"),
        (None, refused) => Finding::fail(whole, format!("it refuses {}, whose values stay unread", refused.join(", "))),
    }
}

/// A switch that answers has power, whatever the register seems to say.
pub fn supplies(device: &DeviceView, whole: End) -> Finding {
    let powered: Vec<_> = device.supplies.iter().filter(|supply| supply.has_power).collect();
    match powered.iter().filter_map(|supply| supply.watts).max() {
        _ if device.supplies.is_empty() => Finding::unknown("no supply was read"),
        _ if powered.is_empty() => {
            Finding::fail(whole, "no supply seems to have power. Do not trust `power_supply` problems")
        }
        Some(watts @ MOST_WATTS..) => Finding::fail(whole, format!("a supply seems to give {watts} W")),
        _ => Finding::pass(format!(
            "{} of {} have power; check this against the LEDs",
            powered.len(),
            device.supplies.len()
        )),
    }
}

/// `None` for a port whose module was not read.
pub fn module(monitor: &Monitor, port: PortId, now: Now) -> Option<Finding> {
    let (own, end) = (physical::module(monitor, port, now)?, monitor.names().end(port));
    if own.serial.is_none() || own.part.is_none() {
        return Some(Finding::fail(end, "a module has no readable serial or part number"));
    }
    let far = monitor.subnet().peer(port).and_then(|peer| physical::module(monitor, peer, now));
    let gains = far.iter().flat_map(|far: &ModuleView| own.lanes.iter().zip(&far.lanes));
    let gain = gains.filter_map(|(own, far)| Some(own.rx_dbm? - far.tx_dbm?)).reduce(f64::max);
    Some(match gain {
        Some(gain) if gain > LIGHT_TOLERANCE_DB => {
            Finding::fail(end, format!("a lane receives {gain:.1} dB more than was sent"))
        }
        Some(_) => {
            Finding::pass(format!("serials are text, and no lane receives {LIGHT_TOLERANCE_DB} dB more than was sent"))
        }
        None => Finding::unknown("serials are text, but no cable gave its light at both ends"),
    })
}
