//! What is usual for one end of a link: its light and its raw BER, as they were at first.

use ibscope_common::physical::{Lane, Level, MAX_LANES};
use ibscope_common::{PortId, Speed};
use serde::{Deserialize, Serialize};

use super::rates::ErrorRates;
use crate::model::MonotonicTime;

/// The worst of so many readings is taken, so that one wrong reading cannot make the later ones look bad.
const READINGS: u8 = 3;

/// It is stored as it is, so its fields are fixed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Baseline {
    pub since: MonotonicTime,
    link: Option<(PortId, Speed)>,
    received: UsualLight,
    sent: UsualLight,
    raw_ber: f32,
    ber_readings: u8,
    /// The raw BER before a suspected part was moved here, or away. A new baseline would take that fault as usual.
    pub(crate) ber_of_fault: Option<f32>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct UsualLight {
    lanes: [Option<Level>; MAX_LANES],
    readings: u8,
}

impl UsualLight {
    fn learn(&mut self, read: impl Iterator<Item = Option<Level>>) {
        let (is_new, mut has_read) = (self.readings < READINGS, false);
        for (usual, level) in self
            .lanes
            .iter_mut()
            .zip(read)
            .filter_map(|(usual, level)| Some((usual, level.filter(|level| !level.is_dark())?)))
        {
            has_read = true;
            *usual = Some(match *usual {
                Some(usual) if is_new => usual.min(level),
                // A fibre that was cleaned is slowly held to its better light.
                Some(usual) if level.get() > usual.get() + 1.0 => Level::new(usual.get() + 0.05),
                Some(usual) => usual,
                None => level,
            });
        }
        self.readings += u8::from(is_new && has_read);
    }

    fn of(self, lane: usize) -> Option<Level> {
        self.lanes.get(lane).copied().flatten().filter(|_| self.readings >= READINGS)
    }
}

impl Baseline {
    pub fn received(&self, lane: usize) -> Option<Level> {
        self.received.of(lane)
    }

    pub fn sent(&self, lane: usize) -> Option<Level> {
        self.sent.of(lane)
    }

    pub fn raw_ber(&self) -> Option<f64> {
        (self.ber_readings >= READINGS).then_some(self.raw_ber.into())
    }

    pub(crate) fn sending(&self) -> UsualLight {
        self.sent
    }

    pub(super) fn inherit_sending(&mut self, sent: UsualLight) {
        self.sent = sent;
    }

    pub(super) fn restart(&mut self, own_too: bool, now: MonotonicTime) {
        let sent = if own_too { UsualLight::default() } else { self.sent };
        *self = Self { since: now, sent, ber_of_fault: self.ber_of_fault, ..Self::default() };
    }

    pub(super) fn restart_ber(&mut self) {
        *self = Self { raw_ber: 0.0, ber_readings: 0, ..*self };
    }

    pub(super) fn learn(
        &mut self,
        peer: PortId,
        speed: Speed,
        lanes: &[Lane],
        rates: Option<&ErrorRates>,
        now: MonotonicTime,
    ) {
        match self.link {
            Some((known, _)) if known != peer => self.restart(false, now),
            Some((_, known)) if known != speed => self.restart_ber(),
            _ => {}
        }
        self.link = Some((peer, speed));
        self.received.learn(lanes.iter().map(|lane| lane.received));
        self.sent.learn(lanes.iter().map(|lane| lane.sent));
        self.ber_of_fault
            .take_if(|&mut fault| rates.is_some_and(|rates| rates.raw_ber_at_most() < f64::from(fault) / 10.0));
        if let Some(rates) = rates.filter(|_| self.ber_readings < READINGS) {
            self.raw_ber = self.raw_ber.max(rates.raw_ber_at_most() as f32);
            self.ber_readings += 1;
        }
    }
}
