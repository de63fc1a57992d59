//! Sending a heartbeat for as long as the engine runs and the fabric is seen.

use std::sync::Arc;
use std::time::Duration;

use ibscope_core::monitor::Request;
use tokio::task::spawn_blocking;

use super::shared::{HeartbeatStatus, Shared};

/// While none may be sent.
const LOOK_EVERY: Duration = Duration::from_secs(1);

/// Only an engine that is still running replies.
fn sees_fabric(shared: &Shared) -> bool {
    shared.request(Request::Ping).is_ok() && shared.monitor().staleness(shared.clock.now()).is_none()
}

pub async fn keep_up(shared: Arc<Shared>) {
    let mut settings = shared.heartbeat.subscribe();
    loop {
        let current = settings.borrow_and_update().clone();
        let Some(current) = current else {
            shared.health().heartbeat = None;
            let _ = settings.changed().await;
            continue;
        };
        let mut status: HeartbeatStatus = shared.health().heartbeat.get_or_insert_default().clone();
        let own = shared.clone();
        let may_send = spawn_blocking(move || sees_fabric(&own)).await.unwrap_or(false);
        let next = tokio::time::sleep(if may_send { current.every } else { LOOK_EVERY });
        if may_send {
            let now = shared.clock.now().time();
            let error = current.send(&shared.fabric_label(), now).await.err().map(|failure| failure.cause);
            match (&status.error, &error) {
                (None, Some(error)) => tracing::warn!("the heartbeat has failed: {error}"),
                (Some(_), None) => tracing::info!("the heartbeat works again"),
                _ => {}
            }
            status.last_sent = if error.is_none() { Some(now) } else { status.last_sent };
            shared.health().heartbeat = Some(HeartbeatStatus { error, ..status });
        }
        tokio::select! { () = next => {} _ = settings.changed() => {} }
    }
}
