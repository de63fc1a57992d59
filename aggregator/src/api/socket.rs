//! Where the API socket is, for the daemon that makes it and the commands that look for it.

use std::fs::{self, DirBuilder};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use ibscope_common::socket_file::is_alive;
use ibscope_common::{daemon, user_id};

const SYSTEM_FOLDER: &str = "/run/ibscope";
const SYSTEM: &str = "/run/ibscope/ibscope.sock";

fn user_folder() -> PathBuf {
    match std::env::var_os("XDG_RUNTIME_DIR").filter(|folder| !folder.is_empty()) {
        Some(runtime) => Path::new(&runtime).join("ibscope"),
        None => std::env::temp_dir().join(format!("ibscope-{}", user_id())),
    }
}

/// Anyone can make a folder in `/tmp`, and could then pose as the daemon.
fn is_ours(folder: &Path) -> bool {
    fs::symlink_metadata(folder).is_ok_and(|found| found.is_dir() && found.uid() == user_id())
}

fn in_user_folder(name: &str) -> anyhow::Result<PathBuf> {
    let folder = user_folder();
    DirBuilder::new()
        .recursive(true)
        .mode(0o700)
        .create(&folder)
        .with_context(|| format!("cannot make {}", folder.display()))?;
    ensure!(is_ours(&folder), "{} belongs to another user; choose a socket with --socket", folder.display());
    Ok(folder.join(name))
}

pub fn for_daemon() -> anyhow::Result<PathBuf> {
    if daemon::may_use(Path::new(SYSTEM_FOLDER)) { Ok(SYSTEM.into()) } else { in_user_folder("ibscope.sock") }
}

pub fn for_demo() -> anyhow::Result<PathBuf> {
    in_user_folder("demo.sock")
}

/// The first standard socket that is alive. A real aggregator comes before a demo.
pub fn find() -> PathBuf {
    let folder = Some(user_folder()).filter(|folder| is_ours(folder));
    let own = folder.iter().flat_map(|folder| [folder.join("ibscope.sock"), folder.join("demo.sock")]);
    [SYSTEM.into()].into_iter().chain(own).find(|path| is_alive(path)).unwrap_or_else(|| SYSTEM.into())
}
