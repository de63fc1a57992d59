//! Each port's traffic and stalls over its latest interval.

use std::collections::BTreeMap;
use std::time::Duration;

use foldhash::HashMap;
use ibscope_common::{Guid, PortId, Rate};

use super::rules::Rules;
use crate::counters::{Interval, RATED, is_span_sure};
use crate::model::{CopyOnWrite, MonotonicTime, PortHashMap};
use crate::topology::Subnet;

/// Once a problem is open, it stays while this share of its limit is reached.
pub(super) const STAYS_HOT: f64 = 0.9;
pub(super) const STAYS_STALLED: f64 = 0.5;

/// Places in `RATED`.
const SENT: usize = 0;
const RECEIVED: usize = 1;
const WAITED: usize = 2;

/// Shares of a port's latest interval.
#[derive(Clone, Copy, Debug, Default)]
pub struct PortLoad {
    /// Of the link's rate, in the busier direction.
    pub busy: f64,
    /// Of the time, with data to send and no credit. Not known for adapters.
    pub stalled: f64,
}

impl PortLoad {
    pub fn is_near_a_limit(self, rules: &Rules) -> bool {
        self.busy * 100.0 >= rules.hot_percent * STAYS_HOT
            || self.stalled * 100.0 >= rules.stalled_percent * STAYS_STALLED
    }
}

/// Counts since the last rate was made. A PMA may answer from a cache, so a short span makes no rate.
#[derive(Clone, Copy, Debug)]
struct Gathered {
    /// In the order of `RATED`. `None` once an increment was not exact.
    counts: [Option<u64>; 3],
    span: Duration,
    skew: i64,
}

impl Default for Gathered {
    fn default() -> Self {
        Self { counts: [Some(0); 3], span: Duration::ZERO, skew: 0 }
    }
}

#[derive(Clone, Copy, Debug, Default)]
struct PortRates {
    /// In the order of `RATED`, with when it was measured. A reading that makes no rate leaves the last one standing.
    per_second: [Option<(f64, MonotonicTime)>; 3],
    gathered: Gathered,
    /// The link's when they were measured. They say nothing of its load at another.
    link_rate: Option<Rate>,
}

/// A rate that was measured before `oldest` is not given.
#[derive(Clone, Default)]
pub struct Throughput {
    ports: PortHashMap<PortRates>,
    near_a_limit: CopyOnWrite<BTreeMap<PortId, (PortLoad, MonotonicTime)>>,
    /// Symbol times in a tick of `xmit_wait`, on the switches whose model does not tell.
    tick_lengths: HashMap<Guid, u32>,
}

impl Throughput {
    /// Bytes a second in one direction of a link. It comes from a switch end if there is one,
    /// because a host may count only a virtual port.
    pub fn traffic(&self, subnet: &Subnet, from: PortId, to: PortId, oldest: MonotonicTime) -> Option<f64> {
        let [sender, receiver] = [from, to].map(|end| subnet.is_switch(end.guid));
        let link_rate = subnet.link_at(from).and_then(|link| link.rate);
        let rate = |port, which, trusted: bool| trusted.then(|| self.rate(port, which, link_rate, oldest))?;
        let bytes = rate(from, SENT, sender || !receiver).or_else(|| rate(to, RECEIVED, receiver || !sender))?;
        // A PMA that answers from a cache may put some of one interval's bytes into the next.
        Some(link_rate.map_or(bytes, |rate| bytes.min(rate.bits_per_second() as f64 / 8.0)))
    }

    /// The share of time in which a port could not send.
    pub fn stalled(&self, subnet: &Subnet, port: PortId, oldest: MonotonicTime) -> Option<f64> {
        let rate = subnet.link_at(port)?.rate?;
        let ticks = self.rate(port, WAITED, Some(rate), oldest)?;
        let bytes = ticks * f64::from(self.bytes_per_tick(subnet, port.guid, rate.width.lanes())?);
        Some((bytes * 8.0 / rate.bits_per_second() as f64).min(1.0))
    }

    /// The ports that are nearly full, or stalled.
    pub fn loaded_ports(&self, oldest: MonotonicTime) -> impl Iterator<Item = (PortId, PortLoad)> {
        self.near_a_limit.iter().filter(move |(_, (_, at))| *at >= oldest).map(|(&port, &(load, _))| (port, load))
    }

    /// What a switch's port could have sent in one tick of `xmit_wait`. It is not known for adapters.
    pub fn bytes_per_tick(&self, subnet: &Subnet, node: Guid, lanes: u8) -> Option<u32> {
        match subnet.node(node).filter(|node| node.is_switch())?.device_id {
            // Quantum, at any width.
            0xd2f0..=0xd2f4 => Some(8),
            // SwitchX and Switch-IB.
            0xc738..=0xc73b | 0xcb20 | 0xcf08 => Some(32 * u32::from(lanes)),
            _ => Some(self.tick_lengths.get(&node)? * u32::from(lanes)),
        }
    }

    pub fn remove_node(&mut self, node: Guid) {
        self.ports.remove_node(node);
        self.near_a_limit.retain(|port, _| port.guid != node);
        self.tick_lengths.remove(&node);
    }

    /// `tick` is as PortSamplesControl gives it.
    pub fn set_tick(&mut self, switch: Guid, tick: u8) {
        self.tick_lengths.insert(switch, u32::from(tick) + 1);
    }

    /// Returns whether the intervals so far reach `shortest`, and have made new rates.
    pub fn add(
        &mut self,
        port: PortId,
        interval: &Interval,
        rate: Option<Rate>,
        shortest: Duration,
        oldest: MonotonicTime,
    ) -> bool {
        let rates = self.ports.get_or_insert_with(port, || PortRates { link_rate: rate, ..PortRates::default() });
        // Some of this interval was at the other rate.
        if rates.link_rate != rate {
            *rates = PortRates { link_rate: rate, ..PortRates::default() };
            return false;
        }
        let PortRates { per_second, gathered, .. } = rates;
        for (sum, counter) in gathered.counts.iter_mut().zip(RATED) {
            *sum =
                sum.zip(interval.rated(counter)).map(|(sum, count)| sum.saturating_add(counter.in_named_units(count)));
        }
        gathered.span += interval.span;
        gathered.skew = gathered.skew.saturating_add(interval.skew);
        if gathered.span < shortest || !is_span_sure(gathered.span, gathered.skew) {
            return false;
        }
        let Gathered { counts, span, .. } = std::mem::take(gathered);
        for (rate, count) in per_second.iter_mut().zip(counts) {
            let new = count.map(|count| (count as f64 / span.as_secs_f64(), interval.end));
            *rate = new.or(rate.filter(|&(_, at)| at >= oldest));
        }
        true
    }

    /// Notes whether the port's rates at `time` are near a limit.
    pub fn check_limits(&mut self, subnet: &Subnet, port: PortId, rules: &Rules, time: MonotonicTime) {
        match self.load(subnet, port).filter(|load| load.is_near_a_limit(rules)) {
            Some(load) => self.near_a_limit.insert(port, (load, time)),
            None => self.near_a_limit.remove(&port),
        };
    }

    fn load(&self, subnet: &Subnet, port: PortId) -> Option<PortLoad> {
        let PortRates { per_second, link_rate, .. } = self.ports.get(port)?;
        let [sent, received, ticks] = per_second.map(|rate| rate.map_or(0.0, |(rate, _)| rate));
        let rate = (*link_rate)?;
        let capacity = rate.bits_per_second() as f64 / 8.0;
        let tick = if ticks > 0.0 { self.bytes_per_tick(subnet, port.guid, rate.width.lanes()) } else { None };
        Some(PortLoad { busy: sent.max(received) / capacity, stalled: ticks * f64::from(tick.unwrap_or(0)) / capacity })
    }

    fn rate(&self, port: PortId, which: usize, link_rate: Option<Rate>, oldest: MonotonicTime) -> Option<f64> {
        let (rate, at) = self.ports.get(port).filter(|rates| rates.link_rate == link_rate)?.per_second[which]?;
        (at >= oldest).then_some(rate)
    }
}
