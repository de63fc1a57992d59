//! All that the aggregator asks of the fabric. The monitor decides what to ask, as [`Job`]s.

mod access;
mod backoff;
mod discovery;
mod fec;
mod inquiry;
mod lids;
mod manager;
mod sa_client;
mod sweep;

use std::cell::RefCell;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::time::Duration;

pub use access::{Access, Discovery, Source};
pub use discovery::{DiscoveryError, DiscoveryResult, Duplicate, Hints, Records, RescanTarget};
pub use fec::{FecReadings, FecTarget};
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use ibscope_common::mad::{Client, Loss, MadError, Transport, Traps};
use ibscope_common::subscription::{SubscribeError, Subscription};
use ibscope_common::supervisor::Heartbeat;
pub use inquiry::{NodeAddress, OnDemandQuery, PortFacts};
use lids::Lids;
pub use manager::{OtherManager, SubnetManager};
use sweep::Sweeper;
pub use sweep::{NodeReadings, ReadError, Target};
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

#[derive(Debug)]
pub enum Job {
    Discover(Arc<Hints>),
    Rescan(RescanTarget, Arc<Hints>),
    /// With `confirm`, each LID is checked before it is trusted.
    Sweep {
        targets: Vec<Target>,
        confirm: bool,
    },
    /// Reads and clears between sweeps. Each LID is checked first.
    CounterOps(Vec<Target>),
    ReadFec(Vec<FecTarget>),
    /// Ports on which a subnet manager runs.
    AskManagers(Vec<NodeAddress>),
    AskSa,
    Inquire(OnDemandQuery),
}

#[derive(Debug)]
pub enum Report {
    Discovered(Result<DiscoveryResult, DiscoveryError>),
    Rescanned(RescanTarget, Option<DiscoveryResult>),
    Read(NodeReadings),
    /// After the readouts of a sweep.
    Swept(SweepSummary),
    CounterOpsDone,
    FecRead(FecReadings),
    FecDone,
    Managers(Vec<OtherManager>),
    SaCapabilities(Option<Vec<&'static str>>),
    Subscribed(Result<(), SubscribeError>),
    Trapped(Traps),
}

#[derive(Clone, Debug)]
pub struct SweepSummary {
    /// On the transport's clock.
    pub started: Duration,
    pub duration: Duration,
    pub mads: u64,
    pub ports_read: usize,
    /// How many it was to read.
    pub devices: usize,
    /// Since the sweep before.
    pub loss: Loss,
    pub manager: Result<Option<SubnetManager>, MadError>,
    /// Another manager has taken over, or ours has restarted: any LID may have moved.
    pub manager_changed: bool,
    /// The partition in which counters are read, if our port is only a limited member of it.
    pub limited_in: Option<u16>,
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
    /// `None` until the first look.
    manager: RefCell<Option<Option<SubnetManager>>>,
    subscription: Subscription,
    /// One inquiry at a time, however many operators ask.
    inquiring: Mutex<()>,
}

impl Poller {
    pub fn new(client: Client, access: Access, interval: Duration) -> Self {
        Self {
            client,
            access,
            progress: Arc::default(),
            sweeper: Mutex::new(Sweeper::new(interval)),
            manager: RefCell::default(),
            subscription: Subscription::default(),
            inquiring: Mutex::default(),
        }
    }

    /// Performs jobs side by side until their channel closes.
    pub fn serve(
        &self,
        mut jobs: mpsc::Receiver<Job>,
        with_traps: bool,
        heartbeat: &Heartbeat,
        report: impl AsyncFn(Report),
    ) {
        self.client.run(async {
            let (mut running, mut listening) = (FuturesUnordered::new(), std::pin::pin!(self.listen(&report)));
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
        tokio::join!(self.subscription.keep(client, RENEW_SUBSCRIPTION_EVERY, terms, on_change), forward);
    }

    /// Performs one job to its end.
    pub fn complete(&self, job: Job) -> Vec<Report> {
        let reports = RefCell::new(Vec::new());
        self.client.run(self.perform(job, &async |report| reports.borrow_mut().push(report)));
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
                fec::read_all(client, access, targets, async |details| report(Report::FecRead(details)).await).await;
                Report::FecDone
            }
            Job::AskManagers(ports) => Report::Managers(manager::ask_others(client, access, ports).await),
            Job::AskSa => Report::SaCapabilities(manager::sa_capabilities(client, access).await),
            Job::Inquire(inquiry) => return inquiry.make(self).await,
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
        let manager = membership.clone().and(manager::find(client, &self.access).await);
        let current = manager.clone().unwrap_or_default();
        let previous = self.manager.replace(Some(current));
        let manager_changed = previous.zip(current).is_some_and(|(previous, current)| !current.continues(previous));
        if manager_changed {
            client.forget_redirects();
        }
        let lids = match confirm || manager_changed {
            true => Some(Lids::of(client, &self.access, targets.iter().map(|target| target.lid)).await),
            false => None,
        };
        let report = async |readings| report(Report::Read(readings)).await;
        sweeper.forget_all_but(&targets);
        let devices = targets.len();
        let ports_read = sweeper.visit_all(client, targets, lids.as_ref(), &self.progress, report).await;
        SweepSummary {
            started,
            duration: client.now() - started,
            mads: client.sent() - sent_before,
            ports_read,
            devices,
            loss: client.take_loss(),
            manager,
            manager_changed,
            limited_in: membership.is_ok_and(|own| own.is_some_and(|own| !own.is_full)).then(|| client.pkey() & 0x7FFF),
        }
    }
}
