use std::fmt;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// The number of lanes of a link.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, ToSchema)]
pub enum Width {
    #[serde(rename = "1x")]
    X1,
    #[serde(rename = "2x")]
    X2,
    #[serde(rename = "4x")]
    X4,
    #[serde(rename = "8x")]
    X8,
    #[serde(rename = "12x")]
    X12,
}

impl Width {
    pub const ALL: [Self; 5] = [Self::X1, Self::X2, Self::X4, Self::X8, Self::X12];

    pub fn lanes(self) -> u8 {
        [1, 2, 4, 8, 12][self as usize]
    }

    pub fn from_lanes(lanes: u8) -> Option<Self> {
        Self::ALL.into_iter().find(|width| width.lanes() == lanes)
    }
}

impl fmt::Display for Width {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}x", self.lanes())
    }
}

/// The speed of one lane, slowest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "UPPERCASE")]
pub enum Speed {
    Sdr,
    Ddr,
    Qdr,
    Fdr10,
    Fdr,
    Edr,
    Hdr,
    Ndr,
    Xdr,
}

impl Speed {
    pub const ALL: [Self; 9] =
        [Self::Sdr, Self::Ddr, Self::Qdr, Self::Fdr10, Self::Fdr, Self::Edr, Self::Hdr, Self::Ndr, Self::Xdr];

    pub fn name(self) -> &'static str {
        ["SDR", "DDR", "QDR", "FDR10", "FDR", "EDR", "HDR", "NDR", "XDR"][self as usize]
    }

    pub fn from_name(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|speed| speed.name().eq_ignore_ascii_case(name))
    }

    /// What a lane carries once line coding and FEC are taken off.
    fn data_megabits_per_second(self) -> u64 {
        [2_000, 4_000, 8_000, 10_000, 13_636, 25_000, 50_000, 100_000, 200_000][self as usize]
    }
}

impl fmt::Display for Speed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Rate {
    pub width: Width,
    pub speed: Speed,
}

impl Rate {
    pub const FASTEST: Self = Self::new(Width::X12, Speed::Xdr);

    pub const fn new(width: Width, speed: Speed) -> Self {
        Self { width, speed }
    }

    /// The data rate in each direction.
    pub fn bits_per_second(self) -> u64 {
        u64::from(self.width.lanes()) * self.speed.data_megabits_per_second() * 1_000_000
    }
}

impl fmt::Display for Rate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.width, self.speed)
    }
}

/// The widths and speeds at which a port may train. It is empty when they are not known.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ability {
    widths: u8,
    speeds: u16,
}

impl Ability {
    pub fn new(widths: impl IntoIterator<Item = Width>, speeds: impl IntoIterator<Item = Speed>) -> Self {
        Self {
            widths: widths.into_iter().fold(0, |mask, width| mask | 1 << width as u8),
            speeds: speeds.into_iter().fold(0, |mask, speed| mask | 1 << speed as u8),
        }
    }

    pub fn shared_with(self, other: Self) -> Self {
        Self { widths: self.widths & other.widths, speeds: self.speeds & other.speeds }
    }

    pub fn best(self) -> Option<Rate> {
        let width = Width::ALL.get(self.widths.checked_ilog2()? as usize)?;
        Some(Rate::new(*width, *Speed::ALL.get(self.speeds.checked_ilog2()? as usize)?))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn data_rates_leave_out_line_coding() {
        assert_eq!(Rate::new(Width::X4, Speed::Qdr).bits_per_second(), 32_000_000_000);
        assert_eq!(Rate::new(Width::X4, Speed::Fdr10).bits_per_second(), 40_000_000_000);
        assert_eq!(Rate::new(Width::X2, Speed::Ndr).bits_per_second(), 200_000_000_000);
    }
}
