//! What the monitor asks of the fabric.

use std::sync::Arc;

use ibscope_common::counter::CounterSet;
use ibscope_common::mad::DirectedPath;
use ibscope_common::mad::port_change::PortChange;
use ibscope_common::physical::PhysicalQuery;
use ibscope_common::{Guid, Lid, PortId};

use super::discovery::{Hints, RescanTarget};

#[derive(Debug)]
pub enum Job {
    Discover(Arc<Hints>),
    Rescan(RescanTarget, Arc<Hints>),
    /// With `confirm`, each LID is checked before it is trusted.
    Sweep {
        targets: Vec<Target>,
        confirm: bool,
    },
    /// Reads and clears between sweeps. Each LID is checked first.
    CounterOps(Vec<Target>),
    ReadFec(Vec<FecTarget>),
    /// Ports of switches that have had no link since we first looked.
    ReadUnlinked(Vec<Target>),
    /// Finds out why these ports' nodes do not answer about their counters.
    Probe(Vec<(NodeAddress, u8)>),
    /// Ports on which a subnet manager runs.
    AskManagers(Vec<NodeAddress>),
    AskSa,
    ChangePort(PortOrder),
    ReadRegisters(RegisterTarget),
    /// Whether to be subscribed to traps, if the settings allow it. It has no report.
    Listen(bool),
}

/// Ports that answer at one LID.
#[derive(Clone, Debug)]
pub struct Target {
    /// The port that has the LID: port 0 of a switch.
    pub lid_port: PortId,
    pub lid: Lid,
    /// To read.
    pub ports: Vec<u8>,
    /// The GUID of a planarized port, any of whose planes may answer.
    pub shared_guid: Option<Guid>,
    pub clears: Vec<(u8, CounterSet)>,
    /// What an operator wants cleared, however little it holds.
    pub resets: Vec<(u8, CounterSet)>,
}

impl Target {
    pub fn new(lid_port: PortId, lid: Lid, ports: Vec<u8>) -> Self {
        Self { lid_port, lid, ports, shared_guid: None, clears: Vec::new(), resets: Vec::new() }
    }
}

#[derive(Debug)]
pub struct FecTarget {
    pub target: Target,
    pub wants_tick: bool,
}

/// One device of Mellanox's.
#[derive(Debug)]
pub struct RegisterTarget {
    pub target: Target,
    pub query: PhysicalQuery,
}

/// All the ways to address a switch, or an adapter's port.
#[derive(Clone, Debug)]
pub struct NodeAddress {
    pub lid_port: PortId,
    pub port_guid: Guid,
    pub lid: Lid,
    pub path: DirectedPath,
}

#[derive(Clone, Debug)]
pub struct PortOrder {
    pub switch: NodeAddress,
    pub port: PortId,
    pub change: PortChange,
    /// It stops short of the Set.
    pub dry_run: bool,
    /// The node and port at the other end, if the way to the switch leads over this link. The change
    /// may then cut off its own answer.
    pub upstream: Option<(NodeAddress, u8)>,
}
