//! Maps by port that cost nothing to clone, and little to change afterwards.

use std::collections::BTreeMap;

use foldhash::HashMap;
use ibscope_common::{Guid, PortId};

use super::CopyOnWrite;

/// Ordered by port number.
type NodePorts<V> = CopyOnWrite<Vec<(u8, V)>>;

/// A value for each port, of which a change copies at most one node's.
#[derive(Clone, Debug)]
pub struct PortMap<V>(CopyOnWrite<BTreeMap<Guid, NodePorts<V>>>);

impl<V> Default for PortMap<V> {
    fn default() -> Self {
        Self(CopyOnWrite::default())
    }
}

fn position<V>(ports: &[(u8, V)], port: PortId) -> Result<usize, usize> {
    ports.binary_search_by_key(&port.port, |&(number, _)| number)
}

impl<V: Clone> PortMap<V> {
    pub fn get(&self, port: PortId) -> Option<&V> {
        let ports = self.0.get(&port.guid)?;
        Some(&ports[position(ports, port).ok()?].1)
    }

    pub fn get_mut(&mut self, port: PortId) -> Option<&mut V> {
        let ports = self.0.get_mut(&port.guid)?;
        let index = position(ports, port).ok()?;
        Some(&mut ports[index].1)
    }

    pub fn get_or_insert_with(&mut self, port: PortId, new: impl FnOnce() -> V) -> &mut V {
        // Most nodes are adapters with one port.
        let ports = self.0.entry(port.guid).or_insert_with(|| Vec::with_capacity(1).into());
        let index = position(ports, port).unwrap_or_else(|index| {
            ports.insert(index, (port.port, new()));
            index
        });
        &mut ports[index].1
    }

    pub fn remove_node(&mut self, node: Guid) {
        self.0.remove(&node);
    }

    /// In the order of the ports.
    pub fn iter(&self) -> impl Iterator<Item = (PortId, &V)> {
        self.0
            .iter()
            .flat_map(|(&guid, ports)| ports.iter().map(move |(number, value)| (PortId::new(guid, *number), value)))
    }

    pub fn nodes(&self) -> impl Iterator<Item = Guid> {
        self.0.keys().copied()
    }

    pub fn of_node(&self, node: Guid) -> impl Iterator<Item = (u8, &V)> {
        self.0.get(&node).into_iter().flat_map(|ports| ports.iter().map(|(number, value)| (*number, value)))
    }
}

const SHARDS: usize = 256;

/// The same without an order. A lookup takes constant time, and a change copies at most one shard.
#[derive(Clone, Debug)]
pub struct PortHashMap<V>(CopyOnWrite<[CopyOnWrite<HashMap<PortId, V>>; SHARDS]>);

impl<V> Default for PortHashMap<V> {
    fn default() -> Self {
        Self(std::array::from_fn(|_| CopyOnWrite::default()).into())
    }
}

/// Nodes are spread over 256 shards, here and in the store, whose format this is part of. The GUIDs of
/// one vendor differ only in a few bits, which the product spreads over the top byte.
pub fn shard_of(node: Guid) -> u8 {
    (node.0.wrapping_mul(0x9E37_79B9_7F4A_7C15) >> 56) as u8
}

impl<V: Clone> PortHashMap<V> {
    pub fn get(&self, port: PortId) -> Option<&V> {
        self.0[usize::from(shard_of(port.guid))].get(&port)
    }

    pub fn get_or_insert_with(&mut self, port: PortId, new: impl FnOnce() -> V) -> &mut V {
        self.0[usize::from(shard_of(port.guid))].entry(port).or_insert_with(new)
    }

    pub fn remove_node(&mut self, node: Guid) {
        self.0[usize::from(shard_of(node))].retain(|port, _| port.guid != node);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_clone_keeps_its_values_and_goes_on_sharing_the_nodes_that_did_not_change() {
        let [first, second, other] = [(1, 2), (1, 9), (2, 1)].map(|(guid, port)| PortId::new(Guid(guid), port));
        let mut map = PortMap::default();
        for port in [other, second, first] {
            map.get_or_insert_with(port, || port.port);
        }
        let snapshot = map.clone();
        *map.get_mut(second).unwrap() = 0;
        assert_eq!(Vec::from_iter(snapshot.iter()), [(first, &2), (second, &9), (other, &1)]);
        assert_eq!(Vec::from_iter(map.of_node(first.guid)), [(2, &2), (9, &0)]);
        assert!(std::ptr::eq(map.get(other).unwrap(), snapshot.get(other).unwrap()));
    }
}
