//! The daemon on compute nodes: it samples the local ports and streams them to the aggregator.
//!
//! One thread samples, since sysfs and umad block. It fills the outbox, which the uplink empties.

mod listener;
mod local_port;
pub mod once;
#[doc(hidden)]
pub mod outbox;
mod ports;
mod sampler;
pub mod settings;
mod spool;
mod uplink;

use std::sync::{Arc, mpsc};
use std::time::Duration;

use anyhow::Context;
use ibscope_certs::Credentials;
use ibscope_common::daemon;
use ibscope_common::mad::{Class, Transport, Umad};
use ibscope_common::sysfs::{PortFiles, Sysfs};
use ibscope_common::wire::BootId;
use outbox::SharedOutbox;
use ports::Ports;
use sampler::{Command, Sampler};
use settings::Settings;
use spool::Spool;
use tokio_util::sync::CancellationToken;
use uplink::Uplink;

/// How long a stopping agent waits for its last batch to be acknowledged before it spools it.
const LAST_ACKNOWLEDGEMENT: Duration = Duration::from_secs(2);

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
    let aggregator = settings.aggregator.clone().context("no aggregator is set: give --aggregator HOST:PORT")?;
    let credentials = Credentials::load(&settings.certs)?;
    let name = credentials.name().context("the certificate has no DNS name to call this agent by")?;
    let spool = Spool::new(settings.state_dir.join(format!("{name}.spool")));
    let outbox = Arc::new(SharedOutbox::open(spool, host.boot, (settings.spool_megabytes as usize) << 20)?);

    let (commands, received) = mpsc::sync_channel(sampler::COMMAND_QUEUE);
    let uplink = Uplink::new(aggregator, &credentials, &host, outbox.clone(), commands.clone(), stop.clone())?;
    let sampling = tokio::task::spawn_blocking({
        let (outbox, commands) = (outbox.clone(), commands.clone());
        let listen = settings.subscribe.then(|| (host.open.clone(), commands));
        move || Sampler::new(Ports::new(&settings, host.open), outbox, listen).run(&received)
    });

    let done = CancellationToken::new();
    let wind_down = async {
        let _finish_uplink = done.drop_guard_ref();
        tokio::pin!(sampling);
        tokio::select! {
            ended = &mut sampling => return ended,
            () = stop.cancelled() => {}
        }
        tokio::task::spawn_blocking(move || commands.send(Command::Stop)).await.map(drop)?;
        sampling.await?;
        let _ = tokio::time::timeout(LAST_ACKNOWLEDGEMENT, outbox.delivered_or_cut_off()).await;
        Ok(())
    };
    let ((), sampled) = tokio::join!(uplink.run(&done), wind_down);
    tokio::task::spawn_blocking(move || outbox.spill()).await?;
    tracing::info!("stopped");
    sampled.context("the sampler failed")
}
