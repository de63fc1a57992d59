//! The state as the last sealed head left it. It is read only if every head is damaged.

use std::path::Path;

use ibscope_common::codec;

use super::folder::write_durably;
use super::{Record, StoreError, at, damaged, decode};

const NAME: &str = "checkpoint";

pub fn write(store: &Path, head: u64, records: Vec<Record>) -> Result<(), StoreError> {
    let body = codec::encode(&(head, records));
    write_durably(&store.join(NAME), &[&crc32fast::hash(&body).to_be_bytes()[..], &body].concat())
}

/// With the number of that head. `None` if nothing has been sealed yet.
pub fn read(store: &Path) -> Result<Option<(u64, Vec<Record>)>, StoreError> {
    let path = store.join(NAME);
    let Some(bytes) = path.exists().then(|| std::fs::read(&path)).transpose().map_err(at(&path))? else {
        return Ok(None);
    };
    let checked = bytes.split_first_chunk().filter(|(sum, body)| crc32fast::hash(body).to_be_bytes() == **sum);
    let (_, body) = checked.ok_or("its checksum is wrong; restore a backup").map_err(damaged(&path))?;
    decode(body).map(Some).map_err(damaged(&path))
}
