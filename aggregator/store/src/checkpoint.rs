//! The state as the last sealed head left it. It is read only if every head is damaged.

use std::path::Path;

use ibscope_common::codec;
use ibscope_core::format::{Record, decode};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::folder::write_durably;
use super::{StoreError, at, damaged};

const NAME: &str = "checkpoint";

pub fn write(store: &Path, head: u64, records: Vec<Record>) -> Result<(), StoreError> {
    write_checked(&store.join(NAME), &(head, records))
}

/// With the number of that head. `None` if nothing has been sealed yet.
pub fn read(store: &Path) -> Result<Option<(u64, Vec<Record>)>, StoreError> {
    read_checked(&store.join(NAME), "; restore a backup")
}

pub fn write_checked(path: &Path, value: &impl Serialize) -> Result<(), StoreError> {
    let body = codec::encode(value);
    write_durably(path, &[&crc32fast::hash(&body).to_be_bytes()[..], &body].concat())
}

pub fn read_checked<T: DeserializeOwned>(path: &Path, advice: &str) -> Result<Option<T>, StoreError> {
    let Some(bytes) = path.exists().then(|| std::fs::read(path)).transpose().map_err(at(path))? else {
        return Ok(None);
    };
    let checked = bytes.split_first_chunk().filter(|(sum, body)| crc32fast::hash(body).to_be_bytes() == **sum);
    let (_, body) = checked.ok_or_else(|| format!("its checksum is wrong{advice}")).map_err(damaged(path))?;
    decode(body).map(Some).map_err(damaged(path))
}
