//! The daemon on compute nodes: it samples the local ports and streams them to the aggregator.
//!
//! One thread samples, since sysfs and umad block. It fills the outbox, which the uplink empties.
//! A host on several subnets has all three for each aggregator.

pub mod check;
mod command;
mod feed;
mod listener;
mod local_port;
pub mod once;
#[doc(hidden)]
pub mod outbox;
mod ports;
mod questions;
mod sampler;
pub mod settings;
mod spool;
mod tls;
mod uplink;

use std::sync::Arc;

use anyhow::ensure;
use feed::Feed;
use futures_util::future::join_all;
use ibscope_common::mad::{Class, Transport, Umad};
use ibscope_common::sysfs::{PortFiles, Sysfs};
use ibscope_common::wire::BootId;
use ibscope_common::{daemon, supervisor};
use settings::Settings;
use tokio::net::UnixListener;
use tokio_util::sync::CancellationToken;

/// Opens the MAD device of a port, for some classes.
pub type Opener = Arc<dyn Fn(&PortFiles, &[Class]) -> Result<Box<dyn Transport>, String> + Send + Sync>;

/// The machine that the agent runs on.
pub struct Host {
    pub name: String,
    pub boot: BootId,
    pub open: Opener,
}

impl Host {
    pub fn this_machine(sysfs: Sysfs) -> anyhow::Result<Self> {
        let open = move |port: &PortFiles, classes: &[Class]| match Umad::open(&sysfs, port, classes) {
            Ok(umad) => Ok(Box::new(umad) as Box<dyn Transport>),
            Err(error) => Err(error.to_string()),
        };
        Ok(Self { name: daemon::host_name()?, boot: daemon::boot_id()?, open: Arc::new(open) })
    }
}

/// Runs the agent until `stop` is cancelled.
pub async fn run(settings: Settings, host: Host, stop: CancellationToken) -> anyhow::Result<()> {
    run_with_checks(settings, host, None, stop).await
}

/// The same, and it answers `ibscope-agent check` on `listener`.
pub async fn run_with_checks(
    settings: Settings,
    host: Host,
    listener: Option<UnixListener>,
    stop: CancellationToken,
) -> anyhow::Result<()> {
    let aggregators = &settings.aggregator.0;
    ensure!(!aggregators.is_empty(), "no aggregator is set: give --aggregator HOST:PORT");
    // Before the samplers start: ibsim's preload library sets itself up at the first look at sysfs, and is not thread-safe.
    let devices = Sysfs::new(&settings.sysfs).devices();
    tracing::debug!("devices at the start: {}", devices.len());
    let stop = stop.child_token();
    let feeds = aggregators.iter().map(|aggregator| Feed::open(aggregator, &settings, &host, &stop));
    let feeds: Vec<Feed> = feeds.collect::<anyhow::Result<_>>()?;
    let askers: Vec<_> = feeds.iter().map(|feed| feed.asker.clone()).collect();
    let checking = async {
        if let Some(listener) = &listener {
            stop.run_until_cancelled(check::serve(listener, &askers)).await;
        }
    };
    let supervising = supervisor::attend(feeds.iter().map(|feed| feed.heartbeat.clone()).collect(), stop.clone());
    let running = feeds.into_iter().map(async |feed| {
        let _stop_the_others = stop.drop_guard_ref();
        feed.run(settings.clone(), host.open.clone(), &stop).await
    });
    let (ended, (), ()) = tokio::join!(join_all(running), supervising, checking);
    tracing::info!("stopped");
    ended.into_iter().collect()
}
