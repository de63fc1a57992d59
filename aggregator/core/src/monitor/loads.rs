//! Each port's traffic and stalls over its latest interval.

use std::collections::BTreeMap;
use std::time::Duration;

use foldhash::HashMap;
use ibscope_common::PortId;

use super::Monitor;
use crate::counters::{Interval, RATED};
use crate::diagnose::PortLoad;
use crate::model::{LinkId, MonotonicTime, Now};
use crate::topology::Link;

/// Each triple is in the order of `RATED`.
#[derive(Clone, Copy, Debug)]
struct Load {
    /// With when it was measured. A reading that makes no rate leaves the last one standing.
    per_second: [Option<(f64, MonotonicTime)>; 3],
    /// Readings out of turn are added up: a PMA may answer from a cache, so a short span makes no rate.
    gathered: ([Option<u64>; 3], Duration),
}

#[derive(Default)]
pub struct Loads {
    ports: HashMap<PortId, Load>,
    loaded: BTreeMap<PortId, (PortLoad, MonotonicTime)>,
}

impl Monitor {
    /// Bytes a second in one direction of a link. It comes from a switch end if there is one,
    /// because a host may count only a virtual port.
    pub fn traffic(&self, from: PortId, to: PortId, now: Now) -> Option<f64> {
        let [sender, receiver] = [from, to].map(|end| self.subnet.is_switch(end.guid));
        let rate = |port, which, trusted: bool| self.fresh_rate(port, which, now).filter(|_| trusted);
        rate(from, 0, sender || !receiver).or_else(|| rate(to, 1, receiver || !sender))
    }

    /// The share of time in which a port could not send.
    pub fn stalled(&self, port: PortId, now: Now) -> Option<f64> {
        let (ticks, rate) = (self.fresh_rate(port, 2, now)?, self.subnet.link_at(port)?.rate?);
        Some(
            ticks * f64::from(self.bytes_per_tick(port.guid, rate.width.lanes())?) * 8.0
                / rate.bits_per_second() as f64,
        )
    }

    /// The share of its rate that a link carries in its fuller direction.
    pub fn utilisation(&self, [one, other]: LinkId, link: &Link, now: Now) -> Option<f64> {
        let bytes =
            [self.traffic(one, other, now), self.traffic(other, one, now)].into_iter().flatten().reduce(f64::max);
        Some(bytes.filter(|_| link.up)? * 8.0 / link.rate?.bits_per_second() as f64)
    }

    fn fresh_rate(&self, port: PortId, which: usize, now: Now) -> Option<f64> {
        let (rate, at) = self.loads.ports.get(&port)?.per_second[which]?;
        (now.monotonic.since(at) <= self.freshness()).then_some(rate)
    }

    /// Those that are nearly full, or stalled.
    pub fn loaded_ports(&self, now: Now) -> impl Iterator<Item = (PortId, PortLoad)> {
        let fresh = self.loads.loaded.iter().filter(move |(_, (_, at))| now.monotonic.since(*at) <= self.freshness());
        fresh.map(|(&port, &(load, _))| (port, load))
    }

    pub(super) fn note_load(&mut self, port: PortId, interval: &Interval) {
        let oldest = interval.end - self.freshness();
        let nothing = ([Some(0); 3], Duration::ZERO);
        let load = self.loads.ports.entry(port).or_insert(Load { per_second: [None; 3], gathered: nothing });
        for (sum, counter) in load.gathered.0.iter_mut().zip(RATED) {
            *sum =
                sum.zip(interval.rated(counter)).map(|(sum, count)| sum.saturating_add(counter.in_named_units(count)));
        }
        load.gathered.1 += interval.span;
        if load.gathered.1 < self.policy.interval / 2 {
            return;
        }
        let (sums, span) = std::mem::replace(&mut load.gathered, nothing);
        for (rate, sum) in load.per_second.iter_mut().zip(sums) {
            *rate =
                sum.map(|sum| (sum as f64 / span.as_secs_f64(), interval.end)).or(rate.filter(|&(_, at)| at >= oldest));
        }
        let [sent, received, ticks] = load.per_second.map(|rate| rate.map_or(0.0, |(rate, _)| rate));
        let load = self.subnet.link_at(port).and_then(|link| link.rate).map(|rate| {
            let bytes = rate.bits_per_second() as f64 / 8.0;
            let tick = (ticks > 0.0).then(|| self.bytes_per_tick(port.guid, rate.width.lanes())).flatten().unwrap_or(0);
            PortLoad { busy: sent.max(received) / bytes, stalled: ticks * f64::from(tick) / bytes }
        });
        match load.filter(|load| load.is_near_a_limit(&self.policy.rules)) {
            Some(load) => self.loads.loaded.insert(port, (load, interval.end)),
            None => self.loads.loaded.remove(&port),
        };
    }
}
