//! Which subnet manager is in charge, so that a change of LIDs can be expected, and who else claims to be.

use futures_util::future::join_all;
use ibscope_common::mad::sa::{SaInfo, SmInfoRecord};
use ibscope_common::mad::smp::{PortInfo, SmInfo};
use ibscope_common::mad::{Client, DirectedPath, LocalPortInfo, MadError, TransportError};
use ibscope_common::subscription::{SubscribeError, Terms};
use ibscope_common::{Guid, Lid};
use ibscope_core::model::{NodeAddress, OtherManager, Source, SubnetManager};

use super::Access;

/// So many MADs in a row with no answer make a sweep doubt its own port.
const UNANSWERED_BEFORE_DOUBT: u64 = 24;

#[derive(Default)]
pub struct ManagerMemory {
    has_looked: bool,
    /// The last that answered, however long ago: one that is busy is silent, and then goes on.
    last: Option<SubnetManager>,
    is_silent: bool,
}

/// As in `SweepSummary`.
pub struct ManagerNews {
    pub manager_changed: bool,
    pub manager_returned: bool,
}

impl ManagerMemory {
    pub fn note(&mut self, current: Option<SubnetManager>) -> ManagerNews {
        let news = ManagerNews {
            manager_changed: self.has_looked && current.is_some_and(|current| !current.continues(self.last)),
            manager_returned: self.is_silent && current.is_some(),
        };
        *self = Self { has_looked: true, last: current.or(self.last), is_silent: current.is_none() };
        news
    }
}

/// Ends when nothing answers any more, not even the local port. A large sweep would take minutes to time out.
pub async fn until_local_port_fails(client: &Client, access: &Access, sent_before: u64) -> MadError {
    let is_unanswered = || client.sent_unanswered() >= UNANSWERED_BEFORE_DOUBT;
    loop {
        let unanswered = client.sent_unanswered();
        client.sleep_until(client.now() + 2 * client.limits().timeout).await;
        if let Err(error) = check_answers(client, access, sent_before) {
            return error;
        }
        if unanswered > 0
            && is_unanswered()
            && let Err(error) = local_port_info(client, access).await
            && is_unanswered()
        {
            return error;
        }
    }
}

/// Where no SMP may ask the local port, its failure shows only in that nothing has answered since `sent_before`.
pub fn check_answers(client: &Client, access: &Access, sent_before: u64) -> Result<(), MadError> {
    if !access.uses_smps_alone() && client.sent_unanswered() >= UNANSWERED_BEFORE_DOUBT.max(client.sent() - sent_before)
    {
        return Err(
            TransportError::Refused("neither the subnet administrator nor any device answers".to_owned()).into()
        );
    }
    Ok(())
}

/// Asks the manager that our port names. An error is one of the local port.
pub async fn find(client: &Client, access: &Access) -> Result<Option<SubnetManager>, MadError> {
    let own = local_port_info(client, access).await?;
    let info = if !own.manager.is_unicast() {
        None
    } else if access.uses_smps_alone() {
        client.get::<SmInfo>(Guid::default(), &client.at_lid(own.manager), 0).await.ok()
    } else {
        let to = client.at_administrator(own.manager, own.service_level);
        let records = client.table(Guid::default(), &to, &SmInfoRecord::at(own.manager)).await;
        match records {
            Err(error @ MadError::Transport(_)) => return Err(error),
            records => records.ok().and_then(|records| Some(records.into_iter().next()?.info)),
        }
    };
    Ok(info.map(|info| SubnetManager {
        lid: own.manager,
        port_guid: Guid(info.port_guid.get()),
        is_master: info.is_master(),
        priority: info.priority(),
        activity: info.activity.get(),
        own_lid: own.lid,
    }))
}

/// The port's own word is taken where it can be had: a driver's may be out of date.
pub async fn local_port_info(client: &Client, access: &Access) -> Result<LocalPortInfo, MadError> {
    if access.source() != Some(Source::Smp) {
        return Ok(client.standing().ok_or(TransportError::Refused("the local port is not active".to_owned()))?);
    }
    let own: PortInfo = client.get(Guid::default(), &client.along(DirectedPath::default()), 0).await?;
    let (manager, service_level) = (Lid(own.sm_lid.get()), own.sm_service_level());
    Ok(LocalPortInfo { port_guid: Guid::default(), lid: own.lid(), manager, service_level })
}

pub async fn subscription_terms(client: &Client, access: &Access) -> Result<Terms, SubscribeError> {
    let own = local_port_info(client, access).await?;
    Ok(Terms { manager: own.manager, service_level: own.service_level, issuer: None })
}

/// Those that answer. They are asked by directed route: rival masters fight over LIDs.
pub async fn ask_others(client: &Client, access: &Access, ports: Vec<NodeAddress>) -> Vec<OtherManager> {
    let asked = ports.into_iter().map(async |NodeAddress { lid_port, port_guid, path, .. }| {
        let answer = client.get::<SmInfo>(lid_port.guid, &access.keyed(client.along(path), port_guid)?, 0).await;
        let info = answer.inspect_err(|error| access.doubt_key(port_guid, error)).ok()?;
        Some(OtherManager {
            port: lid_port,
            is_master: info.is_master(),
            state: info.state_name(),
            priority: info.priority(),
        })
    });
    join_all(asked).await.into_iter().flatten().collect()
}

pub async fn sa_capabilities(client: &Client, access: &Access) -> Option<Vec<&'static str>> {
    let own = local_port_info(client, access).await.ok()?;
    let to = client.at_administrator(own.manager, own.service_level);
    Some(client.get::<SaInfo>(Guid::default(), &to, 0).await.ok()?.capability_names())
}
