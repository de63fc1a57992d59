//! An agent's side of the wire protocol, for tests that must choose each batch and see each answer.

use std::error::Error;
use std::net::SocketAddr;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use ibscope_certs::Credentials;
use ibscope_common::counter::Reading;
use ibscope_common::pma::{Purpose, Snapshot};
use ibscope_common::wire::{Access, AgentMessage, AggregatorMessage, Batch, BatchId, BootId, ClockOffset, PortReading};
use ibscope_common::{PortId, wire};
use quinn::crypto::rustls::QuicClientConfig;
use quinn::{ClientConfig, Endpoint, RecvStream, SendStream};

pub type Failure = Box<dyn Error + Send + Sync>;
const BOOT: BootId = BootId(1);

/// For version 1, from an agent's folder of certificates.
pub fn config(certs: &Path) -> ClientConfig {
    config_offering(certs, vec![b"ibscope".to_vec()])
}

pub fn config_offering(certs: &Path, alpn_names: Vec<Vec<u8>>) -> ClientConfig {
    let mut tls = Credentials::load(certs).unwrap().client_config().unwrap();
    tls.alpn_protocols = alpn_names;
    let mut config = ClientConfig::new(Arc::new(QuicClientConfig::try_from(tls).unwrap()));
    config.transport_config(wire::transport_config(0));
    config
}

pub fn endpoint() -> Endpoint {
    let socket = std::net::UdpSocket::bind("127.0.0.1:0").unwrap();
    // Many fake agents may share it.
    socket2::SockRef::from(&socket).set_recv_buffer_size(4 << 20).unwrap();
    Endpoint::new(Default::default(), None, socket, Arc::new(quinn::TokioRuntime)).unwrap()
}

pub async fn open(
    endpoint: &Endpoint,
    config: ClientConfig,
    address: SocketAddr,
) -> Result<(SendStream, RecvStream), Failure> {
    let connecting = endpoint.connect_with(config, address, "head")?;
    Ok(tokio::time::timeout(Duration::from_secs(3), connecting).await??.open_bi().await?)
}

/// Its `uptime` may be any clock that runs at the usual speed.
pub struct Sender<C> {
    stream: SendStream,
    offset: ClockOffset,
    uptime: C,
}

pub async fn greet<C: Fn() -> Duration>(
    (mut stream, mut answers): (SendStream, RecvStream),
    uptime: C,
) -> Result<(Sender<C>, RecvStream), Failure> {
    let hello = AgentMessage::Hello { software: String::new(), host_name: String::new(), boot: BOOT };
    stream.write_all(&[&wire::VERSION.to_be_bytes()[..], &wire::frame(&hello)].concat()).await?;
    let AggregatorMessage::Welcome { clock, .. } = wire::read_message(&mut answers).await? else {
        return Err("no welcome".into());
    };
    let measured = uptime();
    Ok((
        Sender { stream, offset: ClockOffset { micros: clock - measured.as_micros() as i64, measured }, uptime },
        answers,
    ))
}

impl<C: Fn() -> Duration> Sender<C> {
    pub async fn send(
        &mut self,
        sequence: u64,
        taken: Duration,
        readings: Vec<(PortId, Reading)>,
    ) -> Result<(), Failure> {
        let readings = readings.into_iter().map(|(port, reading)| {
            let snapshot = Snapshot { started: taken, finished: taken, purpose: Purpose::Sample, reading };
            PortReading { port, access: Access::Umad, snapshot }
        });
        let id = BatchId { run: 1, sequence };
        let batch = Batch { id, boot: BOOT, offset: None, dropped: 0, inventory: None, readings: readings.collect() };
        let message = AgentMessage::Batch { sent: (self.uptime)(), offset: self.offset, batch };
        Ok(self.stream.write_all(&wire::frame(&message)).await?)
    }
}

/// The sequence number of the next batch that is acknowledged.
pub async fn acknowledged(answers: &mut RecvStream) -> Result<u64, Failure> {
    loop {
        if let AggregatorMessage::Stored { batch, .. } = wire::read_message(answers).await? {
            return Ok(batch.sequence);
        }
    }
}
