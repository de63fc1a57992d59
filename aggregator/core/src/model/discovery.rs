//! What a discovery or a rescan is asked, and what it finds.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fmt;
use std::time::Duration;

use ibscope_common::mad::{DirectedPath, MadError};
use ibscope_common::topology::Topology;
use ibscope_common::{Guid, PortId};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// Where the topology comes from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Source {
    #[default]
    Smp,
    /// No SMP is sent.
    Sa,
    /// The SA says who is where, since a port's key goes by its GUID. SMPs read the ports.
    SaAndSmp,
}

impl Source {
    /// How long it may go on showing a port as it was. The SA shows a change only once the subnet manager has swept.
    pub fn lag(self) -> Duration {
        if self == Self::Smp { Duration::ZERO } else { Duration::from_secs(60) }
    }
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Smp => "from SMPs",
            Self::Sa => "from the SA, with no SMPs",
            Self::SaAndSmp => "from the SA, and from SMPs with each port's own key",
        })
    }
}

/// What is already known, and saves MADs.
#[derive(Debug, Default)]
pub struct Hints {
    /// Who was last at the other end of each port.
    pub peers: HashMap<PortId, PortId>,
    /// The switches that are in touch, which a rescan of one switch does not go on through.
    pub switches: HashSet<Guid>,
}

/// Some ports of one switch to rescan.
#[derive(Clone, Debug)]
pub struct RescanTarget {
    pub switch: Guid,
    pub port_guid: Guid,
    pub path: DirectedPath,
    /// Each port, and whether to ask what is behind it if it has a link.
    pub ports: BTreeMap<u8, bool>,
}

/// Evidence only: what it does not mention was not seen.
#[derive(Debug, Default)]
pub struct DiscoveryResult {
    pub started: Duration,
    /// Our own port, in a whole discovery.
    pub origin: Option<PortId>,
    /// The switch that was rescanned, if it is no whole discovery.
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
    /// Though it comes from the SA, the ports that it rescanned were read by SMP.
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
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Duplicate {
    pub guid: Guid,
    /// The port that the second one is cabled to.
    pub behind: PortId,
    /// The same of the first, unless the walk began there.
    pub first_behind: Option<PortId>,
}
