//! All that the aggregator asks of the fabric. The monitor decides what to ask, as [`Job`]s.

mod access;
mod backoff;
mod close_up;
mod discovery;
mod fec;

mod lids;
mod manager;
mod on_demand;
mod port_change;
mod ports;
mod probe;
mod registers;
mod sa_client;
mod service_levels;
mod sums;
mod sweep;
mod unlinked;

use std::cell::RefCell;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::time::Duration;

pub use access::{Access, Discovery};
pub use close_up::{CloseUpOrder, CloseUpReading, CloseUpReadings, CloseUpRefusal, Pace};
pub use discovery::Records;
use futures_util::StreamExt;
use futures_util::future::join_all;
use futures_util::stream::FuturesUnordered;
use ibscope_common::PortId;
use ibscope_common::mad::{Client, Transport};
use ibscope_common::subscription::Subscription;
use ibscope_common::supervisor::Heartbeat;
use ibscope_core::model::{Job, Probe, Report, SweepSummary, Target};
use lids::Lids;
use manager::{ManagerMemory, ManagerNews};
pub use on_demand::PortFacts;
use sweep::Sweeper;
use tokio::sync::watch;
use tokio::sync::{Mutex, mpsc};

/// The longest that a restarted subnet manager goes without our subscription.
const RENEW_SUBSCRIPTION_EVERY: Duration = Duration::from_secs(3);
/// The first trap is passed on at once, and those of a storm together.
const PAUSE_AFTER_TRAPS: Duration = Duration::from_millis(5);

/// The aggregator's way into a subnet.
pub struct LocalPort {
    pub transport: Box<dyn Transport + Send>,
    pub name: String,
    pub simulated: bool,
}

/// For a progress bar on another thread.
#[derive(Default)]
pub struct Progress {
    pub nodes_found: AtomicUsize,
    pub ports_read: AtomicUsize,
    pub ports_to_read: AtomicUsize,
}

pub struct Poller {
    pub client: Client,
    pub progress: Arc<Progress>,
    access: Access,
    /// Locked for a whole job, so that one port's readings never overlap.
    sweeper: Mutex<Sweeper>,
    manager: RefCell<ManagerMemory>,
    /// Devices that have answered a probe, and are no longer to be backed off.
    answering_again: RefCell<Vec<PortId>>,
    subscription: Subscription,
    wants_traps: watch::Sender<bool>,
    registers: registers::RegisterReaders,
}

impl Poller {
    pub fn new(client: Client, access: Access, interval: Duration) -> Self {
        Self {
            client,
            access,
            progress: Arc::default(),
            sweeper: Mutex::new(Sweeper::new(interval)),
            manager: RefCell::default(),
            answering_again: RefCell::default(),
            subscription: Subscription::default(),
            wants_traps: watch::Sender::new(true),
            registers: Default::default(),
        }
    }

    /// Without them, a sweep reads both attributes of every port.
    pub fn with_port_sums(mut self, uses_sums: bool) -> Self {
        self.sweeper.get_mut().uses_sums = uses_sums;
        self
    }

    /// Performs jobs side by side, and drives `queries` beside them, until the channel of the jobs closes.
    pub fn serve(
        &self,
        mut jobs: mpsc::Receiver<Job>,
        queries: impl Future<Output = ()>,
        with_traps: bool,
        heartbeat: &Heartbeat,
        report: impl AsyncFn(Report),
    ) {
        self.client.run(async {
            let (mut running, mut listening) = (FuturesUnordered::new(), std::pin::pin!(self.listen(&report)));
            let mut answering = std::pin::pin!(async {
                queries.await;
                std::future::pending::<()>().await
            });
            let mut next_beat = self.client.now();
            loop {
                tokio::select! {
                    () = self.client.sleep_until(next_beat) => {
                        heartbeat.beat();
                        next_beat = self.client.now() + Heartbeat::EVERY;
                    }
                    job = jobs.recv() => match job {
                        Some(job) => running.push(self.perform(job, &report)),
                        None => return,
                    },
                    Some(()) = running.next() => {}
                    () = &mut answering => {}
                    () = &mut listening, if with_traps => {}
                }
            }
        });
        self.client.run(self.subscription.withdraw(&self.client));
    }

    /// Keeps up a subscription to all traps, and reports them. It never ends.
    pub async fn listen(&self, report: &impl AsyncFn(Report)) {
        let client = &self.client;
        // The first discovery reads the keys.
        while self.access.source().is_none() {
            client.sleep_until(client.now() + PAUSE_AFTER_TRAPS).await;
        }
        let terms = async || manager::subscription_terms(client, &self.access).await;
        let on_change = async |result| report(Report::Subscribed(result)).await;
        let forward = async {
            loop {
                report(Report::Trapped(client.traps().await)).await;
                client.sleep_until(client.now() + PAUSE_AFTER_TRAPS).await;
            }
        };
        let subscribe = async {
            let mut wanted = self.wants_traps.subscribe();
            loop {
                if !*wanted.borrow() {
                    self.subscription.withdraw(client).await;
                    let _ = wanted.wait_for(|&wanted| wanted).await;
                }
                tokio::select! {
                    biased;
                _ = wanted.wait_for(|&wanted| !wanted) => {}
                () = self.subscription.keep(client, RENEW_SUBSCRIPTION_EVERY, &terms, &on_change) => {}
                }
            }
        };
        tokio::join!(subscribe, forward);
    }

    /// Performs one job to its end.
    pub fn complete(&self, job: Job) -> Vec<Report> {
        self.complete_all(vec![job])
    }

    /// The same for several, side by side.
    pub fn complete_all(&self, jobs: Vec<Job>) -> Vec<Report> {
        let reports = RefCell::new(Vec::new());
        let report = async |report| reports.borrow_mut().push(report);
        self.client.run(join_all(jobs.into_iter().map(|job| self.perform(job, &report))));
        reports.into_inner()
    }

    pub async fn perform(&self, job: Job, report: &impl AsyncFn(Report)) {
        let (client, access) = (&self.client, &self.access);
        let last = match job {
            Job::Discover(hints) => {
                Report::Discovered(discovery::discover(client, access, &hints, &self.progress).await)
            }
            Job::Rescan(target, hints) => {
                let found = discovery::examine(client, access, &target, &hints, &self.progress).await;
                Report::Rescanned(target, found)
            }
            Job::Sweep { targets, confirm } => Report::Swept(self.sweep(targets, confirm, report).await),
            Job::CounterOps(targets) => {
                let report = async |readings| report(Report::Read(readings)).await;
                let lids = Lids::of(client, access, targets.iter().map(|target| target.lid)).await;
                self.sweeper.lock().await.visit_all(client, targets, Some(&lids), &self.progress, report).await;
                Report::CounterOpsDone
            }
            Job::ReadFec(targets) => {
                fec::read_all(client, access, targets, async |readings| report(Report::FecRead(readings)).await).await;
                Report::FecDone
            }
            Job::ReadUnlinked(targets) => Report::UnlinkedRead(unlinked::read_all(client, targets).await),
            Job::Probe(targets) => {
                let probes = probe::probe_all(client, access, targets).await;
                let answering = probes.iter().filter(|(_, probe)| *probe == Probe::Answers);
                self.answering_again.borrow_mut().extend(answering.map(|&(lid_port, _)| lid_port));
                Report::Probed(probes)
            }
            Job::AskManagers(ports) => Report::Managers(manager::ask_others(client, access, ports).await),
            Job::ChangePort(order) => Report::PortChanged(order.port, self.change_port(&order).await),
            Job::ReadRegisters(wanted) => {
                Report::RegistersRead(wanted.target.lid_port, self.registers.read(client, access, &wanted).await)
            }
            Job::Listen(wanted) => return self.wants_traps.send_modify(|wants| *wants = wanted),
            Job::AskSa => Report::SaCapabilities(manager::sa_capabilities(client, access).await),
        };
        report(last).await;
    }

    async fn sweep(&self, mut targets: Vec<Target>, confirm: bool, report: &impl AsyncFn(Report)) -> SweepSummary {
        let client = &self.client;
        let mut sweeper = self.sweeper.lock().await;
        let (started, sent_before) = (client.now(), client.sent());
        let membership = access::check_membership(client);
        if membership.is_err() {
            targets.clear();
        }
        let mut manager = membership.clone().and(manager::find(client, &self.access).await);
        let ManagerNews { manager_changed, manager_returned } =
            self.manager.borrow_mut().note(manager.clone().unwrap_or_default());
        if manager_changed {
            client.forget_redirects();
        }
        let lids = match confirm || manager_changed || manager_returned {
            true => Some(Lids::of(client, &self.access, targets.iter().map(|target| target.lid)).await),
            false => None,
        };
        let report = async |readings| report(Report::Read(readings)).await;
        sweeper.forget_all_but(&targets);
        let devices = targets.len();
        sweeper.end_backoff(&self.answering_again.take());
        let visited = tokio::select! {
        biased;
        ports_read = sweeper.visit_all(client, targets, lids.as_ref(), &self.progress, report) => Ok(ports_read),
        error = manager::until_local_port_fails(client, &self.access, sent_before) => Err(error),
        };
        let ports_read = visited.clone().unwrap_or(0);
        manager = visited.and(manager::check_answers(client, &self.access, sent_before)).and(manager);
        // No device is to blame for what it did not get.
        if manager.is_err() && ports_read == 0 {
            sweeper.forget_all_but(&[]);
        }
        SweepSummary {
            started,
            duration: client.now() - started,
            mads: client.sent() - sent_before,
            ports_read,
            devices,
            loss: client.take_loss(),
            manager,
            manager_changed,
            manager_returned,
            limited_in: membership.is_ok_and(|own| own.is_some_and(|own| !own.is_full)).then(|| client.pkey() & 0x7FFF),
        }
    }
}
