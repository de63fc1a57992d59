//! Error rates from the differences of counters. The device's own are averages since its last clear.

use std::time::Duration;

use ibscope_common::Rate;
use ibscope_common::physical::{BerKind, ErrorCounts, Histogram, MAX_LANES, PortPhysical, Retransmissions};

/// What a port has counted between two readings.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ErrorRates {
    pub seconds: f32,
    pub bits: u64,
    /// By kind.
    errors: [u64; 3],
    pub raw_by_lane: [u64; MAX_LANES],
    /// The most symbols that FEC has corrected in one codeword.
    pub worst_codeword: Option<u8>,
    /// Of the codewords that arrived, the share that had to be sent again.
    pub rejected_share: Option<f32>,
}

/// More bits than the link can carry, or more errors than bits.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Implausible;

/// The counters of a reading.
#[derive(Clone, Copy)]
pub(super) struct Counted {
    pub errors: Option<ErrorCounts>,
    pub histogram: Option<Histogram>,
    pub retransmissions: Option<Retransmissions>,
}

impl ErrorRates {
    /// `None` if a counter was cleared meanwhile, or nothing has arrived.
    pub(super) fn between(
        before: Counted,
        after: &PortPhysical,
        rate: Rate,
        span: Duration,
    ) -> Result<Option<Self>, Implausible> {
        let Some(rates) = Self::differences(before, after, span).filter(|rates| rates.bits > 0) else {
            return Ok(None);
        };
        // FEC adds bits of its own, and a reading's time is that of its whole device's.
        let most_bits = 2.0 * rate.bits_per_second() as f64 * (span + Duration::from_secs(60)).as_secs_f64();
        if rates.bits as f64 > most_bits || rates.errors.iter().any(|&count| count > rates.bits) {
            return Err(Implausible);
        }
        Ok(Some(rates))
    }

    fn differences(before: Counted, after: &PortPhysical, span: Duration) -> Option<Self> {
        let (old, new) = before.errors.zip(after.errors).filter(|(old, new)| new.milliseconds >= old.milliseconds)?;
        let mut raw_by_lane = [0; MAX_LANES];
        for (lane, count) in raw_by_lane.iter_mut().enumerate() {
            *count = new.raw[lane].checked_sub(old.raw[lane])?;
        }
        let raw = raw_by_lane.into_iter().fold(0, u64::saturating_add).max(new.corrected.checked_sub(old.corrected)?);
        let worst_codeword = before.histogram.zip(after.histogram).and_then(|(old, new)| {
            let bins = || old.codewords.into_iter().zip(new.codewords);
            bins().all(|(old, new)| new >= old).then(|| bins().rposition(|(old, new)| new > old))?
        });
        let rejected_share = before.retransmissions.zip(after.retransmissions).and_then(|(old, new)| {
            let (received, rejected) =
                (new.received.checked_sub(old.received)?, new.rejected.checked_sub(old.rejected)?);
            (received > 0 && rejected <= received).then(|| rejected as f32 / received as f32)
        });
        Some(Self {
            seconds: span.as_secs_f32(),
            bits: new.bits.checked_sub(old.bits)?,
            errors: [raw, new.effective.checked_sub(old.effective)?, new.symbol.checked_sub(old.symbol)?],
            raw_by_lane,
            worst_codeword: worst_codeword.map(|errors| errors as u8),
            rejected_share,
        })
    }

    pub fn errors(&self, kind: BerKind) -> u64 {
        self.errors[kind as usize]
    }

    pub fn ber(&self, kind: BerKind) -> f64 {
        self.errors(kind) as f64 / self.bits as f64
    }

    /// With no error at all, the rate that one would have made.
    pub fn raw_ber_at_most(&self) -> f64 {
        self.errors(BerKind::Raw).max(1) as f64 / self.bits as f64
    }
}
