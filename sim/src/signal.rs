//! How light turns into bit errors, and what FEC makes of those. The curve is made up: it is not a model of any optic.

use ibscope_common::PortId;
use ibscope_common::counter::Counter;
use ibscope_common::physical::FecMode;

use crate::subnet::Subnet;

/// The raw BER is 2e-4 with this much light, which is about all that FEC can correct.
const SENSITIVITY_DBM: f64 = -7.0;
const DECADES_A_DB: f64 = 0.7;
/// Above this temperature each degree costs as much as so many dB.
const HEAT_PENALTY: (f64, f64) = (75.0, 0.3);
/// Errors come in bursts, so this share of the codewords with some errors have one more.
const BURST_SHARE: f64 = 0.02;

/// The bits in a codeword, and the errors that can be corrected in it.
pub fn code_of(fec: FecMode) -> (f64, u8) {
    if matches!(fec.0, 7 | 12) { (5_440.0, 15) } else { (2_710.0, 7) }
}

/// The share of codewords that have each number of errors.
fn error_shares(mean: f64) -> impl Iterator<Item = f64> {
    (0..40).scan(0.0, move |share: &mut f64, errors| {
        *share = if errors == 0 {
            (-mean).exp()
        } else {
            *share * (mean / f64::from(errors)).max(if errors > 1 { BURST_SHARE } else { 0.0 })
        };
        Some(*share)
    })
}

impl Subnet {
    fn raw_ber(&self, port: PortId) -> Option<[f64; 4]> {
        let end = self.ends.get(&port).filter(|_| self.peer(port).is_some())?;
        let module = end.module.as_ref()?;
        let penalty = end.penalty_db + module.penalty_db + (module.celsius - HEAT_PENALTY.0).max(0.0) * HEAT_PENALTY.1;
        Some(
            self.received_dbm(port)?
                .map(|dbm| (2e-4 * 10f64.powf(DECADES_A_DB * (SENSITIVITY_DBM - dbm + penalty))).min(2e-3)),
        )
    }

    pub fn note_if_losing(&mut self, port: PortId) {
        if self.raw_ber(port).is_some_and(|lanes| lanes.iter().any(|&ber| ber > 1e-5)) {
            self.losing.insert(port);
        } else {
            self.losing.remove(&port);
        }
    }

    /// Counts what has arrived up to now.
    pub fn settle_signal(&mut self, port: PortId) {
        let (now, raw_ber) = (self.now(), self.raw_ber(port));
        let rate = self.topology.port(port).and_then(|port| port.rate);
        let Some(end) = self.ends.get_mut(&port) else { return };
        let counts = &mut end.counts;
        let span = now.saturating_sub(std::mem::replace(&mut counts.settled, now));
        counts.errors.milliseconds += span.as_millis() as u64;
        let Some((raw_ber, rate)) = raw_ber.zip(rate) else { return };

        let mut drawn = |expected: f64| (expected + self.cable_random.f64()) as u64;
        let (bits, lanes) =
            (rate.bits_per_second() as f64 * span.as_secs_f64(), usize::from(rate.width.lanes()).min(4));
        counts.errors.bits += bits as u64;
        for (count, ber) in counts.errors.raw.iter_mut().zip(&raw_ber[..lanes]) {
            *count += drawn(bits / lanes as f64 * ber);
        }
        let (codeword_bits, correctable) = code_of(end.fec);
        let mean = codeword_bits * raw_ber[..lanes].iter().sum::<f64>() / lanes as f64;
        let mut shares = error_shares(mean);
        for (count, share) in counts.codewords[..=usize::from(correctable)].iter_mut().zip(&mut shares) {
            *count += drawn(bits / codeword_bits * share);
        }
        let uncorrectable = drawn(bits / codeword_bits * shares.sum::<f64>());
        counts.errors.effective += uncorrectable;
        if end.fec.retransmits() {
            counts.rejected += uncorrectable;
        } else if uncorrectable > 0 {
            counts.errors.symbol += uncorrectable;
            self.counts.entry(port).or_default().count(Counter::SymbolErrors, uncorrectable);
        }
    }
}
