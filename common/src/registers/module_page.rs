//! Page 3 of PDDR: the module in a port's cage.

use zerocopy::big_endian::{I16, U16, U32};
use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::list::layouts;
use crate::physical::{Cage, Label, Lane, Level, Levels, Limits, Medium, Module, Range};

layouts! { ModulePage: Module, }

/// Each pair of limits has the high one first.
#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct ModulePage {
    index: [u8; 8],
    pub technology: u8,
    compliance: [u8; 3],
    pub type_and_vendor: u8,
    pub length: u8,
    pub form_factor: u8,
    electrical: [u8; 13],
    pub vendor: [u8; 16],
    pub part: [u8; 16],
    pub revision: [u8; 4],
    pub firmware: U32,
    pub serial: [u8; 16],
    /// In 1/256 °C.
    pub temperature: I16,
    /// In 100 µV.
    pub supply: U16,
    /// By the module's lane.
    pub received: [U16; 8],
    pub sent: [U16; 8],
    pub bias: [U16; 8],
    pub temperature_limits: [I16; 2],
    pub supply_limits: [U16; 2],
    pub received_limits: [U16; 2],
    pub sent_limits: [U16; 2],
    pub bias_limits: [U16; 2],
    pub state: u8,
    fibre_length: u8,
    pub nanometres: U16,
    active_compliance: [u8; 2],
    pub bias_scale: u8,
    rates: [u8; 3],
    pub measured: u8,
}

/// The module's lanes that one lane of a port uses.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ModuleLanes {
    pub receiving: u8,
    pub sending: u8,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LightUnit {
    Microwatts,
    WholeDbm,
}

impl LightUnit {
    fn level(self, raw: U16) -> Level {
        match (self, raw.get()) {
            (Self::Microwatts, 0) => Level::DARK,
            (Self::Microwatts, microwatts) => Level::new(10.0 * (f64::from(microwatts) / 1e3).log10()),
            (Self::WholeDbm, dbm) => Level::new(dbm.cast_signed().into()).max(Level::DARK),
        }
    }
}

impl ModulePage {
    pub const UNPLUGGED: u8 = 4;
    const CMIS_FAULT: u8 = 5;

    /// Only these show which unit the firmware has used.
    pub fn has_light_limits(&self) -> bool {
        self.received_limits != [U16::ZERO; 2]
    }

    pub fn has_four_lanes(&self) -> bool {
        matches!(self.form_factor, 0 | 1 | 7)
    }

    fn is_cmis(&self) -> bool {
        matches!(self.form_factor, 5..=8 | 10)
    }

    /// `None` if the firmware has nothing of the module. Without a `unit` there is no light.
    pub fn cage(&self, lanes: &[ModuleLanes], unit: Option<LightUnit>) -> Option<Cage> {
        if self.type_and_vendor >> 4 == Self::UNPLUGGED {
            return Some(Cage::Empty);
        }
        let module = self.module();
        let is_known =
            module.medium != Medium::Unknown || module.serial.text().is_some() || module.part.text().is_some();
        let levels = if module.medium == Medium::PassiveCopper { Levels::default() } else { self.levels(lanes, unit) };
        is_known.then(|| Cage::Fitted(Box::new((module, levels))))
    }

    fn module(&self) -> Module {
        // SFF-8636 has the same codes as CMIS, in the high half of the byte.
        let technology =
            if !self.is_cmis() && self.technology >= 0x20 { self.technology >> 4 } else { self.technology };
        let is_copper = matches!(technology, 0x0A..=0x0F | 0x12..=0x14);
        let medium = match self.type_and_vendor >> 4 {
            1 if is_copper => Medium::ActiveCopper,
            1 => Medium::ActiveOptical,
            2 => Medium::Transceiver,
            3 if is_copper && technology > 0x0B => Medium::ActiveCopper,
            3 => Medium::PassiveCopper,
            _ => Medium::Unknown,
        };
        let length = u16::from(self.length);
        Module {
            vendor: Label::new(self.vendor),
            part: Label::new(self.part),
            revision: Label::new(self.revision),
            serial: Label::new(self.serial),
            medium,
            form_factor: Some(self.form_factor),
            decimetres: if self.is_cmis() { (length & 63) * 10u16.pow((length >> 6).into()) } else { 10 * length },
            firmware: if medium == Medium::PassiveCopper { 0 } else { self.firmware.get() },
            nanometres: if is_copper || medium == Medium::PassiveCopper { 0 } else { self.nanometres.get() },
        }
    }

    fn levels(&self, lanes: &[ModuleLanes], unit: Option<LightUnit>) -> Levels {
        let celsius = |raw: I16| Level::new(f64::from(raw.get()) / 256.0);
        let millivolts = |raw: U16| (f64::from(raw.get()) / 10.0).round() as u16;
        let scale = if self.is_cmis() { (self.bias_scale >> 2) & 3 } else { 0 };
        let milliamperes = |raw: U16| Level::new(f64::from(u32::from(raw.get()) << scale) / 500.0);
        let light_limits = |pair: [U16; 2]| unit.and_then(|unit| range(pair.map(|raw| unit.level(raw))));
        let limits = Limits {
            temperature: range(self.temperature_limits.map(celsius)),
            millivolts: range(self.supply_limits.map(millivolts)),
            received: light_limits(self.received_limits),
            sent: light_limits(self.sent_limits),
            bias: range(self.bias_limits.map(milliamperes)),
        };
        // Old firmware leaves the mask empty. A module sets limits only for what it measures.
        let is_measured =
            |bit: u8, has_limits: bool| if self.measured == 0 { has_limits } else { self.measured & 1 << bit != 0 };
        let of_lane = |values: &[U16; 8], lane: u8, is_measured: bool| {
            values.get(usize::from(lane)).copied().filter(|_| is_measured)
        };
        let light = |raw: Option<U16>| Some(unit?.level(raw?));
        let lane = |&ModuleLanes { receiving, sending }: &ModuleLanes| Lane {
            received: light(of_lane(&self.received, receiving, is_measured(3, limits.received.is_some()))),
            sent: light(of_lane(&self.sent, sending, is_measured(2, limits.sent.is_some()))),
            bias: of_lane(&self.bias, sending, is_measured(4, limits.bias.is_some())).map(milliamperes),
        };
        let mut lanes: Vec<Lane> = lanes.iter().map(lane).collect();
        if lanes.iter().all(|lane| *lane == Lane::default()) {
            lanes = Vec::new();
        }
        Levels {
            temperature: (self.temperature.get() != 0 && is_measured(0, true)).then(|| celsius(self.temperature)),
            millivolts: (self.supply.get() != 0 && is_measured(1, true)).then(|| millivolts(self.supply)),
            lanes,
            limits,
            is_coarse: unit == Some(LightUnit::WholeDbm),
            is_faulty: self.is_cmis() && self.state >> 5 == Self::CMIS_FAULT,
        }
    }
}

fn range<T: PartialOrd>([high, low]: [T; 2]) -> Option<Range<T>> {
    (low < high).then_some(Range { low, high })
}
