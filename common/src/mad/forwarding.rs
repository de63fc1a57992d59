//! Where a switch sends each packet: its tables, the SA's copies of them, and the SA's paths.

use zerocopy::byteorder::big_endian::{U16, U32};
use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::packet::attribute;
use super::sa::{BY_LID, Query};
use crate::Lid;

attribute!(SwitchInfo, 0x0012, LidRoutedSmp);
attribute!(UnicastBlock, 0x0019, LidRoutedSmp);
attribute!(MulticastBlock, 0x001B, LidRoutedSmp);
attribute!(UnicastRecord, 0x0015, Administration);
attribute!(MulticastRecord, 0x0017, Administration);
attribute!(PathRecord, 0x0035, Administration);

pub const FIRST_MULTICAST_LID: u16 = 0xC000;

#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct SwitchInfo {
    capacities: [U16; 2],
    pub multicast_capacity: U16,
    /// Entries above it are left over from earlier routes, and are not used.
    pub unicast_top: U16,
    unused: [u8; 6],
    /// The P_Keys of each port but port 0.
    pub partition_capacity: U16,
    flags: [u8; 2],
    pub multicast_top: U16,
}

impl SwitchInfo {
    /// How many entries of the multicast table are in use. A switch with no top uses all.
    pub fn multicast_entries(&self) -> u16 {
        let entries = match self.multicast_top.get() {
            0 => self.multicast_capacity.get(),
            top => top.saturating_sub(FIRST_MULTICAST_LID - 1).min(self.multicast_capacity.get()),
        };
        entries.min(0x3FFF)
    }
}

/// The port for each of 64 LIDs. The modifier is the block's number.
#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct UnicastBlock(pub [u8; 64]);

impl UnicastBlock {
    pub const LIDS: u16 = 64;
    pub const NO_ROUTE: u8 = 0xFF;

    /// The LIDs that have a route, if this is block `number`.
    pub fn entries(self, number: u16) -> impl Iterator<Item = (Lid, u8)> {
        let all = (0..).zip(self.0).map(move |(index, port)| (Lid(number.wrapping_mul(Self::LIDS) | index), port));
        all.filter(|&(lid, port)| lid.is_unicast() && port != Self::NO_ROUTE)
    }
}

/// For each of 32 LIDs, a mask of 16 ports.
#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct MulticastBlock(pub [U16; 32]);

impl MulticastBlock {
    pub const LIDS: u16 = 32;

    /// Position 1 is ports 16 to 31.
    pub fn modifier(position: u8, block: u16) -> u32 {
        u32::from(position) << 28 | u32::from(block)
    }

    pub fn entries(self, position: u8, block: u16) -> impl Iterator<Item = (Lid, u8)> {
        (0..).zip(self.0).flat_map(move |(index, mask)| {
            let lid = Lid(FIRST_MULTICAST_LID + (block & 0x1FF) * Self::LIDS + index);
            (0..16).filter(move |bit| mask.get() >> bit & 1 == 1).map(move |bit| (lid, (position & 15) * 16 + bit))
        })
    }
}

#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct UnicastRecord {
    pub lid: U16,
    pub number: U16,
    reserved: U32,
    pub block: UnicastBlock,
}

impl UnicastRecord {
    pub const BY_BLOCK: u64 = 1 << 1;

    pub fn of(switch: Lid, block: Option<u16>) -> Query<Self> {
        Query::matching(BY_LID | block.map_or(0, |_| Self::BY_BLOCK), |like: &mut Self| {
            (like.lid, like.number) = (switch.0.into(), block.unwrap_or(0).into());
        })
    }
}

#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct MulticastRecord {
    lid: U16,
    position_and_block: U16,
    reserved: U32,
    block: MulticastBlock,
}

impl MulticastRecord {
    pub fn of(switch: Lid) -> Query<Self> {
        Query::matching(BY_LID, |like: &mut Self| like.lid.set(switch.0))
    }

    pub fn entries(&self) -> impl Iterator<Item = (Lid, u8)> + use<> {
        self.block.entries((self.position_and_block.get() >> 12) as u8, self.position_and_block.get())
    }
}

#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct PathRecord {
    service_and_gids: [u8; 40],
    pub destination: U16,
    pub source: U16,
    flow_and_class: [u8; 5],
    paths: u8,
    pub pkey: U16,
    pub class_and_level: U16,
    pub mtu: u8,
    pub rate: u8,
    rest: [u8; 8],
}

impl PathRecord {
    pub fn between(source: Lid, destination: Lid) -> Query<Self> {
        const BY_BOTH_LIDS_AND_COUNT: u64 = 1 << 4 | 1 << 5 | 1 << 12;
        Query::matching(BY_BOTH_LIDS_AND_COUNT, |like: &mut Self| {
            (like.source, like.destination, like.paths) = (source.0.into(), destination.0.into(), 1);
        })
    }

    /// One path in the partition to each port.
    pub fn from(source: Lid, pkey: u16) -> Query<Self> {
        const BY_SOURCE_COUNT_AND_PKEY: u64 = 1 << 5 | 1 << 12 | 1 << 13;
        let query = Query::matching(BY_SOURCE_COUNT_AND_PKEY, |like: &mut Self| {
            (like.source, like.paths, like.pkey) = (source.0.into(), 1, pkey.into());
        });
        Query { is_large: true, ..query }
    }

    pub fn service_level(&self) -> u8 {
        self.class_and_level.get() as u8 & 15
    }

    pub fn mtu_bytes(&self) -> Option<u16> {
        Some(self.mtu & 0x3F).filter(|code| (1..=5).contains(code)).map(|code| 128 << code)
    }

    pub fn gigabits_per_second(&self) -> Option<f64> {
        const FROM_CODE_3: [u16; 23] =
            [10, 30, 5, 20, 40, 60, 80, 120, 14, 56, 112, 168, 25, 100, 200, 300, 28, 50, 400, 600, 800, 1_200, 1_600];
        match self.rate & 0x3F {
            2 => Some(2.5),
            code => FROM_CODE_3.get(usize::from(code).checked_sub(3)?).map(|&rate| rate.into()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_multicast_table_ends_at_its_top_and_never_past_its_capacity() {
        let read = |top: u16| {
            let mut bytes = [0; 20];
            (bytes[4], bytes[15]) = (4, 128);
            bytes[18..].copy_from_slice(&top.to_be_bytes());
            let info = SwitchInfo::read_from_bytes(&bytes).unwrap();
            (info.multicast_entries(), info.partition_capacity.get())
        };
        assert_eq!([0, 0xBFFF, 0xC004, 0xFFFE].map(read), [(1_024, 128), (0, 128), (5, 128), (1_024, 128)]);
    }
}
