//! The QUIC connection to the aggregator, made again whenever it is lost.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::mpsc::SyncSender;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use anyhow::{Context, anyhow, bail};
use ibscope_certs::Credentials;
use ibscope_common::text::printable;
use ibscope_common::uptime;
use ibscope_common::wire::{self, AgentMessage, AggregatorMessage, Close, Framing, FromAgent, Protocol, ToAgent};
use quinn::{Connection, ConnectionError, Endpoint, RecvStream, SendStream};
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use crate::Host;
use crate::command::Command;
use crate::outbox::SharedOutbox;
use crate::questions::Questions;
use crate::settings::HostAndPort;
use crate::tls::Tls;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);
const WELCOME_TIMEOUT: Duration = Duration::from_secs(30);
const FIRST_BACKOFF: Duration = Duration::from_millis(250);
/// A connection that lasts this long was a success, and the back-off starts again after it.
const STEADY_AFTER: Duration = Duration::from_secs(10);
const LOOK_FOR_RENEWAL_EVERY: Duration = Duration::from_secs(2);
const FASTEST_INTERVAL: Duration = Duration::from_millis(100);
const SLOWEST_INTERVAL: Duration = Duration::from_secs(86_400);

pub struct Uplink {
    aggregator: HostAndPort,
    tls: Mutex<Tls>,
    hello: FromAgent,
    outbox: Arc<SharedOutbox>,
    commands: SyncSender<Command>,
    questions: Questions,
    stopping: CancellationToken,
    /// About one interval, so that the agent is back before the sweep takes its ports over.
    longest_backoff: Duration,
    /// Logged once, however often it repeats.
    last_failure: String,
}

impl Uplink {
    pub fn new(
        aggregator: HostAndPort,
        credentials: Credentials,
        host: &Host,
        outbox: Arc<SharedOutbox>,
        commands: SyncSender<Command>,
        questions: Questions,
        stopping: CancellationToken,
    ) -> anyhow::Result<Self> {
        let software = env!("CARGO_PKG_VERSION").to_owned();
        Ok(Self {
            aggregator,
            tls: Mutex::new(Tls::new(credentials)?),
            hello: FromAgent::V1(AgentMessage::Hello { software, host_name: host.name.clone(), boot: host.boot }),
            outbox,
            commands,
            questions,
            stopping,
            longest_backoff: Duration::from_secs(10),
            last_failure: String::new(),
        })
    }

    pub async fn run(mut self, done: &CancellationToken) {
        let mut backoff = FIRST_BACKOFF;
        for attempt in 0.. {
            let started = uptime();
            let Some(connected) = done.run_until_cancelled(self.connect(attempt)).await else { return };
            let failure = match connected {
                Ok((endpoint, connection)) => {
                    let ended = done.run_until_cancelled(self.converse(&connection)).await;
                    let reason = connection.close_reason();
                    connection.close(Close::Stopping.into(), b"the agent is closing the connection");
                    let _ = timeout(Duration::from_secs(1), endpoint.wait_idle()).await;
                    match ended {
                        Some(Err(error)) => reason.map_or(error, explain),
                        Some(Ok(())) => continue,
                        None => return,
                    }
                }
                Err(error) => error,
            };
            self.outbox.set_cut_off(true);
            let failure = printable(format!("{failure:#}"));
            if failure != self.last_failure {
                tracing::warn!("not connected to {}: {failure}; trying again", self.aggregator);
                self.last_failure = failure;
            }
            backoff =
                if uptime() - started > STEADY_AFTER { FIRST_BACKOFF } else { (backoff * 2).min(self.longest_backoff) };
            // Jitter keeps a whole cluster from coming back in the same instant.
            done.run_until_cancelled(tokio::time::sleep(backoff.mul_f64(0.2 + 0.8 * fastrand::f64()))).await;
        }
    }

    /// Each attempt takes the next of the name's addresses, and only one may be right.
    async fn connect(&self, attempt: usize) -> anyhow::Result<(Endpoint, Connection)> {
        let found = tokio::net::lookup_host((self.aggregator.host.as_str(), self.aggregator.port)).await;
        let mut addresses: Vec<SocketAddr> = found.context("cannot look up its name")?.collect();
        addresses.sort_by_key(SocketAddr::is_ipv6);
        let address = *addresses.get(attempt % addresses.len().max(1)).context("its name has no address")?;
        let any: IpAddr = if address.is_ipv4() { Ipv4Addr::UNSPECIFIED.into() } else { Ipv6Addr::UNSPECIFIED.into() };
        let endpoint = Endpoint::client(SocketAddr::new(any, 0)).context("cannot open a UDP socket")?;
        let connecting = {
            let mut tls = self.tls();
            tls.renew();
            let name = tls.credentials.aggregator_name().unwrap_or(&self.aggregator.host);
            endpoint.connect_with(tls.config.clone(), address, name)?
        };
        let answer = timeout(CONNECT_TIMEOUT, connecting).await;
        let connection = answer
            .map_err(|_| anyhow!("no answer; is `ibscope serve` running with --certs, and the UDP port open?"))?;
        Ok((endpoint, connection.map_err(explain)?))
    }

    fn tls(&self) -> MutexGuard<'_, Tls> {
        self.tls.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Ends by failing, or for the aggregator to be shown a new certificate.
    async fn converse(&mut self, connection: &Connection) -> anyhow::Result<()> {
        let (mut send, mut receive) = connection.open_bi().await?;
        let protocol = Protocol::of(connection);
        let mut framing = Framing::new(protocol);
        send.write_all(&[&protocol.version().to_be_bytes()[..], &framing.frame(&self.hello)].concat()).await?;
        let first = timeout(WELCOME_TIMEOUT, framing.read_first(&mut receive)).await.context("no welcome came")??;
        let ToAgent::V1(AggregatorMessage::Welcome { interval, clock }) = first else {
            bail!("its first message was no welcome")
        };
        let interval = interval.clamp(FASTEST_INTERVAL, SLOWEST_INTERVAL);
        self.outbox.set_clock(clock, uptime());
        self.outbox.set_cut_off(false);
        self.longest_backoff = interval.clamp(Duration::from_secs(1), Duration::from_secs(30));
        self.last_failure.clear();
        self.command(Command::Connected { interval });
        tracing::info!(
            "connected to {}; sampling every {interval:?}; protocol version {}",
            self.aggregator,
            protocol.version()
        );
        tokio::select! {
            ended = self.send_batches(&framing, &mut send) => ended,
            ended = self.obey(&framing, &mut receive) => ended,
        }
    }

    async fn send_batches(&self, framing: &Framing<FromAgent>, send: &mut SendStream) -> anyhow::Result<()> {
        let (mut place, mut said_goodbye, mut sent_paths) = (0, false, None);
        loop {
            let message = tokio::select! {
                // It goes before the last batch, whose acknowledgement then shows that it arrived.
                biased;
                () = self.stopping.cancelled(), if !said_goodbye => {
                    said_goodbye = true;
                    FromAgent::V1(AgentMessage::Goodbye)
                }
                check = self.questions.next(framing.peer_reads("check")) => check,
                (port, reading) = self.outbox.next_answer() => {
                    FromAgent::Physical { port, reading: Box::new(reading) }
                }
                (next, batch) = self.outbox.next(place) => {
                    place = next;
                    let offset = self.outbox.offset().context("the aggregator's clock is unknown")?;
                    FromAgent::V1(AgentMessage::Batch { sent: uptime(), offset, batch })
                }
            };
            // They go first, so that an adapter is never judged by its card alone.
            if let Some(paths) = self.outbox.pcie_paths().filter(|paths| sent_paths.as_ref() != Some(paths)) {
                send.write_all(&framing.frame(&FromAgent::PciePaths(paths.clone()))).await?;
                sent_paths = Some(paths);
            }
            send.write_all(&framing.frame(&message)).await?;
        }
    }

    async fn obey(&self, framing: &Framing<FromAgent>, receive: &mut RecvStream) -> anyhow::Result<()> {
        let mut next_look = uptime();
        loop {
            match framing.read(receive).await? {
                ToAgent::V1(AggregatorMessage::Stored { batch, clock }) => {
                    self.outbox.set_clock(clock, uptime());
                    self.outbox.acknowledge(batch);
                    if uptime() >= next_look {
                        next_look = uptime() + LOOK_FOR_RENEWAL_EVERY;
                        if self.tls().renew() {
                            return Ok(());
                        }
                    }
                }
                ToAgent::V1(AggregatorMessage::Clear { port, counters }) => {
                    self.command(Command::Clear { port, counters })
                }
                ToAgent::V1(AggregatorMessage::Reset { port }) => self.command(Command::Reset { port }),
                ToAgent::ReadPhysical { port, query } => self.command(Command::ReadPhysical { port, query }),
                ToAgent::Checked { id, report } => self.questions.answer(id, report),
                ToAgent::V1(AggregatorMessage::Read { trap }) => self.command(Command::Read { trap }),
                ToAgent::V1(AggregatorMessage::Ignore { ports }) => {
                    self.command(Command::Ignore(ports.into_iter().collect()))
                }
                ToAgent::V1(AggregatorMessage::Welcome { .. }) => bail!("it sent a second welcome"),
            }
        }
    }

    fn command(&self, command: Command) {
        if self.commands.try_send(command).is_err() {
            tracing::warn!("dropped an order from the aggregator, because the sampler is not keeping up");
        }
    }
}

fn explain(error: ConnectionError) -> anyhow::Error {
    const SAME_CA: &str = "both must use certificates from the same `ibscope certs init`";
    match error {
        ConnectionError::ApplicationClosed(close) if close.error_code == Close::Refused.into() => {
            anyhow!("it refused this agent: {}", printable(close.reason))
        }
        ConnectionError::ApplicationClosed(close) => anyhow!("{}", printable(close.reason)),
        ConnectionError::ConnectionClosed(close) if wire::is_outdated_certificate(close.error_code) => {
            anyhow!("this agent's certificate has expired or been revoked: get another with `ibscope certs issue`")
        }
        ConnectionError::ConnectionClosed(close) if wire::is_tls_alert(close.error_code) => {
            anyhow!("it refused this agent's certificate ({}): {SAME_CA}", printable(close.reason))
        }
        ConnectionError::ConnectionClosed(close)
            if close.error_code == quinn::TransportErrorCode::CONNECTION_REFUSED =>
        {
            anyhow!("it is busy with other agents")
        }
        ConnectionError::TransportError(error) if wire::is_tls_alert(error.code) => {
            anyhow!("its certificate is not trusted here ({}): {SAME_CA}", error.reason)
        }
        other => other.into(),
    }
}
