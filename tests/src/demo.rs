use std::process::Command;

use crate::{Process, http, ibscope, wait_until};

/// `ibscope demo`, once its whole story has been played.
pub struct Demo {
    pub url: String,
    _process: Process,
    pub folder: tempfile::TempDir,
}

impl Demo {
    pub fn played() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let process = Process::start(ibscope().env("TMPDIR", folder.path()).arg("demo"));
        let report = process.wait_for_log("Ctrl-C stops the demo");
        let url = report.split_whitespace().find(|word| word.starts_with("http://127.0.0.1:")).unwrap().to_owned();
        let problems = || http::json(&format!("{url}/api/v1/problems"), &[]).to_string();
        wait_until("the whole story", || {
            ["flapping", "degraded", "congestion", "weak_transmitter"].iter().all(|kind| problems().contains(kind))
        });
        Self { url, _process: process, folder }
    }

    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = ibscope();
        command.args(arguments).args(["--url", &self.url]);
        command
    }
}
