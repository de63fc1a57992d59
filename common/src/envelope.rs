//! The wrapping of all that version 1 of the formats cannot express: a tag, a length and some fields.
//!
//! A reader skips a tag that it does not know, and ignores the bytes past the fields that it knows.
//! So a new thing takes a new tag, and an old one grows at its end.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::codec::{self, DecodeError};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Envelope {
    tag: String,
    #[serde(with = "serde_bytes")]
    fields: Vec<u8>,
}

impl Envelope {
    /// Several fields are given as a tuple or a struct.
    pub fn new(tag: &str, fields: &impl Serialize) -> Self {
        Self { tag: tag.to_owned(), fields: codec::encode(fields) }
    }

    /// Adds a field at the end.
    pub fn and(mut self, field: &impl Serialize) -> Self {
        codec::encode_into(field, &mut self.fields);
        self
    }

    pub fn tag(&self) -> &str {
        &self.tag
    }

    pub fn field_bytes(&self) -> usize {
        self.fields.len()
    }

    /// `LIMIT` is as for [`codec::take`].
    pub fn fields<const LIMIT: usize>(&self) -> Fields<'_, LIMIT> {
        Fields(&self.fields)
    }
}

/// The fields of an envelope that have not been read yet.
pub struct Fields<'a, const LIMIT: usize>(&'a [u8]);

impl<const LIMIT: usize> Fields<'_, LIMIT> {
    pub fn read<T: DeserializeOwned>(&mut self) -> Result<T, DecodeError> {
        codec::take::<T, LIMIT>(&mut self.0)
    }

    /// For a field that an earlier writer did not have.
    pub fn read_or_default<T: DeserializeOwned + Default>(&mut self) -> Result<T, DecodeError> {
        if self.0.is_empty() { Ok(T::default()) } else { self.read() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_field_that_is_added_at_the_end_disturbs_neither_an_older_reader_nor_a_newer_one() {
        let older = Envelope::new("fan", &(7u8, "on"));
        let newer = older.clone().and(&300u16);
        assert_eq!(codec::encode(&newer), b"\x03fan\x07\x07\x02on\xfb\x2c\x01");
        for (envelope, added) in [(older, 0), (newer, 300)] {
            let mut fields = envelope.fields::<64>();
            assert_eq!(fields.read::<(u8, String)>().unwrap(), (7, "on".to_owned()));
            assert_eq!(fields.read_or_default::<u16>().unwrap(), added);
            assert!(fields.read::<u8>().is_err());
        }
    }
}
