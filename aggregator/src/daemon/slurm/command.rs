//! Running one of Slurm's commands, with no shell.

use std::fmt;
use std::process::Stdio;
use std::time::Duration;

use ibscope_common::text::printable;
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::process::Command;

use crate::daemon::process_group::ProcessGroup;

const TIMEOUT: Duration = Duration::from_secs(20);
/// About a million jobs.
const MAX_OUTPUT_BYTES: u64 = 256 << 20;
const MAX_COMPLAINT_CHARACTERS: usize = 300;

/// A job's name may hold any fixed separator, and a line break too. It cannot hold one that is new each time.
pub struct FieldSeparator(u64);

impl FieldSeparator {
    pub fn new() -> Self {
        Self(fastrand::u64(..))
    }
}

impl fmt::Display for FieldSeparator {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "|{:x}|", self.0)
    }
}

async fn read_all(pipe: Option<impl AsyncRead + Unpin>) -> Result<String, String> {
    let mut bytes = Vec::new();
    pipe.ok_or("it has no pipes")?
        .take(MAX_OUTPUT_BYTES)
        .read_to_end(&mut bytes)
        .await
        .map_err(|error| error.to_string())?;
    if bytes.len() as u64 == MAX_OUTPUT_BYTES {
        return Err(format!("it printed more than the limit of {} MiB", MAX_OUTPUT_BYTES >> 20));
    }
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

/// Returns what it printed. Its times are in seconds since 1970, and it takes them in UTC.
pub async fn run(program: &str, arguments: &[&str]) -> Result<String, String> {
    let mut command = Command::new(program);
    // These are a user's own filters and formats.
    for (name, _) in std::env::vars_os() {
        if ["SQUEUE_", "SINFO_", "SACCT_"].iter().any(|prefix| name.as_encoded_bytes().starts_with(prefix.as_bytes())) {
            command.env_remove(name);
        }
    }
    command.args(arguments).env("SLURM_TIME_FORMAT", "%s").env("TZ", "UTC");
    command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()).process_group(0);
    let mut child =
        command.spawn().map_err(|error| format!("cannot run {program}: {error}. Is it in the daemon's PATH?"))?;
    let mut group = ProcessGroup::of(&child);
    let talk = async {
        let (printed, complaint) = tokio::try_join!(read_all(child.stdout.take()), read_all(child.stderr.take()))?;
        let status = child.wait().await.map_err(|error| error.to_string())?;
        group.has_ended();
        let said = printable(complaint.trim().chars().take(MAX_COMPLAINT_CHARACTERS).collect::<String>());
        if status.success() { Ok(printed) } else { Err(format!("it ended with {status}: {said}")) }
    };
    let late = |_| Err(format!("it did not answer within {} s", TIMEOUT.as_secs()));
    tokio::time::timeout(TIMEOUT, talk).await.unwrap_or_else(late).map_err(|cause| format!("{program} failed: {cause}"))
}
