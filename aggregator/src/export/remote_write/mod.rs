//! Prometheus remote write. Each receiver follows the store at its own pace, so an outage costs no memory.

mod receiver;
mod request;
mod series;
mod writer;

use std::sync::Arc;

pub use receiver::Receivers;
use tokio_util::sync::CancellationToken;
pub use writer::Progress;

use crate::daemon::{Shared, WriterStatus};

/// Returns once each receiver's place is saved.
pub async fn run(receivers: Receivers, shared: Arc<Shared>, stop: CancellationToken) {
    shared.health().remote_write =
        receivers.0.iter().map(|receiver| WriterStatus { name: receiver.name.clone(), ..Default::default() }).collect();
    let writers = receivers.0.into_iter().enumerate().map(|(place, receiver)| {
        let (shared, stop) = (shared.clone(), stop.clone());
        tokio::task::spawn_blocking(move || writer::Writer::new(&shared, place, &receiver, &stop).run())
    });
    futures_util::future::join_all(writers).await;
}
