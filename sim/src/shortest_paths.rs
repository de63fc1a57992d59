//! The shortest paths between switches.

use std::collections::{HashMap, VecDeque};

use ibscope_common::{Guid, Lid};

/// Switches go by their places, since a large fabric's tables have tens of millions of entries.
pub struct ShortestPaths {
    places: HashMap<Guid, usize>,
    neighbours: Vec<Vec<(u8, usize)>>,
    /// To each switch that has been asked about, from every one.
    hops: Vec<Vec<u8>>,
}

impl ShortestPaths {
    /// `neighbours` gives the switches on a switch's links, each with the port that leads there.
    pub fn new<N: Iterator<Item = (u8, Guid)>>(switches: &[Guid], neighbours: impl Fn(Guid) -> N) -> Self {
        let places: HashMap<Guid, usize> = switches.iter().copied().zip(0..).collect();
        let by_place = |&switch| neighbours(switch).map(|(port, next)| (port, places[&next])).collect();
        Self { neighbours: switches.iter().map(by_place).collect(), hops: vec![Vec::new(); places.len()], places }
    }

    pub fn exit(&mut self, switch: Guid, last: Guid, lid: Lid) -> Option<u8> {
        let (switch, last) = (*self.places.get(&switch)?, *self.places.get(&last)?);
        if self.hops[last].is_empty() {
            self.hops[last] = self.hops_to(last);
        }
        let hops = &self.hops[last];
        let exits = self.neighbours[switch].iter().filter(|&&(_, next)| hops[next] < hops[switch]);
        let count = exits.clone().count();
        exits.map(|&(port, _)| port).nth(usize::from(lid.0) % count.max(1))
    }

    fn hops_to(&self, last: usize) -> Vec<u8> {
        let (mut hops, mut pending) = (vec![u8::MAX; self.neighbours.len()], VecDeque::from([last]));
        hops[last] = 0;
        while let Some(switch) = pending.pop_front() {
            for &(_, next) in &self.neighbours[switch] {
                if hops[next] > hops[switch].saturating_add(1) {
                    hops[next] = hops[switch] + 1;
                    pending.push_back(next);
                }
            }
        }
        hops
    }
}
