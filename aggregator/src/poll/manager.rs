//! Which subnet manager is in charge, so that a change of LIDs can be expected.

use ibscope_common::mad::smp::{PortInfo, SmInfo};
use ibscope_common::mad::{Client, DirectedPath, MadError};
use ibscope_common::{Guid, Lid};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Manager {
    pub lid: Lid,
    pub port_guid: Guid,
    activity: u32,
    /// The LID that it gave our port.
    own_lid: Lid,
}

impl Manager {
    /// Whether this is still the `earlier` one, without a restart.
    pub fn continues(self, earlier: Option<Self>) -> bool {
        earlier.is_some_and(|earlier| {
            self.activity >= earlier.activity && self == Self { activity: self.activity, ..earlier }
        })
    }
}

/// Asks the manager that our port names. An error is one of the local port.
pub async fn find(client: &Client) -> Result<Option<Manager>, MadError> {
    let own: PortInfo = client.get(Guid::default(), &client.along(DirectedPath::default()), 0).await?;
    let lid = Lid(own.sm_lid.get());
    if !lid.is_unicast() {
        return Ok(None);
    }
    let info = client.get::<SmInfo>(Guid::default(), &client.at_lid(lid), 0).await.ok();
    Ok(info.map(|info| Manager {
        lid,
        port_guid: Guid(info.port_guid.get()),
        activity: info.activity.get(),
        own_lid: own.lid(),
    }))
}
