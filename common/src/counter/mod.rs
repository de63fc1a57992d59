//! The port counters, and sets and values of them.

mod values;

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use utoipa::openapi::{ObjectBuilder, RefOr, Schema, Type};
use utoipa::{PartialSchema, ToSchema};
pub use values::{CounterSet, Values};

/// A port counter. The order is part of the wire protocol and the store: add at the end only.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String", into = "&str")]
pub enum Counter {
    XmitData,
    RcvData,
    XmitPackets,
    RcvPackets,
    UnicastXmitPackets,
    UnicastRcvPackets,
    MulticastXmitPackets,
    MulticastRcvPackets,
    XmitWait,
    SymbolErrors,
    LinkErrorRecovery,
    LinkDowned,
    RcvErrors,
    RcvRemotePhysicalErrors,
    RcvSwitchRelayErrors,
    XmitDiscards,
    XmitConstraintErrors,
    RcvConstraintErrors,
    LocalLinkIntegrityErrors,
    ExcessiveBufferOverrunErrors,
    Vl15Dropped,
    Qp1Dropped,
}

/// Each counter with its name here, its name in perfquery and its bits in PortCounters.
#[rustfmt::skip]
const TABLE: [(Counter, &str, &str, u32); Counter::COUNT] = [
    (Counter::XmitData, "xmit_bytes", "PortXmitData", 32),
    (Counter::RcvData, "rcv_bytes", "PortRcvData", 32),
    (Counter::XmitPackets, "xmit_packets", "PortXmitPkts", 32),
    (Counter::RcvPackets, "rcv_packets", "PortRcvPkts", 32),
    (Counter::UnicastXmitPackets, "unicast_xmit_packets", "PortUnicastXmitPkts", 0),
    (Counter::UnicastRcvPackets, "unicast_rcv_packets", "PortUnicastRcvPkts", 0),
    (Counter::MulticastXmitPackets, "multicast_xmit_packets", "PortMulticastXmitPkts", 0),
    (Counter::MulticastRcvPackets, "multicast_rcv_packets", "PortMulticastRcvPkts", 0),
    (Counter::XmitWait, "xmit_wait", "PortXmitWait", 32),
    (Counter::SymbolErrors, "symbol_errors", "SymbolErrorCounter", 16),
    (Counter::LinkErrorRecovery, "link_error_recovery", "LinkErrorRecoveryCounter", 8),
    (Counter::LinkDowned, "link_downed", "LinkDownedCounter", 8),
    (Counter::RcvErrors, "rcv_errors", "PortRcvErrors", 16),
    (Counter::RcvRemotePhysicalErrors, "rcv_remote_physical_errors", "PortRcvRemotePhysicalErrors", 16),
    (Counter::RcvSwitchRelayErrors, "rcv_switch_relay_errors", "PortRcvSwitchRelayErrors", 16),
    (Counter::XmitDiscards, "xmit_discards", "PortXmitDiscards", 16),
    (Counter::XmitConstraintErrors, "xmit_constraint_errors", "PortXmitConstraintErrors", 8),
    (Counter::RcvConstraintErrors, "rcv_constraint_errors", "PortRcvConstraintErrors", 8),
    (Counter::LocalLinkIntegrityErrors, "local_link_integrity_errors", "LocalLinkIntegrityErrors", 4),
    (Counter::ExcessiveBufferOverrunErrors, "excessive_buffer_overrun_errors", "ExcessiveBufferOverrunErrors", 4),
    (Counter::Vl15Dropped, "vl15_dropped", "VL15Dropped", 16),
    (Counter::Qp1Dropped, "qp1_dropped", "QP1Dropped", 16),
];

impl Counter {
    pub const COUNT: usize = 22;

    pub fn all() -> impl Iterator<Item = Self> {
        CounterSet::ALL.iter()
    }

    fn at(index: usize) -> Self {
        TABLE[index].0
    }

    pub fn name(self) -> &'static str {
        TABLE[self as usize].1
    }

    pub fn perfquery_name(self) -> &'static str {
        TABLE[self as usize].2
    }

    /// The value at which the PortCounters form sticks. `None` if there is only a 64-bit form.
    pub fn narrow_max(self) -> Option<u64> {
        let bits = TABLE[self as usize].3;
        (bits > 0).then(|| (1 << bits) - 1)
    }

    /// Whether `value`, in the PortCounters form, is full enough to be cleared.
    pub fn is_past_three_quarters(self, value: u64) -> bool {
        self.narrow_max().is_some_and(|max| value >= (max + 1) / 4 * 3)
    }

    pub fn is_traffic(self) -> bool {
        CounterSet::TRAFFIC.contains(self)
    }

    pub fn is_error(self) -> bool {
        CounterSet::ERRORS.contains(self)
    }

    /// Converts a hardware count to the unit in the counter's name: data is counted in words of
    /// four bytes at every link width.
    pub fn in_named_units(self, count: u64) -> u64 {
        match self {
            Self::XmitData | Self::RcvData => count.saturating_mul(4),
            _ => count,
        }
    }
}

#[derive(Debug, thiserror::Error)]
#[error("there is no counter {typed:?}; the nearest is {nearest}")]
pub struct UnknownCounter {
    typed: String,
    nearest: &'static str,
}

impl FromStr for Counter {
    type Err = UnknownCounter;

    fn from_str(typed: &str) -> Result<Self, UnknownCounter> {
        let names = || TABLE.iter().flat_map(|row| [(row.0, row.1), (row.0, row.2)]);
        match names().find(|(_, name)| name.eq_ignore_ascii_case(typed)) {
            Some((counter, _)) => Ok(counter),
            None => Err(UnknownCounter {
                typed: typed.to_owned(),
                nearest: crate::text::nearest(typed, names().map(|(_, name)| name)).unwrap_or_default(),
            }),
        }
    }
}

impl TryFrom<String> for Counter {
    type Error = UnknownCounter;

    fn try_from(name: String) -> Result<Self, UnknownCounter> {
        name.parse()
    }
}

impl From<Counter> for &str {
    fn from(counter: Counter) -> Self {
        counter.name()
    }
}

impl PartialSchema for Counter {
    fn schema() -> RefOr<Schema> {
        ObjectBuilder::new().schema_type(Type::String).enum_values(Some(Self::all().map(Self::name))).into()
    }
}

impl ToSchema for Counter {}

impl fmt::Display for Counter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

/// Raw values of one port's counters, as the hardware held them. What could not be read is absent.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Reading {
    /// From PortCounters, which is read first.
    pub narrow: Values,
    /// From PortCountersExtended.
    pub wide: Values,
    /// The port is known to have no 64-bit traffic counters, so its 32-bit ones may be cleared.
    pub lacks_extended: bool,
}

impl Reading {
    pub fn present(&self) -> CounterSet {
        self.narrow.present() | self.wide.present()
    }

    /// The better of the two forms, for showing a reading that has no history.
    pub fn best(&self, counter: Counter) -> Option<u64> {
        self.narrow.get(counter).filter(|_| !self.is_underflowed(counter)).max(self.plausible_wide(counter))
    }

    /// The 64-bit value, unless it is one of the underflowed values that some firmware reports.
    /// No link counts to 2^62 in under five years.
    pub fn plausible_wide(&self, counter: Counter) -> Option<u64> {
        self.wide.get(counter).filter(|&value| value < 1 << 62)
    }

    /// Whether the narrow form is at its maximum only because it is an underflowed wide value, clipped.
    pub fn is_underflowed(&self, counter: Counter) -> bool {
        self.wide.get(counter) != self.plausible_wide(counter) && self.is_saturated(counter)
    }

    /// Whether the narrow form is stuck, and no wide form has counted on.
    pub fn is_saturated(&self, counter: Counter) -> bool {
        let narrow = self.narrow.get(counter);
        narrow.is_some() && narrow == counter.narrow_max() && self.plausible_wide(counter) < narrow
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_counter_is_found_by_both_of_its_names() {
        for (index, counter) in Counter::all().enumerate() {
            assert_eq!(counter as usize, index);
            assert_eq!(counter.name().parse::<Counter>().unwrap(), counter);
            assert_eq!(counter.perfquery_name().to_lowercase().parse::<Counter>().unwrap(), counter);
        }
        let error = "symbol_error".parse::<Counter>().unwrap_err();
        assert!(error.to_string().ends_with("the nearest is symbol_errors"));
    }

    #[test]
    fn three_quarters_follows_the_width() {
        for (counter, first) in [
            (Counter::LocalLinkIntegrityErrors, 12),
            (Counter::LinkDowned, 192),
            (Counter::SymbolErrors, 49_152),
            (Counter::XmitWait, 0xC000_0000),
        ] {
            assert!(counter.is_past_three_quarters(first));
            assert!(!counter.is_past_three_quarters(first - 1));
        }
    }

    #[test]
    fn a_dead_wide_counter_does_not_hide_its_twin_and_an_underflowed_one_voids_it() {
        for (wide, best) in [(0, Some(65_535)), (0xffff_ffff_ffff_ffd8, None)] {
            let reading = Reading {
                narrow: [(Counter::SymbolErrors, 65_535)].into_iter().collect(),
                wide: [(Counter::SymbolErrors, wide)].into_iter().collect(),
                lacks_extended: false,
            };
            assert_eq!(reading.best(Counter::SymbolErrors), best);
            assert!(reading.is_saturated(Counter::SymbolErrors));
        }
    }
}
