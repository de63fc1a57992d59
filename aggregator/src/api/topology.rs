//! The whole fabric at one time.

use std::collections::{BTreeMap, HashMap, HashSet};

use axum::http::StatusCode;
use ibscope_common::text::printable;
use ibscope_common::topology::{Node, NodeKind, Port, PortState, Topology};
use ibscope_common::{Guid, Lid, PortId, Rate, Speed, Width};
use ibscope_core::model::{Caveat, End, Event, time};
use ibscope_core::monitor::Monitor;
use ibscope_core::topology::Selection;
use ibscope_core::topology::cabling::Cabling;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::parameters::{Failure, Parameters, bad_request};
use super::past;
use crate::daemon::Shared;

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Snapshot {
    pub time: Timestamp,
    /// The aggregator's own port.
    pub origin: Option<End>,
    pub nodes: Vec<SnapshotNode>,
    pub links: Vec<SnapshotLink>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct SnapshotNode {
    pub guid: Guid,
    pub name: String,
    /// What else a selector or a plan may call it.
    pub aliases: Vec<String>,
    pub kind: NodeKind,
    pub description: String,
    pub system_guid: Guid,
    pub vendor_id: u32,
    pub device_id: u16,
    pub port_count: u8,
    /// The ports that have LIDs.
    pub ports: Vec<Addressed>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Addressed {
    pub port: u8,
    pub port_guid: Guid,
    pub lid: Lid,
    pub lmc: u8,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct SnapshotLink {
    pub ends: [End; 2],
    pub width: Option<Width>,
    pub speed: Option<Speed>,
}

impl Snapshot {
    fn of(monitor: &Monitor, topology: &Topology, selection: &Selection, time: Timestamp) -> Self {
        let links: Vec<[PortId; 2]> =
            topology.links().filter(|ends| ends.iter().any(|&end| selection.contains(end))).collect();
        let linked: HashSet<Guid> = links.iter().flatten().map(|end| end.guid).collect();
        let node = |(&guid, node): (&Guid, &Node)| {
            let (name, aliases) = monitor.names().all_of(guid);
            let lid_ports = node.ports.iter().filter(|&(&number, _)| node.lid_holder(number) == number);
            SnapshotNode {
                guid,
                name,
                aliases,
                kind: node.kind,
                description: printable(&node.description),
                system_guid: node.system_guid,
                vendor_id: node.vendor_id,
                device_id: node.device_id,
                port_count: node.port_count,
                ports: lid_ports
                    .map(|(&port, own)| Addressed { port, port_guid: own.guid, lid: own.lid, lmc: own.lmc })
                    .collect(),
            }
        };
        let link = |ends: [PortId; 2]| {
            let rate = topology.port(ends[0]).and_then(|port| port.rate);
            let ends = monitor.switch_first(ends).map(|end| monitor.names().end(end));
            SnapshotLink { ends, width: rate.map(|rate| rate.width), speed: rate.map(|rate| rate.speed) }
        };
        let mut links: Vec<SnapshotLink> = links.into_iter().map(link).collect();
        links.sort_by(|one, other| one.ends[0].order(&other.ends[0]));
        let nodes = topology.nodes.iter().filter(|(guid, _)| linked.contains(guid)).map(node).collect();
        Self { time, origin: monitor.subnet().info().origin.map(|origin| monitor.names().end(origin)), nodes, links }
    }

    pub fn topology(&self) -> Topology {
        let node = |node: &SnapshotNode| {
            let port = |own: &Addressed| {
                (own.port, Port { lid: own.lid, lmc: own.lmc, ..Port::new(own.port_guid, PortState::Active) })
            };
            let SnapshotNode { system_guid, vendor_id, device_id, .. } = *node;
            let ports: BTreeMap<u8, Port> = node.ports.iter().map(port).collect();
            (
                node.guid,
                Node {
                    system_guid,
                    vendor_id,
                    device_id,
                    ports,
                    ..Node::new(node.kind, &node.description[..], node.port_count)
                },
            )
        };
        let mut topology = Topology { nodes: self.nodes.iter().map(node).collect() };
        for link in &self.links {
            topology.connect(
                link.ends.each_ref().map(End::id),
                link.width.zip(link.speed).map(|(width, speed)| Rate::new(width, speed)),
            );
        }
        topology
    }

    pub fn cabling(&self) -> Cabling {
        let names: HashMap<Guid, &SnapshotNode> = self.nodes.iter().map(|node| (node.guid, node)).collect();
        Cabling::of(&self.topology(), |guid| (names[&guid].name.clone(), names[&guid].aliases.clone()))
    }
}

/// The links that have gone down or come up since `time`.
fn changes_since(shared: &Shared, monitor: &Monitor, time: Timestamp) -> Result<Vec<Event>, Failure> {
    let kept = shared.clock.now().wall.checked_sub(shared.keep_events).ok();
    if let Some(earliest) = monitor.discovery().status().began.max(kept).filter(|&earliest| time < earliest) {
        return Err(bad_request(format!("the topology is known only from {} on", time::show(earliest))));
    }
    past::link_changes(shared, monitor, time)
}

pub fn topology(shared: &Shared, parameters: &Parameters) -> Result<Snapshot, Failure> {
    let (monitor, at) = (shared.monitor(), parameters.time("at")?);
    let changes = at.map(|time| changes_since(shared, &monitor, time)).transpose()?;
    if let Some(time) = at {
        let gaps = monitor.gaps(Timestamp::UNIX_EPOCH, shared.clock.now().wall, None, shared.clock.now());
        let gap = gaps.into_iter().find(|gap| gap.since < time && time < gap.until);
        parameters.caveats.add(gap.map(|gap| {
            Caveat::unseen(format!(
                "The fabric was not observed at that time. This is how it was at {}",
                time::show(gap.since)
            ))
        }));
    }
    if monitor.discovery().status().discovered.is_none() {
        return Err(Failure(StatusCode::SERVICE_UNAVAILABLE, "the fabric has not been discovered yet".to_owned()));
    }
    let failure = monitor.discovery().status().discovery_error.as_ref().filter(|_| at.is_none());
    parameters.caveats.add(failure.map(|error| Caveat::unseen(format!("The last discovery failed: {error}"))));
    let topology = match at.zip(changes) {
        Some((time, changes)) => monitor.subnet().topology_at(time, &changes),
        None => monitor.subnet().topology_now(),
    };
    Ok(Snapshot::of(&monitor, &topology, &parameters.selection(&monitor)?, at.unwrap_or(shared.clock.now().time())))
}
