//! What a switch or an adapter says of itself.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::module::Level;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Firmware(pub [u32; 3]);

impl Firmware {
    /// `None` for a version of zeros.
    pub fn new(parts: [u32; 3]) -> Option<Self> {
        (parts != [0; 3]).then_some(Self(parts))
    }
}

impl fmt::Display for Firmware {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [major, minor, build] = self.0;
        write!(f, "{major}.{minor}.{build:04}")
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Identity {
    pub firmware: Option<Firmware>,
    /// Names the board, and the firmware that fits it.
    pub psid: Option<String>,
    pub uptime_seconds: Option<u32>,
    pub product: Option<Box<Product>>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Product {
    pub name: Option<String>,
    pub part: Option<String>,
    pub revision: Option<String>,
    pub serial: Option<String>,
}

/// A list is empty if the device does not tell.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Health {
    pub sensors: Vec<Sensor>,
    pub fans: Vec<Fan>,
    pub supplies: Vec<PowerSupply>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Sensor {
    /// 0 is the chip's.
    pub index: u8,
    pub name: Option<String>,
    pub temperature: Level,
    /// The device's own.
    pub warning: Option<Level>,
}

impl Sensor {
    pub fn title(&self) -> String {
        match (self.index, &self.name) {
            (0, _) => "chip".to_owned(),
            (_, Some(name)) => name.clone(),
            (index, None) => format!("sensor {index}"),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Fan {
    /// Of its tachometer.
    pub index: u8,
    pub rpm: Option<u16>,
    /// By the device's own limits.
    pub is_too_slow: bool,
    pub is_too_fast: bool,
}

impl Fan {
    pub fn has_failed(self) -> bool {
        self.is_too_slow || self.is_too_fast || self.rpm == Some(0)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PowerSupply {
    pub index: u8,
    pub is_present: bool,
    pub has_power: bool,
    pub watts: Option<u32>,
    pub part: Option<String>,
    pub serial: Option<String>,
}
