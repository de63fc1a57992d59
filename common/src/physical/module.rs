//! What is plugged into a cage, and what it measures.

use std::fmt;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::text::printable;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Cage {
    Empty,
    Fitted(Box<(Module, Levels)>),
}

/// Text from a module's memory, without its padding.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Label([u8; 16]);

impl Label {
    pub fn new(bytes: impl AsRef<[u8]>) -> Self {
        let mut label = Self::default();
        label.0.iter_mut().zip(unpadded(bytes.as_ref())).for_each(|(kept, &byte)| *kept = byte);
        label
    }

    pub fn bytes(&self) -> &[u8] {
        unpadded(&self.0)
    }

    /// `None` if it is blank.
    pub fn text(&self) -> Option<String> {
        Some(self.bytes()).filter(|bytes| !bytes.is_empty()).map(printable)
    }
}

pub(crate) fn unpadded(bytes: &[u8]) -> &[u8] {
    bytes.split(|&byte| byte == 0).find(|part| !part.is_empty()).unwrap_or_default().trim_ascii()
}

impl fmt::Debug for Label {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        printable(self.bytes()).fmt(f)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Medium {
    #[default]
    Unknown,
    PassiveCopper,
    ActiveCopper,
    /// One part, whose fibre cannot be taken off.
    ActiveOptical,
    /// With a separate fibre.
    Transceiver,
}

impl Medium {
    /// Whether both ends and what is between them are one part.
    pub fn is_one_piece(self) -> bool {
        matches!(self, Self::PassiveCopper | Self::ActiveCopper | Self::ActiveOptical)
    }

    pub fn noun(self) -> &'static str {
        ["module", "copper cable", "active copper cable", "optical cable", "transceiver"][self as usize]
    }
}

/// A number is 0 where the module does not say.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Module {
    pub vendor: Label,
    pub part: Label,
    pub revision: Label,
    pub serial: Label,
    pub medium: Medium,
    /// The firmware's code for it.
    pub form_factor: Option<u8>,
    pub decimetres: u16,
    pub firmware: u32,
    pub nanometres: u16,
}

impl Module {
    pub fn form_factor_name(&self) -> Option<&'static str> {
        let names = [
            "QSFP28",
            "QSFP+",
            "SFP",
            "QSA",
            "backplane",
            "SFP-DD",
            "QSFP-DD",
            "QSFP CMIS",
            "OSFP",
            "chip to chip",
            "DSFP",
            "split QSFP",
        ];
        names.get(usize::from(self.form_factor?)).copied()
    }

    pub fn firmware_version(&self) -> Option<String> {
        let [major, minor, ..] = self.firmware.to_be_bytes();
        (self.firmware != 0).then(|| format!("{major}.{minor}.{}", self.firmware & 0xFFFF))
    }
}

/// As in "transceiver Acme OSFP-SR8, serial A123".
impl fmt::Display for Module {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.medium.noun())?;
        [self.vendor, self.part].iter().filter_map(Label::text).try_for_each(|text| write!(f, " {text}"))?;
        self.serial.text().map_or(Ok(()), |serial| write!(f, ", serial {serial}"))
    }
}

/// Hundredths of a degree Celsius, of a dBm or of a milliampere.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Level(pub i16);

impl Level {
    /// In dBm: the least that a module can report.
    pub const DARK: Self = Self(-4_000);

    pub fn new(value: f64) -> Self {
        Self((value * 100.0).round() as i16)
    }

    pub fn get(self) -> f64 {
        f64::from(self.0) / 100.0
    }

    pub fn is_dark(self) -> bool {
        self.get() <= -30.0
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Range<T> {
    pub low: T,
    pub high: T,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Lane {
    pub received: Option<Level>,
    pub sent: Option<Level>,
    pub bias: Option<Level>,
}

/// The module's own alarm limits.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Limits {
    pub temperature: Option<Range<Level>>,
    pub millivolts: Option<Range<u16>>,
    pub received: Option<Range<Level>>,
    pub sent: Option<Range<Level>>,
    pub bias: Option<Range<Level>>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Levels {
    pub temperature: Option<Level>,
    pub millivolts: Option<u16>,
    /// Those of this port alone, in its order.
    pub lanes: Vec<Lane>,
    pub limits: Limits,
    /// The firmware gives light only in whole dBm.
    pub is_coarse: bool,
    /// The module says so of itself.
    pub is_faulty: bool,
}
