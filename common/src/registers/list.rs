//! The only registers that are ever asked for, and the only bytes that a request holds.
//!
//! Even a Get can clear counters or restore defaults, by a bit beside these. So a request is always made
//! here from nothing, and never from an answer.

use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::physical::unpadded;
use crate::text::printable;

/// A page or a group counts as a register of its own, since a device may serve one and not another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Register {
    PortNumber,
    LaneMap,
    Operation,
    Status,
    Module,
    LinkDown,
    Errors,
    Retransmissions,
    Histogram,
    HistogramBins,
    BerLimit,
    General,
    Product,
    Sensors,
    Temperature,
    Fans,
    FanSpeed,
    FanAlarms,
    PowerSupplies,
}

/// Each with its id and its name in the vendor's tools.
const TABLE: [(Register, u16, &str); Register::COUNT] = [
    (Register::PortNumber, 0x500A, "PLIB"),
    (Register::LaneMap, 0x5002, "PMLP"),
    (Register::Operation, 0x5031, "PDDR page 0"),
    (Register::Status, 0x5031, "PDDR page 1"),
    (Register::Module, 0x5031, "PDDR page 3"),
    (Register::LinkDown, 0x5031, "PDDR page 6"),
    (Register::Errors, 0x5008, "PPCNT group 0x16"),
    (Register::Retransmissions, 0x5008, "PPCNT group 0x22"),
    (Register::Histogram, 0x5008, "PPCNT group 0x23"),
    (Register::HistogramBins, 0x503E, "PPHCR"),
    (Register::BerLimit, 0x5051, "PPBMP"),
    (Register::General, 0x9020, "MGIR"),
    (Register::Product, 0x9021, "MSGI"),
    (Register::Sensors, 0x9009, "MTCAP"),
    (Register::Temperature, 0x900A, "MTMP"),
    (Register::Fans, 0x9001, "MFCR"),
    (Register::FanSpeed, 0x9003, "MFSM"),
    (Register::FanAlarms, 0x9007, "FORE"),
    (Register::PowerSupplies, 0x900D, "MSPS"),
];

/// The start of a register's bytes.
pub trait Layout: FromBytes + IntoBytes + Immutable {
    const REGISTER: Register;
}

macro_rules! layouts {
    ($($layout:ty: $register:ident,)*) => {$(
        impl $crate::registers::list::Layout for $layout {
            const REGISTER: $crate::registers::list::Register = $crate::registers::list::Register::$register;
        }
    )*};
}
pub(super) use layouts;

/// Which of a register's instances is meant.
#[derive(Clone, Copy, Debug, Default)]
pub struct Index {
    pub port: u8,
    /// `port` is its number in the subnet, and not the firmware's local one.
    pub is_ib_number: bool,
    /// A sensor, a fan, a kind of BER, or 1 for light in microwatts.
    pub item: u8,
}

impl Index {
    pub fn item(self, item: u8) -> Self {
        Self { item, ..self }
    }
}

impl Register {
    pub const COUNT: usize = 19;

    pub fn all() -> impl Iterator<Item = Self> {
        TABLE.iter().map(|row| row.0)
    }

    pub fn id(self) -> u16 {
        TABLE[self as usize].1
    }

    pub fn name(self) -> &'static str {
        TABLE[self as usize].2
    }

    /// A page of PDDR, or a group of PPCNT: where it stands in a request, and its number.
    pub fn page(self) -> Option<(usize, u8)> {
        match self {
            Self::Operation => Some((7, 0)),
            Self::Status => Some((7, 1)),
            Self::Module => Some((7, 3)),
            Self::LinkDown => Some((7, 6)),
            Self::Errors => Some((3, 0x16)),
            Self::Retransmissions => Some((3, 0x22)),
            Self::Histogram => Some((3, 0x23)),
            _ => None,
        }
    }

    pub(super) fn request(self, Index { port, is_ib_number, item }: Index) -> [u8; 8] {
        let mut bytes = [0, port, u8::from(is_ib_number) << 6, 0, 0, 0, 0, 0];
        if let Some((at, page)) = self.page() {
            bytes[at] = page;
        }
        match self {
            Self::Module => bytes[4] = (item & 1) << 5,
            Self::BerLimit => bytes[3] = item & 15,
            Self::Temperature => bytes[3] = item,
            Self::FanSpeed => bytes[0] = item & 15,
            _ => {}
        }
        bytes
    }
}

/// `None` if it is blank.
pub(super) fn text_of(bytes: &[u8]) -> Option<String> {
    Some(unpadded(bytes)).filter(|text| !text.is_empty()).map(printable)
}
