use ibscope_common::{Guid, PortId};
use serde::{Deserialize, Serialize};

use crate::model::LinkId;

/// The order is part of the store: add at the end only.
#[derive(Serialize, Deserialize)]
pub enum Key {
    Progress,
    SubnetInfo,
    Node(Guid),
    Link(LinkId),
    Accounts(Guid),
    Agent(String),
    Problem(String),
    Evidence(PortId),
    Silences,
    /// A notifier's name, and a place in its queue.
    Notification(String, u64),
    Began,
    AdminDisable(PortId),
    Reset(PortId),
}
