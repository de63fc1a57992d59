//! The registers of a whole device.

use zerocopy::big_endian::{I16, U16, U32, U64};
use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::list::{layouts, text_of};
use crate::mad::vendor::GeneralInfo;
use crate::physical::{Firmware, Identity, Level, PowerSupply, Product, Sensor};

layouts! {
    General: General,
    ProductInfo: Product,
    Sensors: Sensors,
    Temperature: Temperature,
    Fans: Fans,
    FanSpeed: FanSpeed,
    FanAlarms: FanAlarms,
    PowerSupplies: PowerSupplies,
}

#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct General {
    revision: U16,
    pub device_id: U16,
    hardware: [u8; 24],
    pub uptime_seconds: U32,
    build: [u8; 16],
    pub psid: [u8; 16],
    configuration: U32,
    pub firmware: [U32; 3],
}

fn identity(firmware: [U32; 3], psid: &[u8], uptime_seconds: U32) -> Identity {
    Identity {
        firmware: Firmware::new(firmware.map(U32::get)),
        psid: text_of(psid),
        uptime_seconds: Some(uptime_seconds.get()).filter(|&seconds| seconds > 0),
        product: None,
    }
}

impl From<&General> for Identity {
    fn from(general: &General) -> Self {
        identity(general.firmware, &general.psid, general.uptime_seconds)
    }
}

impl From<&GeneralInfo> for Identity {
    fn from(info: &GeneralInfo) -> Self {
        let [_, short @ ..] = info.short_firmware.map(u32::from);
        let long = identity(info.firmware, &info.psid, info.uptime_seconds);
        Self { firmware: long.firmware.or(Firmware::new(short)), ..long }
    }
}

#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct ProductInfo {
    pub serial: [u8; 24],
    reserved: [u8; 8],
    pub part: [u8; 20],
    more_reserved: [u8; 4],
    pub revision: [u8; 4],
    still_reserved: [u8; 4],
    pub name: [u8; 64],
}

impl ProductInfo {
    pub fn product(&self) -> Product {
        Product {
            name: text_of(&self.name),
            part: text_of(&self.part),
            revision: text_of(&self.revision),
            serial: text_of(&self.serial),
        }
    }
}

#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Sensors {
    counts: [u8; 8],
    pub present: U64,
}

/// In 1/8 °C.
#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Temperature {
    index: [u8; 6],
    pub now: I16,
    highest: [u8; 6],
    pub warning: I16,
    lower_threshold: [u8; 8],
    pub name: [u8; 8],
}

impl Temperature {
    /// `None` for a sensor that gives 0, as one does that is not there.
    pub fn sensor(&self, index: u8) -> Option<Sensor> {
        let celsius = |raw: I16| (raw.get() != 0).then(|| Level::new(f64::from(raw.get()) / 8.0));
        Some(Sensor {
            index,
            name: text_of(&self.name),
            temperature: celsius(self.now)?,
            warning: celsius(self.warning),
        })
    }
}

#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Fans {
    frequency: [u8; 4],
    pub tachometers: U16,
}

#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct FanSpeed {
    index: [u8; 6],
    pub rpm: U16,
}

/// A bit for each tachometer.
#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct FanAlarms {
    pub too_slow: U16,
    reserved: U16,
    pub too_fast: U16,
}

#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct PowerSupplies(pub [SupplySlot; 2]);

/// The vendor does not document it. This is how ibswinfo reads it.
#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct SupplySlot {
    pub presence: u8,
    unknown: [u8; 2],
    pub power: u8,
    fan: [u8; 4],
    pub watts: U32,
    more_unknown: [u8; 4],
    pub serial: [u8; 12],
    after_serial: [u8; 20],
    pub part: [u8; 16],
    after_part: [u8; 16],
}

impl SupplySlot {
    pub const PRESENT: u8 = 5 << 4;
    pub const HAS_POWER: u8 = 1 << 4;

    pub fn supply(&self, index: u8) -> PowerSupply {
        PowerSupply {
            index,
            is_present: self.presence & 0xF0 == Self::PRESENT,
            has_power: self.power & 0xF0 == Self::HAS_POWER,
            watts: Some(self.watts.get() & !(1 << 31)).filter(|&watts| watts > 0),
            part: text_of(&self.part),
            serial: text_of(&self.serial),
        }
    }
}
