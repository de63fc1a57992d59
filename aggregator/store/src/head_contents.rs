//! What a head holds as of each commit, to check it by. sled passes over a damaged part of its log, and
//! then opens with some pages as they once were.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Contents {
    /// The values of samples, gauges, events and the journal, which are never changed.
    pub appended: u64,
    /// Of the records.
    pub checksum: u64,
}

/// The CRC-32 of each record, with its key.
#[derive(Default)]
pub struct RecordSums(HashMap<Vec<u8>, u32>);

impl RecordSums {
    pub fn set(&mut self, key: Vec<u8>, value: Option<&[u8]>) {
        let Some(value) = value else {
            self.0.remove(&key);
            return;
        };
        let mut crc = crc32fast::Hasher::new();
        crc.update(&key);
        crc.update(value);
        self.0.insert(key, crc.finalize());
    }

    pub fn checksum(&self) -> u64 {
        self.0.values().map(|&crc| u64::from(crc)).sum()
    }
}
