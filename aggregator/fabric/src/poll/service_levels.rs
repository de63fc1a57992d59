//! The service level of the path to each port, which counter queries must keep to.

use std::cell::Cell;
use std::collections::HashMap;
use std::time::Duration;

use ibscope_common::Lid;
use ibscope_common::mad::Client;
use ibscope_common::mad::forwarding::PathRecord;

use super::sa_client::SaClient;

/// Discoveries follow each other closely while LIDs move, and the SA is busiest then.
const SHORTEST_PAUSE: Duration = Duration::from_secs(60);

#[derive(Default)]
pub struct ServiceLevels {
    not_before: Cell<Duration>,
}

impl ServiceLevels {
    /// Where the SA gives no path, the subnet manager's own level is the best guess.
    pub async fn learn(&self, client: &Client, sa: &SaClient) {
        let Some(own) = client.standing().filter(|_| client.now() >= self.not_before.get()) else { return };
        self.not_before.set(client.now() + SHORTEST_PAUSE);
        let paths = async {
            // A silent SA costs a discovery far less time this way than with a whole table.
            sa.table(client, &PathRecord::between(own.lid, own.manager)).await?;
            sa.table(client, &PathRecord::from(own.lid, client.pkey())).await
        };
        let level = |path: &PathRecord| (Lid(path.destination.get()), path.service_level());
        let by_lid: HashMap<Lid, u8> = paths.await.unwrap_or_default().iter().map(level).collect();
        client.use_service_levels(by_lid, own.service_level);
    }
}
