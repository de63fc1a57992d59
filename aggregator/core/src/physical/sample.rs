//! What is kept of a port's readings over time. Levels move slowly, so only a change is stored.

use std::time::Duration;

use ibscope_common::envelope::Envelope;
use ibscope_common::physical::{BerKind, Level, Levels, MAX_LANES};
use serde::{Deserialize, Serialize};

use super::rates::ErrorRates;

/// It is stored as it is, so its fields are fixed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct PhysicalSample {
    pub temperature: Option<Level>,
    pub received: [Option<Level>; MAX_LANES],
    pub sent: [Option<Level>; MAX_LANES],
    /// By kind.
    pub ber: Option<[f32; 3]>,
    pub worst_codeword: Option<u8>,
}

impl PhysicalSample {
    const TAG: &str = "physical";
    pub const AT_LEAST_EVERY: Duration = Duration::from_secs(6 * 3_600);
    /// Below it a few errors move a rate by decades.
    const LEAST_TELLING_BER: f32 = 1e-12;

    pub(super) fn of(levels: &Levels, rates: Option<&ErrorRates>) -> Self {
        Self {
            temperature: levels.temperature,
            received: std::array::from_fn(|lane| levels.lanes.get(lane)?.received),
            sent: std::array::from_fn(|lane| levels.lanes.get(lane)?.sent),
            ber: rates.map(|rates| BerKind::ALL.map(|kind| rates.ber(kind) as f32)),
            worst_codeword: rates.and_then(|rates| rates.worst_codeword),
        }
    }

    pub fn envelope(&self) -> Envelope {
        Envelope::new(Self::TAG, self)
    }

    /// `None` for a gauge of another kind.
    pub fn from_envelope(envelope: &Envelope) -> Option<Self> {
        (envelope.tag() == Self::TAG).then(|| envelope.fields::<1_024>().read().ok())?
    }

    pub(super) fn differs_from(&self, stored: &Self, is_coarse: bool) -> bool {
        let has_moved = |now: Option<Level>, then: Option<Level>, by: f64| {
            now.zip(then).map_or(now != then, |(now, then)| (now.get() - then.get()).abs() > by)
        };
        let mut light = self.received.into_iter().chain(self.sent).zip(stored.received.into_iter().chain(stored.sent));
        let has_ber_moved =
            self.ber.zip(stored.ber).map_or(self.ber.is_some() && stored.ber.is_none(), |(now, then)| {
                let decades = |kind: usize| {
                    (now[kind].max(Self::LEAST_TELLING_BER) / then[kind].max(Self::LEAST_TELLING_BER)).log10().abs()
                };
                let symbol = BerKind::Symbol as usize;
                decades(BerKind::Raw as usize) >= 1.0
                    || decades(BerKind::Effective as usize) >= 1.0
                    || now[symbol] > 0.0
                    || then[symbol] > 0.0
            });
        has_ber_moved
            || has_moved(self.temperature, stored.temperature, 5.0)
            || light.any(|(now, then)| has_moved(now, then, if is_coarse { 1.5 } else { 0.5 }))
    }
}
