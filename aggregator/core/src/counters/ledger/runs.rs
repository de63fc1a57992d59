//! A port's totals. Most are alike, since most error counters never count, so each run of them is kept once.

use ibscope_common::counter::Counter;
use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::counter_total::{CounterTotal, StoredTotal};

pub type EachTotal = [CounterTotal; Counter::COUNT];

#[derive(Clone, Debug)]
pub struct TotalRuns {
    /// Of each counter's total in `totals`.
    places: [u8; Counter::COUNT],
    totals: Vec<CounterTotal>,
}

impl TotalRuns {
    pub fn of(each: &EachTotal) -> Self {
        let mut runs = Self { places: [0; Counter::COUNT], totals: Vec::new() };
        runs.set(each);
        runs
    }

    pub fn set(&mut self, each: &EachTotal) {
        for counter in 1..Counter::COUNT {
            self.places[counter] = self.places[counter - 1] + u8::from(each[counter] != each[counter - 1]);
        }
        self.totals.clear();
        self.totals.reserve_exact(usize::from(self.places[Counter::COUNT - 1]) + 1);
        for (total, place) in each.iter().zip(self.places) {
            if usize::from(place) == self.totals.len() {
                self.totals.push(*total);
            }
        }
    }

    pub fn get(&self, counter: Counter) -> &CounterTotal {
        &self.totals[usize::from(self.places[counter as usize])]
    }

    pub fn each(&self) -> EachTotal {
        self.places.map(|place| self.totals[usize::from(place)])
    }

    pub fn distinct(&self) -> &[CounterTotal] {
        &self.totals
    }
}

impl Serialize for TotalRuns {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut lengths = self.places.chunk_by(u8::eq).map(|run| run.len() as u8);
        serializer.collect_seq(self.totals.iter().map(|total| (lengths.next().unwrap_or_default(), total.store())))
    }
}

impl<'de> Deserialize<'de> for TotalRuns {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let runs = Vec::<(u8, StoredTotal)>::deserialize(deserializer)?.into_iter();
        let each = runs.flat_map(|(length, total)| std::iter::repeat_n(CounterTotal::restore(total), length.into()));
        let each: Vec<CounterTotal> = each.take(Counter::COUNT + 1).collect();
        let each =
            each.try_into().map_err(|_| D::Error::custom("a port's totals have the wrong number of counters"))?;
        Ok(Self::of(&each))
    }
}
