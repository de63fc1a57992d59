//! All that the aggregator asks of the fabric. The monitor decides what to ask, as [`Job`]s.

mod backoff;
mod manager;
mod survey;
mod sweep;

use std::cell::RefCell;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use ibscope_common::mad::{Client, MadError};
pub use manager::Manager;
pub use survey::{Duplicate, Focus, Hints, Survey};
use sweep::Sweeper;
pub use sweep::{Readout, Target, Trouble};
use tokio::sync::{Mutex, mpsc};

#[derive(Debug)]
pub enum Job {
    Discover(Arc<Hints>),
    Survey(Focus, Arc<Hints>),
    /// With `confirm`, each LID is checked before it is trusted.
    Sweep {
        targets: Vec<Target>,
        confirm: bool,
    },
    /// Reads and clears between sweeps. Each LID is checked first.
    Errands(Vec<Target>),
}

#[derive(Debug)]
pub enum Report {
    Discovered(Result<Survey, MadError>),
    Surveyed(Focus, Option<Survey>),
    Read(Readout),
    /// After the readouts of a sweep.
    Swept(SweepSummary),
    ErrandsDone,
}

#[derive(Clone, Debug)]
pub struct SweepSummary {
    pub duration: Duration,
    pub mads: u64,
    pub ports_read: usize,
    pub manager: Result<Option<Manager>, MadError>,
    /// Another manager has taken over, or ours has restarted: any LID may have moved.
    pub manager_changed: bool,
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
    /// Locked for a whole job, so that one port's readings never overlap.
    sweeper: Mutex<Sweeper>,
    /// `None` until the first look.
    manager: RefCell<Option<Option<Manager>>>,
}

impl Poller {
    pub fn new(client: Client, interval: Duration) -> Self {
        Self {
            client,
            progress: Arc::default(),
            sweeper: Mutex::new(Sweeper::new(interval)),
            manager: RefCell::default(),
        }
    }

    /// Performs jobs side by side until their channel closes.
    pub fn serve(&self, mut jobs: mpsc::Receiver<Job>, report: impl AsyncFn(Report)) {
        self.client.run(async {
            let mut running = FuturesUnordered::new();
            loop {
                tokio::select! {
                    job = jobs.recv() => match job {
                        Some(job) => running.push(self.perform(job, &report)),
                        None => return,
                    },
                    Some(()) = running.next() => {}
                }
            }
        });
    }

    /// Performs one job to its end.
    pub fn complete(&self, job: Job) -> Vec<Report> {
        let reports = RefCell::new(Vec::new());
        self.client.run(self.perform(job, &async |report| reports.borrow_mut().push(report)));
        reports.into_inner()
    }

    pub async fn perform(&self, job: Job, report: &impl AsyncFn(Report)) {
        let client = &self.client;
        let last = match job {
            Job::Discover(hints) => {
                client.refresh_addressing();
                Report::Discovered(survey::discover(client, &hints, &self.progress).await)
            }
            Job::Survey(focus, hints) => {
                let found = survey::examine(client, &focus, &hints, &self.progress).await;
                Report::Surveyed(focus, found)
            }
            Job::Sweep { targets, confirm } => Report::Swept(self.sweep(targets, confirm, report).await),
            Job::Errands(targets) => {
                let report = async |readout| report(Report::Read(readout)).await;
                self.sweeper.lock().await.visit_all(client, targets, true, &self.progress, report).await;
                Report::ErrandsDone
            }
        };
        report(last).await;
    }

    async fn sweep(&self, targets: Vec<Target>, confirm: bool, report: &impl AsyncFn(Report)) -> SweepSummary {
        let client = &self.client;
        let mut sweeper = self.sweeper.lock().await;
        let (started, sent_before) = (client.now(), client.sent());
        let manager = manager::find(client).await;
        let current = manager.clone().unwrap_or_default();
        let previous = self.manager.replace(Some(current));
        let manager_changed = previous.zip(current).is_some_and(|(previous, current)| !current.continues(previous));
        if manager_changed {
            client.refresh_addressing();
        }
        let report = async |readout| report(Report::Read(readout)).await;
        sweeper.forget_all_but(&targets);
        let ports_read = sweeper.visit_all(client, targets, confirm || manager_changed, &self.progress, report).await;
        SweepSummary {
            duration: client.now() - started,
            mads: client.sent() - sent_before,
            ports_read,
            manager,
            manager_changed,
        }
    }
}
