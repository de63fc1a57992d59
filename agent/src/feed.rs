//! All that reports to one aggregator: a sampler, an outbox and an uplink.

use std::sync::{Arc, mpsc};
use std::time::Duration;

use anyhow::Context;
use ibscope_certs::Credentials;
use ibscope_common::supervisor::Heartbeat;
use tokio_util::sync::CancellationToken;

use crate::command::Command;
use crate::outbox::SharedOutbox;
use crate::ports::Ports;
use crate::questions::Asker;
use crate::sampler::Sampler;
use crate::settings::{HostAndPort, Settings};
use crate::spool::Spool;
use crate::uplink::Uplink;
use crate::{Host, Opener, questions, sampler};

/// How long a stopping agent waits for its last batch to be acknowledged before it spools it.
const LAST_ACKNOWLEDGEMENT: Duration = Duration::from_secs(2);

pub struct Feed {
    pub heartbeat: Heartbeat,
    pub asker: Asker,
    outbox: Arc<SharedOutbox>,
    uplink: Uplink,
    commands: mpsc::SyncSender<Command>,
    received: mpsc::Receiver<Command>,
}

impl Feed {
    pub fn open(
        aggregator: &HostAndPort,
        settings: &Settings,
        host: &Host,
        stop: &CancellationToken,
    ) -> anyhow::Result<Self> {
        let credentials = Credentials::load(&settings.certs)?;
        // Hosts that share an image may share the state folder too.
        let name = match &credentials.identity.hosts {
            Some(_) => host.name.replace('/', "_"),
            None => {
                credentials.identity.name.clone().context("the certificate has no DNS name to call this agent by")?
            }
        };
        let which = if settings.aggregator.0.len() > 1 { format!("@{aggregator}") } else { String::new() };
        let spool = Spool::new(settings.state_dir.join(format!("{name}{which}.spool")));
        let outbox = Arc::new(SharedOutbox::open(spool, host.boot, (settings.spool_megabytes as usize) << 20)?);
        let (commands, received) = mpsc::sync_channel(sampler::COMMAND_QUEUE);
        let (asker, questions) = questions::channel(aggregator.to_string());
        let uplink = Uplink::new(
            aggregator.clone(),
            credentials,
            host,
            outbox.clone(),
            commands.clone(),
            questions,
            stop.clone(),
        )?;
        Ok(Self { heartbeat: Heartbeat::default(), asker, outbox, uplink, commands, received })
    }

    pub async fn run(self, settings: Settings, open: Opener, stop: &CancellationToken) -> anyhow::Result<()> {
        let Self { heartbeat, outbox, uplink, commands, received, .. } = self;
        let sampling = tokio::task::spawn_blocking({
            let (outbox, listen) = (outbox.clone(), settings.subscribe.then(|| (open.clone(), commands.clone())));
            move || Sampler::new(Ports::new(&settings, open), outbox, listen).run(&received, &heartbeat)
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
        sampled.context("the sampler failed")
    }
}
