//! The series of modules, signals and devices. Only what was read lately has one.

use ibscope_common::physical::{BerKind, Lane, Level};
use ibscope_core::model::{Now, word};
use ibscope_core::monitor::Monitor;
use ibscope_core::physical::PhysicalPort;

use super::ports::Port;
use super::{Family, Labels};
use crate::api::inventory::{self, DeviceView};
use crate::api::physical::rounded;

fn lanes(port: &PhysicalPort, level: fn(&Lane) -> Option<Level>) -> impl Iterator<Item = Level> {
    port.levels.lanes.iter().take(if port.rate.is_some() { port.active_lanes() } else { usize::MAX }).filter_map(level)
}

fn ber(port: &PhysicalPort, kind: BerKind) -> Option<f64> {
    port.rates.map(|rates| rounded(rates.ber(kind)))
}

type PortSeries = (&'static str, &'static str, fn(&PhysicalPort) -> Option<f64>);

/// A series for each lane would double the size of a scrape, so these have the worst lane.
#[rustfmt::skip]
const OF_PORTS: [PortSeries; 10] = [
    ("ibscope_module_temperature_celsius", "A module's temperature.", |port| port.levels.temperature.map(Level::get)),
    ("ibscope_module_supply_volts", "A module's supply.", |port| port.levels.millivolts.map(|read| f64::from(read) / 1e3)),
    ("ibscope_module_rx_power_dbm", "The light that a port receives on its darkest lane.",
        |port| lanes(port, |lane| lane.received).min().map(Level::get)),
    ("ibscope_module_tx_power_dbm", "The light that a port sends on its darkest lane.",
        |port| lanes(port, |lane| lane.sent).min().map(Level::get)),
    ("ibscope_module_bias_amperes", "The highest laser bias of a port's lanes.",
        |port| lanes(port, |lane| lane.bias).max().map(|bias| f64::from(bias.0) / 1e5)),
    ("ibscope_port_raw_ber", "Bit errors before FEC, between the last two readings.", |port| ber(port, BerKind::Raw)),
    ("ibscope_port_effective_ber", "The same after FEC.", |port| ber(port, BerKind::Effective)),
    ("ibscope_port_symbol_ber", "The same after FEC and retransmission.", |port| ber(port, BerKind::Symbol)),
    ("ibscope_port_fec_used_ratio", "The share of what FEC can correct that the worst codeword needed.",
        |port| Some(rounded(f64::from(port.rates?.worst_codeword?) / f64::from(port.histogram?.correctable)))),
    ("ibscope_port_retransmitted_ratio", "The share of arriving codewords that had to be sent again.",
        |port| Some(rounded(port.rates?.rejected_share?.into()))),
];

/// Each family is made only when it is asked for, since a large fabric has a million series.
pub fn families(monitor: &Monitor, now: Now) -> impl Iterator<Item = Family> {
    let physical = monitor.physical();
    let ports: Vec<(Labels, &PhysicalPort)> = physical
        .fresh_ports(now.monotonic)
        .filter_map(|(id, known)| Some((Port::of(monitor.inventory(), id)?.labels(), known)))
        .collect();
    let describe = |(labels, known): &(Labels, &PhysicalPort)| {
        let module = known.module()?;
        let own = [("vendor", module.vendor), ("part", module.part), ("serial", module.serial)]
            .map(|(name, label)| (name, label.text().unwrap_or_default()));
        Some(([&labels[..], &own, &[("kind", word(module.medium))]].concat(), 1.0))
    };
    let modules = Family {
        name: "ibscope_module_info",
        help: "What is plugged into a port.",
        series: ports.iter().filter_map(describe).collect(),
    };
    let of_ports = OF_PORTS.into_iter().map(move |(name, help, value)| Family {
        name,
        help,
        series: ports
            .iter()
            .filter_map(|(labels, known)| Some((value(known)?, labels)))
            .map(|(value, labels)| (labels.clone(), value))
            .collect(),
    });
    let devices = physical.all_devices().filter_map(|(guid, _)| inventory::device(monitor, guid, None, now));
    let devices: Vec<DeviceView> = devices.filter(|device| device.unread.is_none()).collect();
    [modules].into_iter().chain(of_devices(&devices)).chain(of_ports).filter(|family| !family.series.is_empty())
}

fn of_devices(devices: &[DeviceView]) -> [Family; 5] {
    let family = |name, help, series: &dyn Fn(&DeviceView) -> Vec<(Labels, f64)>| {
        let labelled = |device: &DeviceView| {
            let guid = [("guid", device.guid.to_string())];
            series(device).into_iter().map(move |(own, value)| ([&guid[..], &own].concat(), value))
        };
        Family { name, help, series: devices.iter().flat_map(labelled).collect() }
    };
    [
        family("ibscope_device_info", "What a switch or an adapter is.", &|device| {
            let texts = [
                ("model", &device.model),
                ("serial", &device.serial),
                ("psid", &device.psid),
                ("firmware", &device.firmware),
            ];
            let texts = texts.into_iter().map(|(name, text)| (name, text.clone().unwrap_or_default()));
            vec![([("name", device.name.clone())].into_iter().chain(texts).collect(), 1.0)]
        }),
        family("ibscope_device_uptime_seconds", "The time since a device started.", &|device| {
            Vec::from_iter(device.uptime_seconds.map(|seconds| (Labels::new(), seconds.into())))
        }),
        family("ibscope_switch_temperature_celsius", "A sensor of a switch.", &|device| {
            device
                .temperatures
                .iter()
                .enumerate()
                .map(|(place, sensor)| {
                    (vec![("sensor", sensor.name.clone()), ("index", place.to_string())], sensor.temperature_celsius)
                })
                .collect()
        }),
        family("ibscope_switch_fan_rpm", "The speed of a fan.", &|device| {
            device
                .fans
                .iter()
                .filter_map(|fan| Some((vec![("tachometer", fan.tachometer.to_string())], fan.rpm?.into())))
                .collect()
        }),
        family("ibscope_switch_supply_has_power", "Whether a power supply is there and gives power.", &|device| {
            device
                .supplies
                .iter()
                .map(|supply| (vec![("supply", supply.number.to_string())], u8::from(supply.has_power).into()))
                .collect()
        }),
    ]
}
