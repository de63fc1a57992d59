//! The registers of a port, but for its module's.

use zerocopy::big_endian::{U16, U64};
use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::list::{layouts, text_of};
use super::module_page::ModuleLanes;
use crate::physical::{BerKind, ErrorCounts, Histogram, LinkStatus, MAX_LANES};

layouts! {
    PortNumber: PortNumber,
    LaneMap: LaneMap,
    OperationPage: Operation,
    StatusPage: Status,
    LinkDownPage: LinkDown,
    ErrorGroup: Errors,
    RetransmissionGroup: Retransmissions,
    HistogramGroup: Histogram,
    HistogramBins: HistogramBins,
    BerLimit: BerLimit,
}

#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct PortNumber {
    index: [u8; 2],
    /// The port's number in the subnet, in the low ten bits.
    pub number: U16,
}

#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct LaneMap {
    pub flags: u8,
    index: [u8; 2],
    pub width: u8,
    /// The receiving lane, the sending lane, a slot and the module.
    pub lanes: [[u8; 4]; 8],
}

impl LaneMap {
    const RECEIVES_ON_OTHER_LANES: u8 = 0x80;

    pub fn module_lanes(&self) -> impl Iterator<Item = ModuleLanes> {
        self.lanes.iter().take(usize::from(self.width).min(MAX_LANES)).map(|&[receiving, sending, ..]| ModuleLanes {
            receiving: if self.flags & Self::RECEIVES_ON_OTHER_LANES != 0 { receiving & 15 } else { sending & 15 },
            sending: sending & 15,
        })
    }
}

#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct OperationPage {
    unused: [u8; 36],
    pub fec: U16,
}

#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct StatusPage {
    index: [u8; 14],
    pub code: U16,
    feedback: [u8; 4],
    pub text: [u8; 160],
}

impl StatusPage {
    pub fn status(&self) -> LinkStatus {
        let text = self.text.split(|&byte| byte == 0).next().and_then(text_of);
        LinkStatus { code: self.code.get(), text: text.unwrap_or_default() }
    }
}

#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct LinkDownPage {
    index_and_blame: [u8; 15],
    pub local: u8,
    reserved: [u8; 3],
    pub remote: u8,
}

/// The device's own ratios are averages since the last clear, and are not used.
#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct ErrorGroup {
    index: [u8; 8],
    pub milliseconds: U64,
    pub bits: U64,
    pub symbol: U64,
    pub corrected: U64,
    pub raw: [U64; 8],
    ratios: [u8; 28],
    pub effective: U64,
}

impl ErrorGroup {
    pub fn counts(&self) -> ErrorCounts {
        ErrorCounts {
            milliseconds: self.milliseconds.get(),
            bits: self.bits.get(),
            raw: std::array::from_fn(|lane| self.raw[lane].get()),
            // Chips before HDR have one counter for both, in the place of the symbol errors.
            effective: if self.effective.get() == 0 { self.symbol.get() } else { self.effective.get() },
            corrected: self.corrected.get(),
            symbol: self.symbol.get(),
        }
    }
}

#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct RetransmissionGroup {
    index: [u8; 8],
    pub received: U64,
    pub rejected: U64,
    uncorrectable: U64,
    pub sent: U64,
    pub resent: U64,
}

#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct HistogramGroup {
    index: [u8; 8],
    pub bins: [U64; 16],
}

#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct HistogramBins {
    /// In the high half.
    pub fec: u8,
    index: [u8; 4],
    pub count: u8,
    measurement: [u8; 10],
    /// The most errors of each bin are its second byte, and the fewest its fourth.
    pub ranges: [[u8; 4]; 16],
}

/// What the bins of a port's histogram stand for.
#[derive(Clone, Copy, Debug)]
pub struct BinMeanings {
    fewest_errors: [u8; 16],
    count: u8,
    correctable: u8,
}

impl HistogramBins {
    /// `None` while the link has no histogram.
    pub fn meanings(&self) -> Option<BinMeanings> {
        let correctable = match self.fec >> 4 {
            1 => 15,
            2 | 3 => 7,
            _ => return None,
        };
        (self.count > 0).then(|| BinMeanings {
            fewest_errors: self.ranges.map(|range| range[3] & 63),
            count: self.count,
            correctable,
        })
    }
}

impl BinMeanings {
    pub fn histogram(self, group: &HistogramGroup) -> Histogram {
        let mut codewords = [0u64; 16];
        for (errors, bin) in self.fewest_errors.into_iter().zip(group.bins).take(self.count.into()) {
            let sum = &mut codewords[usize::from(errors.min(self.correctable))];
            *sum = sum.saturating_add(bin.get());
        }
        Histogram { codewords, correctable: self.correctable }
    }
}

#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct BerLimit {
    index: [u8; 4],
    /// Each is a coefficient in the low half of a byte, and a negative exponent.
    pub alarm: [u8; 2],
    pub warning: [u8; 2],
}

impl BerLimit {
    pub fn item_of(kind: BerKind) -> u8 {
        [0, 2, 5][kind as usize]
    }

    /// The warning, or else the alarm.
    pub fn lowest(&self) -> Option<(u8, u8)> {
        [self.warning, self.alarm]
            .into_iter()
            .map(|[coefficient, exponent]| (coefficient & 15, exponent))
            .find(|&(coefficient, exponent)| coefficient > 0 && (1..=30).contains(&exponent))
    }
}
