//! Some gauges as one value: an envelope with the port, time and reading of each.

use ibscope_common::codec;
use ibscope_common::codec::DecodeError;
use ibscope_common::envelope::Envelope;
use ibscope_core::format::{DECODE_LIMIT, Gauge, decode};

const TAG: &str = "gauges";

pub fn pack<'a>(gauges: impl IntoIterator<Item = &'a Gauge>) -> Vec<u8> {
    let rows: Vec<_> = gauges.into_iter().map(|Gauge { port, time, reading }| (port, time, reading)).collect();
    codec::encode(&Envelope::new(TAG, &rows))
}

/// A table that only a later version can read has none.
pub fn unpack(bytes: &[u8]) -> Result<Vec<Gauge>, DecodeError> {
    let envelope: Envelope = decode(bytes)?;
    let rows: Vec<_> = if envelope.tag() == TAG { envelope.fields::<DECODE_LIMIT>().read()? } else { Vec::new() };
    Ok(rows.into_iter().map(|(port, time, reading)| Gauge { port, time, reading }).collect())
}
