//! What the settings ask of the monitor.

use std::sync::Arc;
use std::time::Duration;

use ibscope_common::PortId;
use ibscope_common::topology::NodeKind;

use crate::alerts::NotifierPolicy;
use crate::diagnose::Rules;
use crate::isolation::IsolationSettings;
use crate::topology::cabling::Cabling;
use crate::topology::{Expectation, NameMap, Subnet};

/// Intervals without a usable reading from a port's agent after which the sweep reads the port.
pub const HANDOVER_INTERVALS: u32 = 3;

#[derive(Clone, Debug, Default)]
pub struct Policy {
    /// The aggregator's own port, as the host calls it.
    pub local_port: String,
    pub interval: Duration,
    pub discover_every: Duration,
    pub swept_kinds: Vec<NodeKind>,
    pub clears: bool,
    /// How often the vendor registers are read. `None` if they never are.
    pub physical_interval: Option<Duration>,
    /// Agents are not given them, so the aggregator then reads their adapters.
    pub has_vendor_keys: bool,
    /// How long a node is kept once all its links are retired. `None` for ever.
    pub keep_retired: Option<Duration>,
    /// How often Slurm is asked for its jobs. `None` if it never is.
    pub slurm_interval: Option<Duration>,
    /// The longest time between two readings of the tables. `None` if they are read only when someone asks.
    pub routing_interval: Option<Duration>,
    pub adaptive_routing: bool,
    pub mad_retries: u32,
    /// For a scan, which has totals and no rates.
    pub one_pass: bool,
    pub name_map: NameMap,
    pub plan: Option<Arc<Cabling>>,
    pub expectations: Vec<Expectation>,
    pub rules: Rules,
    pub isolation: IsolationSettings,
    /// On a standby: the primary's address, as it may be shown.
    pub primary: Option<String>,
    pub notifiers: Vec<Arc<NotifierPolicy>>,
}

impl Policy {
    pub fn is_swept(&self, subnet: &Subnet, lid_port: PortId) -> bool {
        subnet.kind(lid_port.guid).is_some_and(|kind| self.swept_kinds.contains(&kind))
    }
}
