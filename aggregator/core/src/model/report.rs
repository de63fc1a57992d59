//! What the fabric answers.

use std::time::Duration;

use ibscope_common::mad::perf::FecBlocks;
use ibscope_common::mad::{Loss, MadError, Traps};
use ibscope_common::physical::PhysicalReading;
use ibscope_common::pma::Snapshot;
use ibscope_common::subscription::SubscribeError;
use ibscope_common::{Guid, Lid, PortId};

use super::admin::ChangeOutcome;
use super::clock::MonotonicTime;
use super::discovery::{DiscoveryError, DiscoveryResult, RescanTarget};

#[derive(Debug)]
pub enum Report {
    Discovered(Result<DiscoveryResult, DiscoveryError>),
    Rescanned(RescanTarget, Option<DiscoveryResult>),
    Read(NodeReadings),
    /// After the readings of a sweep.
    Swept(SweepSummary),
    CounterOpsDone,
    FecRead(FecReadings),
    FecDone,
    UnlinkedRead(Vec<NodeReadings>),
    /// By the port that has the LID.
    Probed(Vec<(PortId, Probe)>),
    Managers(Vec<OtherManager>),
    SaCapabilities(Option<Vec<&'static str>>),
    Subscribed(Result<(), SubscribeError>),
    Trapped(Traps),
    PortChanged(PortId, ChangeOutcome),
    /// By the port that has the LID.
    RegistersRead(PortId, PhysicalReading),
}

#[derive(Clone, Debug)]
pub struct SweepSummary {
    /// On the transport's clock.
    pub started: Duration,
    pub duration: Duration,
    pub mads: u64,
    pub ports_read: usize,
    /// How many it was to read.
    pub devices: usize,
    /// Since the sweep before.
    pub loss: Loss,
    pub manager: Result<Option<SubnetManager>, MadError>,
    /// Another manager has taken over, or ours has restarted: any LID may have moved.
    pub manager_changed: bool,
    /// It answers after a silence, in which it may have restarted unseen.
    pub manager_returned: bool,
    /// The partition in which counters are read, if our port is only a limited member of it.
    pub limited_in: Option<u16>,
}

#[derive(Debug)]
pub struct NodeReadings {
    pub lid_port: PortId,
    pub snapshots: Vec<(u8, Snapshot)>,
    /// The LID was seen to belong to that port just before.
    pub confirmed: bool,
    /// Why a port was not read, if one was not.
    pub error: Option<ReadError>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ReadError {
    Failed(MadError),
    /// Another port answers at the LID.
    Moved,
    /// The SA does not say whose the LID is, so it was not asked.
    Unconfirmed,
    /// It answers, but too slowly to be read whole within an interval.
    Slow,
}

#[derive(Debug)]
pub struct FecReadings {
    pub lid_port: PortId,
    pub blocks: Vec<(u8, FecBlocks)>,
    pub tick: Option<u8>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SubnetManager {
    pub lid: Lid,
    pub port_guid: Guid,
    pub is_master: bool,
    pub priority: u8,
    pub activity: u32,
    /// The LID that it gave our port.
    pub own_lid: Lid,
}

impl SubnetManager {
    /// Whether this is still the `earlier` one, without a restart.
    pub fn continues(self, earlier: Option<Self>) -> bool {
        earlier.is_some_and(|earlier| {
            self.activity >= earlier.activity
                && self == Self { activity: self.activity, priority: self.priority, ..earlier }
        })
    }
}

#[derive(Clone, Copy, Debug)]
pub struct OtherManager {
    pub port: PortId,
    pub is_master: bool,
    pub state: &'static str,
    pub priority: u8,
}

/// A node at which the sweep could not read all ports.
#[derive(Clone, Debug)]
pub struct UnreadNode {
    pub error: ReadError,
    /// How many sweeps in a row have read none of its ports, while no other port answered at its LID.
    pub silent_sweeps: u32,
    pub since: MonotonicTime,
    /// The latest, and when it ended.
    pub probe: Option<(Probe, MonotonicTime)>,
}

/// Why a node did not answer about its counters.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Probe {
    /// It does by now.
    Answers,
    /// It answers by directed route, and not at its LID: the routes are at fault.
    Unrouted,
    /// Nothing shows that anything but the node is at fault.
    NodeAtFault,
}
