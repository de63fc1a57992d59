//! One port's latest reading, and what follows from the one before.

use ibscope_common::physical::{
    BerLimits, Cage, DownReason, ErrorCounts, FecMode, Histogram, Levels, LinkStatus, Module, PortPhysical,
    Retransmissions,
};
use ibscope_common::{PortId, Rate};

use super::baseline::Baseline;
use super::rates::{Counted, ErrorRates, Implausible};
use super::sample::PhysicalSample;
use crate::model::MonotonicTime;

/// How a port's link was when its reading was asked for.
#[derive(Clone, Copy, Debug)]
pub struct LinkFacts {
    pub peer: Option<PortId>,
    /// `None` while it is down.
    pub rate: Option<Rate>,
    /// When the reading was asked for, if the link had changed since the one before.
    pub asked_after_change: Option<MonotonicTime>,
}

#[derive(Clone, Debug, Default)]
pub struct PhysicalPort {
    pub read_at: MonotonicTime,
    /// Only its module and its baseline are stored.
    pub is_of_this_run: bool,
    /// Kept while the cage is empty, so that the next one can be told from it.
    pub(crate) last_module: Option<Module>,
    pub is_empty: bool,
    /// It has had a module, and its last reading told nothing of the cage.
    pub(crate) is_module_unread: bool,
    pub levels: Levels,
    /// Of its link as it was read. `None` if that was down.
    pub rate: Option<Rate>,
    pub fec: Option<FecMode>,
    pub ber_limits: BerLimits,
    pub errors: Option<ErrorCounts>,
    pub histogram: Option<Histogram>,
    pub retransmissions: Option<Retransmissions>,
    /// Between its last two readings.
    pub rates: Option<ErrorRates>,
    /// With when it was asked for.
    pub last_down: Option<(DownReason, MonotonicTime)>,
    pub status: Option<Box<LinkStatus>>,
    pub baseline: Baseline,
    /// Since when its raw BER has been far above its baseline.
    pub(crate) risen_since: Option<MonotonicTime>,
    /// The last that was stored, and when.
    pub(crate) stored_sample: Option<(PhysicalSample, MonotonicTime)>,
}

/// A serial that could not be read tells nothing.
pub(super) fn is_same_part(one: &Module, other: &Module) -> bool {
    let is_blank = |module: &Module| module.serial.bytes().is_empty();
    one.serial == other.serial || is_blank(one) || is_blank(other)
}

impl PhysicalPort {
    pub fn module(&self) -> Option<&Module> {
        self.last_module.as_ref().filter(|_| !self.is_empty)
    }

    pub fn active_lanes(&self) -> usize {
        self.rate.map_or(0, |rate| rate.width.lanes().into())
    }

    pub fn sample(&self) -> PhysicalSample {
        PhysicalSample::of(&self.levels, self.rates.as_ref())
    }

    /// Returns how many of its counts made no sense.
    pub(super) fn take(&mut self, reading: PortPhysical, link: LinkFacts, now: MonotonicTime) -> u64 {
        // Errors while a link trains say nothing of it.
        let is_steady = link.asked_after_change.is_none() && link.rate == self.rate;
        let before = Counted { errors: self.errors, histogram: self.histogram, retransmissions: self.retransmissions };
        let rates = link
            .rate
            .filter(|_| is_steady)
            .map(|rate| ErrorRates::between(before, &reading, rate, now.since(self.read_at)));
        self.rates = rates.and_then(|rates| rates.ok().flatten());

        let PortPhysical { cage, fec, errors, histogram, retransmissions, ber_limits, last_down, status } = reading;
        self.take_cage(cage, now);
        self.read_at = now;
        self.is_of_this_run = true;
        self.rate = link.rate;
        self.fec = fec;
        self.ber_limits = ber_limits;
        self.errors = errors;
        self.histogram = histogram;
        self.retransmissions = retransmissions;
        self.status = status.map(Box::new);
        self.last_down = last_down.zip(link.asked_after_change.or(self.last_down.map(|(_, asked)| asked)));
        if let Some((peer, rate)) = link.peer.zip(link.rate) {
            self.baseline.learn(peer, rate.speed, &self.levels.lanes, self.rates.as_ref(), now);
        }
        u64::from(rates == Some(Err(Implausible)))
    }

    fn take_cage(&mut self, cage: Option<Cage>, now: MonotonicTime) {
        self.levels = Levels::default();
        let lacks_serial = matches!(&cage, Some(Cage::Fitted(fitted)) if fitted.0.serial.bytes().is_empty());
        let follows_another = self.is_empty && self.last_module.is_some();
        // A part that has just been plugged in gets a second reading, or it would pass for the one before.
        let cage = cage.filter(|_| !(lacks_serial && follows_another && !self.is_module_unread));
        self.is_module_unread = cage.is_none() && self.last_module.is_some();
        match cage {
            None => {}
            Some(Cage::Empty) => self.is_empty = true,
            Some(Cage::Fitted(fitted)) => {
                let (mut module, levels) = *fitted;
                match self.last_module.filter(|earlier| is_same_part(earlier, &module)) {
                    Some(earlier) if module.serial.bytes().is_empty() && !self.is_empty => {
                        module.serial = earlier.serial
                    }
                    Some(_) => {}
                    None => self.baseline.restart(true, now),
                }
                self.last_module = Some(module);
                self.is_empty = false;
                self.levels = levels;
            }
        }
    }
}
