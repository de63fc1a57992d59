//! Modules and signals in words.

use std::collections::BTreeMap;
use std::time::Duration;

use ibscope_core::model::{counted, rough_duration, time, word};

use super::table::{cells, or_empty};
use crate::api::cables::CableView;
use crate::api::links::LinkState;
use crate::api::parts::PartNumber;
use crate::api::physical::{LaneView, ModuleView, SignalView};

pub const HEADINGS: [&str; 9] =
    ["END A", "END B", "KIND", "PART", "SERIAL", ">LENGTH", ">°C", ">LOWEST RX dBm", ">RAW BER"];
pub const PART_HEADINGS: [&str; 6] = ["VENDOR", "PART", "KIND", ">FITTED", ">FAILED", "WHICH"];

pub fn ber(rate: f64) -> String {
    if rate == 0.0 { "0".to_owned() } else { format!("{rate:.1e}") }
}

pub fn lowest_rx_dbm(module: &ModuleView) -> Option<f64> {
    module.lanes.iter().filter_map(|lane| lane.rx_dbm).reduce(f64::min)
}

/// A's and then B's. What names a part is given once if they agree.
fn both(values: [Option<String>; 2], is_a_name: bool) -> String {
    match values {
        [None, None] => "-".to_owned(),
        [Some(one), Some(other)] if is_a_name && one == other => one,
        values => values.map(|value| value.unwrap_or("-".to_owned())).join(" / "),
    }
}

/// The cells under `HEADINGS` that follow the two ends.
pub fn row(cable: &CableView) -> Vec<String> {
    let of_modules =
        |cell: &dyn Fn(&ModuleView) -> Option<String>| cable.modules.each_ref().map(|module| cell(module.as_ref()?));
    let kinds = cable
        .modules
        .each_ref()
        .map(|module| Some(module.as_ref().map_or("unread", |module| module.kind.noun()).to_owned()));
    let state = if cable.state == LinkState::Down { " (down)" } else { "" };
    vec![
        both(kinds, true) + state,
        both(of_modules(&|module| module.part.clone()), true),
        both(of_modules(&|module| module.serial.clone()), true),
        both(of_modules(&|module| module.length_metres.map(|metres| format!("{metres} m"))), true),
        both(of_modules(&|module| module.temperature_celsius.map(|celsius| format!("{celsius:.0}"))), false),
        both(of_modules(&|module| lowest_rx_dbm(module).map(|dbm| format!("{dbm:.1}"))), false),
        both(cable.signals.each_ref().map(|signal| signal.as_ref()?.raw_ber.map(ber)), false),
    ]
}

/// A sentence for each reason why some were not read.
pub fn not_read<'a>(reasons: impl Iterator<Item = &'a Option<String>>, noun: &str) -> Vec<String> {
    let mut counts: BTreeMap<&str, usize> = BTreeMap::new();
    for reason in reasons.flatten() {
        *counts.entry(reason).or_default() += 1;
    }
    counts.into_iter().map(|(reason, count)| format!("{} not read: {reason}.", counted(count, noun))).collect()
}

pub fn unread(cables: &[CableView]) -> Vec<String> {
    not_read(cables.iter().flat_map(|cable| &cable.unread), "end")
}

pub fn table(cables: &[CableView]) -> String {
    if cables.is_empty() {
        return "No cables.\n".to_owned();
    }
    let rows = cables.iter().map(|cable| [cells([&cable.ends[0], &cable.ends[1]]), row(cable)].concat());
    let unread: String = unread(cables).iter().map(|line| format!("{line}\n")).collect();
    format!("{}\n{}.\n{unread}", super::table(&HEADINGS, rows), counted(cables.len(), "cable"))
}

pub fn part_row(group: &PartNumber) -> Vec<String> {
    let failed = group.failed.iter().map(|part| {
        let place = part.fitted_in.as_ref().map_or("taken out".to_owned(), |end| format!("now in {end}"));
        format!(
            "{} ({} in {} on {}; {place})",
            or_empty(part.serial.as_ref()),
            part.problem_kind,
            part.end,
            part.time.to_zoned_datetime(jiff::tz::TimeZone::system()).date()
        )
    });
    cells([
        &or_empty(group.vendor.as_ref()),
        &or_empty(group.part.as_ref()),
        &group.kind.noun(),
        &group.fitted,
        &group.failed.len(),
        &ibscope_core::model::some_of(failed),
    ])
}

fn joined<T>(values: impl IntoIterator<Item = T>, show: impl Fn(T) -> String) -> Option<String> {
    values.into_iter().map(show).reduce(|all, next| format!("{all} {next}"))
}

/// Each a label and its value, which is `None` where that was not read.
pub fn module_facts(module: Option<&ModuleView>) -> Vec<(&'static str, Option<String>)> {
    let of = |value: &dyn Fn(&ModuleView) -> Option<String>| module.and_then(value);
    let lanes = |value: fn(&LaneView) -> Option<f64>| {
        of(&|module| {
            let all = || module.lanes.iter().map(value);
            joined(all(), |level| level.map_or("-".to_owned(), |level| format!("{level:.2}")))
                .filter(|_| all().any(|level| level.is_some()))
        })
    };
    let range = |limits: Option<[f64; 2]>| limits.map(|[low, high]| format!("{low} to {high}"));
    let with_limits = |value: Option<f64>, unit: &str, limits| {
        Some(format!("{} {unit}{}", value?, or_empty(range(limits).map(|range| format!(" (alarms {range})")))))
    };
    vec![
        (
            "module",
            of(&|module| {
                let details = [
                    module.form_factor.clone(),
                    module.wavelength_nm.map(|nm| format!("{nm} nm")),
                    module.length_metres.map(|metres| format!("{metres} m")),
                ];
                Some(
                    [module.kind.noun().to_owned()]
                        .into_iter()
                        .chain(details.into_iter().flatten())
                        .collect::<Vec<_>>()
                        .join(", "),
                )
            }),
        ),
        ("vendor", of(&|module| module.vendor.clone())),
        (
            "part",
            of(&|module| {
                Some(format!(
                    "{}{}",
                    module.part.as_ref()?,
                    or_empty(module.revision.as_ref().map(|revision| format!(" rev {revision}")))
                ))
            }),
        ),
        ("serial", of(&|module| module.serial.clone())),
        ("module firmware", of(&|module| module.firmware.clone())),
        ("module read", of(&|module| Some(time::show(module.time)))),
        ("temperature", of(&|module| with_limits(module.temperature_celsius, "°C", module.limits.temperature_celsius))),
        ("supply", of(&|module| with_limits(module.supply_volts, "V", module.limits.supply_volts))),
        ("tx dBm", lanes(|lane| lane.tx_dbm)),
        ("tx dBm at first", lanes(|lane| lane.usual_tx_dbm)),
        ("tx alarms", of(&|module| range(module.limits.tx_dbm))),
        ("rx dBm", lanes(|lane| lane.rx_dbm)),
        ("rx dBm at first", lanes(|lane| lane.usual_rx_dbm)),
        ("rx alarms", of(&|module| range(module.limits.rx_dbm))),
        ("bias mA", lanes(|lane| lane.bias_ma)),
        ("bias alarms", of(&|module| range(module.limits.bias_ma))),
    ]
}

pub fn signal_facts(signal: Option<&SignalView>) -> Vec<(&'static str, Option<String>)> {
    let of = |value: &dyn Fn(&SignalView) -> Option<String>| signal.and_then(value);
    let span = |seconds: f64| rough_duration(Duration::try_from_secs_f64(seconds).unwrap_or_default());
    let with_limit = |rate: Option<f64>, limit: Option<f64>| {
        Some(format!("{}{}", ber(rate?), or_empty(limit.map(|limit| format!(" (limit {limit:.0e})")))))
    };
    vec![
        ("FEC", of(&|signal| signal.fec.clone())),
        ("BER over the last", of(&|signal| signal.seconds.map(span))),
        ("raw BER", of(&|signal| with_limit(signal.raw_ber, signal.ber_limits.raw))),
        ("raw BER at first", of(&|signal| signal.usual_raw_ber.map(ber))),
        ("raw BER by lane", of(&|signal| joined(signal.raw_ber_by_lane.iter().copied(), ber))),
        ("effective BER", of(&|signal| with_limit(signal.effective_ber, signal.ber_limits.effective))),
        ("symbol BER", of(&|signal| with_limit(signal.symbol_ber, signal.ber_limits.symbol))),
        (
            "worst codeword",
            of(&|signal| Some(format!("{} of {} symbols corrected", signal.worst_codeword?, signal.correctable?))),
        ),
        ("share sent again", of(&|signal| signal.retransmitted_share.map(ber))),
        (
            "last down",
            of(&|signal| signal.last_down.as_ref().map(|down| format!("{} ({})", down.reason, word(down.cause)))),
        ),
        ("no link because", of(&|signal| signal.status.clone())),
    ]
}

/// What the device has counted since it last cleared them, which is what its vendor's tools show.
pub fn count_facts(signal: Option<&SignalView>) -> Vec<(String, Option<String>)> {
    let of = |value: &dyn Fn(&SignalView) -> Option<u64>| signal.and_then(value).map(|count| count.to_string());
    let lanes = (0..4).map(|lane| {
        (format!("raw errors, lane {}", lane + 1), of(&|signal| signal.raw_errors_by_lane.get(lane).copied()))
    });
    let bins = (0..16).map(|errors| {
        (
            format!("codewords with {}", counted(errors, "error")),
            of(&|signal| signal.fec_histogram.get(errors).copied()),
        )
    });
    let others = [
        ("effective errors", of(&|signal| signal.effective_errors)),
        ("symbol errors", of(&|signal| signal.symbol_errors)),
        ("codewords rejected", of(&|signal| signal.rejected_codewords)),
        ("codewords resent", of(&|signal| signal.resent_codewords)),
    ];
    let span = ("seconds since cleared".to_owned(), of(&|signal| signal.counted_seconds));
    [span].into_iter().chain(lanes).chain(others.map(|(label, value)| (label.to_owned(), value))).chain(bins).collect()
}
