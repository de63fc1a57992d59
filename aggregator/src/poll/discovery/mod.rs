//! Finding out what is cabled to what: by directed route, which needs no LIDs and no subnet
//! manager, or else from the subnet administrator.

mod describe;
mod explorer;
mod records;
mod tables;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::time::Duration;

use explorer::{Explorer, Visit};
use ibscope_common::mad::smp::NodeInfo;
use ibscope_common::mad::{Client, DirectedPath, MadError};
use ibscope_common::topology::{NodeKind, Topology};
use ibscope_common::{Guid, PortId};
pub use records::Records;
use serde::{Deserialize, Serialize};

use super::{Access, Progress, Source, access};

/// What is already known, and saves MADs.
#[derive(Debug, Default)]
pub struct Hints {
    /// Who was last at the other end of each port.
    pub peers: HashMap<PortId, PortId>,
    /// The switches that are in touch, which a look at one switch does not go on through.
    pub switches: HashSet<Guid>,
}

/// Some ports of one switch to look at again.
#[derive(Clone, Debug)]
pub struct RescanTarget {
    pub switch: Guid,
    pub port_guid: Guid,
    pub path: DirectedPath,
    /// Each port, and whether to ask what is behind it if it has a link.
    pub ports: BTreeMap<u8, bool>,
}

/// Evidence only: what a survey does not mention, it did not see.
#[derive(Debug, Default)]
pub struct DiscoveryResult {
    pub started: Duration,
    /// Our own port, in a whole discovery.
    pub origin: Option<PortId>,
    /// The switch that was looked at, if it is no whole discovery.
    pub target: Option<Guid>,
    /// With the ports that were read. Their `peer` is not set: `links` has that.
    pub topology: Topology,
    pub links: Vec<[PortId; 2]>,
    /// Ports that have a link, but whose peer does not answer.
    pub silent_peers: Vec<PortId>,
    /// Nodes that answered, but not about all their ports.
    pub incomplete: Vec<Guid>,
    pub duplicates: Vec<Duplicate>,
    pub source: Source,
    /// Though it comes from the SA, the ports that it looked at were read by SMP.
    pub is_live: bool,
    /// Active ports whose peer the SA does not show.
    pub hidden: usize,
    /// A switch has turned up, and what is behind it was not looked at.
    pub found_a_switch: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum DiscoveryError {
    #[error("the local port does not answer SMPs; if the subnet has an M_Key, set m_key_file")]
    SmpsIgnored,
    #[error(transparent)]
    Port(MadError),
    #[error("{0}")]
    Keys(String),
    #[error("the subnet administrator does not answer; it also ignores a wrong SA key, and some require one")]
    SaSilent,
    #[error("the subnet administrator's table of {0} was cut short; discovery by SMP does not need it")]
    CutShort(&'static str),
    #[error("the subnet administrator did not give its table of {0}: {1}")]
    SaFailed(&'static str, MadError),
}

impl From<MadError> for DiscoveryError {
    fn from(error: MadError) -> Self {
        if error == MadError::Timeout { Self::SmpsIgnored } else { Self::Port(error) }
    }
}

/// A second node with a GUID that was already found.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Duplicate {
    pub guid: Guid,
    /// The port that the second one is cabled to.
    pub behind: PortId,
    /// The same of the first, unless the walk began there.
    pub first_behind: Option<PortId>,
}

pub async fn discover(
    client: &Client,
    access: &Access,
    hints: &Hints,
    progress: &Progress,
) -> Result<DiscoveryResult, DiscoveryError> {
    client.forget_redirects();
    access::check_membership(client)?;
    match access.prepare(client).await.map_err(DiscoveryError::Keys)? {
        Source::Smp => Ok(walk(client, hints, progress).await?),
        source => Ok(DiscoveryResult { source, ..tables::discover(client, access).await? }),
    }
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
