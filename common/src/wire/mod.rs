//! What agents and the aggregator say to each other. `docs/formats.md` specifies the bytes.

mod frame;
mod protocol;
mod tagged;
mod v1;

pub use frame::{
    DECODE_LIMIT, MAX_FRAME_BYTES, WireError, frame, is_outdated_certificate, is_tls_alert, read_message, read_version,
    transport_config,
};
pub use protocol::{Framing, Protocol};
pub use tagged::{FromAgent, Message, ToAgent};
pub use v1::{Access, AgentMessage, AggregatorMessage, Batch, BatchId, BootId, ClockOffset, HostPort, PortReading};

/// The version that [`frame`], [`read_message`] and [`read_version`] speak. [`Framing`] speaks them all.
pub const VERSION: u16 = 1;

pub const DEFAULT_PORT: u16 = 7473;
/// The most ports that one host may report.
pub const MAX_PORTS: usize = 512;
/// The most readings in one batch.
pub const MAX_READINGS: usize = 256;

/// Why a connection was closed: its QUIC application error code.
#[derive(Clone, Copy, Debug)]
pub enum Close {
    Stopping = 0,
    Refused = 1,
    Replaced = 2,
}

impl From<Close> for quinn::VarInt {
    fn from(close: Close) -> Self {
        Self::from_u32(close as u32)
    }
}

#[cfg(test)]
mod tests;
