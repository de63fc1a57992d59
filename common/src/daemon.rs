//! What both daemons do as processes: log, keep state, and stop when told to.

use std::io::{self, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

use crate::log_queue::QueuedStderr;
pub use crate::logging::{LevelFilter, start_logging};
use crate::text::printable;
use crate::wire::BootId;

/// A token that SIGTERM or SIGINT cancels. Call it inside the runtime.
pub fn stop_on_signal() -> io::Result<CancellationToken> {
    let stop = CancellationToken::new();
    for kind in [SignalKind::terminate(), SignalKind::interrupt()] {
        let (mut signals, stop) = (signal(kind)?, stop.clone());
        tokio::spawn(async move {
            signals.recv().await;
            stop.cancel();
        });
    }
    Ok(stop)
}

pub fn boot_id() -> io::Result<BootId> {
    let uuid = kernel_value("random/boot_id")?.replace('-', "");
    u128::from_str_radix(&uuid, 16).map(BootId).map_err(|_| io::Error::other("the kernel's boot id is not a UUID"))
}

pub fn host_name() -> io::Result<String> {
    kernel_value("hostname")
}

fn kernel_value(name: &str) -> io::Result<String> {
    let path = format!("/proc/sys/kernel/{name}");
    let value = std::fs::read(&path).map_err(|error| io::Error::other(format!("cannot read {path}: {error}")))?;
    Ok(printable(value.trim_ascii()))
}

/// Where `program` keeps its state unless told otherwise.
pub fn default_state_dir(program: &str) -> PathBuf {
    let system = Path::new("/var/lib").join(program);
    match std::env::home_dir().filter(|_| !may_use(&system)) {
        Some(home) => home.join(".local/state").join(program),
        None => system,
    }
}

/// Whether a folder of the system is for us: we are root, or systemd has made it for our user.
pub fn may_use(folder: &Path) -> bool {
    crate::user_id() == 0 || std::fs::metadata(folder).is_ok_and(|found| found.uid() == crate::user_id())
}

/// Prints a failure with its causes, and gives the exit status for it. A reader that has gone
/// away, as `head` does, is no failure.
pub fn report_failure(program: &str, error: &(dyn std::error::Error + 'static)) -> ExitCode {
    let causes: Vec<_> = std::iter::successors(Some(error), |error| error.source()).collect();
    if error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe) {
        return ExitCode::SUCCESS;
    }
    let message = causes.iter().map(ToString::to_string).collect::<Vec<_>>().join(": ");
    let _ = QueuedStderr.write_all(format!("{program}: {}\n", printable(message)).as_bytes());
    ExitCode::from(2)
}
