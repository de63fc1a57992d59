//! A breadth-first walk: describe the nodes of one level, then probe their ports for the next.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap};
use std::sync::atomic::Ordering::Relaxed;

use futures_util::{StreamExt, stream};
use ibscope_common::mad::smp::{NodeInfo, PortInfo};
use ibscope_common::mad::{Client, DirectedPath};
use ibscope_common::topology::NodeKind;
use ibscope_common::{Guid, PortId};
use ibscope_core::model::{DiscoveryResult, Duplicate, Hints};

use super::describe::describe;
use crate::poll::Progress;

/// Unanswered probes after which a known node is not waited for on its other links.
const STRIKES: u32 = 2;

pub struct Visit {
    pub info: NodeInfo,
    pub path: DirectedPath,
    /// The ports to read, and whether to probe each.
    pub ports: BTreeMap<u8, bool>,
}

/// How a node was first reached.
#[derive(Clone)]
struct Arrival {
    info: NodeInfo,
    /// The port that led to it. `None` for the node that the walk starts from.
    from: Option<PortId>,
}

#[derive(Default)]
struct Findings {
    discovery: DiscoveryResult,
    arrivals: HashMap<Guid, Arrival>,
    /// Each port's peer, and the path of the probe that found the link.
    peers: HashMap<PortId, (PortId, DirectedPath)>,
    strikes: HashMap<Guid, u32>,
    next_level: Vec<Visit>,
}

pub struct Explorer<'a> {
    client: &'a Client,
    hints: &'a Hints,
    progress: &'a Progress,
    through_known_switches: bool,
    findings: RefCell<Findings>,
}

impl<'a> Explorer<'a> {
    pub fn new(client: &'a Client, hints: &'a Hints, progress: &'a Progress, through_known_switches: bool) -> Self {
        let findings = Findings {
            discovery: DiscoveryResult { started: client.now(), ..DiscoveryResult::default() },
            ..Findings::default()
        };
        Self { client, hints, progress, through_known_switches, findings: RefCell::new(findings) }
    }

    pub async fn explore(self, first: Visit) -> DiscoveryResult {
        let at_once = 2 * self.client.limits().smp_in_flight as usize;
        self.findings.borrow_mut().arrivals.insert(first.info.guid(), Arrival { info: first.info.clone(), from: None });
        let mut level = vec![first];
        while !level.is_empty() {
            stream::iter(&level).for_each_concurrent(at_once, |visit| self.describe(visit)).await;
            stream::iter(&level).for_each_concurrent(at_once, |visit| self.probe_ports(visit)).await;
            level = std::mem::take(&mut self.findings.borrow_mut().next_level);
        }
        let Findings { mut discovery, peers, .. } = self.findings.into_inner();
        discovery.links =
            peers.iter().filter(|(end, (peer, _))| *end < peer).map(|(&end, &(peer, _))| [end, peer]).collect();
        discovery.links.sort_unstable();
        discovery.silent_peers.retain(|port| !peers.contains_key(port));
        discovery
    }

    async fn describe(&self, visit: &Visit) {
        let to = self.client.along(visit.path.clone());
        let mut node = describe(self.client, &to, &visit.info, visit.ports.keys().copied()).await;
        let discovery = &mut self.findings.borrow_mut().discovery;
        if !visit.ports.keys().all(|port| node.ports.contains_key(port)) {
            discovery.incomplete.push(visit.info.guid());
        }
        match discovery.topology.nodes.get_mut(&visit.info.guid()) {
            Some(known) => known.ports.append(&mut node.ports),
            None => drop(discovery.topology.nodes.insert(visit.info.guid(), node)),
        }
        self.progress.nodes_found.store(discovery.topology.nodes.len(), Relaxed);
    }

    async fn probe_ports(&self, visit: &Visit) {
        let ports =
            visit.ports.iter().filter(|(_, probe)| **probe).map(|(&port, _)| PortId::new(visit.info.guid(), port));
        let at_once = self.client.limits().per_device as usize;
        stream::iter(ports).for_each_concurrent(at_once, |near| self.probe(near, &visit.path)).await;
    }

    async fn probe(&self, near: PortId, path_to_near: &DirectedPath) {
        // A probe counts against the node that was there last time, or else the one that forwards it.
        let expected = self.hints.peers.get(&near).map(|peer| peer.guid);
        let given_up = {
            let findings = self.findings.borrow();
            let has_link = findings.discovery.topology.port(near).is_some_and(|port| port.state.has_link());
            if !has_link || findings.peers.contains_key(&near) {
                return;
            }
            expected.is_some_and(|peer| findings.strikes.get(&peer) >= Some(&STRIKES))
        };
        let answer = async {
            let path = path_to_near.then(near.port).filter(|_| !given_up)?;
            Some((self.identify(expected.unwrap_or(near.guid), &path).await?, path))
        };
        match answer.await {
            Some((info, path)) if self.is_duplicate(near, &info, &path).await => {
                let mut findings = self.findings.borrow_mut();
                let first_behind = findings.arrivals.get(&info.guid()).and_then(|first| first.from);
                findings.discovery.duplicates.push(Duplicate { guid: info.guid(), behind: near, first_behind });
            }
            Some((info, path)) => self.record(near, info, path),
            None => {
                let mut findings = self.findings.borrow_mut();
                findings.discovery.silent_peers.push(near);
                if let Some(peer) = expected {
                    *findings.strikes.entry(peer).or_default() += 1;
                }
            }
        }
    }

    async fn identify(&self, device: Guid, path: &DirectedPath) -> Option<NodeInfo> {
        let info: NodeInfo = self.client.get(device, &self.client.along(path.clone()), 0).await.ok()?;
        (info.kind().is_some() && (1..=info.port_count).contains(&info.local_port)).then_some(info)
    }

    /// Whether the node at `path` only shares its GUID with one that was found before. A cable
    /// that moves or flaps during the walk also contradicts what was found, so that is checked.
    async fn is_duplicate(&self, near: PortId, info: &NodeInfo, path: &DirectedPath) -> bool {
        let far = end_of(info);
        let (first, rival, seemed_down) = {
            let findings = self.findings.borrow();
            let Some(first) = findings.arrivals.get(&far.guid).cloned() else { return false };
            let rival = findings.peers.get(&far).filter(|(peer, _)| *peer != near).cloned();
            (first, rival, findings.discovery.topology.port(far).is_some_and(|port| !port.state.has_link()))
        };
        if far == near || (first.info.node_type, first.info.port_count) != (info.node_type, info.port_count) {
            return true;
        }
        match (first.from, rival) {
            (_, None) if !seemed_down => false,
            // The same switch would have the cable by which it was first reached.
            (Some(parent), _) if info.kind() == Some(NodeKind::Switch) => {
                let (to, port) = (self.client.along(path.clone()), first.info.local_port);
                match (self.client.get::<PortInfo>(far.guid, &to, port.into()).await, path.then(port)) {
                    (Ok(state), _) if !state.state().has_link() => true,
                    (_, Some(back)) => {
                        self.identify(parent.guid, &back).await.is_some_and(|found| end_of(&found) != parent)
                    }
                    _ => false,
                }
            }
            // One port cannot be on two cables at once.
            (_, Some((peer, rival_path))) => {
                self.identify(far.guid, &rival_path).await.is_some_and(|found| [far, peer].contains(&end_of(&found)))
            }
            (_, None) => false,
        }
    }

    fn record(&self, near: PortId, info: NodeInfo, path: DirectedPath) {
        let far = end_of(&info);
        let mut findings = self.findings.borrow_mut();
        for (end, peer) in [(near, far), (far, near)] {
            if let Some((displaced, _)) =
                findings.peers.insert(end, (peer, path.clone())).filter(|(old, _)| *old != peer)
            {
                findings.peers.remove(&displaced);
            }
        }
        let is_new = !findings.arrivals.contains_key(&far.guid);
        if is_new {
            findings.arrivals.insert(far.guid, Arrival { info: info.clone(), from: Some(near) });
        }
        let is_switch = info.kind() == Some(NodeKind::Switch);
        let ports = if !is_switch || (!self.through_known_switches && self.hints.switches.contains(&far.guid)) {
            BTreeMap::from([(far.port, false)])
        } else if is_new {
            (1..=info.port_count.min(254)).map(|port| (port, true)).collect()
        } else {
            return;
        };
        findings.next_level.push(Visit { info, path, ports });
    }
}

/// The port by which a node was asked.
fn end_of(info: &NodeInfo) -> PortId {
    PortId::new(info.guid(), info.local_port)
}
