//! One read-only pass over the fabric: the daemon's own monitor, stopped after its first sweep.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc;
use std::sync::mpsc::RecvTimeoutError;
use std::time::Duration;

use anyhow::bail;
use ibscope_common::wire::BootId;
use ibscope_core::model::{Clock, Job, Now};
use ibscope_core::monitor::{Action, Input, Monitor, Policy};
use ibscope_fabric::poll::Progress;
use indicatif::ProgressBar;
use jiff::Timestamp;

use super::local_port;
use super::settings::Settings;

/// For one slow device. No next sweep is waiting.
const PATIENCE: Duration = Duration::from_secs(60);

/// With the active ports of this host that it has not used.
pub fn scan(settings: &Settings) -> anyhow::Result<(Monitor, Vec<String>, Now)> {
    let policy = settings.policy()?;
    let port = local_port::open(settings)?;
    let other_ports = local_port::others(settings, &port);
    let poller = settings.poller(port.transport, PATIENCE);
    let clock = Clock::resume(None, BootId(0), poller.client.now(), Timestamp::now());
    let now = || clock.at(poller.client.now(), Timestamp::now());
    let mut monitor = Monitor::new(
        Policy { local_port: port.name, clears: false, one_pass: true, discover_every: Duration::MAX, ..policy },
        clock.boot,
    );
    let (working, finished) = mpsc::channel::<()>();
    let progress = poller.progress.clone();
    let drawing = std::thread::spawn(move || draw(&progress, &finished));
    let perform = |monitor: &mut Monitor, is_wanted: fn(&Job) -> bool| {
        for action in monitor.act(now()) {
            if let Action::Poll(job) = action
                && is_wanted(&job)
            {
                for report in poller.complete(job) {
                    monitor.handle(Input::Fabric(Box::new(report)), now());
                }
            }
        }
    };
    while monitor.counters().sweeps().count == 0 && monitor.discovery().status().fabric_error.is_none() {
        perform(&mut monitor, |_| true);
    }
    perform(&mut monitor, |job| {
        matches!(job, Job::AskManagers(_) | Job::ReadFec(_) | Job::ReadUnlinked(_) | Job::Probe(_))
    });

    drop(working);
    let _ = drawing.join();
    if let Some(error) = monitor.blindness() {
        bail!("cannot reach the fabric: {error}");
    }
    Ok((monitor, other_ports, now()))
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
