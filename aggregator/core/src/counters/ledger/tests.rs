use std::time::Duration;

use ibscope_common::counter::Counter;
use ibscope_common::counter::Counter::{LinkDowned, SymbolErrors, XmitData};
use ibscope_common::pma::Snapshot;
use ibscope_common::wire::{Access, BootId, ClockOffset};
use ibscope_common::{Speed, Width};

use super::*;
use crate::model::{MonotonicTime, Now};

pub const PORT: PortId = PortId { guid: Guid(1), port: 1 };
const AGENT: Reader = Reader::Agent { boot: BootId(1), access: Access::Umad };
const FULL: u64 = u32::MAX as u64;

/// One port's ledger, fed one counter at a time.
struct Script {
    ledger: Ledger,
    counter: Counter,
    reader: Reader,
    confirmed: bool,
    lacks_extended: bool,
}

impl Script {
    fn new(counter: Counter) -> Self {
        Self { ledger: Ledger::default(), counter, reader: Reader::Sweep, confirmed: true, lacks_extended: false }
    }

    fn feed(&mut self, second: u64, purpose: Purpose, narrow: Option<u64>, wide: Option<u64>) -> Outcome {
        let values = |value: Option<u64>| value.map(|value| (self.counter, value)).into_iter().collect();
        let reading = Reading { narrow: values(narrow), wide: values(wide), lacks_extended: self.lacks_extended };
        let time = Duration::from_secs(second);
        let snapshot = Snapshot { started: time, finished: time, purpose, reading };
        let stamp = match self.reader {
            Reader::Sweep => {
                Stamp::of_sweep(&snapshot, Now { uptime: time, monotonic: at(second), wall: Default::default() })
            }
            agent => {
                Stamp::of_agent(agent, &snapshot, ClockOffset { micros: 0, measured: time }, Some(time), at(second))
            }
        };
        let rate = Some(Rate::new(Width::X4, Speed::Hdr));
        self.ledger
            .apply(PORT, &Observation { stamp, purpose, reading: &snapshot.reading, confirmed: self.confirmed, rate })
    }

    fn read(&mut self, second: u64, narrow: impl Into<Option<u64>>, wide: impl Into<Option<u64>>) -> Applied {
        match self.feed(second, Purpose::Sample, narrow.into(), wide.into()) {
            Outcome::Applied(applied) => applied,
            other => panic!("{other:?}"),
        }
    }

    fn port_totals(&self) -> &PortTotals {
        self.ledger.port_totals(PORT).unwrap()
    }

    /// The total, with `≥` before a lower bound.
    fn total(&self) -> String {
        let mark = if self.port_totals().lower_bounds().contains(self.counter) { "≥" } else { "" };
        format!("{mark}{}", self.port_totals().totals().get(self.counter).unwrap())
    }

    fn orders_clear(&mut self, second: u64) -> bool {
        self.ledger.order_clear(PORT, at(second)).contains(self.counter)
    }
}

fn at(second: u64) -> MonotonicTime {
    MonotonicTime(0) + Duration::from_secs(second)
}

/// The increment, if it is fit for a rate.
fn exact(applied: &Applied, counter: Counter) -> Option<u64> {
    let interval = applied.interval.as_ref()?;
    interval.increments.get(counter).filter(|_| !interval.inexact.contains(counter))
}

#[test]
fn the_first_value_is_a_total_and_no_increment() {
    let mut port = Script::new(SymbolErrors);
    assert!(port.read(0, 500, None).interval.is_none());
    assert_eq!(exact(&port.read(10, 503, None), SymbolErrors), Some(3));
    assert_eq!(port.total(), "503");
    assert_eq!(port.port_totals().totals().get(LinkDowned), None);
}

#[test]
fn a_saturated_counter_is_a_lower_bound_and_makes_no_rate() {
    let mut port = Script::new(LinkDowned);
    port.read(0, 255, None);
    assert_eq!(exact(&port.read(10, 255, None), LinkDowned), None);
    assert_eq!((port.total().as_str(), port.port_totals().saturated()), ("≥255", LinkDowned.into()));
}

#[test]
fn an_outside_reset_needs_confirming_and_then_counts_its_new_value() {
    let mut port = Script::new(SymbolErrors);
    port.read(0, 500, None);
    port.confirmed = false;
    assert!(matches!(port.feed(10, Purpose::Sample, Some(4), None), Outcome::Unconfirmed));
    assert_eq!(port.total(), "500");
    port.confirmed = true;
    assert_eq!(port.read(11, 4, None).outside_reset, SymbolErrors.into());
    assert_eq!(port.total(), "≥504");
}

#[test]
fn a_reset_of_the_narrow_twin_alone_loses_nothing() {
    let mut port = Script::new(XmitData);
    port.read(0, FULL, 1 << 40);
    let applied = port.read(10, 70, (1 << 40) + 900);
    assert_eq!((applied.outside_reset, exact(&applied, XmitData)), (XmitData.into(), Some(900)));
    assert_eq!(port.total(), ((1u64 << 40) + 900).to_string());
}

#[test]
fn an_impossible_jump_is_set_aside_and_so_is_the_return_from_it() {
    let mut port = Script::new(XmitData);
    port.read(0, FULL, 1 << 40);
    assert_eq!(port.read(10, FULL, 1 << 50).set_aside, XmitData.into());
    assert!(port.read(20, FULL, (1 << 40) + 5).outside_reset.is_empty());
    assert_eq!(exact(&port.read(30, FULL, (1 << 40) + 7), XmitData), Some(2));
    assert_eq!(port.total(), format!("≥{}", (1u64 << 40) + 2));
}

#[test]
fn a_dead_or_absurd_wide_twin_is_ignored_and_the_narrow_one_cleared() {
    for wide in [0, 0xffff_ffff_ffff_ffd8] {
        let mut port = Script::new(SymbolErrors);
        port.read(0, 10, wide);
        assert!(!port.orders_clear(0));
        port.read(10, 50_000, wide);
        assert_eq!(port.total(), "50000");
        assert!(port.orders_clear(10));
    }
}

#[test]
fn a_working_wide_twin_carries_on_and_nothing_is_cleared() {
    let mut port = Script::new(SymbolErrors);
    port.read(0, 10, 0);
    port.read(10, 65_535, 100_000);
    assert_eq!((port.total().as_str(), port.port_totals().saturated()), ("100010", CounterSet::NONE));
    assert!(!port.orders_clear(10));
}

#[test]
fn twins_read_at_different_instants_count_nothing_twice() {
    let mut port = Script::new(SymbolErrors);
    port.read(0, 0, 0);
    port.read(10, 5, 8);
    port.read(20, 8, 8);
    assert_eq!(port.total(), "8");
}

#[test]
fn a_failed_wide_read_is_neither_idle_nor_a_burst() {
    let mut port = Script::new(XmitData);
    port.read(0, FULL, 1 << 40);
    assert_eq!(exact(&port.read(10, FULL, None), XmitData), None);
    let two_intervals_at_full_rate = 125_000_000_000;
    assert_eq!(exact(&port.read(20, FULL, (1 << 40) + two_intervals_at_full_rate), XmitData), None);
    assert_eq!(port.total(), ((1 << 40) + two_intervals_at_full_rate).to_string());
}

#[test]
fn traffic_is_cleared_only_on_ports_without_extended_counters() {
    for lacks_extended in [false, true] {
        let mut port = Script { lacks_extended, ..Script::new(XmitData) };
        port.read(0, FULL, None);
        assert_eq!(port.orders_clear(0), lacks_extended);
    }
}

#[test]
fn our_own_clear_keeps_the_total_exact_and_the_interval_whole() {
    let mut port = Script::new(SymbolErrors);
    port.read(0, 50_000, None);
    assert!(port.orders_clear(0) && !port.orders_clear(0));
    port.feed(1, Purpose::BeforeClear(SymbolErrors.into()), Some(50_002), None);
    let Outcome::Applied(after) = port.feed(2, Purpose::AfterClear, Some(1), None) else { panic!() };
    assert_eq!((after.cleared, after.outside_reset), (SymbolErrors.into(), CounterSet::NONE));
    let next = port.read(10, 5, None);
    assert_eq!((exact(&next, SymbolErrors), next.interval.unwrap().span.as_secs()), (Some(7), 10));
    assert_eq!(port.total(), "50007");
}

#[test]
fn a_clear_whose_readings_were_lost_is_still_no_outside_reset() {
    let mut port = Script::new(SymbolErrors);
    port.read(0, 50_000, None);
    port.orders_clear(0);
    let applied = port.read(600, 3, None);
    assert_eq!((applied.cleared, applied.outside_reset), (SymbolErrors.into(), CounterSet::NONE));
    assert_eq!(port.total(), "≥50003");
}

#[test]
fn a_set_that_does_nothing_moves_no_baseline_and_is_tried_ever_more_rarely() {
    let mut port = Script::new(SymbolErrors);
    let mut orders = 0;
    for second in (0..3_600).step_by(10) {
        port.read(second, 50_000, None);
        if port.orders_clear(second) {
            orders += 1;
            port.feed(second + 1, Purpose::BeforeClear(SymbolErrors.into()), Some(50_000), None);
            port.feed(second + 2, Purpose::AfterClear, Some(50_000), None);
        }
    }
    assert_eq!((orders, port.total().as_str()), (10, "≥50000"));
}

#[test]
fn errors_carry_across_a_handover_and_traffic_starts_again() {
    for (counter, total) in [(SymbolErrors, "9010"), (XmitData, "≥110")] {
        let mut port = Script { reader: AGENT, ..Script::new(counter) };
        port.read(0, None, 100);
        port.reader = Reader::Sweep;
        port.read(40, None, 9_000);
        port.read(50, None, 9_010);
        assert_eq!(port.total(), total);
    }
}

#[test]
fn a_late_reading_changes_no_total_and_fills_only_the_gap() {
    let mut port = Script { reader: AGENT, ..Script::new(XmitData) };
    port.read(0, None, 100);
    port.reader = Reader::Sweep;
    port.read(35, None, 9_000);
    port.read(45, None, 9_010);
    port.reader = AGENT;
    let mut replay = |second, value| match port.feed(second, Purpose::Sample, None, Some(value)) {
        Outcome::Stale(interval) => interval.and_then(|interval| interval.increments.get(XmitData)),
        other => panic!("{other:?}"),
    };
    assert_eq!([replay(10, 130), replay(10, 130), replay(30, 190), replay(40, 200)], [Some(30), None, Some(60), None]);
    assert_eq!(port.total(), "≥110");
}
