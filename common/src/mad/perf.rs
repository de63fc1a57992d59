//! Performance management attributes.

use zerocopy::byteorder::big_endian::{U16, U32, U64};
use zerocopy::{FromBytes, FromZeros, Immutable, IntoBytes};

use super::packet::attribute;
use super::{Attribute, Class};
use crate::counter::{Counter, CounterSet, Values};

/// What a PMA can do and, in a redirecting answer, where it really is.
#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct ClassPortInfo {
    versions: [u8; 2],
    pub capabilities: U16,
    pub capabilities_2_and_time: U32,
    redirect_gid: [u8; 16],
    /// Traffic class (8 bits), service level (4) and flow label (20).
    pub redirect_route: U32,
    pub redirect_lid: U16,
    pub redirect_pkey: U16,
    pub redirect_queue_pair: U32,
    pub redirect_qkey: U32,
}

attribute!(ClassPortInfo, 0x0001, Performance);

/// The two capability masks of a PMA.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Capabilities {
    pub mask: u16,
    pub mask_2: u32,
}

impl From<&ClassPortInfo> for Capabilities {
    fn from(info: &ClassPortInfo) -> Self {
        Self { mask: info.capabilities.get(), mask_2: info.capabilities_2_and_time.get() >> 5 }
    }
}

impl Capabilities {
    const ALL_PORT_SELECT: u16 = 0x0100;
    const EXTENDED: u16 = 0x0200;
    const EXTENDED_WITHOUT_CASTS: u16 = 0x0400;
    const XMIT_WAIT: u16 = 0x1000;
    pub const FEC: u16 = 0x4000;
    const QP1_DROPPED: u16 = 0x8000;
    const WIDE_ERRORS: u32 = 0x2;

    /// Whether it answers for [`PortCounters::ALL_PORTS`].
    pub fn sums_ports(self) -> bool {
        self.mask & Self::ALL_PORT_SELECT != 0
    }

    /// The counters that are valid in PortCounters.
    pub fn narrow(self) -> CounterSet {
        let optional = [(Counter::XmitWait, Self::XMIT_WAIT), (Counter::Qp1Dropped, Self::QP1_DROPPED)];
        let lacking = optional.into_iter().filter(|&(_, bit)| self.mask & bit == 0).map(|(counter, _)| counter);
        CounterSet::ALL - CounterSet::CASTS - lacking.collect()
    }

    /// The counters that are valid in PortCountersExtended.
    pub fn wide(self) -> CounterSet {
        if self.mask & (Self::EXTENDED | Self::EXTENDED_WITHOUT_CASTS) == 0 {
            return CounterSet::NONE;
        }
        let with_errors = if self.mask_2 & Self::WIDE_ERRORS != 0 { CounterSet::ALL } else { CounterSet::TRAFFIC };
        let casts = if self.mask & Self::EXTENDED != 0 { CounterSet::CASTS } else { CounterSet::NONE };
        (self.narrow() & with_errors) | casts
    }
}

/// Where a counter lies in PortCounters.
struct NarrowField {
    counter: Counter,
    /// The byte after its last.
    end: usize,
    shift: u32,
    /// Its bit in CounterSelect, or 16 plus its bit in CounterSelect2.
    select: u32,
}

const fn field(counter: Counter, end: usize, shift: u32, select: u32) -> NarrowField {
    NarrowField { counter, end, shift, select }
}

const NARROW_FIELDS: [NarrowField; 18] = [
    field(Counter::SymbolErrors, 6, 0, 0),
    field(Counter::LinkErrorRecovery, 7, 0, 1),
    field(Counter::LinkDowned, 8, 0, 2),
    field(Counter::RcvErrors, 10, 0, 3),
    field(Counter::RcvRemotePhysicalErrors, 12, 0, 4),
    field(Counter::RcvSwitchRelayErrors, 14, 0, 5),
    field(Counter::XmitDiscards, 16, 0, 6),
    field(Counter::XmitConstraintErrors, 17, 0, 7),
    field(Counter::RcvConstraintErrors, 18, 0, 8),
    field(Counter::LocalLinkIntegrityErrors, 20, 4, 9),
    field(Counter::ExcessiveBufferOverrunErrors, 20, 0, 10),
    field(Counter::Qp1Dropped, 22, 0, 17),
    field(Counter::Vl15Dropped, 24, 0, 11),
    field(Counter::XmitData, 28, 0, 12),
    field(Counter::RcvData, 32, 0, 13),
    field(Counter::XmitPackets, 36, 0, 14),
    field(Counter::RcvPackets, 40, 0, 15),
    field(Counter::XmitWait, 44, 0, 16),
];

/// The narrow counters, of 4 to 32 bits. A Set clears the selected ones.
#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct PortCounters([u8; 44]);

attribute!(PortCounters, 0x0012, Performance);

impl PortCounters {
    /// In place of a switch's port, for the sum over all its ports.
    pub const ALL_PORTS: u8 = 255;

    pub fn selecting(port: u8, counters: CounterSet) -> Self {
        let fields = NARROW_FIELDS.iter().filter(|field| counters.contains(field.counter));
        let [_, second, high, low] = fields.fold(0u32, |bits, field| bits | 1 << field.select).to_be_bytes();
        let mut attribute = Self::new_zeroed();
        attribute.0[1..4].copy_from_slice(&[port, high, low]);
        attribute.0[18] = second;
        attribute
    }

    pub fn port(&self) -> u8 {
        self.0[1]
    }

    pub fn selected(&self) -> CounterSet {
        let bits = u32::from_be_bytes([0, self.0[18], self.0[2], self.0[3]]);
        NARROW_FIELDS.iter().filter(|field| bits & 1 << field.select != 0).map(|field| field.counter).collect()
    }

    pub fn values(&self, valid: CounterSet) -> Values {
        let fields = NARROW_FIELDS.iter().filter(|field| valid.contains(field.counter));
        let value = |field: &NarrowField| {
            Some((field.counter, u64::from(self.word(field) >> field.shift) & field.counter.narrow_max()?))
        };
        fields.filter_map(value).collect()
    }

    /// The answer of a port that holds `values`, each of which must fit its field.
    pub fn holding(port: u8, values: &Values) -> Self {
        let mut attribute = Self::selecting(port, CounterSet::NONE);
        for field in &NARROW_FIELDS {
            let word = attribute.word(field) | (values.get(field.counter).unwrap_or(0) as u32) << field.shift;
            attribute.0[field.end - 4..field.end].copy_from_slice(&word.to_be_bytes());
        }
        attribute
    }

    /// The 32 bits that end with the field.
    fn word(&self, field: &NarrowField) -> u32 {
        self.0[field.end - 4..field.end].iter().fold(0, |word, &byte| word << 8 | u32::from(byte))
    }
}

/// The 64-bit counters. ibscope never clears them.
#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct PortCountersExtended {
    reserved: u8,
    pub port: u8,
    selects: [u8; 6],
    counters: [U64; Counter::COUNT],
}

attribute!(PortCountersExtended, 0x001D, Performance);

impl PortCountersExtended {
    pub fn holding(port: u8, values: &Values) -> Self {
        let mut attribute = Self { port, ..Self::new_zeroed() };
        for (counter, value) in values.iter() {
            attribute.counters[Self::slot(counter)].set(value);
        }
        attribute
    }

    pub fn values(&self, valid: CounterSet) -> Values {
        valid.iter().map(|counter| (counter, self.counters[Self::slot(counter)].get())).collect()
    }

    /// For a Set, which clears them.
    pub fn selecting(port: u8, counters: CounterSet) -> Self {
        let bits = counters.iter().fold(0u64, |bits, counter| bits | Self::select_bit(counter));
        let [_, _, selects @ ..] = bits.to_be_bytes();
        Self { port, selects, ..Self::new_zeroed() }
    }

    pub fn selected(&self) -> CounterSet {
        let bits = self.selects.iter().fold(0u64, |bits, &byte| bits << 8 | u64::from(byte));
        Counter::all().filter(|&counter| bits & Self::select_bit(counter) != 0).collect()
    }

    /// CounterSelect has the first eight, and stands before the 32 bits of CounterSelect2.
    fn select_bit(counter: Counter) -> u64 {
        let slot = Self::slot(counter);
        1 << slot.checked_sub(8).unwrap_or(32 + slot)
    }

    /// The order is that of `Counter`, except that XmitWait comes last but one.
    fn slot(counter: Counter) -> usize {
        match counter {
            Counter::XmitWait => 20,
            Counter::Qp1Dropped => 21,
            _ if counter.is_traffic() => counter as usize,
            _ => counter as usize - 1,
        }
    }
}

/// The causes of `rcv_errors` and `rcv_switch_relay_errors`, which not every PMA keeps.
pub type ReceiveDetails = Causes<0x0015>;
/// The same of `xmit_discards`.
pub type DiscardDetails = Causes<0x0016>;

#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Causes<const ID: u16> {
    reserved: u8,
    pub port: u8,
    select: U16,
    counts: [U16; 6],
}

impl<const ID: u16> Attribute for Causes<ID> {
    const ID: u16 = ID;
    const CLASS: Class = Class::Performance;
}

impl<const ID: u16> Causes<ID> {
    pub fn of(port: u8) -> Self {
        Self { port, ..Self::new_zeroed() }
    }

    pub fn named(&self) -> impl Iterator<Item = (&'static str, u16)> + use<ID> {
        let names: &[&str] = if ID == ReceiveDetails::ID {
            &["local_physical", "malformed_packet", "buffer_overrun", "dlid_mapping", "vl_mapping", "looping"]
        } else {
            &["inactive", "neighbor_mtu", "switch_lifetime", "head_of_queue_lifetime"]
        };
        names.iter().copied().zip(self.counts.map(U16::get))
    }
}

/// The kind of forward error correction, which decides the layout of its counters.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fec {
    FireCode,
    ReedSolomon,
}

/// Blocks of forward error correction. `None` where a register is stuck at its maximum.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct FecBlocks {
    pub corrected: Option<u64>,
    pub uncorrectable: Option<u64>,
}

#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct PortExtendedSpeedsCounters {
    reserved: u8,
    pub port: u8,
    unused: [u8; 42],
    lanes: [[U32; 12]; 2],
    pub whole_port: [U32; 2],
}

attribute!(PortExtendedSpeedsCounters, 0x001F, Performance);

impl PortExtendedSpeedsCounters {
    pub fn of(port: u8) -> Self {
        Self { port, ..Self::new_zeroed() }
    }

    pub fn blocks(&self, fec: Fec) -> FecBlocks {
        let [corrected, uncorrectable] = [0, 1].map(|which| {
            let registers = if fec == Fec::FireCode { &self.lanes[which][..] } else { &self.whole_port[which..=which] };
            registers.iter().map(|register| (register.get() < u32::MAX).then(|| u64::from(register.get()))).sum()
        });
        FecBlocks { corrected, uncorrectable }
    }
}

/// Read only for the length of the tick that PortXmitWait counts.
#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct PortSamplesControl {
    pub operation: u8,
    pub port: u8,
    /// A tick is this many symbol times, and one more.
    pub tick: u8,
}

attribute!(PortSamplesControl, 0x0010, Performance);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn narrow_fields_lie_at_their_offsets() {
        let bytes: [u8; 44] = std::array::from_fn(|offset| offset as u8);
        let values = PortCounters(bytes).values(CounterSet::ALL);
        for (counter, value) in [
            (Counter::SymbolErrors, 0x0405),
            (Counter::LinkDowned, 7),
            (Counter::RcvConstraintErrors, 17),
            (Counter::LocalLinkIntegrityErrors, 1),
            (Counter::ExcessiveBufferOverrunErrors, 3),
            (Counter::Qp1Dropped, 0x1415),
            (Counter::XmitWait, 0x2829_2A2B),
        ] {
            assert_eq!(values.get(counter), Some(value), "{counter}");
        }
        assert_eq!(PortCounters::holding(1, &values).values(CounterSet::ALL), values);
    }

    #[test]
    fn wide_fields_lie_at_their_offsets() {
        let bytes: [u8; 184] = std::array::from_fn(|at| if at % 8 == 7 { at as u8 - 7 } else { 0 });
        let values = PortCountersExtended::read_from_bytes(&bytes).unwrap().values(CounterSet::ALL);
        for (counter, offset) in [
            (Counter::XmitData, 8),
            (Counter::MulticastRcvPackets, 64),
            (Counter::SymbolErrors, 72),
            (Counter::ExcessiveBufferOverrunErrors, 152),
            (Counter::Vl15Dropped, 160),
            (Counter::XmitWait, 168),
            (Counter::Qp1Dropped, 176),
        ] {
            assert_eq!(values.get(counter), Some(offset), "{counter}");
        }
    }

    #[test]
    fn fec_blocks_lie_at_the_offsets_of_their_mode() {
        let mut bytes: [u8; 148] = std::array::from_fn(|at| if at % 4 == 3 { at as u8 - 3 } else { 0 });
        let blocks = |bytes: &[u8], fec| PortExtendedSpeedsCounters::read_from_bytes(bytes).unwrap().blocks(fec);
        assert_eq!(blocks(&bytes, Fec::ReedSolomon), FecBlocks { corrected: Some(140), uncorrectable: Some(144) });
        let [corrected, uncorrectable] = [44, 92].map(|first: u64| Some((first..).step_by(4).take(12).sum()));
        assert_eq!(blocks(&bytes, Fec::FireCode), FecBlocks { corrected, uncorrectable });
        bytes[140..144].fill(0xFF);
        assert_eq!(blocks(&bytes, Fec::ReedSolomon).corrected, None);
    }

    #[test]
    fn a_clear_selects_only_what_it_names() {
        let counters = [Counter::Vl15Dropped, Counter::LinkDowned, Counter::Qp1Dropped].into_iter().collect();
        let set = PortCounters::selecting(9, counters);
        assert_eq!((&set.0[..4], set.0[18]), (&[0, 9, 0x08, 0x04][..], 0x02));
        assert_eq!(set.selected(), counters);
    }

    #[test]
    fn capabilities_seen_on_real_devices_give_their_counters() {
        let switch = Capabilities { mask: 0x5300, mask_2: 2 };
        assert_eq!(CounterSet::ALL - switch.wide(), Counter::Qp1Dropped.into());
        let adapter = Capabilities { mask: 0x5A00, mask_2: 0 };
        assert_eq!(adapter.wide(), CounterSet::TRAFFIC);
        assert_eq!(Capabilities { mask: 0x0400, mask_2: 0 }.wide().iter().count(), 4);
        assert!(!Capabilities::default().narrow().contains(Counter::XmitWait));
    }
}
