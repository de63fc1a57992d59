//! Which subnet manager is in charge, so that a change of LIDs can be expected, and who else claims to be.

use futures_util::future::join_all;
use ibscope_common::mad::smp::{PortInfo, SmInfo};
use ibscope_common::mad::{Client, DirectedPath, MadError};
use ibscope_common::subscription::{SubscribeError, Terms};
use ibscope_common::{Guid, Lid, PortId};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Manager {
    pub lid: Lid,
    pub port_guid: Guid,
    pub is_master: bool,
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
    let own = own_port(client).await?;
    let lid = Lid(own.sm_lid.get());
    if !lid.is_unicast() {
        return Ok(None);
    }
    let info = client.get::<SmInfo>(Guid::default(), &client.at_lid(lid), 0).await.ok();
    Ok(info.map(|info| Manager {
        lid,
        port_guid: Guid(info.port_guid.get()),
        is_master: info.is_master(),
        activity: info.activity.get(),
        own_lid: own.lid(),
    }))
}

async fn own_port(client: &Client) -> Result<PortInfo, MadError> {
    client.get(Guid::default(), &client.along(DirectedPath::default()), 0).await
}

pub async fn subscription_terms(client: &Client) -> Result<Terms, SubscribeError> {
    let own = own_port(client).await?;
    Ok(Terms { manager: Lid(own.sm_lid.get()), service_level: own.sm_service_level(), issuer: None })
}

/// Those that answer as master. They are asked by directed route: rival masters fight over LIDs.
pub async fn masters_among(client: &Client, ports: Vec<(PortId, DirectedPath)>) -> Vec<PortId> {
    let asked = ports.into_iter().map(async |(port, path)| {
        client.get::<SmInfo>(port.guid, &client.along(path), 0).await.ok().filter(SmInfo::is_master).map(|_| port)
    });
    join_all(asked).await.into_iter().flatten().collect()
}
