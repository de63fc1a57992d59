//! Telling systemd that a daemon is ready, and that its threads still do their work.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use sd_notify::NotifyState;
use tokio_util::sync::CancellationToken;

/// A thread's sign of life.
#[derive(Clone, Default)]
pub struct Heartbeat(Arc<AtomicBool>);

/// The name under which 0.1.0 released it.
pub use Heartbeat as Pulse;

impl Heartbeat {
    /// A thread that has nothing to do must still beat this often.
    pub const EVERY: Duration = Duration::from_secs(1);

    pub fn beat(&self) {
        self.0.store(true, Relaxed);
    }
}

/// Runs until `stop` is cancelled. The watchdog is fed only when every thread has sent a heartbeat.
pub async fn attend(heartbeats: Vec<Heartbeat>, stop: CancellationToken) {
    let tell = |state| {
        if let Err(error) = sd_notify::notify(false, &[state]) {
            tracing::warn!("cannot notify systemd: {error}");
        }
    };
    tell(NotifyState::Ready);
    let mut microseconds = 0;
    if sd_notify::watchdog_enabled(false, &mut microseconds) {
        while stop.run_until_cancelled(tokio::time::sleep(Duration::from_micros(microseconds / 4))).await.is_some() {
            if heartbeats.iter().all(|heartbeat| heartbeat.0.load(Relaxed)) {
                heartbeats.iter().for_each(|heartbeat| heartbeat.0.store(false, Relaxed));
                tell(NotifyState::Watchdog);
            }
        }
    }
    stop.cancelled().await;
    tell(NotifyState::Stopping);
}
