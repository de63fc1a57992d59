//! Keys and partitions: who may ask what.

use ibscope_common::mad::notice::Notice;
use ibscope_common::mad::{Address, Class, DEFAULT_PKEY, Key, Mad};
use ibscope_common::{Guid, PortId};

use crate::Fabric;
use crate::subnet::Subnet;

const FULL: u16 = 0x8000;

impl Fabric {
    /// Gives each port the M_Key that `key_of` its GUID is, and returns the `guid2mkey` file.
    pub fn protect(&self, key_of: impl Fn(Guid) -> u64) -> String {
        let mut subnet = self.subnet();
        subnet.locks.m_keys = subnet.topology.ports().map(|(_, port)| (port.guid, Key(key_of(port.guid)))).collect();
        subnet.locks.m_keys.iter().map(|(guid, key)| format!("{guid} {:#018x}\n\n", key.0)).collect()
    }

    pub fn require_sa_key(&self, key: u64) {
        self.subnet().locks.sa_key = Key(key);
    }

    pub fn set_pkeys(&self, node: Guid, table: &[u16]) {
        self.subnet().locks.tables.insert(node, table.to_vec());
    }
}

impl Subnet {
    pub fn pkeys(&self, node: Guid) -> &[u16] {
        self.locks.tables.get(&node).map_or(&[DEFAULT_PKEY], Vec::as_slice)
    }

    /// Whether a packet with `pkey` is let in at `node`.
    fn takes(&self, node: Guid, pkey: u16) -> bool {
        self.pkeys(node).iter().any(|own| own & !FULL == pkey & !FULL && (own | pkey) & FULL != 0)
    }

    pub fn share_a_partition(&self, one: Guid, other: Guid) -> bool {
        self.pkeys(one).iter().any(|&pkey| self.takes(other, pkey))
    }

    pub fn m_key(&self, holder: PortId) -> Option<Key> {
        self.locks.m_keys.get(&self.topology.port(holder)?.guid).copied()
    }

    /// What is not let in gets no answer.
    pub fn lets_in(&mut self, from: PortId, at: PortId, to: &Address, mad: &Mad) -> bool {
        if mad.class().is_some_and(Class::is_smp) {
            let holder = self.holder(at);
            let is_right = self.m_key(holder).is_none_or(|key| key == mad.m_key());
            if !is_right {
                self.statistics.m_key_violations += 1;
                self.trap(&Notice::new(256, self.topology.port(holder).map(|port| port.lid).unwrap_or_default(), &[]));
            }
            return is_right;
        }
        let pkey = self.pkeys(from.guid).get(usize::from(to.pkey_index));
        let has_key = mad.class() != Some(Class::Administration) || Key(mad.sa_header().key.get()) == self.locks.sa_key;
        has_key && pkey.is_some_and(|&pkey| self.takes(at.guid, pkey))
    }
}
