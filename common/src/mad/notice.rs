//! Traps, as the subnet administrator forwards them, and the request to be sent them.

use zerocopy::byteorder::big_endian::{U16, U32};
use zerocopy::{FromBytes, FromZeros, Immutable, IntoBytes};

use super::packet::attribute;
use crate::{Guid, Lid};

#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct InformInfo {
    gid: [u8; 16],
    pub first_lid: U16,
    pub last_lid: U16,
    reserved: U16,
    is_generic: u8,
    pub subscribe: u8,
    kind: U16,
    trap: U16,
    queue_pair_and_time: U32,
    producer: U32,
}

attribute!(InformInfo, 0x0003, Administration);

impl InformInfo {
    /// For every standard trap, or for those that `issuer` sends. Naming no trap number also gets
    /// the security traps, which could not be named without the SA's key.
    pub fn new(issuer: Option<Lid>, subscribe: bool) -> Self {
        /// About a second. To unsubscribe, it and the queue pair must be as they were stored.
        const RESPONSE_TIME: u32 = 18;
        Self {
            first_lid: issuer.unwrap_or(Lid::PERMISSIVE).0.into(),
            last_lid: issuer.unwrap_or_default().0.into(),
            is_generic: 1,
            subscribe: subscribe.into(),
            kind: 0xFFFF.into(),
            trap: 0xFFFF.into(),
            queue_pair_and_time: (1 << 8 | RESPONSE_TIME).into(),
            producer: 0xFF_FFFF.into(),
            ..Self::new_zeroed()
        }
    }
}

#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Notice {
    generic_and_kind: u8,
    producer: [u8; 3],
    number: U16,
    issuer: U16,
    toggle_and_count: U16,
    details: [u8; 54],
    issuer_gid: [u8; 16],
}

attribute!(Notice, 0x0002, Administration);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Trap {
    pub number: u16,
    pub issuer: Lid,
    pub details: Details,
}

/// What a trap is about. The key in trap 256 is never read, so that it cannot reach a log.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Details {
    /// 64 and 65.
    Reachability {
        port_guid: Guid,
        reachable: bool,
    },
    /// 66 and 67.
    Multicast {
        group: u128,
        created: bool,
    },
    /// 128, which does not say on which port.
    LinkChanged {
        switch: Lid,
    },
    /// 129 to 131.
    PortErrors {
        lid: Lid,
        port: u8,
    },
    /// 144. `changes` is 0 when only the capabilities did.
    LocalChange {
        lid: Lid,
        capabilities: u32,
        changes: u16,
    },
    /// 145.
    SystemImage {
        lid: Lid,
        guid: Guid,
    },
    /// 256. The sender is the permissive LID if it used a directed route.
    BadManagementKey {
        sender: Lid,
        method: u8,
        attribute: u16,
    },
    /// 257 to 259. Only 259 is seen at a switch's port, and may leave out any of the rest.
    BadKey {
        sender: Option<Lid>,
        receiver: Option<Lid>,
        key: Option<u32>,
        seen_at: Option<(Lid, u8)>,
    },
    Other,
}

const GENERIC: u8 = 0x80;

impl Notice {
    pub fn new(number: u16, issuer: Lid, details: &[u8]) -> Self {
        let mut notice =
            Self { generic_and_kind: GENERIC, number: number.into(), issuer: issuer.0.into(), ..Self::new_zeroed() };
        notice.details[..details.len()].copy_from_slice(details);
        notice
    }

    /// `None` for a vendor's own notice.
    pub fn trap(&self) -> Option<Trap> {
        let (number, byte) = (self.number.get(), |at: usize| self.details[at]);
        let word = |at| u16::from_be_bytes(self.field(at));
        let (lid, guid) = (|at| Lid(word(at)), |at| Guid(u64::from_be_bytes(self.field(at))));
        let details = match number {
            64 | 65 => Details::Reachability { port_guid: guid(14), reachable: number == 64 },
            66 | 67 => Details::Multicast { group: u128::from_be_bytes(self.field(6)), created: number == 66 },
            128 => Details::LinkChanged { switch: lid(0) },
            129..=131 => Details::PortErrors { lid: lid(2), port: byte(4) },
            144 => Details::LocalChange {
                lid: lid(2),
                capabilities: u32::from_be_bytes(self.field(6)),
                changes: if byte(5) & 1 == 0 { 0 } else { word(10) },
            },
            145 => Details::SystemImage { lid: lid(2), guid: guid(6) },
            256 => Details::BadManagementKey { sender: lid(2), method: byte(6), attribute: word(8) },
            257 | 258 => {
                let key = Some(u32::from_be_bytes(self.field(6)));
                Details::BadKey { sender: Some(lid(2)), receiver: Some(lid(4)), key, seen_at: None }
            }
            259 => {
                // Only eight bits of the mask are in use, so it does not matter from which end they count.
                let is_valid = |bit: u16| word(0) & (1 << bit | 0x8000 >> bit) != 0;
                Details::BadKey {
                    sender: is_valid(0).then(|| lid(2)),
                    receiver: is_valid(1).then(|| lid(4)),
                    key: is_valid(2).then(|| word(6).into()),
                    seen_at: Some((lid(48), byte(50))),
                }
            }
            _ => Details::Other,
        };
        (self.generic_and_kind & GENERIC != 0).then_some(Trap { number, issuer: Lid(self.issuer.get()), details })
    }

    fn field<const N: usize>(&self, at: usize) -> [u8; N] {
        std::array::from_fn(|offset| self.details[at + offset])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A notice in which each byte of the details is its own offset.
    fn decoded(number: u16) -> Details {
        let mut bytes: [u8; 80] = std::array::from_fn(|at| at.wrapping_sub(10) as u8);
        bytes[..8].copy_from_slice(&[0x81, 0, 0, 2, (number >> 8) as u8, number as u8, 0, 9]);
        let trap = Notice::read_from_bytes(&bytes).unwrap().trap().unwrap();
        assert_eq!((trap.number, trap.issuer), (number, Lid(9)));
        trap.details
    }

    #[test]
    fn every_standard_trap_is_read_from_its_offsets() {
        let (lid, sender, receiver) = (Lid(0x0203), Some(Lid(0x0203)), Some(Lid(0x0405)));
        assert_eq!(decoded(65), Details::Reachability { port_guid: Guid(0x0e0f_1011_1213_1415), reachable: false });
        assert_eq!(decoded(66), Details::Multicast { group: 0x0607_0809_0a0b_0c0d_0e0f_1011_1213_1415, created: true });
        assert_eq!(decoded(128), Details::LinkChanged { switch: Lid(1) });
        assert_eq!(decoded(131), Details::PortErrors { lid, port: 4 });
        assert_eq!(decoded(144), Details::LocalChange { lid, capabilities: 0x0607_0809, changes: 0x0a0b });
        assert_eq!(decoded(145), Details::SystemImage { lid, guid: Guid(0x0607_0809_0a0b_0c0d) });
        assert_eq!(decoded(256), Details::BadManagementKey { sender: lid, method: 6, attribute: 0x0809 });
        assert_eq!(decoded(258), Details::BadKey { sender, receiver, key: Some(0x0607_0809), seen_at: None });
        let seen_at = Some((Lid(0x3031), 50));
        assert_eq!(decoded(259), Details::BadKey { sender, receiver: None, key: None, seen_at });
        assert_eq!(decoded(68), Details::Other);
        assert_eq!(Notice::new_zeroed().trap(), None);
    }

    #[test]
    fn a_subscription_has_its_wildcards_where_the_sa_looks() {
        let all = InformInfo::new(None, true);
        let expected = [0xFF, 0xFF, 0, 0, 0, 0, 1, 1, 0xFF, 0xFF, 0xFF, 0xFF, 0, 0, 1, 18, 0, 0xFF, 0xFF, 0xFF];
        assert_eq!(all.as_bytes()[16..], expected);
        assert_eq!(InformInfo::new(Some(Lid(7)), false).as_bytes()[16..24], [0, 7, 0, 7, 0, 0, 1, 0]);
    }
}
