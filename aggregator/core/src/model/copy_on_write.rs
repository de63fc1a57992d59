//! Values that a snapshot of the monitor shares with it until one of the two changes them.

use std::collections::BTreeMap;
use std::ops::{Deref, DerefMut};
use std::sync::Arc;

use ibscope_common::{Guid, PortId};

/// A clone costs nothing. The first change while a clone is alive makes the copy.
#[derive(Clone, Debug, Default)]
pub struct CopyOnWrite<T>(Arc<T>);

impl<T> From<T> for CopyOnWrite<T> {
    fn from(value: T) -> Self {
        Self(Arc::new(value))
    }
}

impl<T> Deref for CopyOnWrite<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

impl<T: Clone> DerefMut for CopyOnWrite<T> {
    fn deref_mut(&mut self) -> &mut T {
        Arc::make_mut(&mut self.0)
    }
}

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

    pub fn of_node(&self, node: Guid) -> impl Iterator<Item = (u8, &V)> {
        self.0.get(&node).into_iter().flat_map(|ports| ports.iter().map(|(number, value)| (*number, value)))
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
