//! The QUIC listener for agents. Each connection has its own task, so that what one agent does
//! wrong ends only its own connection.

mod gate;

use std::convert::Infallible;
use std::net::{SocketAddr, UdpSocket};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
pub use gate::Gate;
use ibscope_certs::{Credentials, Identity, Trust};
use ibscope_common::text::printable;
use ibscope_common::wire::{AgentMessage, AggregatorMessage, Close, Framing, FromAgent, Protocol, ToAgent, WireError};
use ibscope_common::{uptime, wire};
use ibscope_core::monitor::{Connection, Delivery, Greeting, Input, Order};
use quinn::rustls::pki_types::CertificateDer;
use quinn::{ConnectionError, Endpoint, EndpointConfig, Incoming, RecvStream, SendStream};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc, watch};

use super::message::Message;
use super::shared::Shared;

/// More than a subnet has LIDs.
const MAX_CONNECTIONS: usize = 50_000;
/// Past this an agent is turned away at once. Serving all would make each too slow to finish.
const MAX_HANDSHAKES: usize = 256;
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(5);
/// For a whole cluster's batches in one instant. The kernel grants at most `net.core.rmem_max`.
const RECEIVE_BUFFER_BYTES: usize = 16 << 20;
const HELLO_TIMEOUT: Duration = Duration::from_secs(15);
/// An order for each port of a host, and acknowledgements.
const ORDER_QUEUE: usize = wire::MAX_PORTS + 64;

pub fn listen(address: SocketAddr, credentials: Credentials) -> anyhow::Result<(Endpoint, Arc<Gate>)> {
    let mut config = EndpointConfig::new(Arc::new(credentials.reset_key()));
    let (gate, server) = Gate::new(credentials)?;
    // The default ids carry a secret that a restart loses, and then get no reset.
    config.cid_generator(|| Box::new(quinn_proto::RandomConnectionIdGenerator::new(8)));
    // By default only 50 agents a second would learn of a restart. Some pause stops a loop of resets.
    config.min_reset_interval(Duration::from_micros(200));
    UdpSocket::bind(address)
        .and_then(|socket| socket2::SockRef::from(&socket).set_recv_buffer_size(RECEIVE_BUFFER_BYTES).map(|()| socket))
        .and_then(|socket| Endpoint::new(config, Some(server), socket, Arc::new(quinn::TokioRuntime)))
        .map(|endpoint| (endpoint, Arc::new(gate)))
        .with_context(|| format!("cannot listen for agents on {address}"))
}

/// Runs until the endpoint is closed.
pub async fn accept(endpoint: Endpoint, gate: Arc<Gate>, shared: Arc<Shared>) {
    let handshakes = Arc::new(Semaphore::new(MAX_HANDSHAKES));
    for number in 0.. {
        let Some(incoming) = endpoint.accept().await else { return };
        if handshakes.available_permits() < MAX_HANDSHAKES / 2 {
            shared.health().crowded_at = Some(uptime());
        }
        if endpoint.open_connections() >= MAX_CONNECTIONS {
            shared.refuse(format!("{}: there are {MAX_CONNECTIONS} connections already", incoming.remote_address()));
            incoming.refuse();
        } else if handshakes.available_permits() < MAX_HANDSHAKES / 2 && incoming.may_retry() {
            // That costs no signature, and an agent that has given up meanwhile does not come again.
            let _ = incoming.retry();
        } else if let Ok(turn) = handshakes.clone().try_acquire_owned() {
            let peer = Peer { id: Connection(number), shared: shared.clone(), gate: gate.clone() };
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

/// A revocation ends a connection that is already open, too.
async fn until_distrusted(chain: &[CertificateDer<'_>], trust: &mut watch::Receiver<Trust>) -> Ending {
    while trust.changed().await.is_ok() {
        let latest = trust.borrow_and_update().clone();
        if let Err(error) = latest.check(chain) {
            return Ending::Refused(format!("its certificate is no longer trusted ({error})"));
        }
    }
    Ending::Lost
}

struct Peer {
    id: Connection,
    shared: Arc<Shared>,
    gate: Arc<Gate>,
}

impl Peer {
    async fn serve(self, incoming: Box<Incoming>, turn: OwnedSemaphorePermit) {
        let (address, mut trust) = (incoming.remote_address(), self.gate.trust.subscribe());
        let handshake = tokio::time::timeout(HANDSHAKE_TIMEOUT, Box::pin(incoming.into_future())).await;
        drop(turn);
        let connection = match handshake.unwrap_or(Err(ConnectionError::TimedOut)) {
            Ok(connection) => connection,
            Err(ConnectionError::TransportError(error)) if wire::is_outdated_certificate(error.code) => {
                return self.shared.refuse(format!("{address}: its certificate has expired or been revoked"));
            }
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
        let chain = chain.unwrap_or_default();
        let identity = chain.first().and_then(Identity::of);
        let Err(ending) = match &identity {
            Some(identity) => tokio::select! {
                ending = self.converse(identity, &connection) => ending,
                ending = until_distrusted(&chain, &mut trust) => Err(ending),
            },
            None => Err(Ending::Refused("its certificate cannot be read".to_owned())),
        };
        let name = identity.and_then(|identity| identity.name).unwrap_or_default();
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
        let _ = self.shared.engine.send(Message::Input(Input::Disconnected(self.id))).await;
    }

    async fn converse(&self, identity: &Identity, connection: &quinn::Connection) -> Result<Infallible, Ending> {
        let protocol = Protocol::of(connection);
        let mut framing = Framing::new(protocol);
        let opening = async {
            let (send, mut receive) = connection.accept_bi().await.map_err(|_| Ending::Lost)?;
            protocol.check_version(&mut receive).await?;
            Ok::<_, Ending>((framing.read_first(&mut receive).await?, send, receive))
        };
        let late = |_| Ending::Refused(format!("it sent no hello within {HELLO_TIMEOUT:?}"));
        let (first, mut send, mut receive) = tokio::time::timeout(HELLO_TIMEOUT, opening).await.map_err(late)??;
        let FromAgent::V1(AgentMessage::Hello { software, host_name, boot }) = first else {
            return Err(Ending::Refused("its first message was no hello".to_owned()));
        };
        let name = self.gate.name(identity, &host_name).map_err(Ending::Refused)?;
        tracing::debug!("{name} has connected from {}", connection.remote_address());
        let (orders, ordered) = mpsc::channel(ORDER_QUEUE);
        let greeting = Greeting {
            name,
            host_name,
            software,
            boot,
            certificate_expires: Some(identity.expires),
            reads_registers: framing.peer_reads("read_physical"),
        };
        let (name, answers) = (greeting.name.clone(), orders.downgrade());
        self.tell(Message::Connected(self.id, greeting, orders)).await?;
        tokio::select! {
            ending = self.send_orders(&framing, &mut send, ordered) => ending,
            ending = self.take_batches(&framing, &mut receive, &name, &answers) => ending,
        }
    }

    async fn send_orders(
        &self,
        framing: &Framing<ToAgent>,
        send: &mut SendStream,
        mut orders: mpsc::Receiver<Box<Order>>,
    ) -> Result<Infallible, Ending> {
        let clock = || self.shared.clock.now().monotonic.0;
        let mut message = ToAgent::V1(AggregatorMessage::Welcome { interval: self.shared.interval, clock: clock() });
        loop {
            send.write_all(&framing.frame(&message)).await.map_err(|_| Ending::Lost)?;
            message = match *orders.recv().await.ok_or(Ending::Replaced)? {
                Order::Acknowledge(batch) => ToAgent::V1(AggregatorMessage::Stored { batch, clock: clock() }),
                Order::Clear(port, counters) => ToAgent::V1(AggregatorMessage::Clear { port, counters }),
                Order::Read(trap) => ToAgent::V1(AggregatorMessage::Read { trap }),
                Order::ReadPhysical(port, query) => ToAgent::ReadPhysical { port, query },
                Order::Reset(port) => ToAgent::V1(AggregatorMessage::Reset { port }),
                Order::Checked(id, report) => ToAgent::Checked { id, report },
                Order::Ignore(ports) => ToAgent::V1(AggregatorMessage::Ignore { ports }),
            };
        }
    }

    /// While the engine or the store is busy this waits, and QUIC's flow control makes the agent wait too.
    async fn take_batches(
        &self,
        framing: &Framing<ToAgent>,
        receive: &mut RecvStream,
        name: &str,
        answers: &mpsc::WeakSender<Box<Order>>,
    ) -> Result<Infallible, Ending> {
        let mut takes_batches = self.shared.takes_batches.subscribe();
        loop {
            takes_batches.wait_for(|&takes| takes).await.map_err(|_| Ending::Lost)?;
            let (sent, offset, batch) = match framing.read(receive).await? {
                FromAgent::V1(AgentMessage::Batch { sent, offset, batch }) => (sent, offset, batch),
                FromAgent::V1(AgentMessage::Goodbye) => {
                    self.tell(Message::Input(Input::Goodbye(self.id))).await?;
                    continue;
                }
                FromAgent::PciePaths(paths) => {
                    self.tell(Message::Input(Input::PciePaths(self.id, paths))).await?;
                    continue;
                }
                FromAgent::Physical { port, reading } => {
                    self.tell(Message::Input(Input::Physical(self.id, port, reading))).await?;
                    continue;
                }
                FromAgent::Check { id, rate } => {
                    let report =
                        self.shared.monitor().check_host_of_agent(name, rate.as_deref(), self.shared.clock.now());
                    // An agent that asks faster than it reads is made to wait.
                    answers
                        .upgrade()
                        .ok_or(Ending::Replaced)?
                        .send(Box::new(Order::Checked(id, report)))
                        .await
                        .map_err(|_| Ending::Lost)?;
                    continue;
                }
                FromAgent::V1(AgentMessage::Hello { .. }) => {
                    return Err(Ending::Refused("it sent a second hello".to_owned()));
                }
            };
            if batch.readings.len() > wire::MAX_READINGS
                || batch.inventory.as_ref().map_or(0, Vec::len) > wire::MAX_PORTS
            {
                let (readings, ports) = (wire::MAX_READINGS, wire::MAX_PORTS);
                return Err(Ending::Refused(format!(
                    "a batch is past the limit of {readings} readings and {ports} ports"
                )));
            }
            let delivery = Delivery { batch, sent, offset, arrived: self.shared.clock.now().monotonic };
            self.tell(Message::Input(Input::Delivered(self.id, Box::new(delivery)))).await?;
        }
    }

    async fn tell(&self, message: Message) -> Result<(), Ending> {
        self.shared.engine.send(message).await.map_err(|_| Ending::Lost)
    }
}
