use axum::extract::connect_info::Connected;
use axum::serve::IncomingStream;
use ibscope_common::user_name;
use ibscope_core::topology::sanitize;
use tokio::net::UnixListener;

/// The user at the other end of the socket, as the kernel tells it.
#[derive(Clone, Copy, Default)]
pub struct Caller(Option<u32>);

impl Connected<IncomingStream<'_, UnixListener>> for Caller {
    fn connect_info(stream: IncomingStream<'_, UnixListener>) -> Self {
        Self(stream.io().peer_cred().ok().map(|peer| peer.uid()))
    }
}

impl Caller {
    /// Only root is believed about who ran sudo.
    pub(super) fn name(self, sudo_user: Option<&String>) -> String {
        let named = |id| user_name(id).unwrap_or_else(|| format!("User {id}"));
        let name = self.0.map_or_else(|| "An unknown user".to_owned(), named);
        match sudo_user.filter(|_| self.0 == Some(0)) {
            Some(person) => format!("{} (as {name})", sanitize(person)),
            None => name,
        }
    }
}
