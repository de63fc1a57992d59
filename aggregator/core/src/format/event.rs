//! An event as it is stored.

use ibscope_common::codec;
use ibscope_common::codec::DecodeError;
use ibscope_common::envelope::Envelope;

use super::commit::{DECODE_LIMIT, Format, decode};
use super::{tagged, v1};
use crate::model::Event;

pub fn encode_event(event: &Event) -> (Format, Vec<u8>) {
    if let Ok(numbered) = v1::Event::<u32>::of(event) {
        return (Format::V1, codec::encode(&numbered));
    }
    let Ok(named) = v1::Event::<String>::of(event);
    (Format::Tagged, codec::encode(&Envelope::new(tagged::EVENT, &named)))
}

/// `None` for an envelope that only a later version can open.
pub fn decode_event(format: Format, bytes: &[u8]) -> Result<Option<Event>, DecodeError> {
    if format == Format::V1 {
        return Ok(Some(decode::<v1::Event<u32>>(bytes)?.into()));
    }
    let envelope: Envelope = decode(bytes)?;
    if envelope.tag() != tagged::EVENT {
        return Ok(None);
    }
    Ok(Some(envelope.fields::<DECODE_LIMIT>().read::<v1::Event<String>>()?.into()))
}
