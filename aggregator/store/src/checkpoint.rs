//! The state as the last sealed head left it, in a file for each format. That of version 1 is read
//! only if every head is damaged, and the tagged one also after 0.1.0 has run.

use std::path::{Path, PathBuf};

use ibscope_common::codec;
use ibscope_core::format::{Format, Record, decode};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_bytes::ByteBuf;

use super::folder::write_durably;
use super::{StoreError, at, damaged};

type Stored = (u64, Vec<(ByteBuf, Option<ByteBuf>)>);

fn path(store: &Path, format: Format) -> PathBuf {
    store.join(if format == Format::V1 { "checkpoint" } else { "checkpoint-tagged" })
}

pub fn write(store: &Path, format: Format, head: u64, records: Vec<Record>) -> Result<(), StoreError> {
    let pairs = records.into_iter().map(|Record { key, value, .. }| (key.into(), value.map(Into::into)));
    let stored: Stored = (head, pairs.collect());
    write_checked(&path(store, format), &stored)
}

/// With the number of that head, which is 0 if nothing has been sealed yet.
pub fn read(store: &Path, format: Format) -> Result<(u64, Vec<Record>), StoreError> {
    let (head, pairs): Stored = read_checked(&path(store, format), "; restore a backup")?.unwrap_or_default();
    let record = |(key, value): (ByteBuf, Option<ByteBuf>)| Record {
        format,
        key: key.into_vec(),
        value: value.map(ByteBuf::into_vec),
    };
    Ok((head, pairs.into_iter().map(record).collect()))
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
