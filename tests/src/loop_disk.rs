//! An ext4 on a loop device, which can lose power. It takes root.

use std::fs::File;
use std::io::Write;
use std::os::fd::AsRawFd;
use std::path::PathBuf;
use std::process::Command;

use crate::process::{Process, run};
use crate::wait_until;

const MOUNT_AT_EACH_LINE: &str =
    "while mount -o loop image point && echo mounted && read -r _; do until umount point; do sleep 0.01; done; done";

pub struct LoopDisk {
    /// It holds the mount, in a namespace of its own.
    holder: Process,
    folder: tempfile::TempDir,
    mounts: usize,
}

impl LoopDisk {
    pub fn mounted() -> Self {
        let folder = tempfile::tempdir().unwrap();
        std::fs::create_dir(folder.path().join("point")).unwrap();
        run(Command::new("/usr/sbin/mkfs.ext4").current_dir(&folder).args(["-q", "image", "1G"])).success();
        let holder = Process::start(Command::new("unshare").current_dir(&folder).args([
            "--mount",
            "sh",
            "-c",
            MOUNT_AT_EACH_LINE,
        ]));
        assert_eq!(holder.wait_for_log("\n"), "mounted\n", "this test needs root, and a loop device");
        Self { holder, folder, mounts: 1 }
    }

    pub fn path(&self) -> PathBuf {
        format!("/proc/{}/root{}/point", self.holder.id(), self.folder.path().display()).into()
    }

    /// From now on nothing reaches the device, neither data nor the journal, and every call fails.
    #[expect(unsafe_code, reason = "no library has this ioctl")]
    pub fn cut_power(&self) {
        const SHUT_DOWN: libc::Ioctl = libc::_IOR::<u32>(b'X' as u32, 125);
        const FLUSHING_NOTHING: u32 = 2;
        let (root, how) = (File::open(self.path()).unwrap(), FLUSHING_NOTHING);
        // SAFETY: the descriptor is open, and the call reads the four bytes of `how`.
        assert_eq!(unsafe { libc::ioctl(root.as_raw_fd(), SHUT_DOWN, &raw const how) }, 0);
    }

    /// Nothing may have a file open on it.
    pub fn restore_power(&mut self) {
        self.holder.input().write_all(b"\n").unwrap();
        self.mounts += 1;
        wait_until("the mount", || self.holder.log().lines().filter(|line| *line == "mounted").count() == self.mounts);
    }
}
