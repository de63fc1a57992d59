//! What the diagnosis reads. It borrows all of it, and changes none.

use std::collections::BTreeMap;
use std::collections::HashSet;
use std::time::Duration;

use foldhash::HashMap;
use ibscope_common::Guid;
use ibscope_common::PortId;
use ibscope_common::mad::perf::FecBlocks;

use super::rules::Rules;
use super::throughput::Throughput;

use crate::counters::Ledger;
use crate::model::IsolationRecord;
use crate::model::PartnerFault;
use crate::model::{AdminDisable, LinkId, MonotonicTime, PortHashMap, SweepSummary, UnreadNode};
use crate::physical::PhysicalLayer;
use crate::routing::RoutingFinding;
use crate::topology::cabling::Differences;
use crate::topology::{Agents, HostPcie, Names, Subnet};
use jiff::Timestamp;

/// Optical links take most of a minute to train.
pub const RETRAINING: Duration = Duration::from_secs(90);

/// The fabric as it was last seen.
pub struct FabricView<'a> {
    pub rules: &'a Rules,
    /// A scan has totals and no rates.
    pub one_pass: bool,
    pub mad_retries: u32,
    pub interval: Duration,
    /// As the host calls it.
    pub local_port: &'a str,
    /// Why the fabric cannot be seen through it, while it cannot.
    pub blindness: Option<String>,
    /// Since the aggregator started.
    pub has_seen_fabric: bool,
    pub unlinked_ports: &'a BTreeMap<PortId, UnlinkedPort>,
    pub subnet: &'a Subnet,
    pub names: &'a Names,
    pub agents: &'a Agents,
    pub pcie: &'a HostPcie,
    pub physical: &'a PhysicalLayer,
    pub ledger: &'a Ledger,
    pub throughput: &'a Throughput,
    /// As last read, with when that was.
    pub fec_blocks: &'a PortHashMap<(FecBlocks, MonotonicTime)>,
    /// By the port that has the LID.
    pub read_errors: &'a BTreeMap<PortId, UnreadNode>,
    pub last_sweep: Option<&'a SweepSummary>,
    /// The subnet managers that answer as master, or `None` while that is not known.
    pub masters: Option<Vec<PortId>>,
    /// `None` without a cabling plan.
    pub plan_differences: Option<&'a Differences>,
    pub port_changes: PortChanges<'a>,
    /// `None` until the tables have been read.
    pub routing: Option<&'a [LastingFinding]>,
    pub power_saving: &'a PowerSaving,
    pub isolation: &'a BTreeMap<LinkId, IsolationRecord>,
    pub partner_fault: Option<PartnerFault>,
    /// The time from one sweep to the next.
    pub sweep_period: Duration,
    /// How long a reading stays the latest word on its port.
    pub freshness: Duration,
    /// How long after a change a rescan can be trusted to show it.
    pub rescan_lag: Duration,
}

impl FabricView<'_> {
    pub fn switch_first(&self, link: LinkId) -> [PortId; 2] {
        self.names.switch_first(self.subnet, link)
    }
}

/// A switch's port that has counted errors, and has had no link since we first looked.
#[derive(Clone, Copy, Debug, Default)]
pub struct UnlinkedPort {
    /// An operator has said that no link is expected there.
    pub is_dismissed: bool,
}

/// What was done to ports through ibscope, and is therefore no fault.
#[derive(Clone, Copy)]
pub struct PortChanges<'a> {
    pub disabled: &'a BTreeMap<PortId, AdminDisable>,
    /// When each port was last seen to have been changed.
    pub changed: &'a HashMap<PortId, MonotonicTime>,
    /// Its Set is on the way, and the trap may come before the answer.
    pub being_changed: Option<PortId>,
}

impl PortChanges<'_> {
    /// Whether it is our doing if the link is down, or has just been.
    pub fn account_for(self, link: LinkId, now: MonotonicTime) -> bool {
        link.iter().any(|&end| self.disabled.contains_key(&end) || self.changed_within(end, RETRAINING, now))
    }

    /// Whether it is our doing that the link was seen to go down then. A later down is the link's own.
    pub fn account_for_a_down(self, link: LinkId, seen: MonotonicTime, delay: Duration) -> bool {
        link.iter().any(|&end| self.disabled.contains_key(&end) || self.changed_within(end, delay, seen))
    }

    /// Whether the link is meant to be up, and has been given time to train.
    pub fn awaits_training(self, link: LinkId, now: MonotonicTime) -> bool {
        self.account_for(link, now) && !link.iter().any(|end| self.disabled.contains_key(end))
    }

    pub fn changed_within(self, port: PortId, time: Duration, now: MonotonicTime) -> bool {
        self.being_changed == Some(port) || self.changed.get(&port).is_some_and(|&at| now.since(at) < time)
    }
}

#[derive(Clone, Debug)]
pub struct LastingFinding {
    pub finding: RoutingFinding,
    pub since: MonotonicTime,
    /// A second reading has shown it, after the subnet manager has had its time.
    pub is_confirmed: bool,
}

/// What Slurm has last said of the nodes that it turns off.
#[derive(Clone, Debug, Default)]
pub struct PowerSaving {
    pub adapters: HashSet<Guid>,
    pub listed: Option<Timestamp>,
    /// From one list to the next. `None` if Slurm is not followed.
    pub interval: Option<Duration>,
}

impl PowerSaving {
    /// A list says nothing of a host that went down much later: it may have been in use meanwhile.
    pub fn accounts_for(&self, adapter: Guid, down_since: Timestamp) -> bool {
        const LONGEST_SHUTDOWN_SECONDS: i64 = 600;
        let is_in_time =
            self.listed.is_some_and(|listed| down_since.duration_since(listed).as_secs() < LONGEST_SHUTDOWN_SECONDS);
        self.interval.is_some() && is_in_time && self.adapters.contains(&adapter)
    }

    /// Whether Slurm has been answering, and has not been asked since that time.
    pub fn is_about_to_tell(&self, down_since: Timestamp) -> bool {
        let age = self.listed.and_then(|listed| Duration::try_from(down_since.duration_since(listed)).ok());
        age.zip(self.interval).is_some_and(|(age, interval)| age < 2 * interval)
    }
}
