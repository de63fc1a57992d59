//! One read-only pass over the fabric: the daemon's own monitor, stopped after its first sweep.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc;
use std::sync::mpsc::RecvTimeoutError;
use std::time::Duration;

use anyhow::{bail, ensure};
use ibscope_common::mad::OpenError;
use ibscope_common::wire::BootId;
use ibscope_core::model::{Clock, Job, Now, Report};
use ibscope_core::monitor::{Action, Input, Monitor, Policy};
use ibscope_fabric::poll::{LocalPort, Poller, Progress};
use indicatif::ProgressBar;
use jiff::Timestamp;

use super::local_port;
use super::settings::Settings;

/// For one slow device. No next sweep is waiting.
const PATIENCE: Duration = Duration::from_secs(60);

pub struct Scanned {
    pub monitor: Monitor,
    /// The active ports of this host that it has not used.
    pub other_ports: Vec<String>,
    pub now: Now,
    /// For further questions to the same fabric.
    pub poller: Poller,
}

/// Vendor registers are read only `with_cables`.
pub fn scan(settings: &Settings, with_cables: bool) -> anyhow::Result<Scanned> {
    scan_through(settings, with_cables, local_port::open)
}

pub fn scan_through(
    settings: &Settings,
    with_cables: bool,
    open: impl FnOnce(&Settings) -> Result<LocalPort, OpenError>,
) -> anyhow::Result<Scanned> {
    let policy = settings.policy()?;
    ensure!(
        settings.physical_layer || !with_cables,
        "--cables reads vendor registers, and physical_layer is off in the settings"
    );
    let port = open(settings)?;
    let other_ports = local_port::others(settings, &port);
    let poller = settings.poller(port.transport, PATIENCE);
    let clock = Clock::resume(None, BootId(0), poller.client.now(), Timestamp::now());
    let now = || clock.at(poller.client.now(), Timestamp::now());
    let policy =
        Policy { local_port: port.name, physical_interval: policy.physical_interval.filter(|_| with_cables), ..policy };

    let (working, finished) = mpsc::channel::<()>();
    let progress = poller.progress.clone();
    let drawing = std::thread::spawn(move || draw(&progress, &finished));
    let monitor = one_pass(policy, now, |jobs| poller.complete_all(jobs));
    drop(working);
    let _ = drawing.join();
    if let Some(error) = monitor.blindness() {
        bail!("cannot reach the fabric: {error}");
    }
    Ok(Scanned { monitor, other_ports, now: now(), poller })
}

/// `perform` does some jobs side by side.
pub fn one_pass(policy: Policy, now: impl Fn() -> Now, perform: impl Fn(Vec<Job>) -> Vec<Report>) -> Monitor {
    let mut monitor =
        Monitor::new(Policy { clears: false, one_pass: true, discover_every: Duration::MAX, ..policy }, BootId(0));
    // Returns whether there was any.
    let perform_due = |monitor: &mut Monitor, is_wanted: fn(&Job) -> bool| {
        let jobs = monitor
            .act(now())
            .into_iter()
            .filter_map(|action| if let Action::Poll(job) = action { Some(job) } else { None });
        let (of_registers, others): (Vec<Job>, Vec<Job>) =
            jobs.filter(is_wanted).partition(|job| matches!(job, Job::ReadRegisters(_)));
        let has_any = !(of_registers.is_empty() && others.is_empty());
        for together in others.into_iter().map(|job| vec![job]).chain([of_registers]) {
            for report in perform(together) {
                monitor.handle(Input::Fabric(Box::new(report)), now());
            }
        }
        has_any
    };
    while monitor.counters().sweeps().count == 0 && monitor.discovery().status().fabric_error.is_none() {
        perform_due(&mut monitor, |_| true);
    }
    perform_due(&mut monitor, |job| {
        matches!(
            job,
            Job::AskManagers(_) | Job::ReadFec(_) | Job::ReadUnlinked(_) | Job::Probe(_) | Job::ReadRegisters(_)
        )
    });
    while monitor.physical().is_on() && perform_due(&mut monitor, |job| matches!(job, Job::ReadRegisters(_))) {}
    monitor
}

/// indicatif draws nothing unless standard error is a terminal.
fn draw(progress: &Progress, finished: &mpsc::Receiver<()>) {
    let bar = ProgressBar::new_spinner();
    while finished.recv_timeout(Duration::from_millis(80)) == Err(RecvTimeoutError::Timeout) {
        bar.set_message(match progress.ports_to_read.load(Relaxed) {
            0 => format!("Discovering: {} nodes", progress.nodes_found.load(Relaxed)),
            all => format!("Reading counters: {} of {all} ports", progress.ports_read.load(Relaxed)),
        });
        bar.tick();
    }
    bar.finish_and_clear();
}
