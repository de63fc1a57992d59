use zerocopy::byteorder::big_endian::{U16, U32, U64};
use zerocopy::{FromBytes, FromZeros, Immutable, IntoBytes, KnownLayout, Unaligned};

use super::{Address, Key, Route};
use crate::Lid;

pub mod method {
    pub const GET: u8 = 0x01;
    pub const SET: u8 = 0x02;
    pub const REPORT: u8 = 0x06;
    pub const GET_TABLE: u8 = 0x12;
    pub const GET_RESPONSE: u8 = 0x81;
    pub const REPORT_RESPONSE: u8 = 0x86;
    pub const GET_TABLE_RESPONSE: u8 = 0x92;
}

pub mod status {
    pub const BUSY: u16 = 0x01;
    pub const REDIRECT: u16 = 0x02;
    pub const UNSUPPORTED_CLASS: u16 = 0x04;
    pub const UNSUPPORTED_ATTRIBUTE: u16 = 0x0C;
    pub const UNSUPPORTED_REGISTER: u16 = 0x14;
    pub const BAD_FIELD: u16 = 0x1C;
    pub const NO_RECORDS: u16 = 0x300;
    /// Not an error: it marks a directed-route SMP that is on its way back.
    pub(super) const RETURNING: u16 = 0x8000;
}

/// A management class.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum Class {
    LidRoutedSmp = 0x01,
    Administration = 0x03,
    Performance = 0x04,
    DirectedSmp = 0x81,
}

impl Class {
    pub const ALL: [Self; 4] = [Self::Administration, Self::Performance, Self::DirectedSmp, Self::LidRoutedSmp];

    pub fn version(self) -> u8 {
        if self == Self::Administration { 2 } else { 1 }
    }

    pub fn is_smp(self) -> bool {
        matches!(self, Self::LidRoutedSmp | Self::DirectedSmp)
    }
}

/// The layout of an attribute's data.
pub trait Attribute: FromBytes + IntoBytes + Immutable {
    const ID: u16;
    /// An SMP takes `LidRoutedSmp` here, and its class on the wire from its route.
    const CLASS: Class;
    /// It is of Mellanox's class on the wire, and otherwise travels as `Class::Performance` does.
    const IS_VENDORS: bool = false;
}

/// Mellanox's. `Class` is closed, and a transport that is open for counters takes this class too.
pub(super) const VENDOR_CLASS: u8 = 0x0A;

fn data_offset<A: Attribute>() -> usize {
    match A::CLASS {
        _ if A::IS_VENDORS => 24,
        Class::Administration => Mad::SA_HEADER_SIZE,
        _ => 64,
    }
}

macro_rules! attribute {
    ($layout:ty, $id:expr, Vendor) => {
        impl $crate::mad::Attribute for $layout {
            const ID: u16 = $id;
            const CLASS: $crate::mad::Class = $crate::mad::Class::Performance;
            const IS_VENDORS: bool = true;
        }
    };
    ($layout:ty, $id:expr, $class:ident) => {
        impl $crate::mad::Attribute for $layout {
            const ID: u16 = $id;
            const CLASS: $crate::mad::Class = $crate::mad::Class::$class;
        }
    };
}
pub(super) use attribute;

/// One 256-byte MAD. The fields after `modifier` are those of an SMP.
#[derive(Clone, FromBytes, IntoBytes, Immutable, KnownLayout, Unaligned)]
#[repr(C)]
pub struct Mad {
    base_version: u8,
    class: u8,
    class_version: u8,
    pub method: u8,
    status: U16,
    hop_pointer: u8,
    hop_count: u8,
    transaction: U64,
    pub attribute: U16,
    reserved: U16,
    pub modifier: U32,
    m_key: U64,
    directed_source: U16,
    directed_destination: U16,
    more_reserved: [u8; 28],
    /// In a directed-route SMP: 64 bytes of data, the path out and the path back.
    data: [u8; 192],
}

/// What an SA MAD has where an SMP has its key and route.
#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct SaHeader {
    /// The kernel's business.
    rmpp: [u8; 12],
    pub key: U64,
    /// In words of eight bytes.
    pub stride: U16,
    reserved: U16,
    pub mask: U64,
}

const PATH_AT: usize = 64;
const SA_HEADER_AT: usize = 24;

impl Mad {
    pub const SIZE: usize = 256;
    pub const SA_HEADER_SIZE: usize = SA_HEADER_AT + size_of::<SaHeader>();

    pub fn request<A: Attribute>(method: u8, to: &Address, modifier: u32, data: &A) -> Self {
        let mut mad = Self::new_zeroed();
        mad.base_version = 1;
        mad.class = if A::IS_VENDORS { VENDOR_CLASS } else { A::CLASS as u8 };
        mad.class_version = A::CLASS.version();
        mad.method = method;
        mad.modifier.set(modifier);
        mad.put(data);
        if A::CLASS.is_smp() {
            mad.m_key.set(to.m_key.0);
            if let Route::Directed(path) = &to.route {
                mad.class = Class::DirectedSmp as u8;
                mad.hop_count = path.hops().len() as u8;
                mad.directed_source.set(Lid::PERMISSIVE.0);
                mad.directed_destination.set(Lid::PERMISSIVE.0);
                // Entry 0 of the path is unused.
                mad.data[PATH_AT + 1..][..path.hops().len()].copy_from_slice(path.hops());
            }
        }
        if A::CLASS == Class::Administration {
            mad.set_sa_header(&SaHeader { key: to.sa_key.0.into(), ..SaHeader::new_zeroed() });
        }
        mad.attribute.set(A::ID);
        mad
    }

    pub fn sa_header(&self) -> SaHeader {
        self.read_at(SA_HEADER_AT)
    }

    pub fn set_sa_header(&mut self, header: &SaHeader) {
        self.as_mut_bytes()[SA_HEADER_AT..Self::SA_HEADER_SIZE].copy_from_slice(header.as_bytes());
    }

    pub fn m_key(&self) -> Key {
        Key(self.m_key.get())
    }

    /// The start of an answer to this request.
    pub fn response(&self, status: u16) -> Self {
        let mut response = self.clone();
        response.method = match self.method {
            method::REPORT => method::REPORT_RESPONSE,
            method::GET_TABLE => method::GET_TABLE_RESPONSE,
            _ => method::GET_RESPONSE,
        };
        let returning = if self.class() == Some(Class::DirectedSmp) { status::RETURNING } else { 0 };
        response.status.set(status | returning);
        response
    }

    /// Takes what arrived, which may be cut short, as the header of a timed-out request is.
    pub fn from_received(bytes: &[u8]) -> Self {
        let mut mad = Self::new_zeroed();
        let length = bytes.len().min(Self::SIZE);
        mad.as_mut_bytes()[..length].copy_from_slice(&bytes[..length]);
        mad
    }

    pub fn class(&self) -> Option<Class> {
        Class::ALL.into_iter().find(|&class| class as u8 == self.class)
    }

    /// Whether it is of Mellanox's class, which is no `Class`.
    pub fn is_vendors(&self) -> bool {
        self.class == VENDOR_CLASS
    }

    pub fn status(&self) -> u16 {
        match self.class() {
            Some(Class::DirectedSmp) => self.status.get() & !status::RETURNING,
            _ => self.status.get(),
        }
    }

    /// The low half of the transaction id. The kernel owns the high half.
    pub fn transaction(&self) -> u32 {
        self.transaction.get() as u32
    }

    pub fn set_transaction(&mut self, id: u32) {
        self.transaction.set(id.into());
    }

    /// The ports by which a directed-route SMP leaves each node.
    pub fn hops(&self) -> &[u8] {
        &self.data[PATH_AT + 1..][..usize::from(self.hop_count).min(63)]
    }

    pub fn get<A: Attribute>(&self) -> A {
        self.read_at(data_offset::<A>())
    }

    fn read_at<T: FromBytes + IntoBytes>(&self, offset: usize) -> T {
        let mut value = T::new_zeroed();
        value.as_mut_bytes().copy_from_slice(&self.as_bytes()[offset..][..size_of::<T>()]);
        value
    }

    pub fn put<A: Attribute>(&mut self, attribute: &A) {
        self.as_mut_bytes()[data_offset::<A>()..][..size_of::<A>()].copy_from_slice(attribute.as_bytes());
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::mad::DirectedPath;
    use crate::mad::smp::PortInfo;

    #[test]
    fn a_directed_smp_has_its_key_and_path_where_the_specification_puts_them() {
        let path = DirectedPath::default().then(1).and_then(|path| path.then(19)).unwrap();
        let to = Address { m_key: Key(0x1122_3344_5566_7788), ..Address::new(Route::Directed(path), 0) };
        let mut mad = Mad::request(method::GET, &to, 7, &PortInfo::new_zeroed());
        mad.set_transaction(0xAABB_CCDD);
        let bytes = mad.as_bytes();
        assert_eq!(bytes.len(), 256);
        assert_eq!(bytes[..16], [1, 0x81, 1, 1, 0, 0, 0, 2, 0, 0, 0, 0, 0xAA, 0xBB, 0xCC, 0xDD]);
        assert_eq!(bytes[16..24], [0, 0x15, 0, 0, 0, 0, 0, 7]);
        assert_eq!(bytes[24..36], [0x11, 0x22, 0x33, 0x44, 0x55, 0x66, 0x77, 0x88, 0xFF, 0xFF, 0xFF, 0xFF]);
        assert_eq!(bytes[128..132], [0, 1, 19, 0]);
        assert_eq!(mad.response(0).as_bytes()[4], 0x80);
        assert_eq!(mad.response(0).status(), 0);
    }

    #[test]
    fn a_path_ends_at_63_hops() {
        let longest = (0..63).try_fold(DirectedPath::default(), |path, _| path.then(1)).unwrap();
        assert_eq!(longest.then(1), None);
    }
}
