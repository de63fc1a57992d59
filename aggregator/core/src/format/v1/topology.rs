//! The records of nodes, links and agents.

use std::collections::BTreeSet;

use ibscope_common::topology::{NodeKind, PortState};
use ibscope_common::wire::{BatchId, BootId, HostPort};
use ibscope_common::{Ability, Guid, Lid, PortId, Rate, topology as cabled};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::model::{Duplicate, MonotonicTime};
use crate::topology as known;
use crate::topology::{RatePeriod, SubnetInfo};

#[derive(Serialize, Deserialize)]
pub struct Outline {
    origin: Option<PortId>,
    /// Each GUID, with the ports behind which its second and its first node were found.
    duplicates: Vec<(Guid, PortId, Option<PortId>)>,
}

impl From<&SubnetInfo> for Outline {
    fn from(SubnetInfo { origin, duplicates }: &SubnetInfo) -> Self {
        let duplicates =
            duplicates.iter().map(|&Duplicate { guid, behind, first_behind }| (guid, behind, first_behind));
        Self { origin: *origin, duplicates: duplicates.collect() }
    }
}

impl From<Outline> for SubnetInfo {
    fn from(Outline { origin, duplicates }: Outline) -> Self {
        let duplicates =
            duplicates.into_iter().map(|(guid, behind, first_behind)| Duplicate { guid, behind, first_behind });
        Self { origin, duplicates: duplicates.collect() }
    }
}

#[derive(Serialize, Deserialize)]
struct Port {
    guid: Guid,
    lid: Lid,
    lmc: u8,
    state: PortState,
    rate: Option<Rate>,
    ability: Ability,
    runs_a_manager: bool,
    peer: Option<PortId>,
}

#[derive(Serialize, Deserialize)]
pub struct Node {
    kind: NodeKind,
    description: Vec<u8>,
    system_guid: Guid,
    vendor_id: u32,
    device_id: u16,
    port_count: u8,
    ports: Vec<(u8, Port)>,
}

impl From<&cabled::Node> for Node {
    fn from(node: &cabled::Node) -> Self {
        let &cabled::Node { kind, ref description, system_guid, vendor_id, device_id, port_count, ref ports } = node;
        let port = |(&number, &cabled::Port { guid, lid, lmc, state, rate, ability, runs_a_manager, peer })| {
            (number, Port { guid, lid, lmc, state, rate, ability, runs_a_manager, peer })
        };
        Self {
            kind,
            description: description.clone(),
            system_guid,
            vendor_id,
            device_id,
            port_count,
            ports: ports.iter().map(port).collect(),
        }
    }
}

impl From<Node> for cabled::Node {
    fn from(Node { kind, description, system_guid, vendor_id, device_id, port_count, ports }: Node) -> Self {
        let port = |(number, Port { guid, lid, lmc, state, rate, ability, runs_a_manager, peer })| {
            (number, cabled::Port { guid, lid, lmc, state, rate, ability, runs_a_manager, peer })
        };
        Self {
            kind,
            description,
            system_guid,
            vendor_id,
            device_id,
            port_count,
            ports: ports.into_iter().map(port).collect(),
        }
    }
}

#[derive(Serialize, Deserialize)]
pub struct Link {
    up: bool,
    #[serde(with = "jiff::fmt::serde::timestamp::millisecond::required")]
    since: Timestamp,
    changed: MonotonicTime,
    rate: Option<Rate>,
    best: Option<Rate>,
    retired: bool,
    /// Each rate that it had, after the millisecond until which it had it.
    earlier: Vec<(i64, Option<Rate>)>,
}

impl From<&known::Link> for Link {
    fn from(&known::Link { up, since, changed, rate, best, retired, ref earlier }: &known::Link) -> Self {
        let earlier = earlier.iter().map(|&RatePeriod { until, rate }| (until, rate)).collect();
        Self { up, since, changed, rate, best, retired, earlier }
    }
}

impl From<Link> for known::Link {
    fn from(Link { up, since, changed, rate, best, retired, earlier }: Link) -> Self {
        let earlier = earlier.into_iter().map(|(until, rate)| RatePeriod { until, rate }).collect();
        Self { up, since, changed, rate, best, retired, earlier }
    }
}

#[derive(Serialize, Deserialize)]
pub struct Agent {
    host_name: String,
    software: String,
    boot: Option<BootId>,
    marks: Vec<BatchId>,
    inventory: Vec<HostPort>,
    adapters: BTreeSet<Guid>,
    dropped: u64,
    heard: MonotonicTime,
    left: Option<MonotonicTime>,
    booted: Option<MonotonicTime>,
    certificate_expires: Option<i64>,
}

impl From<&known::Agent> for Agent {
    fn from(agent: &known::Agent) -> Self {
        let known::Agent {
            host_name,
            software,
            boot,
            marks,
            inventory,
            adapters,
            dropped,
            heard,
            left,
            booted,
            certificate_expires,
        } = agent.clone();
        Self {
            host_name,
            software,
            boot,
            marks,
            inventory,
            adapters,
            dropped,
            heard,
            left,
            booted,
            certificate_expires,
        }
    }
}

impl From<Agent> for known::Agent {
    fn from(agent: Agent) -> Self {
        let Agent {
            host_name,
            software,
            boot,
            marks,
            inventory,
            adapters,
            dropped,
            heard,
            left,
            booted,
            certificate_expires,
        } = agent;
        Self {
            host_name,
            software,
            boot,
            marks,
            inventory,
            adapters,
            dropped,
            heard,
            left,
            booted,
            certificate_expires,
        }
    }
}
