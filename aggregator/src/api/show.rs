//! All that is known of some nodes or ports, and what their devices add when asked.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

use ibscope_common::text::printable;
use ibscope_common::topology::{NodeKind, PortState};
use ibscope_common::{Guid, Lid, PortId};
use ibscope_core::model::{AdminDisable, End, Location, Now, Problem, natural_order};
use ibscope_core::monitor::Monitor;
use ibscope_fabric::poll::PortFacts;
use ibscope_fabric::query::OnDemandQuery;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::counters::PortView;
use super::inventory::{self, DeviceView};
use super::links::LinkView;
use super::parameters::{Failure, Parameters};
use super::physical::{self, ModuleView, SignalView};
use super::{counters, links};
use crate::daemon::Shared;

/// Up to this many ports, their devices are asked for more: both ends of a large host's links.
const PORTS_ASKED: usize = 32;

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Shown {
    pub nodes: Vec<NodeView>,
    pub problems: Vec<Problem>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct NodeView {
    pub name: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub short_name: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub location: Option<Box<Location>>,
    /// The nodes that were in its place before, the latest first.
    #[serde(default)]
    pub replaces: Vec<Guid>,
    pub guid: Guid,
    pub kind: NodeKind,
    pub description: String,
    pub host: Option<String>,
    pub system_guid: Guid,
    pub vendor_id: u32,
    pub device_id: u16,
    pub port_count: u8,
    pub reachable: bool,
    /// A switch's, and that of its port 0.
    pub lid: Option<Lid>,
    /// The node was named, and not just some of its ports.
    pub whole: bool,
    /// Those that were named, or else all that have had a link.
    pub ports: Vec<CabledPort>,
    #[serde(default)]
    pub device: Option<DeviceView>,
}

impl NodeView {
    pub fn title(&self) -> &str {
        self.short_name.as_ref().unwrap_or(&self.name)
    }
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct CabledPort {
    #[serde(flatten)]
    pub own: PortDetail,
    /// With this port as its first end.
    pub link: Option<LinkView>,
    pub peer: Option<PortDetail>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct PortDetail {
    #[serde(flatten)]
    pub end: End,
    pub port_guid: Option<Guid>,
    pub lid: Option<Lid>,
    pub lmc: Option<u8>,
    pub state: Option<PortState>,
    #[schema(value_type = Vec<String>)]
    pub addresses: Vec<IpAddr>,
    /// Who disabled it through ibscope.
    pub disabled: Option<AdminDisable>,
    pub counters: Option<PortView>,
    pub corrected_fec_blocks: Option<u64>,
    pub uncorrectable_fec_blocks: Option<u64>,
    #[serde(default)]
    pub module: Option<ModuleView>,
    #[serde(default)]
    pub signal: Option<SignalView>,
    /// Why it has no module, or none that was read lately.
    #[serde(default)]
    pub module_unread: Option<String>,
    #[serde(flatten)]
    pub facts: PortFacts,
}

fn port_detail(monitor: &Monitor, port: PortId, neighbours: &BTreeMap<Guid, BTreeSet<IpAddr>>, now: Now) -> PortDetail {
    let (subnet, blocks) = (monitor.subnet(), monitor.counters().fec_blocks().get(port).map(|&(blocks, _)| blocks));
    let (lid_port, counters) = (
        subnet.port(subnet.lid_port(port)),
        monitor.ledger().port_totals(port).map(|port_totals| counters::view(monitor, port, port_totals, now)),
    );
    let reported = counters.iter().flat_map(|counters| &counters.agent).flat_map(|agent| &agent.addresses);
    let learnt = lid_port.and_then(|lid_port| neighbours.get(&lid_port.guid)).into_iter().flatten();
    PortDetail {
        end: monitor.names().end(port),
        port_guid: lid_port.map(|lid_port| lid_port.guid),
        lid: lid_port.map(|lid_port| lid_port.lid),
        lmc: lid_port.map(|lid_port| lid_port.lmc),
        state: subnet.port(port).map(|own| {
            if subnet.link_at(port).is_some_and(|link| !link.up) { own.state.min(PortState::Down) } else { own.state }
        }),
        addresses: reported.chain(learnt).copied().collect::<BTreeSet<_>>().into_iter().collect(),
        disabled: monitor.port_control().disabled().get(&port).cloned(),
        corrected_fec_blocks: blocks.and_then(|blocks| blocks.corrected),
        uncorrectable_fec_blocks: blocks.and_then(|blocks| blocks.uncorrectable),
        facts: PortFacts::default(),
        module: physical::module(monitor, port, now),
        signal: physical::signal(monitor, port, now),
        module_unread: physical::why_unread(monitor, port, now),
        counters,
    }
}

fn nodes(monitor: &Monitor, named: impl Iterator<Item = (Guid, Option<u8>)>, now: Now) -> Vec<NodeView> {
    let (subnet, mut neighbours) = (monitor.subnet(), BTreeMap::<Guid, BTreeSet<IpAddr>>::new());
    for (&address, &guid) in subnet.neighbours.iter() {
        neighbours.entry(guid).or_default().insert(address);
    }
    let mut wanted: BTreeMap<Guid, (bool, BTreeSet<u8>)> = BTreeMap::new();
    for (guid, number) in named {
        let cabled = subnet.cabled_ports(guid).map(|(own, _)| own.port).filter(|_| number.is_none());
        let (whole, numbers) = wanted.entry(guid).or_default();
        *whole |= number.is_none();
        numbers.extend(cabled.chain(number));
    }
    let port = |port: PortId| CabledPort {
        own: port_detail(monitor, port, &neighbours, now),
        link: links::at(monitor, port, now),
        peer: subnet.peer(port).map(|peer| port_detail(monitor, peer, &neighbours, now)),
    };
    let views = wanted.into_iter().filter_map(|(guid, (whole, numbers))| {
        let node = subnet.node(guid)?;
        let End { name, short_name, location, .. } = monitor.names().node(guid);
        Some(NodeView {
            name,
            short_name,
            location,
            replaces: subnet.predecessors(guid),
            device: inventory::device(monitor, guid, None, now),
            guid,
            kind: node.kind,
            description: printable(&node.description),
            host: (node.kind == NodeKind::Adapter).then(|| monitor.names().host(guid)),
            system_guid: node.system_guid,
            vendor_id: node.vendor_id,
            device_id: node.device_id,
            port_count: node.port_count,
            reachable: node.ports.keys().any(|&number| subnet.is_reachable(PortId::new(guid, number))),
            lid: node.lid_of(0),
            whole,
            ports: numbers.into_iter().map(|number| port(PortId::new(guid, number))).collect(),
        })
    });
    let mut views: Vec<NodeView> = views.collect();
    views.sort_by(|one, other| natural_order(&one.name, &other.name));
    views
}

pub fn show(shared: &Shared, parameters: &Parameters) -> Result<Shown, Failure> {
    let is_brief = parameters.flag("brief")?;
    let monitor = shared.monitor();
    let selection = parameters.selection(&monitor)?;
    parameters.caveats.add(monitor.unseen(&selection, shared.clock.now()));
    let problems = monitor.problems().ranked().into_iter().filter(|problem| selection.is_hit_by(problem));
    let mut shown = Shown {
        problems: problems.map(|problem| parameters.known_kinds.show_problem(problem.clone())).collect(),
        nodes: nodes(&monitor, selection.named(), shared.clock.now()),
    };
    let ports = shown.nodes.iter_mut().flat_map(|node| &mut node.ports);
    let ends: Vec<&mut PortDetail> =
        ports.flat_map(|port| [Some(&mut port.own), port.peer.as_mut()]).flatten().collect();
    if is_brief || ends.len() > PORTS_ASKED {
        return Ok(shown);
    }
    let ports = ends.iter().filter_map(|end| Some((end.end.id(), monitor.subnet().address(end.end.id())?))).collect();
    drop(monitor);
    let facts = shared.ask_fabric(|answer| OnDemandQuery::Facts { ports, answer })?;
    for end in ends {
        end.facts = facts.get(&end.end.id()).cloned().unwrap_or_default();
    }
    Ok(shown)
}
