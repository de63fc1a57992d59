//! Switches and adapters in words.

use std::collections::BTreeMap;
use std::time::Duration;

use ibscope_core::model::{counted, rough_duration, some_of, word};

use super::table::{cells, or_empty};
use crate::api::inventory::{DeviceView, SupplyView};

pub const HEADINGS: [&str; 9] =
    ["NAME", "KIND", "MODEL", "SERIAL", "FIRMWARE", ">UPTIME", ">CHIP °C", "FANS", "SUPPLIES"];

fn uptime(device: &DeviceView) -> Option<String> {
    device.uptime_seconds.map(|seconds| rough_duration(Duration::from_secs(seconds.into())))
}

/// The cells under `HEADINGS` that follow the name.
pub fn row(device: &DeviceView) -> Vec<String> {
    let sound = |good: usize, all: usize| (all > 0).then(|| format!("{good} of {all}"));
    let turning = device.fans.iter().filter(|fan| fan.rpm.is_some() || fan.failed);
    let firmware = device
        .firmware
        .as_ref()
        .map(|firmware| format!("{firmware}{}", if device.usual_firmware.is_some() { " *" } else { "" }));
    let known = [
        Some(word(device.kind)),
        device.model.clone().or(device.chip.clone()),
        device.serial.clone(),
        firmware,
        uptime(device),
        device
            .temperatures
            .iter()
            .find(|sensor| sensor.name == "chip")
            .map(|chip| format!("{:.0}", chip.temperature_celsius)),
        sound(turning.clone().filter(|fan| !fan.failed).count(), turning.count()),
        sound(device.supplies.iter().filter(|supply| supply.has_power).count(), device.supplies.len()),
    ];
    known.map(|cell| cell.unwrap_or("-".to_owned())).into()
}

/// A sentence for each firmware that differs from that of its model.
pub fn odd_firmware(devices: &[DeviceView]) -> Vec<String> {
    let mut odd = BTreeMap::<_, Vec<&str>>::new();
    for device in devices {
        if let Some(versions) = device.firmware.as_ref().zip(device.usual_firmware.as_ref()) {
            odd.entry(versions).or_default().push(device.title());
        }
    }
    odd.into_iter()
        .map(|((own, usual), names)| {
            format!("Firmware {own}, where most of the same board have {usual}: {}.", some_of(names))
        })
        .collect()
}

/// What stands below the table.
pub fn notes(devices: &[DeviceView]) -> Vec<String> {
    let odd = odd_firmware(devices).into_iter().map(|line| format!("* {line}"));
    odd.chain(super::cables::not_read(devices.iter().map(|device| &device.unread), "device")).collect()
}

pub fn table(devices: &[DeviceView]) -> String {
    if devices.is_empty() {
        return "No devices.\n".to_owned();
    }
    let rows = devices.iter().map(|device| [cells([&device.title()]), row(device)].concat());
    let notes: String = notes(devices).iter().map(|line| format!("{line}\n")).collect();
    format!("{}\n{}.\n{notes}", super::table(&HEADINGS, rows), counted(devices.len(), "device"))
}

fn describe_supply(supply: &SupplyView) -> String {
    let state = match (supply.present, supply.has_power) {
        (false, _) => "absent",
        (true, false) => "no power",
        (true, true) => "good",
    };
    let details = [
        supply.watts.map(|watts| format!("{watts} W")),
        supply.part.clone(),
        supply.serial.as_ref().map(|serial| format!("serial {serial}")),
    ];
    [format!("{}: {state}", supply.number)]
        .into_iter()
        .chain(details.into_iter().flatten())
        .collect::<Vec<_>>()
        .join(", ")
}

/// A value is empty where it is not known.
pub fn facts(device: &DeviceView) -> Vec<(&'static str, String)> {
    let revision = device.revision.as_ref().map(|revision| format!("rev {revision}"));
    let mut model: Vec<String> = [&device.chip, &device.model, &revision, &device.product, &device.psid]
        .into_iter()
        .flatten()
        .cloned()
        .collect();
    model.dedup();
    let usual = device.usual_firmware.as_ref().map(|usual| format!(", where most devices of this model have {usual}"));
    let temperatures = device.temperatures.iter().map(|sensor| {
        format!(
            "{} {:.0} °C{}",
            sensor.name,
            sensor.temperature_celsius,
            or_empty(sensor.warning_celsius.map(|warning| format!(" (warns at {warning:.0})")))
        )
    });
    let fans = device.fans.iter().filter_map(|fan| match (fan.rpm, fan.failed) {
        (rpm, true) => Some(format!("{}: failed{}", fan.tachometer, or_empty(rpm.map(|rpm| format!(" at {rpm} rpm"))))),
        (rpm, false) => Some(format!("{}: {} rpm", fan.tachometer, rpm?)),
    });
    vec![
        ("Model", model.join(", ")),
        ("Serial", or_empty(device.serial.as_ref())),
        ("Firmware", or_empty(device.firmware.as_ref()) + &or_empty(usual)),
        ("Uptime", or_empty(uptime(device))),
        ("Temperature", temperatures.collect::<Vec<_>>().join(", ")),
        ("Fans", fans.collect::<Vec<_>>().join(", ")),
        ("Supplies", device.supplies.iter().map(describe_supply).collect::<Vec<_>>().join("; ")),
        ("Not served", device.unserved_registers.join(", ")),
    ]
}
