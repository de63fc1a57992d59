use std::cmp::Ordering;

use ibscope_common::{Guid, PortId};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// One end of a link, as people and programs are told of it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct End {
    pub guid: Guid,
    pub port: u8,
    pub name: String,
}

impl End {
    pub fn id(&self) -> PortId {
        PortId::new(self.guid, self.port)
    }

    /// By name as people count, then by port.
    pub fn order(&self, other: &Self) -> Ordering {
        natural_order(&self.name, &other.name).then(self.id().cmp(&other.id()))
    }
}

/// As a selector takes it. Port 0 stands for a whole switch.
impl std::fmt::Display for End {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        if self.port == 0 { f.write_str(&self.name) } else { write!(f, "{}/{}", self.name, self.port) }
    }
}

/// Orders `leaf2` before `leaf10`.
pub fn natural_order(one: &str, other: &str) -> Ordering {
    fn parts(name: &str) -> impl Iterator<Item = (usize, &[u8])> {
        let runs = name.as_bytes().chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit());
        runs.map(|run| (if run[0].is_ascii_digit() { run.len() } else { usize::MAX }, run))
    }
    parts(one).cmp(parts(other))
}

/// The two ports of a link, the lesser first.
pub type LinkId = [PortId; 2];

pub fn link_id(one: PortId, other: PortId) -> LinkId {
    [one.min(other), one.max(other)]
}
