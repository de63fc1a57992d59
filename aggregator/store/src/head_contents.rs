//! What a head holds as of each commit, to check it by. sled passes over a damaged part of its log, and
//! then opens with some pages as they once were.

use foldhash::HashMap;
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
pub struct RecordSums {
    by_key: HashMap<Box<[u8]>, u32>,
    checksum: u64,
}

impl RecordSums {
    pub fn set(&mut self, key: Vec<u8>, value: Option<&[u8]>) {
        let new = value.map(|value| {
            let mut crc = crc32fast::Hasher::new();
            crc.update(&key);
            crc.update(value);
            crc.finalize()
        });
        let old = match new {
            Some(crc) => self.by_key.insert(key.into(), crc),
            None => self.by_key.remove(&key[..]),
        };
        self.checksum = self.checksum + u64::from(new.unwrap_or(0)) - u64::from(old.unwrap_or(0));
    }

    /// The sum of them all.
    pub fn checksum(&self) -> u64 {
        self.checksum
    }
}
