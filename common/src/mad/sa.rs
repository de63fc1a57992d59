//! The subnet administrator's records: the fabric as the subnet manager last saw it.

use zerocopy::byteorder::big_endian::{U16, U32};
use zerocopy::{FromBytes, FromZeros, Immutable, IntoBytes};

use super::packet::attribute;
use super::smp::{NodeDescription, NodeInfo, PortInfo, SmInfo};
use super::{Address, Attribute, Mad, MadError, method};
use crate::{Guid, Lid};

attribute!(SaInfo, 0x0001, Administration);
attribute!(NodeRecord, 0x0011, Administration);
attribute!(PortInfoRecord, 0x0012, Administration);
attribute!(SmInfoRecord, 0x0018, Administration);
attribute!(LinkRecord, 0x0020, Administration);

/// Asks for the records that equal `like` in the fields whose bits are set in `mask`.
pub struct Query<R> {
    pub like: R,
    pub mask: u64,
    /// It asks for the whole subnet, which may take seconds.
    pub is_large: bool,
}

impl Mad {
    pub fn table_request<R: Attribute>(to: &Address, query: &Query<R>) -> Self {
        let mut mad = Self::request(method::GET_TABLE, to, 0, &query.like);
        let mut header = mad.sa_header();
        header.mask = query.mask.into();
        mad.set_sa_header(&header);
        mad
    }
}

/// The bit of the LID, which is the first field of every record here.
pub const BY_LID: u64 = 1;

impl<R: FromZeros> Query<R> {
    pub fn all() -> Self {
        Self { like: R::new_zeroed(), mask: 0, is_large: true }
    }

    pub(super) fn matching(mask: u64, fill: impl FnOnce(&mut R)) -> Self {
        let mut like = R::new_zeroed();
        fill(&mut like);
        Self { like, mask, is_large: false }
    }
}

/// The start of the SA's ClassPortInfo.
#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct SaInfo {
    versions: [u8; 2],
    pub capabilities: U16,
    capabilities_2_and_time: U32,
}

impl SaInfo {
    pub fn capability_names(&self) -> Vec<&'static str> {
        let first =
            [(8, "optional_records"), (9, "multicast"), (10, "multipath"), (11, "reinit"), (13, "port_mask_match")];
        let second = [
            (1, "qos"),
            (3, "multicast_top"),
            (4, "hierarchy"),
            (5, "alias_guids"),
            (7, "extended_speeds"),
            (13, "2x"),
            (15, "hdr"),
            (17, "ndr"),
        ];
        let masks =
            [(&first[..], u32::from(self.capabilities.get())), (&second, self.capabilities_2_and_time.get() >> 5)];
        let set = masks.into_iter().flat_map(|(names, mask)| names.iter().filter(move |(bit, _)| mask >> bit & 1 == 1));
        set.map(|&(_, name)| name).collect()
    }
}

/// One for each switch, and for each port of anything else.
#[derive(Clone, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct NodeRecord {
    pub lid: U16,
    reserved: U16,
    pub info: NodeInfo,
    pub description: NodeDescription,
}

impl NodeRecord {
    pub const BY_PORT_GUID: u64 = 1 << 8;

    pub fn at(lid: Lid) -> Query<Self> {
        Query::matching(BY_LID, |like: &mut Self| like.lid.set(lid.0))
    }

    pub fn of_port(guid: Guid) -> Query<Self> {
        Query::matching(Self::BY_PORT_GUID, |like: &mut Self| like.info.port_guid.set(guid.0))
    }
}

/// With the SA key, its `info` holds the port's M_Key.
#[derive(Clone, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct PortInfoRecord {
    /// On a switch, that of port 0.
    pub lid: U16,
    pub port: u8,
    options: u8,
    pub info: PortInfo,
}

impl PortInfoRecord {
    const WITH_OPTIONS: u64 = 1 << 2;
    /// Without it OpenSM adds QDR to the speeds of every faster port.
    const KNOWS_EXTENDED_SPEEDS: u8 = 0x80;

    pub fn all() -> Query<Self> {
        Query { mask: Self::WITH_OPTIONS, is_large: true, ..Self::at(Lid(0)) }
    }

    pub fn at(lid: Lid) -> Query<Self> {
        Query::matching(BY_LID | Self::WITH_OPTIONS, |like: &mut Self| {
            (like.lid, like.options) = (lid.0.into(), Self::KNOWS_EXTENDED_SPEEDS);
        })
    }
}

#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct SmInfoRecord {
    pub lid: U16,
    reserved: U16,
    pub info: SmInfo,
}

impl SmInfoRecord {
    pub fn at(lid: Lid) -> Query<Self> {
        Query::matching(BY_LID, |like: &mut Self| like.lid.set(lid.0))
    }
}

/// One for each direction of a link.
#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct LinkRecord {
    pub from_lid: U16,
    pub from_port: u8,
    pub to_port: u8,
    pub to_lid: U16,
}

impl LinkRecord {
    pub fn from(lid: Lid) -> Query<Self> {
        Query::matching(BY_LID, |like: &mut Self| like.from_lid.set(lid.0))
    }

    pub fn ends(self) -> [(Lid, u8); 2] {
        [(Lid(self.from_lid.get()), self.from_port), (Lid(self.to_lid.get()), self.to_port)]
    }
}

/// The records of a table, which are `stride` bytes apart. An empty one has no stride.
pub fn records<R: Attribute>(bytes: &[u8], stride: usize) -> Result<Vec<R>, MadError> {
    if stride == 0 {
        return Ok(Vec::new());
    }
    if stride < size_of::<R>() {
        return Err(MadError::WrongAnswer);
    }
    bytes.chunks(stride).map(|chunk| Ok(R::read_from_prefix(chunk).map_err(|_| MadError::CutShort)?.0)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::mad::{Address, Key, Mad, Route};

    #[test]
    fn a_query_has_its_key_mask_and_record_where_opensm_reads_them() {
        let to = Address { m_key: Key(!0), sa_key: Key(0x0102), ..Address::new(Route::Lid(Lid(1)), 0) };
        let mad = Mad::table_request(&to, &NodeRecord::of_port(Guid(0xAB)));
        let bytes = mad.as_bytes();
        assert_eq!((&bytes[..4], &bytes[16..18]), (&[1, 3, 2, 0x12][..], &[0, 0x11][..]));
        assert_eq!(bytes[24..36], [0; 12], "that is the RMPP header, and no place for an M_Key");
        assert_eq!(bytes[36..56], [0, 0, 0, 0, 0, 0, 1, 2, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 1, 0]);
        assert_eq!(bytes[56 + 4 + 20..][..8], [0, 0, 0, 0, 0, 0, 0, 0xAB]);
    }

    #[test]
    fn a_table_that_ends_inside_a_record_was_cut_short() {
        let count = |length, stride| records::<NodeRecord>(&vec![0; length], stride).map(|all| all.len());
        assert_eq!([count(0, 0), count(224, 112), count(220, 112), count(240, 120)], [Ok(0), Ok(2), Ok(2), Ok(2)]);
        assert_eq!([count(200, 112), count(200, 8)], [Err(MadError::CutShort), Err(MadError::WrongAnswer)]);
    }
}
