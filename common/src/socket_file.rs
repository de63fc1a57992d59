//! The Unix socket on which a daemon listens.

use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::{FileTypeExt, PermissionsExt};
use std::path::{Path, PathBuf};

use socket2::{Domain, SockAddr, Socket, Type};
use tokio::net::UnixListener;

#[derive(Debug, thiserror::Error)]
pub enum BindError {
    #[error("{} exists and is not a socket; choose another with --socket", .0.display())]
    NotASocket(PathBuf),
    #[error("another ibscope is serving on {}; stop it, or choose another --socket", .0.display())]
    InUse(PathBuf),
    #[error("cannot listen on {}: {cause}", path.display())]
    Io { path: PathBuf, cause: io::Error },
}

/// It does not wait: the queue of a daemon that has been stopped fills up.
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
pub struct SocketFile(PathBuf);

impl Drop for SocketFile {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.0);
    }
}

/// For its owner and its group. It takes the place of a socket that a dead daemon has left.
pub fn bind(path: &Path) -> Result<(UnixListener, SocketFile), BindError> {
    let failed = |cause| BindError::Io { path: path.to_owned(), cause };
    match fs::symlink_metadata(path) {
        Ok(found) if !found.file_type().is_socket() => return Err(BindError::NotASocket(path.to_owned())),
        Ok(_) if is_alive(path) => return Err(BindError::InUse(path.to_owned())),
        Ok(_) => fs::remove_file(path).map_err(failed)?,
        Err(_) => path.parent().map_or(Ok(()), fs::create_dir_all).map_err(failed)?,
    }
    let listener = UnixListener::bind(path).map_err(failed)?;
    fs::set_permissions(path, Permissions::from_mode(0o660)).map_err(failed)?;
    Ok((listener, SocketFile(path.to_owned())))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn only_a_dead_daemons_socket_is_replaced() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("new/daemon.sock");
        let (listener, file) = bind(&path).unwrap();
        assert!(matches!(bind(&path), Err(BindError::InUse(_))));
        drop(listener);
        let replacement = bind(&path).unwrap();
        drop((file, replacement));
        fs::write(&path, "notes").unwrap();
        assert!(matches!(bind(&path), Err(BindError::NotASocket(_))));
        assert_eq!(fs::read(&path).unwrap(), b"notes");
    }
}
