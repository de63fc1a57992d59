//! Slowing the syncs of a program, through the library of `examples/slow_sync.rs`.

use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;

use crate::process::profile_folder;
use crate::wait_until;

pub struct SlowDisk {
    folder: tempfile::TempDir,
}

impl SlowDisk {
    /// The command's syncs are as quick as ever, until `delay_syncs` is called.
    pub fn under(command: &mut Command) -> Self {
        let disk = Self { folder: tempfile::tempdir().unwrap() };
        let library = profile_folder().join("examples/libslow_sync.so");
        assert!(library.exists(), "{} is missing: run the tests with tests/run", library.display());
        let others = command.get_envs().filter(|(name, _)| *name == "LD_PRELOAD").filter_map(|(_, value)| value);
        let preloads = std::env::join_paths(others.chain([library.as_os_str()])).unwrap();
        command.env("LD_PRELOAD", preloads).env("SLOW_SYNC_FILE", disk.file());
        disk
    }

    pub fn delay_syncs(&self, delay: Duration) {
        std::fs::write(self.file(), delay.as_millis().to_string()).unwrap();
    }

    pub fn wait_for_delayed_sync(&self) {
        wait_until("a sync", || self.file().with_extension("waiting").exists());
    }

    pub fn recover(&self) {
        std::fs::remove_file(self.file()).unwrap();
    }

    fn file(&self) -> PathBuf {
        self.folder.path().join("delay")
    }
}
