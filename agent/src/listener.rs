//! A port's own subscription to the traps that it sends. Off unless set: every one costs the SA.

use std::sync::mpsc::SyncSender;
use std::thread::JoinHandle;
use std::time::Duration;

use ibscope_common::mad::{Class, Client, Limits};
use ibscope_common::subscription::{SubscribeError, Subscription, Terms};
use ibscope_common::sysfs::PortFiles;
use tokio_util::sync::CancellationToken;

use crate::Opener;
use crate::command::Command;

/// Seldom, since a whole cluster may be asking.
const RENEW_EVERY: Duration = Duration::from_secs(60);
/// The sampler spaces its readings anyway. This keeps a storm out of its queue.
const PAUSE_AFTER_TRAPS: Duration = Duration::from_millis(100);

/// Unsubscribes when it is dropped.
pub struct Listener {
    stop: CancellationToken,
    thread: Option<JoinHandle<()>>,
}

impl Listener {
    pub fn start(port: PortFiles, open: Opener, commands: SyncSender<Command>) -> Self {
        let stop = CancellationToken::new();
        let stopped = stop.clone();
        let thread = std::thread::spawn(move || match open(&port, &[Class::Administration]) {
            Ok(transport) => listen(&Client::new(transport, Limits::default()), &port, &commands, &stopped),
            Err(cause) => tracing::warn!("{port}: not subscribed to traps: {cause}"),
        });
        Self { stop, thread: Some(thread) }
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        self.stop.cancel();
        let _ = self.thread.take().map(JoinHandle::join);
    }
}

fn listen(client: &Client, port: &PortFiles, commands: &SyncSender<Command>, stop: &CancellationToken) {
    let terms = async || {
        let (manager, service_level) = port.manager().ok_or(SubscribeError::NoManager)?;
        let issuer = port.lid().filter(|lid| lid.is_unicast()).ok_or(SubscribeError::NoManager)?;
        Ok(Terms { manager, service_level, issuer: Some(issuer) })
    };
    let log = async |result| match result {
        Ok(()) => tracing::info!("{port}: subscribed to its traps"),
        Err(error) => tracing::warn!("{port}: not subscribed to traps: {error}"),
    };
    let respond = async {
        loop {
            let trap = client.traps().await.counted.first().map(|(trap, _)| trap.number);
            let _ = commands.try_send(Command::Read { trap });
            client.sleep_until(client.now() + PAUSE_AFTER_TRAPS).await;
        }
    };
    let subscription = Subscription::default();
    client.run(
        stop.run_until_cancelled(async { tokio::join!(subscription.keep(client, RENEW_EVERY, terms, log), respond) }),
    );
    client.run(subscription.withdraw(client));
}
