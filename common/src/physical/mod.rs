//! What is known of the physical layer: modules, error correction, and the health of devices.
//!
//! Agents send these types and the store keeps some, so their fields are fixed. Anything new takes a new tag.

mod device;
mod module;
mod reasons;
mod signal;

use serde::{Deserialize, Serialize};

pub use device::{Fan, Firmware, Health, Identity, PowerSupply, Product, Sensor};
pub(crate) use module::unpadded;
pub use module::{Cage, Label, Lane, Level, Levels, Limits, Medium, Module, Range};
pub use reasons::{DownCause, DownReason, LinkStatus};
pub use signal::{BerKind, BerLimits, ErrorCounts, FecMode, Histogram, Retransmissions};

/// No port of a device with these registers has more.
pub const MAX_LANES: usize = 4;

/// What is to be read of one device.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PhysicalQuery {
    pub is_switch: bool,
    /// Its identity and health too.
    pub with_device: bool,
    pub ports: Vec<PortQuery>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PortQuery {
    pub number: u8,
    /// Those in use: 0 while there is no link.
    pub lanes: u8,
    /// Its link has gone down or has trained since it was last read.
    pub has_changed: bool,
}

/// All that was read of one device. What was read before a failure is kept.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct PhysicalReading {
    pub identity: Option<Identity>,
    pub health: Option<Health>,
    pub ports: Vec<(u8, PortPhysical)>,
    /// The names of the registers that the device does not serve.
    pub unserved: Vec<String>,
    pub failure: Option<ReadFailure>,
    pub mads: u32,
}

impl PhysicalReading {
    pub fn failed(failure: ReadFailure) -> Self {
        Self { failure: Some(failure), ..Self::default() }
    }
}

/// Each part is `None` if it was not read.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct PortPhysical {
    pub cage: Option<Cage>,
    pub fec: Option<FecMode>,
    pub errors: Option<ErrorCounts>,
    pub histogram: Option<Histogram>,
    pub retransmissions: Option<Retransmissions>,
    pub ber_limits: BerLimits,
    pub last_down: Option<DownReason>,
    /// Only while there is no link.
    pub status: Option<LinkStatus>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
pub enum ReadFailure {
    #[error("the device does not serve vendor registers")]
    NotServed,
    #[error("the device does not answer vendor MADs; if the subnet has vendor keys, set vendor_key_file")]
    Silent,
    #[error("the device is busy")]
    Busy,
    #[error("vendor_key_file has no key for the device")]
    NoKey,
    #[error("its LID could not be confirmed")]
    Unconfirmed,
    #[error("the local port cannot send vendor MADs")]
    LocalPort,
}
