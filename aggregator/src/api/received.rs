//! An answer as a client has it.

use std::ops::Deref;

use serde::de::{self, DeserializeOwned};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::value::RawValue;

/// It reads as `T`, and is written as it came, so `--json` passes on the fields of a later aggregator.
pub struct Received<T> {
    pub value: T,
    json: Box<RawValue>,
}

impl<T: Serialize> Received<T> {
    /// For an answer that was made here, with no aggregator.
    pub fn of(value: T) -> serde_json::Result<Self> {
        Ok(Self { json: serde_json::value::to_raw_value(&value)?, value })
    }
}

impl<T> Deref for Received<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.value
    }
}

impl<'de, T: DeserializeOwned> Deserialize<'de> for Received<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let json = Box::<RawValue>::deserialize(deserializer)?;
        Ok(Self { value: serde_json::from_str(json.get()).map_err(de::Error::custom)?, json })
    }
}

impl<T> Serialize for Received<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serde_transcode::transcode(&mut serde_json::Deserializer::from_str(self.json.get()), serializer)
    }
}
