//! Choosing a version in the TLS handshake, and framing the messages in it. Either side may be the newer.

use std::marker::PhantomData;

use quinn::crypto::rustls::HandshakeData;
use tokio::io::{AsyncRead, AsyncReadExt};

use super::frame::{DECODE_LIMIT, WireError, frame, read_message};
use super::tagged::Message;
use crate::envelope::Envelope;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Protocol {
    V1 = 1,
    V2 = 2,
}

impl Protocol {
    const NEWEST_FIRST: [Self; 2] = [Self::V2, Self::V1];

    /// What both sides offer in the handshake.
    pub fn alpn_names() -> Vec<Vec<u8>> {
        Self::NEWEST_FIRST.map(|protocol| protocol.alpn_name().to_vec()).into()
    }

    /// The one that the handshake has chosen.
    pub fn of(connection: &quinn::Connection) -> Self {
        let chosen = connection.handshake_data().and_then(|data| data.downcast::<HandshakeData>().ok()?.protocol);
        Self::NEWEST_FIRST
            .into_iter()
            .find(|protocol| chosen.as_deref() == Some(protocol.alpn_name()))
            .unwrap_or(Self::V1)
    }

    /// The agent starts its stream with it.
    pub fn version(self) -> u16 {
        self as u16
    }

    pub async fn check_version(self, stream: &mut (impl AsyncRead + Unpin)) -> Result<(), WireError> {
        let version = stream.read_u16().await?;
        if version == self.version() { Ok(()) } else { Err(WireError::Version(version)) }
    }

    fn alpn_name(self) -> &'static [u8] {
        match self {
            Self::V1 => b"ibscope",
            Self::V2 => b"ibscope/2",
        }
    }
}

/// How the side that sends `M` frames its messages, and reads those of its peer.
pub struct Framing<M> {
    protocol: Protocol,
    /// The tags of `M` that the peer has said it understands.
    capabilities: Vec<&'static str>,
    sends: PhantomData<M>,
}

impl<M: Message> Framing<M> {
    /// On version 2 only the greeting can be sent, until the peer's has been read.
    pub fn new(protocol: Protocol) -> Self {
        let known = if protocol == Protocol::V1 { M::TAGS_IN_V1 } else { 1 };
        Self { protocol, capabilities: M::TAGS[..known].to_vec(), sends: PhantomData }
    }

    /// Whether the peer has said that it reads messages with this tag.
    pub fn peer_reads(&self, tag: &str) -> bool {
        self.capabilities.contains(&tag)
    }

    /// It is empty for a message that the peer does not understand.
    pub fn frame(&self, message: &M) -> Vec<u8> {
        let envelope = message.to_envelope();
        match self.protocol {
            _ if !self.capabilities.contains(&envelope.tag()) => Vec::new(),
            Protocol::V1 => frame(message),
            Protocol::V2 if envelope.tag() == M::TAGS[0] => frame(&envelope.and(&M::Opposite::TAGS)),
            Protocol::V2 => frame(&envelope),
        }
    }

    /// The peer's first message, which lists its capabilities if it is a greeting.
    pub async fn read_first(&mut self, stream: &mut (impl AsyncRead + Unpin)) -> Result<M::Opposite, WireError> {
        let (message, capabilities) = self.read_known(stream).await?;
        self.capabilities.extend(M::TAGS[1..].iter().filter(|&&tag| capabilities.iter().any(|listed| listed == tag)));
        Ok(message)
    }

    /// Skips the messages that are not known. Not safe to cancel and call again.
    pub async fn read(&self, stream: &mut (impl AsyncRead + Unpin)) -> Result<M::Opposite, WireError> {
        Ok(self.read_known(stream).await?.0)
    }

    async fn read_known(&self, stream: &mut (impl AsyncRead + Unpin)) -> Result<(M::Opposite, Vec<String>), WireError> {
        if self.protocol == Protocol::V1 {
            return Ok((read_message(stream).await?, Vec::new()));
        }
        loop {
            let envelope: Envelope = read_message(stream).await?;
            let mut fields = envelope.fields::<DECODE_LIMIT>();
            if let Some(message) = M::Opposite::from_fields(envelope.tag(), &mut fields)? {
                let is_greeting = envelope.tag() == M::Opposite::TAGS[0];
                return Ok((message, if is_greeting { fields.read_or_default()? } else { Vec::new() }));
            }
        }
    }
}
