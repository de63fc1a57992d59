//! The modules and devices of a dump. The units of its light and BER columns are not documented, so those are not read.

use std::collections::HashMap;

use ibscope_common::physical::{
    Cage, Fan, Firmware, Health, Identity, Label, Level, Levels, Limits, Medium, Module, PowerSupply, Product, Range,
    Sensor,
};
use ibscope_common::text::{Mistake, printable};
use ibscope_common::{Guid, PortId};

use super::Sections;
use super::sections::{Row, Section};

pub const SECTIONS: [&str; 6] =
    ["CABLE_INFO", "NODES_INFO", "SYSTEM_GENERAL_INFORMATION", "TEMP_SENSING", "FANS_SPEED", "POWER_SUPPLIES"];

fn rows<'a>(sections: &'a Sections, name: &str) -> impl Iterator<Item = Result<Row<'a>, Mistake>> + use<'a> {
    sections.get(name).into_iter().flat_map(Section::rows)
}

pub fn cages(sections: &Sections) -> Result<HashMap<PortId, Cage>, Mistake> {
    let mut cages = HashMap::new();
    for row in rows(sections, "CABLE_INFO") {
        let row = row?;
        let label = |title| Label::new(row.text(title).unwrap_or_default());
        let metres = row.quantity("LengthCopperOrActive").or(row.quantity("LengthDesc")).filter(|&metres| metres > 0.0);
        let medium = match row.text("TypeDesc").map(str::to_lowercase) {
            Some(kind) if kind.contains("copper") && kind.contains("active") => Medium::ActiveCopper,
            Some(kind) if kind.contains("copper") => Medium::PassiveCopper,
            _ => Medium::Unknown,
        };
        let module = Module {
            vendor: label("Vendor"),
            part: label("PN"),
            revision: label("Rev"),
            serial: label("SN"),
            medium,
            decimetres: metres.map_or(0, |metres| (metres * 10.0).round() as u16),
            ..Module::default()
        };
        let celsius = |title| row.quantity(title).map(Level::new);
        let alarms = celsius("AlarmTemperatureLowThresh")
            .zip(celsius("AlarmTemperatureHighThresh"))
            .filter(|(low, high)| low < high);
        let limits = Limits { temperature: alarms.map(|(low, high)| Range { low, high }), ..Limits::default() };
        let levels = Levels {
            temperature: celsius("Temperature").filter(|celsius| celsius.0 != 0),
            limits,
            ..Levels::default()
        };
        if module.part.text().or(module.serial.text()).is_some() {
            cages.insert(row.port()?, Cage::Fitted(Box::new((module, levels))));
        }
    }
    Ok(cages)
}

pub fn identities(sections: &Sections) -> Result<HashMap<Guid, Identity>, Mistake> {
    let mut all: HashMap<Guid, Identity> = HashMap::new();
    for row in rows(sections, "NODES_INFO") {
        let row = row?;
        let version = |prefix: &str| {
            let part = |name| row.number(&format!("{prefix}{name}")).map(Option::unwrap_or_default);
            Ok(Firmware::new([part("Major")?, part("Minor")?, part("SubMinor")?]))
        };
        let firmware = version("FWInfo_Extended_")?.or(version("FWInfo_")?);
        let uptime_seconds = row.number("HWInfo_UpTime")?.filter(|&seconds| seconds > 0);
        all.insert(
            row.node()?,
            Identity { firmware, psid: row.text("FWInfo_PSID").map(printable), uptime_seconds, product: None },
        );
    }
    for row in rows(sections, "SYSTEM_GENERAL_INFORMATION") {
        let row = row?;
        let [name, part, revision, serial] =
            ["ProductName", "PartNumber", "Revision", "SerialNumber"].map(|title| row.text(title).map(printable));
        all.entry(row.node()?).or_default().product = Some(Box::new(Product { name, part, revision, serial }));
    }
    Ok(all)
}

pub fn health(sections: &Sections) -> Result<HashMap<Guid, Health>, Mistake> {
    let mut all: HashMap<Guid, Health> = HashMap::new();
    for row in rows(sections, "TEMP_SENSING") {
        let row = row?;
        let chip = row.quantity("CurrentTemperature").filter(|&celsius| celsius != 0.0);
        all.entry(row.node()?).or_default().sensors.extend(chip.map(|celsius| Sensor {
            index: 0,
            name: None,
            temperature: Level::new(celsius),
            warning: None,
        }));
    }
    for row in rows(sections, "FANS_SPEED") {
        let row = row?;
        let Some(index) = row.number("SensorIndex")? else { continue };
        all.entry(row.node()?).or_default().fans.push(Fan {
            index,
            rpm: row.number("FanSpeed")?,
            is_too_slow: false,
            is_too_fast: false,
        });
    }
    for row in rows(sections, "POWER_SUPPLIES") {
        let row = row?;
        let is_one_of = |title, words: [&str; 2]| {
            row.text(title).map(|cell| words.iter().any(|word| cell.eq_ignore_ascii_case(word)))
        };
        let Some((index, has_power)) = row.number::<u8>("PSUIndex")?.zip(is_one_of("DCState", ["ok", "1"])) else {
            continue;
        };
        let is_present = is_one_of("IsPresent", ["yes", "1"]).unwrap_or(true);
        all.entry(row.node()?).or_default().supplies.push(PowerSupply {
            index: index % 8,
            is_present,
            has_power,
            watts: None,
            part: None,
            serial: None,
        });
    }
    Ok(all)
}
