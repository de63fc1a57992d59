//! What the engine shares with the API and the agents' connections.

use std::net::SocketAddr;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, RwLock, RwLockWriteGuard};
use std::time::Duration;

use ibscope_core::model::{CopyOnWrite, MonotonicTime, SteadyClock};
use ibscope_core::monitor::{Input, Inventory, Monitor, Refusal, Reply, Request};
use ibscope_core::routing::RouteReading;
use ibscope_fabric::query::CloseUpQuery;
use ibscope_fabric::query::OnDemandQuery;
use ibscope_store::Archive;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tokio::sync::{Notify, mpsc, oneshot, watch};
use utoipa::ToSchema;

use super::message::Message;
use super::notify::Sender;
use super::notify::{HeartbeatSettings, Notifiers};
use super::route_history::RouteHistory;

const LOG_REFUSALS_EVERY: Duration = Duration::from_secs(10);

pub struct Shared {
    pub monitor: RwLock<Monitor>,
    pub engine: mpsc::Sender<Message>,
    pub queries: mpsc::Sender<OnDemandQuery>,
    pub close_ups: mpsc::Sender<CloseUpQuery>,
    pub notifiers: watch::Sender<Notifiers>,
    pub heartbeat: watch::Sender<Option<HeartbeatSettings>>,
    pub archive: Arc<Archive>,
    pub clock: SteadyClock,
    pub interval: Duration,
    pub keep_events: Duration,
    pub wants_traps: bool,
    pub started: Timestamp,
    pub simulated: bool,
    pub local_port: String,
    /// The other active ports of this host at the start.
    pub other_local_ports: Vec<String>,
    /// From the settings.
    pub fabric: Option<String>,
    pub listen: Option<SocketAddr>,
    /// The address of the web page.
    pub http: Option<String>,
    /// The same as people reach it, from the settings.
    pub web_url: Option<String>,
    pub health: Mutex<Health>,

    /// The id of the newest event.
    pub last_event: watch::Sender<u64>,
    /// False while agents are to wait for the first discovery, or for the store to catch up.
    pub takes_batches: watch::Sender<bool>,
    /// A head is ready to be sealed.
    pub head_finished: Notify,
    pub host_went_down: Notify,
    /// Held while the tables are read.
    pub route_reader: Mutex<RouteReader>,
}

#[derive(Default)]
pub struct RouteReader {
    pub last: Option<Arc<RouteReading>>,
    pub history: RouteHistory,
}

#[derive(Debug, thiserror::Error)]
#[error("the aggregator is stopping")]
pub struct Stopping;

#[derive(Clone, Default)]
pub struct Health {
    /// Why the settings were last not reloaded.
    pub reload_error: Option<String>,
    pub refused: u64,
    pub last_refusal: Option<String>,
    /// The uptime at which many agents were last connecting at once.
    pub crowded_at: Option<std::time::Duration>,
    /// Orders for agents that were not reading them.
    pub dropped_orders: u64,
    /// As last measured.
    pub store_bytes: u64,
    /// In the order of the settings.
    pub remote_write: Vec<WriterStatus>,
    pub heartbeat: Option<HeartbeatStatus>,
    pub slurm: Option<SlurmStatus>,
    /// Each cause of refusal that was logged lately.
    logged_refusals: Vec<(MonotonicTime, String)>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct WriterStatus {
    pub name: String,
    /// Samples, since the aggregator started.
    pub sent: u64,
    pub refused: u64,
    /// The newest reading that it has had.
    pub sent_until: Option<Timestamp>,
    /// Why the last request failed, if it did.
    pub error: Option<String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct HeartbeatStatus {
    pub last_sent: Option<Timestamp>,
    /// Why the last one failed, if it did.
    pub error: Option<String>,
}

/// Why each of Slurm's commands failed the last time, if it did.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct SlurmStatus {
    /// Of squeue.
    pub error: Option<String>,
    pub nodes_error: Option<String>,
    /// A site need not have accounting.
    pub accounting_error: Option<String>,
    /// The last job that made no sense, and why.
    pub left_out: Option<String>,
}

impl Shared {
    /// What tells this aggregator's alerts from those of other subnets. Before a first discovery only the host's name can.
    pub fn fabric_label(&self) -> String {
        let port_guid = || {
            let monitor = self.monitor();
            Some(monitor.subnet().port(monitor.subnet().info().origin?)?.guid.to_string())
        };
        self.fabric
            .clone()
            .or_else(|| self.monitor().pair().fabric().map(str::to_owned))
            .or_else(port_guid)
            .unwrap_or_else(|| ibscope_common::daemon::host_name().unwrap_or_default())
    }

    pub fn sender(&self) -> Sender {
        let web_url = self.web_url.clone().or(self.http.clone());
        Sender { fabric: self.fabric_label(), is_named: self.fabric.is_some(), web_url, monitor: Some(self.monitor()) }
    }

    /// A snapshot, which holds up nobody. While it is kept, the engine copies what it changes.
    pub fn monitor(&self) -> Monitor {
        self.monitor.read().unwrap_or_else(PoisonError::into_inner).snapshot()
    }

    pub fn inventory(&self) -> CopyOnWrite<Inventory> {
        self.monitor.read().unwrap_or_else(PoisonError::into_inner).inventory_snapshot()
    }

    pub(super) fn change(&self) -> RwLockWriteGuard<'_, Monitor> {
        self.monitor.write().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn health(&self) -> MutexGuard<'_, Health> {
        self.health.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub async fn tell(&self, input: Input) -> Result<(), Stopping> {
        self.engine.send(Message::Input(input)).await.map_err(|_| Stopping)
    }

    /// Blocks until the monitor has replied.
    pub fn request(&self, request: Request) -> Result<Result<Reply, Refusal>, Stopping> {
        let (reply, replied) = oneshot::channel();
        self.engine.blocking_send(Message::Request(request, reply)).map_err(|_| Stopping)?;
        replied.blocking_recv().map_err(|_| Stopping)
    }

    /// Blocks until the poller has answered. `query` is given where the answer goes.
    pub fn ask_fabric<T>(&self, query: impl FnOnce(oneshot::Sender<T>) -> OnDemandQuery) -> Result<T, Stopping> {
        let (answer, answered) = oneshot::channel();
        self.queries.blocking_send(query(answer)).map_err(|_| Stopping)?;
        answered.blocking_recv().map_err(|_| Stopping)
    }

    /// Counts a refused agent. A cluster with the wrong certificates must not flood the log.
    pub fn refuse(&self, who_and_why: String) {
        const MAX_CAUSES: usize = 8;
        let (now, mut health) = (self.clock.now().monotonic, self.health());
        let why = who_and_why.split_once(": ").map_or("", |(_, why)| why);
        health.logged_refusals.retain(|(logged, _)| now.since(*logged) < LOG_REFUSALS_EVERY);
        if health.logged_refusals.len() < MAX_CAUSES && health.logged_refusals.iter().all(|(_, logged)| logged != why) {
            tracing::warn!("refused {who_and_why}");
            health.logged_refusals.push((now, why.to_owned()));
        }
        health.refused += 1;
        health.last_refusal = Some(who_and_why);
    }
}
