//! Asking the subnet administrator, which the whole cluster depends on, gently.

use std::cell::Cell;
use std::time::Duration;

use ibscope_common::Guid;
use ibscope_common::mad::sa::Query;
use ibscope_common::mad::{Attribute, Client, MadError};
use tokio::sync::Mutex;

/// An SA that is overloaded drops queries, and more of them would not help it.
const LEAVE_ALONE_FOR: Duration = Duration::from_secs(2);
/// Its own, so that the sweep's question about the manager does not wait behind a table.
const DEVICE: Guid = Guid(u64::MAX);

#[derive(Default)]
pub struct SaClient {
    /// One query at a time.
    turn: Mutex<()>,
    silent_until: Cell<Duration>,
}

impl SaClient {
    pub async fn table<R: Attribute>(&self, client: &Client, query: &Query<R>) -> Result<Vec<R>, MadError> {
        let _turn = self.turn.lock().await;
        let own = client.standing().filter(|own| own.manager.is_unicast() && client.now() >= self.silent_until.get());
        let own = own.ok_or(MadError::Timeout)?;
        let answer = client.table(DEVICE, &client.at_administrator(own.manager, own.service_level), query).await;
        if matches!(answer, Err(MadError::Timeout)) {
            self.silent_until.set(client.now() + LEAVE_ALONE_FOR);
        }
        answer
    }
}
