//! One QUIC stream carries the agent's version and then frames, each a length and a message.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::io::{AsyncRead, AsyncReadExt};

use super::VERSION;
use crate::codec::{self, DecodeError};

/// Twice the largest batch that the other limits allow a real host to make.
pub const MAX_FRAME_BYTES: usize = 512 << 10;
/// bincode charges each number at its size in memory, which is up to 16 times that on the wire.
pub const DECODE_LIMIT: usize = 16 * MAX_FRAME_BYTES;

#[derive(Debug, thiserror::Error)]
pub enum WireError {
    #[error("protocol version {0} is not supported; it is not the one that was negotiated in the handshake")]
    Version(u16),
    #[error("a frame of {0} bytes is past the limit of {MAX_FRAME_BYTES}")]
    TooLarge(u32),
    #[error("a frame does not decode: {0}")]
    Undecodable(#[from] DecodeError),
    #[error("{0}")]
    Stream(#[from] io::Error),
}

pub fn frame(message: &impl Serialize) -> Vec<u8> {
    let body = codec::encode(message);
    [&(body.len() as u32).to_be_bytes()[..], &body].concat()
}

pub async fn read_version(stream: &mut (impl AsyncRead + Unpin)) -> Result<u16, WireError> {
    match stream.read_u16().await? {
        version @ 1..=VERSION => Ok(version),
        other => Err(WireError::Version(other)),
    }
}

/// Not safe to cancel and call again: part of a frame would be lost.
pub async fn read_message<T: DeserializeOwned>(stream: &mut (impl AsyncRead + Unpin)) -> Result<T, WireError> {
    let length = stream.read_u32().await?;
    if length as usize > MAX_FRAME_BYTES {
        return Err(WireError::TooLarge(length));
    }
    // Memory follows the bytes that arrive, not the length that was claimed.
    let mut body = Vec::new();
    if stream.take(length.into()).read_to_end(&mut body).await? < length as usize {
        return Err(io::Error::from(io::ErrorKind::UnexpectedEof).into());
    }
    Ok(codec::decode::<T, DECODE_LIMIT>(&body)?)
}

/// QUIC settings for both ends. quinn's defaults would let each peer pin over 100 MB.
pub fn transport_config(incoming_streams: u8) -> Arc<quinn::TransportConfig> {
    const WINDOW: u32 = 128 << 10;
    const IDLE_MILLISECONDS: u32 = 35_000;
    let mut config = quinn::TransportConfig::default();
    config
        .max_concurrent_bidi_streams(incoming_streams.into())
        .max_concurrent_uni_streams(0u8.into())
        .datagram_receive_buffer_size(None)
        .stream_receive_window(WINDOW.into())
        .receive_window(WINDOW.into())
        .send_window(WINDOW.into())
        .initial_rtt(Duration::from_millis(50))
        .keep_alive_interval(Some(Duration::from_secs(12)))
        .max_idle_timeout(Some(quinn::VarInt::from_u32(IDLE_MILLISECONDS).into()));
    Arc::new(config)
}

/// Whether a connection ended in the TLS handshake, which nearly always means a certificate.
pub fn is_tls_alert(code: quinn::TransportErrorCode) -> bool {
    u64::from(code) >> 8 == 1
}

pub fn is_outdated_certificate(code: quinn::TransportErrorCode) -> bool {
    use quinn::rustls::AlertDescription::{CertificateExpired, CertificateRevoked};
    [CertificateExpired, CertificateRevoked]
        .into_iter()
        .any(|alert| code == quinn::TransportErrorCode::crypto(alert.into()))
}
