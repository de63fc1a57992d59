//! Running a program, with no shell.

use std::process::Stdio;

use ibscope_core::alerts::DeliveryFailure;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::process::Command;

const MAX_COMPLAINT_BYTES: u64 = 500;

/// Kills the program and all that it started, unless it has ended by itself.
struct Running(Option<u32>);

impl Drop for Running {
    fn drop(&mut self) {
        self.0.into_iter().for_each(ibscope_common::kill_process_group);
    }
}

pub async fn run(words: &[String], input: &[u8]) -> Result<(), DeliveryFailure> {
    let (program, arguments) = words.split_first().ok_or("there is no program")?;
    let mut command = Command::new(program);
    command.args(arguments).stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::piped()).process_group(0);
    let mut child = command.spawn().map_err(|error| format!("cannot run {program}: {error}"))?;
    let mut running = Running(child.id());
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
    running.0 = None;
    let said = String::from_utf8_lossy(&complaint);
    status
        .success()
        .then_some(())
        .ok_or_else(|| format!("{program} ended with {status}: {}", said.trim()).trim_end_matches([':', ' ']).into())
}
