//! The usual raw BER of the ports that have the same part, at the same speed.

use std::collections::HashMap;
use std::time::Duration;

use ibscope_common::Speed;
use ibscope_common::physical::Label;

use super::port::PhysicalPort;
use crate::model::MonotonicTime;

/// Fewer make no majority.
const FEWEST: usize = 8;

#[derive(Clone, Default)]
pub struct Likes {
    medians: HashMap<(Label, Speed), f64>,
    made: Option<MonotonicTime>,
}

fn kind_of(port: &PhysicalPort) -> Option<(Label, Speed)> {
    Some((port.module()?.part, port.rate?.speed))
}

impl Likes {
    pub fn of<'a>(ports: impl Iterator<Item = &'a PhysicalPort>, now: MonotonicTime) -> Self {
        let mut all: HashMap<(Label, Speed), Vec<f64>> = HashMap::new();
        for (kind, rates) in ports.filter_map(|port| kind_of(port).zip(port.rates.as_ref())) {
            all.entry(kind).or_default().push(rates.raw_ber_at_most());
        }
        let median = |(kind, mut rates): (_, Vec<f64>)| {
            let middle = rates.len() / 2;
            (kind, *rates.select_nth_unstable_by(middle, f64::total_cmp).1)
        };
        Self {
            medians: all.into_iter().filter(|(_, rates)| rates.len() >= FEWEST).map(median).collect(),
            made: Some(now),
        }
    }

    pub fn are_older_than(&self, age: Duration, now: MonotonicTime) -> bool {
        self.made.is_none_or(|made| now.since(made) > age)
    }

    pub fn raw_ber(&self, port: &PhysicalPort) -> Option<f64> {
        self.medians.get(&kind_of(port)?).copied()
    }
}
