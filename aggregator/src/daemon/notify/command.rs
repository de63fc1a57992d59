//! Running a program, with no shell.

use std::process::Stdio;

use ibscope_core::alerts::DeliveryFailure;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::process::Command;

use crate::daemon::process_group::ProcessGroup;

const MAX_COMPLAINT_BYTES: u64 = 500;

pub async fn run(words: &[String], input: &[u8]) -> Result<(), DeliveryFailure> {
    let (program, arguments) = words.split_first().ok_or("there is no program")?;
    let mut command = Command::new(program);
    command.args(arguments).stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::piped()).process_group(0);
    let mut child = command.spawn().map_err(|error| format!("cannot run {program}: {error}"))?;
    let mut group = ProcessGroup::of(&child);
    let (Some(mut stdin), Some(mut stderr)) = (child.stdin.take(), child.stderr.take()) else {
        return Err("it has no pipes".into());
    };
    // A program need not read its input, and what it leaves running may keep its pipes open.
    let mut complaint = Vec::new();
    let status = {
        let write = async move { stdin.write_all(&[input, b"\n"].concat()).await };
        let read = async {
            (&mut stderr).take(MAX_COMPLAINT_BYTES).read_to_end(&mut complaint).await?;
            tokio::io::copy(&mut stderr, &mut tokio::io::sink()).await
        };
        let talk = async { (tokio::join!(write, read), std::future::pending::<()>().await) };
        tokio::select! {
            biased;
            _ = talk => return Ok(()),
            status = child.wait() => status?,
        }
    };
    group.has_ended();
    let said = String::from_utf8_lossy(&complaint);
    status
        .success()
        .then_some(())
        .ok_or_else(|| format!("{program} ended with {status}: {}", said.trim()).trim_end_matches([':', ' ']).into())
}
