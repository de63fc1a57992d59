use std::fmt;
use std::ops::{BitAnd, BitOr, BitOrAssign, Sub};

use serde::de::{Error, SeqAccess, Visitor};
use serde::ser::SerializeTuple;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::Counter;

/// A set of counters, as a mask with one bit for each in declaration order.
#[derive(Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "u32")]
pub struct CounterSet(u32);

impl CounterSet {
    pub const NONE: Self = Self(0);
    pub const ALL: Self = Self((1 << Counter::COUNT) - 1);
    /// Data and packets.
    pub const TRAFFIC: Self = Self((1 << Counter::XmitWait as u32) - 1);
    /// The packets by unicast and multicast, which have only a 64-bit form.
    pub const CASTS: Self = Self(Self::TRAFFIC.0 & !((1 << Counter::UnicastXmitPackets as u32) - 1));
    /// All but traffic and `xmit_wait`.
    pub const ERRORS: Self = Self(Self::ALL.0 & !((1 << Counter::SymbolErrors as u32) - 1));

    pub fn contains(self, counter: Counter) -> bool {
        self.0 & (1 << counter as u32) != 0
    }

    pub fn insert(&mut self, counter: Counter) {
        self.0 |= 1 << counter as u32;
    }

    pub fn is_empty(self) -> bool {
        self.0 == 0
    }

    pub fn bits(self) -> u32 {
        self.0
    }

    pub fn iter(self) -> impl Iterator<Item = Counter> + Clone {
        let mut rest = self.0;
        std::iter::from_fn(move || {
            let lowest = (rest != 0).then(|| rest.trailing_zeros())?;
            rest &= rest - 1;
            Some(Counter::at(lowest as usize))
        })
    }
}

impl TryFrom<u32> for CounterSet {
    type Error = &'static str;

    fn try_from(bits: u32) -> Result<Self, Self::Error> {
        if bits & !Self::ALL.0 == 0 { Ok(Self(bits)) } else { Err("a counter that this version does not know") }
    }
}

impl From<Counter> for CounterSet {
    fn from(counter: Counter) -> Self {
        Self(1 << counter as u32)
    }
}

impl FromIterator<Counter> for CounterSet {
    fn from_iter<I: IntoIterator<Item = Counter>>(counters: I) -> Self {
        counters.into_iter().fold(Self::NONE, |set, counter| set | counter.into())
    }
}

impl BitOr for CounterSet {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

impl BitOrAssign for CounterSet {
    fn bitor_assign(&mut self, other: Self) {
        self.0 |= other.0;
    }
}

impl BitAnd for CounterSet {
    type Output = Self;

    fn bitand(self, other: Self) -> Self {
        Self(self.0 & other.0)
    }
}

impl Sub for CounterSet {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self(self.0 & !other.0)
    }
}

impl fmt::Display for CounterSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.iter().map(Counter::name).collect::<Vec<_>>().join(", "))
    }
}

impl fmt::Debug for CounterSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{{{self}}}")
    }
}

/// A number for each of some counters. An absent counter is not a zero.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Values {
    present: CounterSet,
    values: [u64; Counter::COUNT],
}

impl Values {
    /// `values` is in the order of the counters. A counter that is not 0 is present.
    pub fn from_array(present: CounterSet, values: [u64; Counter::COUNT]) -> Self {
        let all = Self { present, values };
        Self { present: present | all.nonzero(), ..all }
    }

    /// With 0 for those that are absent.
    pub fn as_array(&self) -> &[u64; Counter::COUNT] {
        &self.values
    }

    pub fn add_all(&mut self, other: &Self) {
        self.present |= other.present;
        self.values.iter_mut().zip(other.values).for_each(|(sum, value)| *sum = sum.saturating_add(value));
    }

    pub fn get(&self, counter: Counter) -> Option<u64> {
        self.present.contains(counter).then(|| self.values[counter as usize])
    }

    pub fn set(&mut self, counter: Counter, value: u64) {
        self.present.insert(counter);
        self.values[counter as usize] = value;
    }

    pub fn add(&mut self, counter: Counter, amount: u64) {
        self.set(counter, self.values[counter as usize].saturating_add(amount));
    }

    pub fn present(&self) -> CounterSet {
        self.present
    }

    pub fn nonzero(&self) -> CounterSet {
        CounterSet((0..).zip(self.values).map(|(bit, value)| u32::from(value > 0) << bit).sum())
    }

    pub fn only(&self, counters: CounterSet) -> Self {
        self.iter().filter(|&(counter, _)| counters.contains(counter)).collect()
    }

    pub fn iter(&self) -> impl Iterator<Item = (Counter, u64)> + '_ {
        self.present.iter().map(|counter| (counter, self.values[counter as usize]))
    }
}

impl FromIterator<(Counter, u64)> for Values {
    fn from_iter<I: IntoIterator<Item = (Counter, u64)>>(pairs: I) -> Self {
        let mut values = Self::default();
        for (counter, value) in pairs {
            values.set(counter, value);
        }
        values
    }
}

impl fmt::Debug for Values {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_map().entries(self.iter()).finish()
    }
}

/// Most values are zero, so the encoding is the present set, the nonzero set and those values.
impl Serialize for Values {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let nonzero = self.nonzero();
        let mut tuple = serializer.serialize_tuple(2 + nonzero.0.count_ones() as usize)?;
        tuple.serialize_element(&self.present)?;
        tuple.serialize_element(&nonzero)?;
        for counter in nonzero.iter() {
            tuple.serialize_element(&self.values[counter as usize])?;
        }
        tuple.end()
    }
}

impl<'de> Deserialize<'de> for Values {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_tuple(2 + Counter::COUNT, ValuesVisitor)
    }
}

struct ValuesVisitor;

impl<'de> Visitor<'de> for ValuesVisitor {
    type Value = Values;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("two counter sets and the nonzero values")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Values, A::Error> {
        let short = || A::Error::custom("too few counter values");
        let present = items.next_element()?.ok_or_else(short)?;
        let nonzero: CounterSet = items.next_element()?.ok_or_else(short)?;
        let mut values = Values { present, ..Values::default() };
        for counter in nonzero.iter() {
            values.set(counter, items.next_element()?.ok_or_else(short)?);
        }
        Ok(values)
    }
}
