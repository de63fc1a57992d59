//! Starting the aggregator's parts, and stopping them in order.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, anyhow};
use axum::Router;
use ibscope_certs::Credentials;
use ibscope_common::mad::{OpenError, Transport};
use ibscope_common::socket_file::{self, SocketFile};
use ibscope_common::supervisor::Heartbeat;
use ibscope_common::text::{FileError, printable};
use ibscope_common::wire::Close;
use ibscope_common::{PortId, daemon, supervisor, uptime};
use ibscope_core::format::State;
use ibscope_core::model::{Clock, SteadyClock};
use ibscope_core::monitor::{Input, Monitor, Policy};
use ibscope_fabric::poll::LocalPort;
use ibscope_fabric::query;
use ibscope_fabric::query::CloseUpQuery;
use ibscope_fabric::query::OnDemandQuery;
use ibscope_store::Store;
use jiff::Timestamp;
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::sync::{mpsc, watch};
use tokio::task::{JoinHandle, spawn_blocking};
use tokio_util::sync::CancellationToken;

use super::local_port;
use super::settings::Settings;
use crate::api::{Budget, socket};
use crate::daemon::ingest::Gate;
use crate::daemon::standby::Primary;
use crate::daemon::{Engine, Message, Shared, heartbeat, ingest, neighbours, routes, slurm};
use crate::export::{metrics, remote_write};
use crate::web::http;
use crate::{api, web};

/// Over TCP.
const QUERIES_AT_ONCE: usize = 4;
const ANSWER_WITHIN: Duration = Duration::from_secs(30);
const LONGEST_PAUSE_OF_A_SEAL: Duration = Duration::from_secs(90);
const TICK: Duration = Duration::from_millis(50);
const ENGINE_QUEUE: usize = 8_192;
const JOB_QUEUE: usize = 4_096;
const RETRY_SEALING_AFTER: Duration = Duration::from_secs(20);
const LOOK_FOR_DAMAGE_EVERY: Duration = Duration::from_secs(2);

/// An aggregator that has its store and its sockets, so that little can fail any more.
pub struct Aggregator {
    pub shared: Arc<Shared>,
    settings: Settings,
    transport: Box<dyn Transport + Send>,
    store: Store,
    messages: mpsc::Receiver<Message>,
    queries: mpsc::Receiver<OnDemandQuery>,
    close_ups: mpsc::Receiver<CloseUpQuery>,
    agents: Option<(quinn::Endpoint, Arc<Gate>)>,
    api: (tokio::net::UnixListener, SocketFile),
    http: Option<http::Listener>,
    primary: Option<Primary>,
}

impl Aggregator {
    /// Blocks while the store opens. Call it inside the runtime. `open_port` is given the port that the
    /// fabric was last seen from.
    pub fn open(
        settings: Settings,
        open_port: impl FnOnce(&Settings, Option<PortId>) -> Result<LocalPort, OpenError>,
    ) -> anyhow::Result<Self> {
        let (policy, boot) = (settings.policy()?, daemon::boot_id()?);
        if let Some(reading) = policy.plan.as_ref().and_then(|plan| plan.reading()) {
            tracing::info!("the plan: {reading}");
        }
        let primary = settings.primary()?;
        let credentials = settings.certs.as_deref().map(Credentials::load).transpose()?;
        let http = settings.http_options().map(http::Listener::bind).transpose()?;
        let (store, records) = Store::open(&settings.state_dir, settings.retention())?;
        let mut state = State::decode(records)
            .with_context(|| format!("the store in {} is damaged", settings.state_dir.display()))?;
        let written = state.progress.map(|progress| (progress.boot, progress.now));
        let clock = SteadyClock::new(Clock::resume(written, boot, uptime(), Timestamp::now()));
        let port = open_port(&settings, state.info.origin)?;
        let has_all_events = store.take_clean_stop() && store.archive().damaged().is_empty();
        if let Some(progress) = state.progress.as_mut().filter(|_| !has_all_events) {
            progress.skip_unstored_events(clock.now().monotonic);
        }
        let mut monitor = Monitor::resume(Policy { local_port: port.name.clone(), ..policy }, boot, state);
        let agents = credentials.map(|credentials| ingest::listen(settings.listen, credentials)).transpose()?;
        if agents.is_some() {
            monitor.wait_for_replay(clock.now());
        }
        let socket_path = settings.socket.clone().map_or_else(socket::for_daemon, Ok)?;
        let api = socket_file::bind(&socket_path)?;
        let listen = agents.as_ref().map(|(endpoint, _)| endpoint.local_addr()).transpose()?;
        tracing::info!("watching the fabric from {}; the API is on {}", port.name, socket_path.display());
        let other_local_ports = local_port::others(&settings, &port);
        if let Some(others) = crate::text::status::other_local_ports(&other_local_ports) {
            tracing::info!("{others}");
        }
        match listen {
            Some(address) => tracing::info!("listening for agents on {address}"),
            None => tracing::info!("running with no agents, since no certificates are set"),
        }
        if let Some(http) = &http {
            tracing::info!("the web page is on {}", http.url);
        }
        let (engine, messages) = mpsc::channel(ENGINE_QUEUE);
        let (to_poller, queries) = mpsc::channel(JOB_QUEUE);
        let (close_up_sender, close_ups) = mpsc::channel(1);
        let shared = Shared {
            engine,
            queries: to_poller,
            close_ups: close_up_sender,
            notifiers: watch::Sender::new(settings.notify.clone()),
            last_event: watch::Sender::new(monitor.event_log().last_id()),
            heartbeat: watch::Sender::new(settings.heartbeat.clone()),
            takes_batches: watch::Sender::new(false),
            started: clock.now().time(),
            monitor: monitor.into(),
            archive: store.archive(),
            clock,
            interval: settings.interval,
            keep_events: settings.keep_events,
            wants_traps: settings.traps,
            simulated: port.simulated,
            local_port: port.name,
            listen,
            other_local_ports,
            fabric: settings.fabric.clone(),
            http: http.as_ref().map(|http| http.url.clone()),
            web_url: settings.web_url.as_ref().map(ToString::to_string),
            health: Default::default(),

            head_finished: Default::default(),
            host_went_down: Default::default(),
            route_reader: Default::default(),
        };
        Ok(Self {
            shared: Arc::new(shared),
            settings,
            transport: port.transport,
            store,
            messages,
            queries,
            close_ups,
            agents,
            api,
            http,
            primary,
        })
    }

    /// Runs until `stop` is cancelled, and stores what it has before it returns.
    pub async fn run(self, stop: CancellationToken) -> anyhow::Result<()> {
        let Self {
            shared,
            settings,
            transport,
            store,
            messages,
            queries,
            close_ups,
            agents,
            api: (listener, _bound),
            http,
            primary,
        } = self;
        let to_engine = shared.engine.clone();
        let (to_poller, jobs) = mpsc::channel(JOB_QUEUE);
        let engine = Engine::new(shared.clone(), store, to_poller).context("cannot start a thread")?;

        // If either thread ends, the other is of no use.
        let stop = stop.child_token();
        let (engine_guard, poller_guard) = (stop.clone().drop_guard(), stop.clone().drop_guard());
        let (engine_heartbeat, poller_heartbeat) = (Heartbeat::default(), Heartbeat::default());
        let supervising =
            tokio::spawn(supervisor::attend(vec![engine_heartbeat.clone(), poller_heartbeat.clone()], stop.clone()));
        let engine = spawn_blocking(move || (engine.run(messages, &engine_heartbeat), engine_guard).0);
        // The totals of a standby are not those of its primary, and would spoil the same series.
        let receivers = if primary.is_none() { settings.remote_write.clone() } else { Default::default() };
        let writing = tokio::spawn(remote_write::run(receivers, shared.clone(), stop.clone()));
        let following = [
            primary.map(|primary| tokio::spawn(primary.follow(shared.clone()))),
            settings.slurm.interval().map(|interval| tokio::spawn(slurm::follow(shared.clone(), interval))),
            settings.routing.interval().map(|interval| tokio::spawn(routes::follow(shared.clone(), interval))),
        ];
        let reports = to_engine.clone();
        let poller = spawn_blocking(move || {
            let _guard = poller_guard;
            let poller = settings.poller(transport, settings.interval);
            poller.serve(
                jobs,
                async {
                    tokio::join!(query::answer_all(&poller, queries), query::answer_close_ups(&poller, close_ups));
                },
                settings.traps,
                &poller_heartbeat,
                async |report| drop(reports.send(Message::Input(Input::Fabric(Box::new(report)))).await),
            );
        });
        let sealing = tokio::spawn(seal(shared.clone(), stop.clone()));
        let serving = tokio::spawn(api::serve(listener, shared.clone(), metrics::router()));
        let serving_http = http.map(|http| tokio::spawn(http.serve(http_router(&shared))));
        let beating = tokio::spawn(heartbeat::keep_up(shared.clone()));
        if !shared.simulated {
            tokio::spawn(neighbours::follow(shared.clone()));
        }
        let agents = agents.map(|(endpoint, gate)| {
            tokio::spawn(gate.clone().follow_folder(endpoint.clone(), shared.clone()));
            tokio::spawn(ingest::accept(endpoint.clone(), gate, shared));
            endpoint
        });

        while stop.run_until_cancelled(tokio::time::sleep(TICK)).await.is_some() {
            // A full queue wakes the engine just as well.
            let _ = to_engine.try_send(Message::Tick);
        }

        beating.abort();
        following.iter().flatten().for_each(JoinHandle::abort);
        serving.abort();
        if let Some(serving) = &serving_http {
            serving.abort();
        }
        if let Some(endpoint) = &agents {
            endpoint.close(Close::Stopping.into(), b"the aggregator is stopping");
        }
        let _ = to_engine.send(Message::Stop).await;
        let (store, polled, ..) = tokio::join!(engine, poller, sealing, supervising, writing);
        if let Some(endpoint) = agents {
            let _ = tokio::time::timeout(Duration::from_secs(1), endpoint.wait_idle()).await;
        }
        let store = polled.and(store).map_err(|error| anyhow!("the aggregator failed: {error}"))??;
        if let Err(error) = spawn_blocking(move || store.prepare_for_rollback()).await? {
            tracing::warn!("a rollback to 0.1.0 would now lose the newest of what it cannot read: {error}");
        }
        tracing::info!("stopped");
        Ok(())
    }
}

fn http_router(shared: &Arc<Shared>) -> Router {
    let budget = Budget::new(QUERIES_AT_ONCE, ANSWER_WITHIN);
    web::beside(api::read_only(shared.clone(), &budget, metrics::router()), shared, &budget)
}

/// Takes the rules, names and notifiers afresh at each signal. `running` is what the rest still follows.
async fn reload_on(
    mut signals: Signal,
    shared: Arc<Shared>,
    running: Settings,
    load: impl Fn() -> Result<Settings, FileError> + Send + Sync + 'static,
) {
    let reload = Arc::new(move || {
        let loaded = load().and_then(|settings| Ok((settings.policy()?, settings)));
        shared.health().reload_error = loaded.as_ref().err().map(ToString::to_string);
        match loaded {
            Ok((policy, settings)) => {
                shared.notifiers.send_replace(settings.notify.clone());
                shared.heartbeat.send_replace(settings.heartbeat.clone());
                let _unless_stopping = shared.engine.blocking_send(Message::Input(Input::Reload(Box::new(policy))));
                tracing::info!("reloaded the rules, names and notifiers");
                if running.needs_restart_for(&settings) {
                    tracing::warn!("other settings have changed too, and take effect at the next start");
                }
            }
            Err(error) => tracing::error!("keeping the old settings: {error}"),
        }
    });
    while signals.recv().await.is_some() {
        let reload = reload.clone();
        let _ = spawn_blocking(move || reload()).await;
    }
}

/// Maintains the archive at the start, whenever a head is finished, and again after a failure.
async fn seal(shared: Arc<Shared>, stop: CancellationToken) {
    let mut failure: Option<String> = None;
    loop {
        let (own, stopping, now) = (shared.clone(), stop.clone(), shared.clock.now());
        // After a restart all agents connect at once, and that needs the processor more than the seal does.
        let go_on = move |shared: &Shared| {
            let is_crowded = || shared.health().crowded_at.is_some_and(|time| uptime() < time + Duration::from_secs(1));
            while !stopping.is_cancelled() && is_crowded() && uptime() < now.uptime + LONGEST_PAUSE_OF_A_SEAL {
                std::thread::sleep(TICK);
            }
            !stopping.is_cancelled()
        };
        let sealed = spawn_blocking(move || own.archive.maintain(now.wall, &|| go_on(&own))).await;
        let error =
            sealed.map_or_else(|error| Some(error.to_string()), |sealed| sealed.err().map(|error| error.to_string()));
        if let (Some(error), None) = (&error, &failure) {
            tracing::error!("cannot archive the past hours: {error}");
        }
        failure = error;
        // A query may set something aside at any time, and an operator may remove it.
        for look in 0.. {
            let (shared_too, error) = (shared.clone(), failure.clone());
            let _ = spawn_blocking(move || report_archive_state(&shared_too, error)).await;
            tokio::select! {
                () = shared.head_finished.notified() => break,
                () = tokio::time::sleep(LOOK_FOR_DAMAGE_EVERY) => {}
                () = stop.cancelled() => return,
            }
            if failure.is_some() && LOOK_FOR_DAMAGE_EVERY * look >= RETRY_SEALING_AFTER {
                break;
            }
        }
    }
}

fn report_archive_state(shared: &Shared, archive_error: Option<String>) {
    let bytes = shared.archive.bytes();
    shared.health().store_bytes = bytes;
    let damaged = shared.archive.damaged().iter().map(|path| printable(path.as_os_str().as_encoded_bytes())).collect();
    let _unless_stopping =
        shared.engine.blocking_send(Message::Input(Input::Archive { error: archive_error, damaged }));
}

pub fn serve(load: impl Fn() -> Result<Settings, FileError> + Send + Sync + 'static) -> anyhow::Result<()> {
    let settings = load()?;
    daemon::start_logging(settings.log_level);
    on_runtime(async {
        let (stop, hangups) = (daemon::stop_on_signal()?, signal(SignalKind::hangup())?);
        let aggregator = Aggregator::open(settings.clone(), local_port::open_or_await)?;
        tokio::spawn(reload_on(hangups, aggregator.shared.clone(), settings, load));
        aggregator.run(stop).await
    })
}

pub fn on_runtime(work: impl Future<Output = anyhow::Result<()>>) -> anyhow::Result<()> {
    // A head node may have hundreds of cores, and the work is not on these threads.
    const MAX_WORKERS: usize = 4;
    let workers = std::thread::available_parallelism().map_or(1, |cores| cores.get().min(MAX_WORKERS));
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(workers).enable_all().build()?;
    let result = runtime.block_on(work);
    // A long query must not hold up the exit.
    runtime.shutdown_background();
    result
}
