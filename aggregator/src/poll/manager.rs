//! Which subnet manager is in charge, so that a change of LIDs can be expected, and who else claims to be.

use futures_util::future::join_all;
use ibscope_common::mad::sa::SmInfoRecord;
use ibscope_common::mad::smp::{PortInfo, SmInfo};
use ibscope_common::mad::{Client, DirectedPath, MadError, Standing, TransportError};
use ibscope_common::subscription::{SubscribeError, Terms};
use ibscope_common::{Guid, Lid, PortId};

use super::{Access, Source};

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
pub async fn find(client: &Client, access: &Access) -> Result<Option<Manager>, MadError> {
    let own = own_standing(client, access).await?;
    let info = if !own.manager.is_unicast() {
        None
    } else if access.uses_smps_alone() {
        client.get::<SmInfo>(Guid::default(), &client.at_lid(own.manager), 0).await.ok()
    } else {
        let to = client.at_administrator(own.manager, own.service_level);
        let records = client.table(Guid::default(), &to, &SmInfoRecord::at(own.manager)).await;
        records.ok().and_then(|records| Some(records.into_iter().next()?.info))
    };
    Ok(info.map(|info| Manager {
        lid: own.manager,
        port_guid: Guid(info.port_guid.get()),
        is_master: info.is_master(),
        activity: info.activity.get(),
        own_lid: own.lid,
    }))
}

/// The port's own word is taken where it can be had: a driver's may be out of date.
pub async fn own_standing(client: &Client, access: &Access) -> Result<Standing, MadError> {
    if access.source() != Some(Source::Smp) {
        return Ok(client.standing().ok_or(TransportError::Refused("the local port is not active".to_owned()))?);
    }
    let own: PortInfo = client.get(Guid::default(), &client.along(DirectedPath::default()), 0).await?;
    let (manager, service_level) = (Lid(own.sm_lid.get()), own.sm_service_level());
    Ok(Standing { port_guid: Guid::default(), lid: own.lid(), manager, service_level })
}

pub async fn subscription_terms(client: &Client, access: &Access) -> Result<Terms, SubscribeError> {
    let own = own_standing(client, access).await?;
    Ok(Terms { manager: own.manager, service_level: own.service_level, issuer: None })
}

/// A port on which a subnet manager runs.
#[derive(Debug)]
pub struct Candidate {
    pub port: PortId,
    pub port_guid: Guid,
    pub path: DirectedPath,
}

/// Those that answer as master. They are asked by directed route: rival masters fight over LIDs.
pub async fn masters_among(client: &Client, access: &Access, candidates: Vec<Candidate>) -> Vec<PortId> {
    let asked = candidates.into_iter().map(async |Candidate { port, port_guid, path }| {
        let answer = client.get::<SmInfo>(port.guid, &access.keyed(client.along(path), port_guid)?, 0).await;
        answer.inspect_err(|_| access.doubt_key(port_guid)).ok().filter(SmInfo::is_master).map(|_| port)
    });
    join_all(asked).await.into_iter().flatten().collect()
}
