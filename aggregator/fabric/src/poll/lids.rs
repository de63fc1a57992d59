//! Whose a LID is. A PMA's answer carries no GUID, so only the node or the SA can say.

use std::collections::HashMap;

use ibscope_common::mad::sa::{NodeRecord, Query};
use ibscope_common::mad::smp::NodeInfo;
use ibscope_common::mad::{Client, MadError};
use ibscope_common::{Guid, Lid};
use ibscope_core::model::{ReadError, Target};

use super::Access;

/// For more than this, the whole table costs the SA less.
const ASKED_ONE_BY_ONE: usize = 32;

pub enum Lids {
    AskEachNode,
    /// Empty if the SA did not answer.
    Listed(HashMap<Lid, NodeInfo>),
}

impl Lids {
    pub async fn of(client: &Client, access: &Access, lids: impl ExactSizeIterator<Item = Lid>) -> Self {
        if access.uses_smps_alone() {
            return Self::AskEachNode;
        }
        let queries =
            if lids.len() > ASKED_ONE_BY_ONE { vec![Query::all()] } else { lids.map(NodeRecord::at).collect() };
        let mut listed = HashMap::new();
        for query in queries {
            let records = access.sa.table(client, &query).await.unwrap_or_default();
            listed.extend(records.into_iter().map(|record| (Lid(record.lid.get()), record.info)));
        }
        Self::Listed(listed)
    }

    /// Returns the GUID of the target's port, if the LID is still its own.
    pub async fn confirm(&self, client: &Client, target: &Target) -> Result<Guid, ReadError> {
        let info = match self {
            Self::AskEachNode => {
                let answer: Result<NodeInfo, MadError> =
                    client.get(target.lid_port.guid, &client.at_lid(target.lid), 0).await;
                answer.map_err(ReadError::Failed)?
            }
            Self::Listed(listed) => listed.get(&target.lid).ok_or(ReadError::Unconfirmed)?.clone(),
        };
        let is_lid_port = info.guid() == target.lid_port.guid
            && (target.lid_port.port == 0
                || target.lid_port.port == info.local_port
                || target.shared_guid == Some(Guid(info.port_guid.get())));
        if is_lid_port { Ok(Guid(info.port_guid.get())) } else { Err(ReadError::Moved) }
    }
}
