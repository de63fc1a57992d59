//! The QUIC listener for agents. Each connection has its own task, so that what one agent does
//! wrong ends only its own connection.

use std::convert::Infallible;
use std::net::{SocketAddr, UdpSocket};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use ibscope_certs::Credentials;
use ibscope_common::text::printable;
use ibscope_common::wire::{self, AgentMessage, AggregatorMessage, Close, WireError};
use quinn::crypto::rustls::QuicServerConfig;
use quinn::rustls::pki_types::CertificateDer;
use quinn::{ConnectionError, Endpoint, EndpointConfig, Incoming, RecvStream, SendStream};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc};

use crate::engine::{Message, Order, Shared};
use crate::monitor::{Connection, Delivery, Greeting, Input};

/// More than a subnet has LIDs.
const MAX_CONNECTIONS: usize = 50_000;
/// Handshakes that wait their turn. Past this an agent is ignored, and tries again.
const MAX_WAITING_HANDSHAKES: usize = 4_096;
/// Past this an agent is turned away at once. Serving all would make each too slow to finish.
const MAX_HANDSHAKES: usize = 256;
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(5);
/// For a whole cluster's batches in one instant. The kernel grants at most `net.core.rmem_max`.
const RECEIVE_BUFFER_BYTES: usize = 16 << 20;
const HELLO_TIMEOUT: Duration = Duration::from_secs(15);
/// An order for each port of a host, and acknowledgements.
const ORDER_QUEUE: usize = wire::MAX_PORTS + 64;

pub fn listen(address: SocketAddr, credentials: &Credentials) -> anyhow::Result<Endpoint> {
    let mut server =
        quinn::ServerConfig::with_crypto(Arc::new(QuicServerConfig::try_from(credentials.server_config()?)?));
    server
        .transport_config(wire::transport_config(1))
        .max_incoming(MAX_WAITING_HANDSHAKES)
        .incoming_buffer_size(16 << 10);
    let mut config = EndpointConfig::new(Arc::new(credentials.reset_key()));
    // The default ids carry a secret that a restart loses, and then get no reset.
    config.cid_generator(|| Box::new(quinn_proto::RandomConnectionIdGenerator::new(8)));
    UdpSocket::bind(address)
        .and_then(|socket| socket2::SockRef::from(&socket).set_recv_buffer_size(RECEIVE_BUFFER_BYTES).map(|()| socket))
        .and_then(|socket| Endpoint::new(config, Some(server), socket, Arc::new(quinn::TokioRuntime)))
        .with_context(|| format!("cannot listen for agents on {address}"))
}

/// Runs until the endpoint is closed.
pub async fn accept(endpoint: Endpoint, shared: Arc<Shared>, engine: mpsc::Sender<Message>) {
    let handshakes = Arc::new(Semaphore::new(MAX_HANDSHAKES));
    for number in 0.. {
        let Some(incoming) = endpoint.accept().await else { return };
        if endpoint.open_connections() >= MAX_CONNECTIONS {
            shared.refuse(format!("{}: there are {MAX_CONNECTIONS} connections already", incoming.remote_address()));
            incoming.refuse();
        } else if handshakes.available_permits() < MAX_HANDSHAKES / 2 && incoming.may_retry() {
            // That costs no signature, and an agent that has given up meanwhile does not come again.
            let _ = incoming.retry();
        } else if let Ok(turn) = handshakes.clone().try_acquire_owned() {
            let peer = Peer { id: Connection(number), shared: shared.clone(), engine: engine.clone() };
            tokio::spawn(peer.serve(Box::new(incoming), turn));
        } else {
            incoming.refuse();
        }
    }
}

enum Ending {
    Refused(String),
    Replaced,
    Lost,
}

impl From<WireError> for Ending {
    fn from(error: WireError) -> Self {
        if matches!(error, WireError::Stream(_)) { Self::Lost } else { Self::Refused(error.to_string()) }
    }
}

struct Peer {
    id: Connection,
    shared: Arc<Shared>,
    engine: mpsc::Sender<Message>,
}

impl Peer {
    async fn serve(self, incoming: Box<Incoming>, turn: OwnedSemaphorePermit) {
        let address = incoming.remote_address();
        let handshake = tokio::time::timeout(HANDSHAKE_TIMEOUT, Box::pin(incoming.into_future())).await;
        drop(turn);
        let connection = match handshake.unwrap_or(Err(ConnectionError::TimedOut)) {
            Ok(connection) => connection,
            Err(ConnectionError::TransportError(error)) if wire::is_tls_alert(error.code) => {
                return self
                    .shared
                    .refuse(format!("{address}: it has no certificate of our CA ({})", printable(error.reason)));
            }
            Err(ConnectionError::ConnectionClosed(close)) if wire::is_tls_alert(close.error_code) => {
                return self
                    .shared
                    .refuse(format!("{address}: it does not trust our certificate ({})", printable(close.reason)));
            }
            Err(error) => return tracing::debug!("no handshake with {address}: {}", printable(error.to_string())),
        };
        let chain = connection.peer_identity().and_then(|identity| identity.downcast::<Vec<CertificateDer>>().ok());
        let name = chain.and_then(|chain| ibscope_certs::agent_name(chain.first()?));
        let Err(ending) = match &name {
            Some(name) => self.converse(name, &connection).await,
            None => Err(Ending::Refused("its certificate has no DNS name".to_owned())),
        };
        let name = name.unwrap_or_default();
        match ending {
            Ending::Refused(cause) => {
                connection.close(Close::Refused.into(), cause.as_bytes());
                self.shared.refuse(format!("{name} at {address}: {}", printable(cause)));
            }
            Ending::Replaced => {
                connection.close(Close::Replaced.into(), b"another agent has connected with the same certificate")
            }
            Ending::Lost => tracing::debug!("{name} has disconnected"),
        }
        let _ = self.engine.send(Message::Input(Input::Disconnected(self.id))).await;
    }

    async fn converse(&self, name: &str, connection: &quinn::Connection) -> Result<Infallible, Ending> {
        let opening = async {
            let (send, mut receive) = connection.accept_bi().await.map_err(|_| Ending::Lost)?;
            wire::read_version(&mut receive).await?;
            Ok::<_, Ending>((wire::read_message(&mut receive).await?, send, receive))
        };
        let late = |_| Ending::Refused(format!("it sent no hello within {HELLO_TIMEOUT:?}"));
        let (first, mut send, mut receive) = tokio::time::timeout(HELLO_TIMEOUT, opening).await.map_err(late)??;
        let AgentMessage::Hello { software, host_name, boot } = first else {
            return Err(Ending::Refused("its first message was no hello".to_owned()));
        };
        tracing::debug!("{name} has connected from {}", connection.remote_address());
        let (orders, ordered) = mpsc::channel(ORDER_QUEUE);
        let greeting = Greeting { name: name.to_owned(), host_name, software, boot };
        self.tell(Message::Connected(self.id, greeting, orders)).await?;
        tokio::select! {
            ending = self.send_orders(&mut send, ordered) => ending,
            ending = self.take_batches(&mut receive) => ending,
        }
    }

    async fn send_orders(
        &self,
        send: &mut SendStream,
        mut orders: mpsc::Receiver<Order>,
    ) -> Result<Infallible, Ending> {
        let clock = || self.shared.clock.now().steady.0;
        let mut message = AggregatorMessage::Welcome { interval: self.shared.interval, clock: clock() };
        loop {
            send.write_all(&wire::frame(&message)).await.map_err(|_| Ending::Lost)?;
            message = match orders.recv().await.ok_or(Ending::Replaced)? {
                Order::Acknowledge(batch) => AggregatorMessage::Stored { batch, clock: clock() },
                Order::Clear(port, counters) => AggregatorMessage::Clear { port, counters },
                Order::Read(trap) => AggregatorMessage::Read { trap },
            };
        }
    }

    /// While the engine is busy this waits, and QUIC's flow control makes the agent wait too.
    async fn take_batches(&self, receive: &mut RecvStream) -> Result<Infallible, Ending> {
        loop {
            let (sent, offset, batch) = match wire::read_message(receive).await? {
                AgentMessage::Batch { sent, offset, batch } => (sent, offset, batch),
                AgentMessage::Goodbye => {
                    self.tell(Message::Input(Input::Goodbye(self.id))).await?;
                    continue;
                }
                AgentMessage::Hello { .. } => return Err(Ending::Refused("it sent a second hello".to_owned())),
            };
            if batch.readings.len() > wire::MAX_READINGS
                || batch.inventory.as_ref().map_or(0, Vec::len) > wire::MAX_PORTS
            {
                let (readings, ports) = (wire::MAX_READINGS, wire::MAX_PORTS);
                return Err(Ending::Refused(format!(
                    "a batch is past the limit of {readings} readings and {ports} ports"
                )));
            }
            let delivery = Delivery { batch, sent, offset, arrived: self.shared.clock.now().steady };
            self.tell(Message::Input(Input::Delivered(self.id, Box::new(delivery)))).await?;
        }
    }

    async fn tell(&self, message: Message) -> Result<(), Ending> {
        self.engine.send(message).await.map_err(|_| Ending::Lost)
    }
}
