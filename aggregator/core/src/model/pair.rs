//! The two aggregators of a subnet that has a standby.

use std::collections::BTreeSet;

use ibscope_common::PortId;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::MonotonicTime;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    #[default]
    Primary,
    /// A standby whose primary is well.
    Following,
    /// A standby that has taken over. It monitors and notifies, and changes nothing.
    Watching,
    /// The same, after an operator has allowed it to change things.
    Promoted,
}

/// What is wrong with the other aggregator.
#[derive(Clone, Debug)]
pub struct PartnerFault {
    /// Our own.
    pub role: Role,
    pub partner: String,
    pub cause: String,
    pub since: MonotonicTime,
    /// Whether we clear counters and isolate links meanwhile.
    pub may_act: bool,
}

/// It is stored as it is, so its fields are fixed.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct PairRecord {
    /// On a primary: the host of the standby that last asked.
    pub standby: Option<String>,
    /// On a standby: what the primary calls the fabric.
    pub fabric: Option<String>,
    /// On a standby: the ports that it has disabled itself, or whose hosts it has drained, of which the primary has no record.
    pub own_ports: BTreeSet<PortId>,
}
