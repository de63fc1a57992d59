//! A library for `LD_PRELOAD` that makes a disk slow. While the file that `SLOW_SYNC_FILE` names is
//! there, each sync first waits for as many milliseconds as it says.

#![expect(unsafe_code, reason = "it stands in for two functions of libc")]

use std::ffi::c_int;
use std::path::PathBuf;
use std::time::{Duration, Instant};

fn wait() {
    let Some(file) = std::env::var_os("SLOW_SYNC_FILE").map(PathBuf::from) else { return };
    let delay = || Some(Duration::from_millis(std::fs::read_to_string(&file).ok()?.parse().ok()?));
    let started = Instant::now();
    while delay().is_some_and(|delay| started.elapsed() < delay) {
        // It tells a test that a sync is waiting.
        let _ = std::fs::write(file.with_extension("waiting"), "");
        std::thread::sleep(Duration::from_millis(10));
    }
}

#[unsafe(no_mangle)]
pub extern "C" fn fsync(descriptor: c_int) -> c_int {
    wait();
    // SAFETY: the call takes a number, and touches no memory of ours.
    unsafe { libc::syscall(libc::SYS_fsync, descriptor) as c_int }
}

#[unsafe(no_mangle)]
pub extern "C" fn fdatasync(descriptor: c_int) -> c_int {
    wait();
    // SAFETY: the call takes a number, and touches no memory of ours.
    unsafe { libc::syscall(libc::SYS_fdatasync, descriptor) as c_int }
}
