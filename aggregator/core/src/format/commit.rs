//! What the monitor gives the store.

use ibscope_common::codec::DecodeError;
use ibscope_common::envelope::Envelope;
use ibscope_common::{PortId, codec};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::counters::Sample;
use crate::model::Event;

pub const DECODE_LIMIT: usize = 1 << 30;

pub fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, DecodeError> {
    codec::decode::<T, DECODE_LIMIT>(bytes)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Format {
    V1,
    /// The value is an envelope.
    Tagged,
}

/// A piece of the monitor's state. Without a value it is deleted.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Record {
    /// Each format has keys of its own.
    pub format: Format,
    pub key: Vec<u8>,
    pub value: Option<Vec<u8>>,
}

impl Record {
    /// Its key starts with the envelope's tag.
    pub fn tagged(key: &impl Serialize, envelope: &Envelope) -> Self {
        Self { value: Some(codec::encode(envelope)), ..Self::deletion_of_tagged(envelope.tag(), key) }
    }

    pub fn deletion_of_tagged(tag: &str, key: &impl Serialize) -> Self {
        Self { format: Format::Tagged, key: codec::encode(&(tag, key)), value: None }
    }
}

/// A reading that is a level and no count, such as a temperature. Its tag says of what.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Gauge {
    pub port: PortId,
    /// In milliseconds since 1970.
    pub time: i64,
    pub reading: Envelope,
}

/// A piece of the history of jobs or routes.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct JournalEntry {
    /// Its first byte tells its kind.
    #[serde(with = "serde_bytes")]
    pub key: Vec<u8>,
    pub value: Envelope,
}

/// What is stored in one step: all of it, or none.
#[derive(Default)]
pub struct Commit {
    pub records: Vec<Record>,
    pub samples: Vec<Sample>,
    pub gauges: Vec<Gauge>,
    pub events: Vec<Event>,
    pub journal: Vec<JournalEntry>,
}
