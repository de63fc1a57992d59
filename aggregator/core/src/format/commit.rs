//! What the monitor gives the store.

use ibscope_common::codec;
use ibscope_common::codec::DecodeError;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::counters::Sample;
use crate::model::Event;

pub fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, DecodeError> {
    codec::decode::<T, { 1 << 30 }>(bytes)
}

/// A piece of the monitor's state. Without a value it is deleted.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Record {
    #[serde(with = "serde_bytes")]
    pub key: Vec<u8>,
    #[serde(with = "serde_bytes")]
    pub value: Option<Vec<u8>>,
}

/// What is stored in one step: all of it, or none.
#[derive(Default)]
pub struct Commit {
    /// Of two with the same key, the later one counts.
    pub records: Vec<Record>,
    pub samples: Vec<Sample>,
    pub events: Vec<Event>,
}
