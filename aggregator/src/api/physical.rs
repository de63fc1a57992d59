//! One end's module and signal as the API gives them. What was not read is `None`.

use ibscope_common::PortId;
use ibscope_common::physical::{BerKind, DownCause, DownReason, Level, Levels, Medium, Module, Range};
use ibscope_common::registers::Register;
use ibscope_core::model::Now;
use ibscope_core::monitor::{Monitor, has_registers};
use ibscope_core::physical::PhysicalPort;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct ModuleView {
    pub vendor: Option<String>,
    pub part: Option<String>,
    pub revision: Option<String>,
    pub serial: Option<String>,
    pub kind: Medium,
    pub form_factor: Option<String>,
    pub length_metres: Option<f64>,
    pub firmware: Option<String>,
    pub wavelength_nm: Option<u16>,
    /// When it was last read. If that is too long ago, it has none of the levels below.
    pub time: Timestamp,
    pub temperature_celsius: Option<f64>,
    pub supply_volts: Option<f64>,
    pub lanes: Vec<LaneView>,
    pub limits: AlarmLimits,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct LaneView {
    pub rx_dbm: Option<f64>,
    pub tx_dbm: Option<f64>,
    pub bias_ma: Option<f64>,
    /// What they were at first.
    pub usual_rx_dbm: Option<f64>,
    pub usual_tx_dbm: Option<f64>,
}

/// The module's own, each with the low one first.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct AlarmLimits {
    pub temperature_celsius: Option<[f64; 2]>,
    pub supply_volts: Option<[f64; 2]>,
    pub rx_dbm: Option<[f64; 2]>,
    pub tx_dbm: Option<[f64; 2]>,
    pub bias_ma: Option<[f64; 2]>,
}

/// Of what arrives at one end.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct SignalView {
    pub fec: Option<String>,
    /// Between its last two readings, which the next six are of.
    pub seconds: Option<f64>,
    pub raw_ber: Option<f64>,
    pub effective_ber: Option<f64>,
    pub symbol_ber: Option<f64>,
    pub raw_ber_by_lane: Vec<f64>,
    /// The most symbols that FEC corrected in one codeword.
    pub worst_codeword: Option<u8>,
    pub retransmitted_share: Option<f64>,
    /// The most that it can.
    pub correctable: Option<u8>,
    pub usual_raw_ber: Option<f64>,
    pub ber_limits: BerLimits,
    /// Since the device last cleared them, which all the counts below are of.
    pub counted_seconds: Option<u64>,
    pub raw_errors_by_lane: Vec<u64>,
    pub effective_errors: Option<u64>,
    pub symbol_errors: Option<u64>,
    /// Codewords, by the symbols that were corrected in them, from 0.
    pub fec_histogram: Vec<u64>,
    /// Those that arrived too damaged, and those that this end sent again.
    pub rejected_codewords: Option<u64>,
    pub resent_codewords: Option<u64>,
    pub last_down: Option<DownView>,
    /// Why its link does not come up.
    pub status: Option<String>,
}

/// The device's own.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct BerLimits {
    pub raw: Option<f64>,
    pub effective: Option<f64>,
    pub symbol: Option<f64>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct DownView {
    pub cause: DownCause,
    pub code: u8,
    pub reason: String,
    /// The other end gave it.
    pub remote: bool,
}

/// To three digits.
pub fn rounded(rate: f64) -> f64 {
    format!("{rate:.2e}").parse().unwrap_or(rate)
}

pub fn module(monitor: &Monitor, port: PortId, now: Now) -> Option<ModuleView> {
    let known = monitor.physical().port(port)?;
    let fresh = monitor.physical().fresh_port(port, now.monotonic);
    Some(module_view(known.module()?, fresh, now.wall_at(known.read_at)))
}

fn module_view(module: &Module, fresh: Option<&PhysicalPort>, time: Timestamp) -> ModuleView {
    let Levels { temperature, millivolts, lanes, limits, .. } =
        fresh.map(|known| known.levels.clone()).unwrap_or_default();
    let pair = |range: Option<Range<Level>>| range.map(|range| [range.low.get(), range.high.get()]);
    let volts = |millivolts: u16| f64::from(millivolts) / 1e3;
    let lanes = lanes.into_iter().enumerate().map(|(number, lane)| LaneView {
        rx_dbm: lane.received.map(Level::get),
        tx_dbm: lane.sent.map(Level::get),
        bias_ma: lane.bias.map(Level::get),
        usual_rx_dbm: fresh.and_then(|known| known.baseline.received(number)).map(Level::get),
        usual_tx_dbm: fresh.and_then(|known| known.baseline.sent(number)).map(Level::get),
    });
    ModuleView {
        vendor: module.vendor.text(),
        part: module.part.text(),
        revision: module.revision.text(),
        serial: module.serial.text(),
        kind: module.medium,
        form_factor: module.form_factor_name().map(str::to_owned),
        length_metres: (module.decimetres > 0).then(|| f64::from(module.decimetres) / 10.0),
        firmware: module.firmware_version(),
        wavelength_nm: Some(module.nanometres).filter(|&nanometres| nanometres > 0),
        time,
        temperature_celsius: temperature.map(Level::get),
        supply_volts: millivolts.map(volts),
        lanes: lanes.collect(),
        limits: AlarmLimits {
            temperature_celsius: pair(limits.temperature),
            supply_volts: limits.millivolts.map(|range| [range.low, range.high].map(volts)),
            rx_dbm: pair(limits.received),
            tx_dbm: pair(limits.sent),
            bias_ma: pair(limits.bias),
        },
    }
}

pub fn signal(monitor: &Monitor, port: PortId, now: Now) -> Option<SignalView> {
    let known = monitor.physical().fresh_port(port, now.monotonic)?;
    let PhysicalPort { fec, errors, histogram, retransmissions, rates, last_down, .. } = *known;
    let (lanes, ber) = (known.active_lanes(), |kind| rates.map(|rates| rounded(rates.ber(kind))));
    let of_lanes = rates
        .into_iter()
        .flat_map(|rates| rates.raw_by_lane.map(|count| rounded(count as f64 * lanes as f64 / rates.bits as f64)));
    let view = SignalView {
        fec: fec.map(|fec| fec.to_string()),
        seconds: rates.map(|rates| rounded(rates.seconds.into())),
        raw_ber: ber(BerKind::Raw),
        effective_ber: ber(BerKind::Effective),
        symbol_ber: ber(BerKind::Symbol),
        raw_ber_by_lane: of_lanes.take(lanes).collect(),
        worst_codeword: rates.and_then(|rates| rates.worst_codeword),
        retransmitted_share: rates.and_then(|rates| rates.rejected_share).map(|share| rounded(share.into())),
        correctable: histogram.map(|histogram| histogram.correctable),
        usual_raw_ber: known.baseline.raw_ber().map(rounded),
        ber_limits: {
            let [raw, effective, symbol] = BerKind::ALL.map(|kind| known.ber_limits.of(kind).map(rounded));
            BerLimits { raw, effective, symbol }
        },
        counted_seconds: errors.map(|errors| errors.milliseconds / 1_000),
        raw_errors_by_lane: errors.into_iter().flat_map(|errors| errors.raw).take(lanes).collect(),
        effective_errors: errors.map(|errors| errors.effective),
        symbol_errors: errors.map(|errors| errors.symbol),
        fec_histogram: histogram
            .into_iter()
            .flat_map(|histogram| histogram.codewords.into_iter().take(usize::from(histogram.correctable) + 1))
            .collect(),
        rejected_codewords: retransmissions.map(|counts| counts.rejected),
        resent_codewords: retransmissions.map(|counts| counts.resent),
        last_down: last_down.and_then(|(reason, _)| reason.best()).map(|(cause, code, remote)| DownView {
            cause,
            code,
            reason: DownReason::words(code),
            remote,
        }),
        status: known.status.as_ref().map(ToString::to_string),
    };
    (fec.is_some() || errors.is_some() || view.last_down.is_some() || view.status.is_some()).then_some(view)
}

/// Why a device's registers have not been read lately, as far as that is not the fault of one register.
pub fn why_device_is_unread(monitor: &Monitor, port: PortId) -> String {
    match monitor.physical().device(port.guid) {
        _ if !monitor.physical().is_on() => "physical_layer is off".to_owned(),
        _ if !has_registers(monitor.subnet(), port.guid) => "the device is not Mellanox's or NVIDIA's".to_owned(),
        _ if !monitor.subnet().can_see(port) => "the device cannot be reached".to_owned(),
        Some(device) => device.failure.map_or("the device returned no data".to_owned(), |failure| failure.to_string()),
        None => "the device has not been asked".to_owned(),
    }
}

/// Why the port has no module, or no levels, to show.
pub fn why_unread(monitor: &Monitor, port: PortId, now: Now) -> Option<String> {
    let page = Register::Module.name();
    match monitor.physical().fresh_port(port, now.monotonic) {
        Some(known) if known.module().is_some() => None,
        Some(known) if known.is_empty => Some("the cage is empty".to_owned()),
        _ if monitor
            .physical()
            .device(port.guid)
            .is_some_and(|device| device.unserved.iter().any(|name| name == page)) =>
        {
            Some(format!("the device does not serve {page}"))
        }
        _ => Some(why_device_is_unread(monitor, port)),
    }
}
