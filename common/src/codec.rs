//! The binary encoding of the wire protocol, the spool and the store.
//!
//! bincode is unmaintained, so this is the only module that names it.

use serde::Serialize;
use serde::de::DeserializeOwned;

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct DecodeError(String);

pub fn encode<T: Serialize + ?Sized>(value: &T) -> Vec<u8> {
    let mut bytes = Vec::new();
    encode_into(value, &mut bytes);
    bytes
}

pub fn encode_into<T: Serialize + ?Sized>(value: &T, bytes: &mut Vec<u8>) {
    bincode::serde::encode_into_std_write(value, bytes, bincode::config::standard())
        .expect("our types know their lengths, and a Vec takes every write");
}

/// Decodes one value from the front of `bytes` and advances it. A length that claims more than
/// `LIMIT` bytes is refused before anything is allocated for it.
pub fn take<T: DeserializeOwned, const LIMIT: usize>(bytes: &mut &[u8]) -> Result<T, DecodeError> {
    let config = bincode::config::standard().with_limit::<LIMIT>();
    let (value, used) =
        bincode::serde::decode_from_slice(bytes, config).map_err(|error| DecodeError(error.to_string()))?;
    *bytes = &bytes[used..];
    Ok(value)
}

/// Decodes one value that must fill `bytes`.
pub fn decode<T: DeserializeOwned, const LIMIT: usize>(mut bytes: &[u8]) -> Result<T, DecodeError> {
    let value = take::<T, LIMIT>(&mut bytes)?;
    match bytes.len() {
        0 => Ok(value),
        extra => Err(DecodeError(format!("{extra} bytes are left over"))),
    }
}
