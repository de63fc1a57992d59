//! Packages, the playbook and a real kernel. Most need root, and they take turns: each fills the machine.

mod ansible;
mod host;
mod installing;
mod kernel;
mod playbook;
mod upgrading;

use std::path::Path;
use std::process::Command;
use std::sync::{Mutex, MutexGuard, PoisonError};

use ibscope_tests::{checkout, rig_libraries, rig_root, run};

fn turn() -> MutexGuard<'static, ()> {
    static TURN: Mutex<()> = Mutex::new(());
    TURN.lock().unwrap_or_else(PoisonError::into_inner)
}

fn turn_as_root() -> MutexGuard<'static, ()> {
    assert_eq!(ibscope_common::user_id(), 0, "this test boots a machine of its own, which takes root");
    turn()
}

/// The real command, but without optimisation unless IBSCOPE_PROFILE says otherwise.
fn build_packages(folder: &Path, release: u32) {
    run(package_builder(checkout()).env("IBSCOPE_RELEASE", release.to_string()).arg(folder)).success();
}

fn package_builder(source: &Path) -> Command {
    let mut build = Command::new(source.join("packaging/build"));
    build.env("IBSCOPE_PROFILE", std::env::var("IBSCOPE_PROFILE").unwrap_or_else(|_| "quick".to_owned()));
    build.env("PATH", format!("{}:{}", std::env::var("PATH").unwrap(), rig_root().join("usr/bin").display()));
    build.env("LD_LIBRARY_PATH", rig_libraries()).env("RPM_CONFIGDIR", rig_root().join("usr/lib/rpm"));
    build
}
