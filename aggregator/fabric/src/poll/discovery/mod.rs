//! Finding out what is cabled to what: by directed route, which needs no LIDs and no subnet
//! manager, or else from the subnet administrator.

mod describe;
mod explorer;
mod records;
mod tables;

use explorer::{Explorer, Visit};
use ibscope_common::mad::smp::NodeInfo;
use ibscope_common::mad::{Client, DirectedPath, MadError};
use ibscope_common::topology::NodeKind;
use ibscope_common::{Guid, PortId};
use ibscope_core::model::{DiscoveryError, DiscoveryResult, Hints, RescanTarget, Source};
pub use records::Records;

use super::{Access, Progress, access};

pub async fn discover(
    client: &Client,
    access: &Access,
    hints: &Hints,
    progress: &Progress,
) -> Result<DiscoveryResult, DiscoveryError> {
    client.forget_redirects();
    access::check_membership(client)?;
    let found = match access.prepare(client).await.map_err(DiscoveryError::Keys)? {
        Source::Smp => walk(client, hints, progress).await?,
        source => DiscoveryResult { source, ..tables::discover(client, access).await? },
    };
    access.service_levels.learn(client, &access.sa).await;
    Ok(found)
}

async fn walk(client: &Client, hints: &Hints, progress: &Progress) -> Result<DiscoveryResult, MadError> {
    let explorer = Explorer::new(client, hints, progress, true);
    let path = DirectedPath::default();
    let info: NodeInfo = client.get(Guid::default(), &client.along(path.clone()), 0).await?;
    let is_switch = info.kind().ok_or(MadError::WrongAnswer)? == NodeKind::Switch;
    let origin = PortId::new(info.guid(), if is_switch { 0 } else { info.local_port });
    let ports = if is_switch { 1..=info.port_count } else { origin.port..=origin.port };
    let visit = Visit { info, path, ports: ports.map(|port| (port, true)).collect() };
    Ok(DiscoveryResult { origin: Some(origin), ..explorer.explore(visit).await })
}

/// `None` if the path no longer leads to the switch.
pub async fn examine(
    client: &Client,
    access: &Access,
    target: &RescanTarget,
    hints: &Hints,
    progress: &Progress,
) -> Option<DiscoveryResult> {
    if let Some(source) = access.source().filter(|&source| source != Source::Smp) {
        let found = tables::examine(client, access, target, hints).await?;
        return Some(DiscoveryResult { target: Some(target.switch), source, ..found });
    }
    let explorer = Explorer::new(client, hints, progress, false);
    let info = client.get::<NodeInfo>(target.switch, &client.along(target.path.clone()), 0).await.ok();
    let info = info.filter(|info| info.guid() == target.switch)?;
    let visit = Visit { info, path: target.path.clone(), ports: target.ports.clone() };
    Some(DiscoveryResult { target: Some(target.switch), ..explorer.explore(visit).await })
}
