use std::process::Command;

use crate::{Finished, Process, http, ibscope, run, wait_until};

/// `ibscope demo`, once its whole story has been played.
pub struct Demo {
    pub url: String,
    _process: Process,
    pub folder: tempfile::TempDir,
}

impl Demo {
    pub fn played() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let socket = folder.path().join("api.sock");
        let process = Process::start(ibscope().env("TMPDIR", folder.path()).args(["demo", "--socket"]).arg(socket));
        let report = process.wait_for_log("Ctrl-C stops the demo");
        let url = report.split_whitespace().find(|word| word.starts_with("http://127.0.0.1:")).unwrap().to_owned();
        let problems = || http::json(&format!("{url}/api/v1/problems"), &[]).to_string();
        wait_until("the whole story", || {
            ["flapping", "degraded", "congestion", "weak_transmitter"].iter().all(|kind| problems().contains(kind))
        });
        Self { url, _process: process, folder }
    }

    /// On its socket, which also takes changes.
    pub fn ask(&self, arguments: &[&str]) -> Finished {
        run(ibscope().current_dir(self.folder.path()).args(arguments).args(["--socket", "api.sock"]))
    }

    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = ibscope();
        command.args(arguments).args(["--url", &self.url]);
        command
    }
}
