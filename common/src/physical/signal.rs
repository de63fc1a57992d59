//! What error correction has counted.

use std::fmt;

use serde::{Deserialize, Serialize};

/// The firmware's code for it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct FecMode(pub u16);

impl FecMode {
    pub const NONE: Self = Self(0);

    /// Whether a codeword that cannot be corrected is sent again.
    pub fn retransmits(self) -> bool {
        matches!(self.0, 12..=14)
    }
}

impl fmt::Display for FecMode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self.0 {
            0 => "none",
            1 => "Fire code",
            2 => "RS(528,514)",
            3 => "RS(271,257)",
            7 => "RS(544,514)",
            12 => "RS(544,514) with retransmission",
            13 | 14 => "low latency with retransmission",
            other => return write!(f, "mode {other}"),
        })
    }
}

/// Since the device last cleared them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ErrorCounts {
    pub milliseconds: u64,
    pub bits: u64,
    /// Before FEC, by lane.
    pub raw: [u64; 4],
    /// By FEC, on all lanes.
    pub corrected: u64,
    /// After FEC.
    pub effective: u64,
    /// After FEC and retransmission.
    pub symbol: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Histogram {
    /// By the symbols that FEC corrected in them. A bin for several counts stands at its lowest.
    pub codewords: [u64; 16],
    /// The most that FEC can correct in one codeword.
    pub correctable: u8,
}

/// In codewords.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Retransmissions {
    pub received: u64,
    /// Of those, the ones that the other end had to send again.
    pub rejected: u64,
    pub resent: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BerKind {
    Raw,
    Effective,
    Symbol,
}

impl BerKind {
    pub const ALL: [Self; 3] = [Self::Raw, Self::Effective, Self::Symbol];

    pub fn name(self) -> &'static str {
        ["raw", "effective", "symbol"][self as usize]
    }
}

/// The rates at which the device itself warns, by kind: a coefficient and a negative exponent.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct BerLimits(pub [Option<(u8, u8)>; 3]);

impl BerLimits {
    pub fn of(self, kind: BerKind) -> Option<f64> {
        self.0[kind as usize].map(|(coefficient, exponent)| f64::from(coefficient) / 10f64.powi(exponent.into()))
    }
}
