use std::fmt;

use super::Key;
use crate::Lid;

/// Where a MAD goes, and the keys that it needs to be let in.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Address {
    pub route: Route,
    pub service_level: u8,
    /// The destination queue pair of anything but an SMP.
    pub queue_pair: u32,
    pub pkey_index: u16,
    /// The GID to put in a global route header. An answer must have one if its request did.
    pub gid: Option<[u8; 16]>,
    /// Sent in SMPs only.
    pub m_key: Key,
    /// Sent to the subnet administrator only.
    pub sa_key: Key,
}

impl Address {
    pub fn new(route: Route, pkey_index: u16) -> Self {
        Self { route, service_level: 0, queue_pair: 1, pkey_index, gid: None, m_key: Key::NONE, sa_key: Key::NONE }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Route {
    Lid(Lid),
    Directed(DirectedPath),
}

/// The ports by which an SMP leaves each node on its way. Empty for the local node.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct DirectedPath(Vec<u8>);

impl DirectedPath {
    const MAX_HOPS: usize = 63;

    /// This path and one more hop, or `None` if an SMP has no room for it.
    pub fn then(&self, port: u8) -> Option<Self> {
        (self.0.len() < Self::MAX_HOPS).then(|| Self([&self.0[..], &[port]].concat()))
    }

    pub fn hops(&self) -> &[u8] {
        &self.0
    }
}

/// As smpquery's `-D` takes it.
impl fmt::Display for DirectedPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("0")?;
        self.0.iter().try_for_each(|port| write!(f, ",{port}"))
    }
}
