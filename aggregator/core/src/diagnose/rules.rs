//! The limits of each rule, as the settings and a site's `error_thresholds` give them.

use std::collections::BTreeMap;
use std::time::Duration;

use ibscope_common::counter::Counter;
use ibscope_common::settings::{duration_in, number_in};
use ibscope_common::text::Mistake;
use ibscope_common::{settings_through, text};
use serde::{Deserialize, Deserializer};

use crate::model::ProblemKind;

const MINUTE: Duration = Duration::from_secs(60);
const HOUR: Duration = Duration::from_secs(3_600);

settings_through! {
    span: Duration = |typed| duration_in(typed, Duration::from_secs(1)..=720 * HOUR);
    notice: Duration = |typed| duration_in(typed, HOUR..=87_600 * HOUR);
    count: u32 = |typed| number_in(typed, 1..=1_000_000_000);
    intervals: u32 = |typed| number_in(typed, 1..=1_000);
    percent: f64 = |typed| between(typed, 0.1, 100.0);
    error_rate: f64 = |typed| between(typed, 1e-20, 1e-3);
    decibels: f64 = |typed| between(typed, 1.0, 30.0);
    celsius: f64 = |typed| between(typed, 0.0, 120.0);
    small_percent: f64 = |typed| between(typed, 1e-6, 100.0);
    factor: f64 = |typed| between(typed, 2.0, 1e12);
}

fn between(typed: &str, low: f64, high: f64) -> Result<f64, String> {
    let number = typed.parse().ok().filter(|number| (low..=high).contains(number));
    number.ok_or_else(|| format!("{typed} is not a number from {low:?} to {high:?}"))
}

/// `ibscope.toml` explains each.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Rules {
    pub off: Vec<ProblemKind>,
    #[serde(with = "error_rate")]
    pub bit_error_rate: f64,
    #[serde(with = "error_rate")]
    pub bit_error_rate_from_hdr: f64,
    #[serde(with = "span")]
    pub bit_error_window: Duration,
    #[serde(with = "count")]
    pub flapping_downs: u32,
    #[serde(with = "span")]
    pub flapping_window: Duration,
    #[serde(with = "decibels")]
    pub light_fade_db: f64,
    #[serde(with = "decibels")]
    pub light_loss_db: f64,
    #[serde(with = "celsius")]
    pub module_heat_margin: f64,
    #[serde(with = "celsius")]
    pub module_max_celsius: f64,
    #[serde(with = "factor")]
    pub raw_ber_rise: f64,
    #[serde(with = "percent")]
    pub fec_used_percent: f64,
    #[serde(with = "small_percent")]
    pub retransmitted_percent: f64,
    #[serde(with = "percent")]
    pub hot_percent: f64,
    #[serde(with = "percent")]
    pub stalled_percent: f64,
    #[serde(with = "percent")]
    pub mad_loss_percent: f64,
    #[serde(with = "count")]
    pub vl15_drops: u32,
    pub report_harmless_pcie: bool,
    #[serde(with = "span")]
    pub reboot_grace: Duration,
    #[serde(with = "intervals")]
    pub confirm_intervals: u32,
    #[serde(with = "intervals")]
    pub hold_intervals: u32,
    #[serde(with = "span")]
    pub quiet: Duration,
    #[serde(with = "notice")]
    pub certificate_warning: Duration,
    /// The site's own, from the settings and from `error_thresholds`.
    #[serde(skip)]
    pub thresholds: Thresholds,
}

impl Default for Rules {
    fn default() -> Self {
        Self {
            off: Vec::new(),
            bit_error_rate: 1e-12,
            bit_error_rate_from_hdr: 1e-14,
            bit_error_window: 125 * MINUTE,
            flapping_downs: 3,
            flapping_window: 24 * HOUR,
            light_fade_db: 2.0,
            light_loss_db: 6.0,
            module_heat_margin: 5.0,
            module_max_celsius: 70.0,
            raw_ber_rise: 100.0,
            fec_used_percent: 75.0,
            retransmitted_percent: 0.1,
            hot_percent: 90.0,
            stalled_percent: 10.0,
            mad_loss_percent: 5.0,
            vl15_drops: 1_000,
            report_harmless_pcie: true,
            reboot_grace: 15 * MINUTE,
            confirm_intervals: 3,
            hold_intervals: 3,
            quiet: 30 * MINUTE,
            certificate_warning: 60 * 24 * HOUR,
            thresholds: Thresholds::default(),
        }
    }
}

impl Rules {
    pub const VL15_WINDOW: Duration = Duration::from_secs(600);

    pub fn is_on(&self, kind: ProblemKind) -> bool {
        !self.off.contains(&kind)
    }

    pub fn threshold(&self, counter: Counter) -> Option<Threshold> {
        // The counts that ibqueryerrors suggests, for the counters that are neither benign nor another rule's.
        let standard = match counter {
            Counter::LinkErrorRecovery | Counter::ExcessiveBufferOverrunErrors => Some(10),
            Counter::RcvRemotePhysicalErrors | Counter::XmitDiscards => Some(100),
            Counter::XmitConstraintErrors | Counter::RcvConstraintErrors => Some(100),
            _ => None,
        };
        self.thresholds.0.get(&counter).map_or(standard.map(Threshold::hourly), |own| own.0)
    }

    pub fn site_threshold(&self, counter: Counter) -> Option<Threshold> {
        self.thresholds.0.get(&counter)?.0
    }
}

/// More than `count` within `window`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Threshold {
    pub count: u64,
    pub window: Duration,
}

impl Threshold {
    fn hourly(count: u64) -> Self {
        Self { count, window: HOUR }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct ThresholdOrOff(Option<Threshold>);

impl ThresholdOrOff {
    fn parse(typed: &str) -> Result<Self, String> {
        let (count, window) = typed.split_once(" in ").unwrap_or((typed, "1h"));
        match count.trim().parse() {
            Ok(count) => Ok(Self(Some(Threshold { count, window: span::parse(window.trim())? }))),
            Err(_) if typed == "off" => Ok(Self(None)),
            Err(_) => Err(format!("{typed:?} is not a threshold; write 100, \"100 in 10m\" or \"off\"")),
        }
    }
}

impl<'de> Deserialize<'de> for ThresholdOrOff {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        ibscope_common::settings::through(deserializer, Self::parse)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(transparent)]
pub struct Thresholds(BTreeMap<Counter, ThresholdOrOff>);

impl Thresholds {
    /// These, and for the other counters those of `others`.
    pub fn over(&self, mut others: Self) -> Self {
        others.0.extend(&self.0);
        others
    }

    /// Lines of `Name=count`. As in ibqueryerrors, the last line for a counter wins.
    pub fn parse(source: &str) -> Result<Self, Mistake> {
        let uncommented =
            text::numbered_lines(source).map(|(number, line)| (number, line.split('#').next().unwrap_or_default()));
        let thresholds = uncommented.filter(|(_, line)| !line.is_empty()).map(|(number, line)| {
            let (name, count) = line.split_once('=').ok_or(Mistake::at(number, "a line reads Name=count"))?;
            let counter = name.trim().parse().map_err(|error| Mistake::at(number, error))?;
            let count = count.trim();
            let parsed = count.strip_prefix("0x").map_or_else(|| count.parse(), |hex| u64::from_str_radix(hex, 16));
            let count = parsed.map_err(|_| Mistake::at(number, format!("{count:?} is not a whole number")))?;
            Ok((counter, ThresholdOrOff(Some(Threshold::hourly(count)))))
        });
        thresholds.collect::<Result<_, _>>().map(Self)
    }
}

#[cfg(test)]
mod tests {
    use ibscope_common::settings;

    use super::*;

    #[test]
    fn the_settings_come_before_the_file_and_the_file_before_the_defaults() {
        let lines =
            "# shipped\r\n#LinkDownedCounter=10\nVL15Dropped = 0x10 # ours\nPortXmitDiscards=5\nPortRcvErrors=1\n";

        let own: Thresholds =
            settings::parse("rcv_errors = '7 in 10m'\nLinkErrorRecoveryCounter = 'off'\nxmit_wait = 9").unwrap();
        let rules = Rules { thresholds: own.over(Thresholds::parse(lines).unwrap()), ..Rules::default() };
        use Counter::*;
        let limits =
            [RcvErrors, XmitWait, Vl15Dropped, XmitDiscards, RcvConstraintErrors, LinkErrorRecovery, LinkDowned]
                .map(|counter| rules.threshold(counter).map(|limit| (limit.count, limit.window.as_secs() / 60)));
        assert_eq!(limits, [Some((7, 10)), Some((9, 60)), Some((16, 60)), Some((5, 60)), Some((100, 60)), None, None]);
    }

    #[test]
    fn a_mistake_in_the_file_names_its_line() {
        for (line, said) in
            [("SymbolErrors=1", "the nearest is"), ("VL15Dropped 1", "Name=count"), ("VL15Dropped=1,000", "whole")]
        {
            let mistake = Thresholds::parse(&format!("# first\n{line}")).unwrap_err();
            assert!(mistake.line == Some(2) && mistake.cause.contains(said), "{mistake:?}");
        }
    }
}
