//! The routes of the store as a whole.

use std::io;
use std::io::{BufWriter, Write};
use std::sync::Arc;

use axum::body::Body;
use axum::response::IntoResponse;
use ibscope_store::Verdict;
use tokio::sync::mpsc;

use super::{Answer, Budget, Failure, Parameters};
use crate::daemon::Shared;

/// Sealing waits for a backup, so a client that has stopped reading is given up.
const PATIENCE: std::time::Duration = std::time::Duration::from_secs(300);

struct Pipe(mpsc::Sender<io::Result<Vec<u8>>>);

impl Write for Pipe {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let sent = tokio::runtime::Handle::current().block_on(self.0.send_timeout(Ok(bytes.to_vec()), PATIENCE));
        sent.map(|()| bytes.len()).map_err(|_| io::Error::other("nothing is reading it"))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

pub async fn backup(shared: Arc<Shared>, _: Parameters, _: Budget) -> Answer {
    let (sender, mut parts) = mpsc::channel(4);
    tokio::task::spawn_blocking(move || {
        if let Err(error) = shared.archive.back_up(BufWriter::with_capacity(1 << 20, Pipe(sender.clone()))) {
            tracing::error!("the backup has failed: {error}");
            let _ = sender.blocking_send(Err(io::Error::other(error)));
        }
    });
    Ok(Body::from_stream(futures_util::stream::poll_fn(move |context| parts.poll_recv(context))).into_response())
}

pub fn verify(shared: &Shared, _: &Parameters) -> Result<Verdict, Failure> {
    Ok(shared.archive.verify()?)
}
