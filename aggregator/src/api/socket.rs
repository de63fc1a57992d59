//! Where the API socket is, for the daemon that makes it and the commands that look for it.

use std::fs::{self, DirBuilder, Permissions};
use std::io;
use std::os::unix::fs::{DirBuilderExt, FileTypeExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, bail, ensure};
use ibscope_common::{daemon, user_id};
use socket2::{Domain, SockAddr, Socket, Type};
use tokio::net::UnixListener;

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

/// It does not wait: the queue of an aggregator that has been stopped fills up.
pub fn is_alive(path: &Path) -> bool {
    let connect = || {
        let socket = Socket::new(Domain::UNIX, Type::STREAM, None)?;
        socket.set_nonblocking(true)?;
        socket.connect(&SockAddr::unix(path)?)
    };
    connect().map_or_else(
        |error| matches!(error.kind(), io::ErrorKind::PermissionDenied | io::ErrorKind::WouldBlock),
        |()| true,
    )
}

/// Removes the socket when it is dropped.
pub struct Bound(PathBuf);

impl Drop for Bound {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.0);
    }
}

pub fn bind(path: &Path) -> anyhow::Result<(UnixListener, Bound)> {
    let shown = path.display();
    match fs::symlink_metadata(path) {
        Ok(found) if !found.file_type().is_socket() => {
            bail!("{shown} exists and is not a socket; choose another with --socket")
        }
        Ok(_) if is_alive(path) => bail!("another ibscope is serving on {shown}; stop it, or choose another --socket"),
        Ok(_) => fs::remove_file(path),
        Err(_) => path.parent().map_or(Ok(()), fs::create_dir_all),
    }
    .and_then(|()| {
        let listener = UnixListener::bind(path)?;
        fs::set_permissions(path, Permissions::from_mode(0o660))?;
        Ok((listener, Bound(path.to_owned())))
    })
    .with_context(|| format!("cannot listen on {shown}"))
}
