//! Random histories of one port, checked against what the port really counted.

use std::collections::VecDeque;
use std::time::Duration;

use ibscope_common::codec;
use ibscope_common::counter::Counter;
use ibscope_common::pma::Snapshot;
use ibscope_common::wire::{Access, BootId, ClockOffset};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::tests::PORT;
use super::*;
use crate::model::{MonotonicTime, Now};

#[derive(Clone, Copy, Debug, PartialEq)]
enum WideTwin {
    Absent,
    Dead,
    Working,
}

#[derive(Clone, Debug)]
enum Step {
    /// Up to this share, in thousandths, of what the narrow register holds.
    Count(u64),
    Wait(Duration),
    /// `between` counts fall between the two MADs, and the second may fail.
    Read {
        by_agent: bool,
        between: u64,
        wide_fails: bool,
    },
    /// The oldest reading that the agent holds arrives, and may be held to arrive again.
    Deliver {
        delay: Duration,
        repeat: bool,
    },
    OutsideReset {
        narrow: bool,
        wide: bool,
    },
    /// Carries out a clear if the ledger orders one. Any of its steps may be lost.
    Clear {
        by_agent: bool,
        before_lost: bool,
        set_lost: bool,
        after_lost: bool,
        in_the_gap: u64,
    },
    RebootAgent {
        uptime: Duration,
    },
    RestartAggregator,
}

fn step() -> impl Strategy<Value = Step> {
    let micros = |most| (0..most).prop_map(Duration::from_micros);
    let rarely = || prop::bool::weighted(0.15);
    let few = || prop_oneof![4 => Just(0u64), 1 => 1..3u64];
    prop_oneof![
        6 => prop_oneof![0..50u64, 200..800u64].prop_map(Step::Count),
        3 => prop_oneof![micros(2_000u64), micros(40_000_000)].prop_map(Step::Wait),
        8 => (any::<bool>(), few(), rarely()).prop_map(|(by_agent, between, wide_fails)| Step::Read { by_agent, between, wide_fails }),
        6 => (micros(50_000), rarely()).prop_map(|(delay, repeat)| Step::Deliver { delay, repeat }),
        1 => any::<(bool, bool)>().prop_map(|(narrow, wide)| Step::OutsideReset { narrow, wide }),
        5 => (any::<bool>(), rarely(), rarely(), rarely(), few()).prop_map(
            |(by_agent, before_lost, set_lost, after_lost, in_the_gap)| Step::Clear { by_agent, before_lost, set_lost, after_lost, in_the_gap }
        ),
        1 => micros(u64::from(u32::MAX) * 1_000).prop_map(|uptime| Step::RebootAgent { uptime }),
        1 => Just(Step::RestartAggregator),
    ]
}

/// A reading with what was true when its first and its last MAD were answered.
#[derive(Clone)]
struct Taken {
    snapshot: Snapshot,
    reader: Reader,
    offset: ClockOffset,
    at: Duration,
    truth: [u64; 2],
    /// Counts that had fallen between a read of ours and its Set.
    lost_in_gaps: u64,
    /// How often each register had been zeroed by others.
    resets: [u32; 2],
}

struct World {
    ledger: Ledger,
    counter: Counter,
    wide_twin: WideTwin,
    now: Duration,
    truth: u64,
    registers: [u64; 2],
    lost_in_gaps: u64,
    resets: [u32; 2],
    boot: u128,
    booted: (Duration, Duration),
    /// How fast the agent's clock runs, in parts per million off true.
    drift: f64,
    spool: VecDeque<Taken>,
    /// For each register, the value and number of resets when it was last applied.
    applied: [Option<(u64, u32)>; 2],
    last_applied: Option<Duration>,
    /// What was lost before the first reading is no part of the total.
    unknowable: u64,
    reset_overtaken: bool,
    summed: u64,
}

const MAD: Duration = Duration::from_micros(100);

impl World {
    fn count(&mut self, amount: u64) {
        self.truth += amount;
        self.registers[0] = (self.registers[0] + amount).min(self.counter.narrow_max().unwrap());
        self.registers[1] += if self.wide_twin == WideTwin::Working { amount } else { 0 };
    }

    fn agent_clock(&self) -> Duration {
        self.booted.1 + (self.now - self.booted.0).mul_f64(1.0 + self.drift / 1e6)
    }

    fn take(&mut self, by_agent: bool, purpose: Purpose, between: u64, with_wide: bool) -> Taken {
        let clock = |world: &Self| if by_agent { world.agent_clock() } else { world.now };
        // The offset comes from a message that took a millisecond.
        let measured = self.agent_clock();
        let offset =
            ClockOffset { micros: self.now.as_micros() as i64 - 1_000 - measured.as_micros() as i64, measured };
        let (started, at, first_truth) = (clock(self), self.now, self.truth);
        let mut reading = Reading { lacks_extended: self.wide_twin == WideTwin::Absent, ..Reading::default() };
        reading.narrow.set(self.counter, self.registers[0]);
        // Counts between the two starting values cannot be told from an older reset of one register.
        let both_started = self.applied.iter().all(Option::is_some);
        self.count(if both_started || self.wide_twin != WideTwin::Working { between } else { 0 });
        if with_wide && self.wide_twin != WideTwin::Absent {
            reading.wide.set(self.counter, self.registers[1]);
        }
        self.now += MAD;
        let snapshot = Snapshot { started, finished: clock(self), purpose, reading };
        self.now += MAD;
        let reader =
            if by_agent { Reader::Agent { boot: BootId(self.boot), access: Access::Umad } } else { Reader::Sweep };
        Taken {
            snapshot,
            reader,
            offset,
            at,
            truth: [first_truth, self.truth],
            lost_in_gaps: self.lost_in_gaps,
            resets: self.resets,
        }
    }

    fn send(&mut self, taken: Taken) {
        if taken.reader == Reader::Sweep { self.arrive(&taken, Duration::ZERO) } else { self.spool.push_back(taken) }
    }

    fn arrive(&mut self, taken: &Taken, delay: Duration) {
        let this_boot = matches!(taken.reader, Reader::Agent { boot, .. } if boot == BootId(self.boot));
        let sent = this_boot.then(|| self.agent_clock());
        self.now += delay + MAD;
        let now = Now { uptime: self.now, monotonic: MonotonicTime(0) + self.now, wall: Default::default() };
        let stamp = match taken.reader {
            Reader::Sweep => Stamp::of_sweep(&taken.snapshot, now),
            agent => Stamp::of_agent(agent, &taken.snapshot, taken.offset, sent, now.monotonic),
        };
        let (purpose, reading) = (taken.snapshot.purpose, &taken.snapshot.reading);
        let before = self.total();
        self.now += MAD;
        match self.ledger.apply(PORT, &Observation { stamp, purpose, reading, confirmed: true, rate: None }) {
            Outcome::Applied(applied) => self.check(taken, &applied),
            Outcome::Stale(_) => {
                assert_eq!(self.total(), before);
                assert_ne!(taken.reader, Reader::Sweep, "a fresh reading was refused");
            }
            Outcome::Unconfirmed => unreachable!(),
        }
    }

    fn total(&self) -> Option<u64> {
        self.ledger.port_totals(PORT)?.totals().get(self.counter)
    }

    fn check(&mut self, taken: &Taken, applied: &Applied) {
        assert!(self.last_applied < Some(taken.at), "applied out of order, or twice");
        let total = self.total().unwrap();
        if self.last_applied.replace(taken.at).is_none() {
            self.unknowable = taken.truth[0].saturating_sub(total);
        }
        let reading = &taken.snapshot.reading;
        for (register, value) in
            [reading.narrow.get(self.counter), reading.wide.get(self.counter)].into_iter().enumerate()
        {
            let Some(value) = value else { continue };
            let last = self.applied[register].replace((value, taken.resets[register]));
            // Our own clear in the same interval hides a reset just as new counts do.
            let hidden = |old| value >= old || applied.cleared.contains(self.counter);
            self.reset_overtaken |= last.is_some_and(|(old, resets)| resets != taken.resets[register] && hidden(old));
        }
        self.summed +=
            applied.interval.as_ref().and_then(|interval| interval.increments.get(self.counter)).unwrap_or(0);

        assert!(total <= taken.truth[1], "the total {total} is above the truth {:?}", taken.truth);
        assert!(self.summed <= total, "the increments {} are above the total {total}", self.summed);
        if !self.ledger.port_totals(PORT).unwrap().lower_bounds().contains(self.counter) && !self.reset_overtaken {
            let least = taken.truth[0].saturating_sub(self.unknowable + taken.lost_in_gaps);
            assert!(total >= least, "the total {total} claims to be exact, but the truth is at least {least}");
        }
    }

    fn perform(&mut self, step: Step) {
        match step {
            Step::Count(thousandths) => self.count((self.counter.narrow_max().unwrap() * thousandths).div_ceil(1_000)),
            Step::Wait(time) => self.now += time,
            Step::Read { by_agent, between, wide_fails } => {
                let taken = self.take(by_agent, Purpose::Sample, between, !wide_fails);
                self.send(taken);
            }
            Step::Deliver { delay, repeat } => {
                if let Some(taken) = if repeat { self.spool.front().cloned() } else { self.spool.pop_front() } {
                    self.arrive(&taken, delay);
                }
            }
            Step::OutsideReset { narrow, wide } => {
                for register in
                    [narrow, wide && self.wide_twin == WideTwin::Working].iter().enumerate().filter(|(_, hit)| **hit)
                {
                    self.registers[register.0] = 0;
                    self.resets[register.0] += 1;
                }
            }
            Step::Clear { by_agent, before_lost, set_lost, after_lost, in_the_gap } => {
                let ordered = self.ledger.order_clear(PORT, MonotonicTime(0) + self.now);
                if ordered.is_empty() {
                    return;
                }
                let before = self.take(by_agent, Purpose::BeforeClear(ordered), 0, false);
                self.count(in_the_gap);
                if !set_lost {
                    self.registers[0] = 0;
                    self.lost_in_gaps += in_the_gap;
                }
                let after = self.take(by_agent, Purpose::AfterClear, 0, true);
                [(before, before_lost), (after, after_lost)]
                    .into_iter()
                    .filter(|(_, lost)| !lost)
                    .for_each(|(taken, _)| self.send(taken));
            }
            Step::RebootAgent { uptime } => (self.boot, self.booted) = (self.boot + 1, (self.now, uptime)),
            Step::RestartAggregator => {
                if let Some(stored) = self.ledger.port_totals(PORT).map(codec::encode) {
                    self.ledger = Ledger::default();
                    self.ledger.restore(PORT, codec::decode::<_, 65_536>(&stored).unwrap());
                }
            }
        }
    }
}

proptest! {
    #![proptest_config(Config { cases: 30_000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, max_shrink_iters: 20_000, ..Config::default() })]

    #[test]
    fn a_total_is_never_above_the_truth_and_equals_it_unless_marked(
        counter in prop::sample::select(&[Counter::LocalLinkIntegrityErrors, Counter::LinkDowned, Counter::SymbolErrors, Counter::XmitData][..]),
        wide_twin in prop::sample::select(&[WideTwin::Absent, WideTwin::Dead, WideTwin::Working][..]),
        drift in -900.0..900.0,
        steps in prop::collection::vec(step(), 1..80),
    ) {
        let now = Duration::from_secs(100);
        let mut world = World {
            ledger: Ledger::default(),
            counter,
            wide_twin,
            now,
            truth: 0,
            registers: [0; 2],
            lost_in_gaps: 0,
            resets: [0; 2],
            boot: 0,
            booted: (now, Duration::from_secs(7)),
            drift,
            spool: VecDeque::new(),
            applied: [None; 2],
            last_applied: None,
            unknowable: 0,
            reset_overtaken: false,
            summed: 0,
        };
        steps.into_iter().for_each(|step| world.perform(step));
    }
}
