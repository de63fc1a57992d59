use std::collections::{BTreeMap, BTreeSet};
use std::ops::Deref;

use super::copy_on_write::CopyOnWrite;

/// A map with a record in the store for each entry, which knows the keys that have changed.
#[derive(Clone)]
pub struct SavedMap<K, V> {
    entries: CopyOnWrite<BTreeMap<K, V>>,
    pub(crate) unsaved: BTreeSet<K>,
}

impl<K, V> Default for SavedMap<K, V> {
    fn default() -> Self {
        Self { entries: BTreeMap::new().into(), unsaved: BTreeSet::new() }
    }
}

impl<K, V> Deref for SavedMap<K, V> {
    type Target = BTreeMap<K, V>;

    fn deref(&self) -> &Self::Target {
        &self.entries
    }
}

impl<K: Clone + Ord, V: Clone + PartialEq> SavedMap<K, V> {
    /// For what the store already has.
    pub fn restore(&mut self, key: K, value: V) {
        self.entries.insert(key, value);
    }

    pub fn insert(&mut self, key: K, value: V) {
        if self.entries.get(&key) != Some(&value) {
            self.unsaved.insert(key.clone());
            self.entries.insert(key, value);
        }
    }

    pub fn remove(&mut self, key: &K) -> Option<V> {
        self.entries.get(key)?;
        self.unsaved.insert(key.clone());
        self.entries.remove(key)
    }

    /// Changes an entry, if there is one.
    pub fn change(&mut self, key: &K, change: impl FnOnce(&mut V)) {
        if let Some(mut value) = self.entries.get(key).cloned() {
            change(&mut value);
            self.insert(key.clone(), value);
        }
    }

    pub fn retain(&mut self, is_kept: impl Fn(&K, &V) -> bool) {
        let gone: Vec<K> =
            self.iter().filter(|(key, value)| !is_kept(key, value)).map(|(key, _)| key.clone()).collect();
        gone.iter().for_each(|key| drop(self.remove(key)));
    }

    pub fn replace_all(&mut self, entries: impl IntoIterator<Item = (K, V)>) {
        let entries: BTreeMap<K, V> = entries.into_iter().collect();
        self.retain(|key, _| entries.contains_key(key));
        entries.into_iter().for_each(|(key, value)| self.insert(key, value));
    }

    pub fn to_vec(&self) -> Vec<(K, V)> {
        self.iter().map(|(key, value)| (key.clone(), value.clone())).collect()
    }

    pub fn has_unsaved(&self) -> bool {
        !self.unsaved.is_empty()
    }
}
