use ibscope_common::user_name;
use ibscope_core::topology::sanitize;
use tokio::net::UnixStream;

/// The user at the other end of the socket, as the kernel tells it.
#[derive(Clone, Copy, Default)]
pub struct Caller(Option<u32>);

impl Caller {
    pub(super) fn of(stream: &UnixStream) -> Self {
        Self(stream.peer_cred().ok().map(|peer| peer.uid()))
    }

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
