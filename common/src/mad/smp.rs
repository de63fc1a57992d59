//! Subnet management attributes.

use zerocopy::byteorder::big_endian::{U16, U32, U64};
use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::packet::attribute;
use super::perf::Fec;
use crate::topology::{NodeKind, PortState};
use crate::{Ability, Guid, Lid, Rate, Speed, Width};

attribute!(NodeDescription, 0x0010, LidRoutedSmp);
attribute!(NodeInfo, 0x0011, LidRoutedSmp);
attribute!(PortInfo, 0x0015, LidRoutedSmp);
attribute!(PartitionBlock, 0x0016, LidRoutedSmp);
attribute!(SmInfo, 0x0020, LidRoutedSmp);
attribute!(PortInfoExtended, 0x0033, LidRoutedSmp);
attribute!(MellanoxPortInfo, 0xFF90, LidRoutedSmp);

#[derive(Clone, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct NodeDescription(pub [u8; 64]);

impl NodeDescription {
    /// The bytes up to the first NUL, if there is one, without padding.
    pub fn bytes(&self) -> &[u8] {
        self.0.split(|&byte| byte == 0).next().unwrap_or_default().trim_ascii()
    }
}

#[derive(Clone, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct NodeInfo {
    versions: [u8; 2],
    pub node_type: u8,
    pub port_count: u8,
    pub system_guid: U64,
    pub node_guid: U64,
    pub port_guid: U64,
    pub partition_capacity: U16,
    pub device_id: U16,
    revision: U32,
    /// The port by which the request came in.
    pub local_port: u8,
    pub vendor_id: [u8; 3],
}

impl NodeInfo {
    pub fn guid(&self) -> Guid {
        Guid(self.node_guid.get())
    }

    pub fn kind(&self) -> Option<NodeKind> {
        match self.node_type {
            1 => Some(NodeKind::Adapter),
            2 => Some(NodeKind::Switch),
            3 => Some(NodeKind::Router),
            _ => None,
        }
    }

    pub fn vendor(&self) -> u32 {
        let [high, middle, low] = self.vendor_id;
        u32::from_be_bytes([0, high, middle, low])
    }
}

#[derive(Clone, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct PortInfo {
    key_and_prefix: [u8; 16],
    pub lid: U16,
    pub sm_lid: U16,
    pub capabilities: U32,
    diagnostics_and_lease: [u8; 4],
    pub local_port: u8,
    pub width_enabled: u8,
    pub width_supported: u8,
    pub width_active: u8,
    pub speed_supported_and_state: u8,
    pub physical_state_and_default: u8,
    pub protection_and_lmc: u8,
    pub speed_active_and_enabled: u8,
    mtu_and_sm_service_level: u8,
    unused: [u8; 19],
    pub extended_speeds_2: u8,
    round_trip: [u8; 3],
    pub capabilities_2: U16,
    pub extended_active_and_supported: u8,
    pub extended_enabled: u8,
}

impl PortInfo {
    /// In the attribute modifier. Without it a switch may leave out the extended speeds.
    pub const KNOWS_EXTENDED_SPEEDS: u32 = 1 << 31;
    pub const IS_SM: u32 = 0x0002;
    pub const HAS_EXTENDED_SPEEDS: u32 = 0x4000;
    pub const HAS_CAPABILITIES_2: u32 = 0x8000;
    pub const HAS_EXTENDED_SPEEDS_2: u16 = 0x0800;
    pub const WIDTH_BITS: [(u8, Width); 5] =
        [(1, Width::X1), (16, Width::X2), (2, Width::X4), (4, Width::X8), (8, Width::X12)];
    /// In the field of enabled extended speeds, which is otherwise a mask.
    pub const NO_EXTENDED_SPEED: u8 = 30;
    pub const SPEED_BITS: [(u8, Speed); 3] = [(1, Speed::Sdr), (2, Speed::Ddr), (4, Speed::Qdr)];
    pub const EXTENDED_SPEED_BITS: [(u8, Speed); 4] =
        [(1, Speed::Fdr), (2, Speed::Edr), (4, Speed::Hdr), (8, Speed::Ndr)];

    pub fn lid(&self) -> Lid {
        Lid(self.lid.get())
    }

    pub fn lmc(&self) -> u8 {
        self.protection_and_lmc & 7
    }

    /// From protection level 2 on, even a Get needs the M_Key.
    pub fn refuses_gets_without_key(&self) -> bool {
        self.protection_and_lmc >> 6 >= 2
    }

    pub fn sm_service_level(&self) -> u8 {
        self.mtu_and_sm_service_level & 15
    }

    pub fn runs_a_manager(&self) -> bool {
        self.capabilities.get() & Self::IS_SM != 0
    }

    pub fn state(&self) -> PortState {
        const DISABLED: u8 = 3;
        const LINK_UP: u8 = 5;
        const RECOVERING: u8 = 6;
        match (self.physical_state_and_default >> 4, self.speed_supported_and_state & 15) {
            (DISABLED, _) => PortState::Disabled,
            (LINK_UP | RECOVERING, code) => PortState::from_code(code).max(PortState::Init),
            _ => PortState::Down,
        }
    }

    pub fn has_extended_speeds(&self) -> bool {
        self.capabilities.get() & Self::HAS_EXTENDED_SPEEDS != 0
    }

    pub(super) fn has_extended_speeds_2(&self) -> bool {
        self.capabilities.get() & Self::HAS_CAPABILITIES_2 != 0
            && self.capabilities_2.get() & Self::HAS_EXTENDED_SPEEDS_2 != 0
    }

    /// The active width and speed. `holder` has the capability masks: it is port 0 on a switch
    /// and the port itself elsewhere. FDR10 reads as QDR here.
    pub fn rate(&self, holder: &Self) -> Option<Rate> {
        let second = if holder.has_extended_speeds_2() { (self.extended_speeds_2 >> 5) & 3 } else { 0 };
        let extended = if holder.has_extended_speeds() { self.extended_active_and_supported >> 4 } else { 0 };
        let speed = match (second, extended) {
            (0, 0) => lookup(&Self::SPEED_BITS, self.speed_active_and_enabled >> 4),
            (0, _) => lookup(&Self::EXTENDED_SPEED_BITS, extended),
            (code, _) => (code == 1).then_some(Speed::Xdr),
        };
        Some(Rate::new(lookup(&Self::WIDTH_BITS, self.width_active)?, speed?))
    }

    /// What the port both supports and has enabled. FDR10 is left out.
    pub fn ability(&self, holder: &Self) -> Ability {
        let legacy = (self.speed_supported_and_state >> 4) & self.speed_active_and_enabled;
        let enabled = Some(self.extended_enabled & 31).filter(|&code| code != Self::NO_EXTENDED_SPEED).unwrap_or(0);
        let extended = self.extended_active_and_supported & enabled & 15;
        let has_xdr = holder.has_extended_speeds_2() && (self.extended_speeds_2 >> 3) & self.extended_speeds_2 & 1 != 0;
        let speeds = each(&Self::SPEED_BITS, legacy)
            .chain(each(&Self::EXTENDED_SPEED_BITS, if holder.has_extended_speeds() { extended } else { 0 }))
            .chain(has_xdr.then_some(Speed::Xdr));
        Ability::new(each(&Self::WIDTH_BITS, self.width_supported & self.width_enabled), speeds)
    }
}

fn each<T: Copy>(table: &[(u8, T)], mask: u8) -> impl Iterator<Item = T> {
    table.iter().filter(move |(bit, _)| bit & mask != 0).map(|&(_, value)| value)
}

fn lookup<T: Copy>(table: &[(u8, T)], code: u8) -> Option<T> {
    table.iter().find(|(bit, _)| *bit == code).map(|&(_, value)| value)
}

/// 32 P_Keys. The modifier is a switch's port in its high half, and the block's number.
#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct PartitionBlock(pub [U16; 32]);

/// The vendor attribute that tells FDR10 from QDR.
#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct MellanoxPortInfo {
    unused: [u8; 15],
    pub speed_active: u8,
}

impl MellanoxPortInfo {
    pub const FDR10: u8 = 1;

    /// Other devices may give the attribute's number another meaning, so they are not asked.
    pub fn is_offered_by(vendor: u32, device: u16) -> bool {
        const BULL: u32 = 0x119f;
        let switch = matches!(device, 0xc738..=0xc73b | 0xc839 | 0xcb20 | 0xcf08 | 0xcf09 | 0xd2f0);
        let adapter = matches!(device, 0x1003..=0x101b | 0xa2d2);
        switch || adapter || (vendor == BULL && (0x1b02..=0x1bf0).contains(&device))
    }
}

#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct SmInfo {
    pub port_guid: U64,
    key: U64,
    /// Rises while the manager runs, and starts again when it does.
    pub activity: U32,
    pub priority_and_state: u8,
}

impl SmInfo {
    pub const MASTER: u8 = 3;

    pub fn is_master(&self) -> bool {
        self.priority_and_state & 15 == Self::MASTER
    }

    pub fn state_name(&self) -> &'static str {
        ["inactive", "discovering", "standby", "master"]
            .get(usize::from(self.priority_and_state & 15))
            .unwrap_or(&"unknown")
    }

    pub fn priority(&self) -> u8 {
        self.priority_and_state >> 4
    }
}

#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct PortInfoExtended {
    pub capabilities: U32,
    pub fec_mode: U16,
}

impl PortInfoExtended {
    /// `None` without FEC, and for the modes whose counters' layout is not known.
    pub fn fec(&self) -> Option<Fec> {
        match self.fec_mode.get() {
            _ if self.capabilities.get() & 1 == 0 => None,
            1 => Some(Fec::FireCode),
            2 | 4 => Some(Fec::ReedSolomon),
            _ => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A PortInfo with the given bytes at the given offsets.
    fn port_info(fields: &[(usize, u8)]) -> PortInfo {
        let mut bytes = [0; 64];
        for &(offset, value) in fields {
            bytes[offset] = value;
        }
        PortInfo::read_from_bytes(&bytes).unwrap()
    }

    #[test]
    fn a_port_whose_extended_speeds_are_turned_off_can_do_none_of_them() {
        let best = |enabled| {
            let port = port_info(&[(22, 0x40), (29, 3), (30, 3), (32, 0x74), (35, 0x47), (62, 0x07), (63, enabled)]);
            port.ability(&port).best().map(|rate| rate.speed)
        };
        assert_eq!([3, 30, 31].map(best), [Speed::Edr, Speed::Qdr, Speed::Hdr].map(Some));
    }

    #[test]
    fn the_newest_speed_field_that_the_masks_allow_wins() {
        let port = port_info(&[(31, 16), (35, 0x40), (62, 0x80), (56, 0x20)]);
        let rate = |masks| port.rate(&port_info(masks)).unwrap().to_string();
        assert_eq!(rate(&[]), "2x QDR");
        assert_eq!(rate(&[(22, 0x40)]), "2x NDR");
        assert_eq!(rate(&[(22, 0x40), (60, 0x08)]), "2x NDR", "the second mask is not valid");
        assert_eq!(rate(&[(22, 0xC0), (60, 0x08)]), "2x XDR");
    }

    #[test]
    fn a_port_is_able_to_do_what_it_both_supports_and_has_enabled() {
        let port = port_info(&[(29, 0x13), (30, 0x17), (32, 0x70), (35, 0x03), (62, 0x0F), (63, 0x07), (56, 0x09)]);
        let best = |masks| port.ability(&port_info(masks)).best().unwrap().to_string();
        assert_eq!([best(&[]), best(&[(22, 0x40)]), best(&[(22, 0xC0), (60, 0x08)])], ["4x DDR", "4x HDR", "4x XDR"]);
    }

    #[test]
    fn an_unknown_code_is_no_rate() {
        let holder = port_info(&[(22, 0xC0), (60, 0x08)]);
        assert_eq!(port_info(&[(31, 3), (35, 0x10)]).rate(&holder), None);
        assert_eq!(port_info(&[(31, 2), (35, 0x10), (56, 0x40)]).rate(&holder), None);
    }

    #[test]
    fn the_physical_state_decides_whether_there_is_a_link() {
        let state = |logical, physical: u8| port_info(&[(32, logical), (33, physical << 4)]).state();
        assert_eq!(state(4, 5), PortState::Active);
        assert_eq!(state(2, 5), PortState::Init);
        assert_eq!(state(1, 2), PortState::Down);
        assert_eq!(state(1, 3), PortState::Disabled);
    }

    #[test]
    fn a_description_may_be_padded_or_fill_its_field() {
        let mut padded = NodeDescription([0; 64]);
        padded.0[..9].copy_from_slice(b"n1 hca \0x");
        assert_eq!(padded.bytes(), b"n1 hca");
        assert_eq!(NodeDescription([b'a'; 64]).bytes().len(), 64);
    }
}
