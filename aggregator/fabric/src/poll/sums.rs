//! What a switch's sum over all its ports shows, so that a quiet port takes one MAD and not two.
//!
//! Counters only rise until they are cleared. So while the sum equals that of the values last read, every port
//! still holds its value. A clear could make up for a new error, but only on a port that held errors, and each
//! of those is read in every second sweep. `docs/counting.md` has the rules.

use std::collections::BTreeMap;

use ibscope_common::counter::{Counter, CounterSet, Reading, Values};
use ibscope_common::mad::perf::PortCounters;

/// The counters that move on a sound port, and have both forms.
const FLOWS: [Counter; 5] =
    [Counter::XmitData, Counter::RcvData, Counter::XmitPackets, Counter::RcvPackets, Counter::XmitWait];

/// What is needed of a port's 64-bit counters to see that they have moved.
#[derive(Clone, Copy)]
struct WideMarks {
    flows: [u64; FLOWS.len()],
    /// All added up.
    errors: u64,
}

impl WideMarks {
    fn of(wide: &Values) -> Self {
        let value = |counter: Counter| wide.as_array()[counter as usize];
        Self { flows: FLOWS.map(value), errors: CounterSet::ERRORS.iter().map(value).fold(0, u64::wrapping_add) }
    }
}

/// A port as it was when its PortCounters were last read.
struct KnownPort {
    /// Packed, since there is one for each port of the fabric.
    narrow: PortCounters,
    holds_errors: bool,
    /// Its errors differed from those of the reading before.
    has_moved: bool,
    /// `None` if they were not read then.
    wide: Option<WideMarks>,
    /// The flows whose 64-bit form has counted, and is not behind.
    working: CounterSet,
    /// Those whose 64-bit form has ever stood still while the narrow one counted.
    dead: CounterSet,
}

/// The ports of one switch.
#[derive(Default)]
pub struct PortSums {
    ports: BTreeMap<u8, KnownPort>,
    /// Of `ports`.
    expected: [u64; Counter::COUNT],
    sweeps: usize,
    /// As the switch last gave it.
    last_sum: Values,
    /// The counters whose sum has been the same twice.
    steady: CounterSet,
    /// Those of them that the ports without a link have been searched for.
    searched: CounterSet,
}

impl PortSums {
    /// `swept` are the ports of this sweep.
    pub fn begin_sweep(&mut self, swept: &[u8]) {
        self.sweeps += 1;
        for (_, port) in self.ports.iter_mut().filter(|(number, _)| !swept.contains(number)) {
            port.wide = None;
        }
    }

    /// Whether one of the `swept` ports is to be read whole, whatever the sum. Two always are, so that
    /// one lost query does not make the switch silent.
    pub fn is_due(&self, number: u8, swept: &[u8]) -> bool {
        let has_turn =
            [0, 1].iter().any(|turn| swept.get((2 * self.sweeps + turn) % swept.len().max(1)) == Some(&number));
        has_turn
            || self.ports.get(&number).is_none_or(|port| port.wide.is_none() || self.could_hide_errors(number, port))
    }

    /// The ports outside the sweep whose PortCounters are to be read before the sum.
    pub fn others_due(&self, swept: &[u8]) -> Vec<u8> {
        let due = self
            .ports
            .iter()
            .filter(|&(number, port)| !swept.contains(number) && self.could_hide_errors(*number, port));
        due.map(|(&number, _)| number).collect()
    }

    fn could_hide_errors(&self, number: u8, port: &KnownPort) -> bool {
        port.has_moved || (port.holds_errors && (self.sweeps + usize::from(number)).is_multiple_of(2))
    }

    /// Takes in a reading of the port's own PortCounters. One that has failed counts as 0, which is never too much.
    pub fn note_reading(&mut self, number: u8, reading: Option<&Reading>) {
        let earlier = self.remove(number);
        let Some(reading) = reading.filter(|reading| !reading.narrow.present().is_empty()) else { return };
        let earlier_narrow = earlier.as_ref().map(|port| port.narrow.values(reading.narrow.present()));
        let earlier_wide = earlier.as_ref().and_then(|port| port.wide);
        let (mut working, mut dead) = (CounterSet::NONE, earlier.map_or(CounterSet::NONE, |port| port.dead));
        for (place, counter) in FLOWS.into_iter().enumerate() {
            let (narrow, wide) = (reading.narrow.get(counter), reading.plausible_wide(counter));
            let has_counted = earlier_narrow.as_ref().is_some_and(|earlier| narrow > earlier.get(counter));
            if has_counted && earlier_wide.is_some_and(|earlier| Some(earlier.flows[place]) == wide) {
                dead.insert(counter);
            } else if wide > Some(0) && wide >= narrow && !dead.contains(counter) {
                working.insert(counter);
            }
        }
        for (expected, value) in self.expected.iter_mut().zip(reading.narrow.as_array()) {
            *expected += value;
        }
        let errors = |values: &Values| values.only(CounterSet::ERRORS);
        let port = KnownPort {
            narrow: PortCounters::holding(number, &reading.narrow),
            holds_errors: !(reading.narrow.nonzero() & CounterSet::ERRORS).is_empty(),
            has_moved: earlier_narrow.is_some_and(|earlier| errors(&earlier) != errors(&reading.narrow)),
            wide: (!reading.wide.present().is_empty()).then(|| WideMarks::of(&reading.wide)),
            working,
            dead,
        };
        self.ports.insert(number, port);
    }

    fn remove(&mut self, number: u8) -> Option<KnownPort> {
        let port = self.ports.remove(&number)?;
        for (expected, value) in self.expected.iter_mut().zip(port.narrow.values(CounterSet::ALL).as_array()) {
            *expected -= value;
        }
        Some(port)
    }

    /// A sum that is stuck at its maximum shows nothing, and is not worth a query.
    pub fn is_worth_asking(&self) -> bool {
        CounterSet::ERRORS.iter().all(|counter| Some(self.expected[counter as usize]) < counter.narrow_max())
    }

    pub fn note_sum(&mut self, sum: Values) {
        self.steady = sum
            .iter()
            .filter(|&(counter, value)| self.last_sum.get(counter) == Some(value))
            .map(|(counter, _)| counter)
            .collect();
        self.searched = self.searched & self.steady;
        self.last_sum = sum;
    }

    /// The counters of the last sum that are below their maximum, and whose sum and expected sum pass `test`.
    fn summed(&self, test: fn(&u64, &u64) -> bool) -> CounterSet {
        let passes = |&(counter, sum): &(Counter, u64)| {
            !counter.is_traffic() && Some(sum) < counter.narrow_max() && test(&sum, &self.expected[counter as usize])
        };
        self.last_sum.iter().filter(passes).map(|(counter, _)| counter).collect()
    }

    /// Whether the sum stands above that of the known ports, so that ports without a link may hold the rest.
    pub fn wants_search(&self) -> bool {
        !((self.summed(u64::gt) & self.steady) - self.searched).is_empty()
    }

    /// There is no other search until the sum has moved.
    pub fn end_search(&mut self) {
        self.searched = self.steady;
    }

    /// The counters that the last sum shows to be on every port as last read. `None` unless all errors are.
    pub fn unchanged(&self) -> Option<CounterSet> {
        // Firmware that does not really add up gives too few packets. Our own queries are some.
        let packets = self.expected[Counter::RcvPackets as usize].clamp(1, u32::MAX.into());
        let adds_up = self.last_sum.get(Counter::RcvPackets) >= Some(packets);
        let unchanged = self.summed(u64::eq);
        (adds_up && ((self.last_sum.present() & CounterSet::ERRORS) - unchanged).is_empty()).then_some(unchanged)
    }

    /// Whether PortCountersExtended alone would show all that the port has counted.
    pub fn is_wide_enough(&self, number: u8, unchanged: CounterSet) -> bool {
        let flows = self.last_sum.present() & FLOWS.into_iter().collect();
        self.ports.get(&number).is_some_and(|port| port.wide.is_some() && (flows - unchanged - port.working).is_empty())
    }

    /// The narrow counters that are known to stand beside `wide`, with none that may have moved. `None` if `wide`
    /// shows an error or a reset, which calls for the narrow counters themselves.
    pub fn narrow_beside(&self, number: u8, wide: &Values, unchanged: CounterSet) -> Option<Values> {
        let port = self.ports.get(&number)?;
        let (earlier, now) = (port.wide?, WideMarks::of(wide));
        if now.errors != earlier.errors || now.flows.iter().zip(&earlier.flows).any(|(now, earlier)| now < earlier) {
            return None;
        }
        let still = FLOWS.into_iter().enumerate().filter(|&(place, _)| now.flows[place] == earlier.flows[place]);
        let still: CounterSet = still.map(|(_, counter)| counter).collect();
        Some(port.narrow.values((unchanged | still) & self.last_sum.present()))
    }
}
