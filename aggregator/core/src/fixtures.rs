//! A small subnet, for the tests of the monitor's parts: two spines, two leaves, and two hosts on each.

use std::time::Duration;

use ibscope_common::topology::{NodeKind, PortState};
use ibscope_common::{Lid, PortId};
use ibscope_sim::FatTree;
use jiff::Timestamp;

use crate::model::{DiscoveryResult, MonotonicTime, Now};
use crate::monitor::Policy;
use crate::topology::Subnet;

pub fn host(number: u16) -> PortId {
    FatTree::host(number)
}

/// Hosts are on ports 1 and 2, and spines on 3 and 4.
pub fn leaf(number: u8, port: u8) -> PortId {
    PortId::new(FatTree::leaf(number), port)
}

pub fn at(second: u64) -> Now {
    let uptime = Duration::from_secs(second);
    Now { uptime, monotonic: MonotonicTime(0) + uptime, wall: Timestamp::UNIX_EPOCH + uptime }
}

pub fn policy() -> Policy {
    Policy {
        interval: Duration::from_secs(10),
        discover_every: Duration::from_secs(600),
        swept_kinds: vec![NodeKind::Switch, NodeKind::Adapter],
        clears: true,
        ..Policy::default()
    }
}

/// From host 1, with every link active.
pub fn discovery() -> DiscoveryResult {
    let mut topology = FatTree { spines: 2, leaves: 2, hosts_per_leaf: 2 }.topology();
    let links = topology.links().collect();
    for (port, lid) in topology.nodes.values_mut().flat_map(|node| node.ports.values_mut()).zip(1..) {
        port.peer = None;
        port.state = PortState::Active;
        port.lid = Lid(lid);
    }
    DiscoveryResult { origin: Some(host(1)), topology, links, ..DiscoveryResult::default() }
}

/// A rescan that finds one port of a switch in `state`.
pub fn port_down(port: PortId, state: PortState, now: Now) -> DiscoveryResult {
    let mut topology = discovery().topology;
    topology.nodes.retain(|&guid, _| guid == port.guid);
    for switch in topology.nodes.values_mut() {
        switch.ports.retain(|&number, _| number == port.port);
        switch.ports.entry(port.port).and_modify(|port| port.state = state);
    }
    DiscoveryResult { started: now.uptime, target: Some(port.guid), topology, ..DiscoveryResult::default() }
}

pub fn subnet() -> Subnet {
    let mut subnet = Subnet::default();
    subnet.merge(discovery(), at(0));
    subnet
}
