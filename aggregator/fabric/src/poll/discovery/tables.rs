//! Discoveries and rescans through the subnet administrator. Its tables show what the manager saw in its last sweep.

use std::collections::BTreeSet;

use ibscope_common::mad::forwarding::UnicastRecord;
use ibscope_common::mad::sa::{LinkRecord, NodeRecord, PortInfoRecord, Query};
use ibscope_common::mad::smp::NodeInfo;
use ibscope_common::mad::{Attribute, Client, MadError};
use ibscope_common::topology::{Node, Topology};
use ibscope_common::{Lid, PortId};
use ibscope_core::model::{DiscoveryError, DiscoveryResult, Hints, RescanTarget};

use super::describe::describe;
use super::records::{Records, Routed};
use crate::poll::{Access, manager};

async fn table<R: Attribute>(
    client: &Client,
    access: &Access,
    name: &'static str,
    query: Query<R>,
) -> Result<Vec<R>, DiscoveryError> {
    access.sa.table(client, &query).await.map_err(|error| match error {
        MadError::Timeout => DiscoveryError::SaSilent,
        MadError::CutShort => DiscoveryError::CutShort(name),
        MadError::Transport(_) => DiscoveryError::Port(error),
        other => DiscoveryError::SaFailed(name, other),
    })
}

pub async fn discover(client: &Client, access: &Access) -> Result<DiscoveryResult, DiscoveryError> {
    let (started, own) = (client.now(), manager::local_port_info(client, access).await?);
    // A small query shows a silent SA much sooner.
    table(client, access, "nodes", NodeRecord::at(own.lid)).await?;
    let mut records = Records {
        nodes: table(client, access, "nodes", Query::all()).await?,
        links: table(client, access, "links", Query::all()).await?,
        ports: table(client, access, "ports", PortInfoRecord::all()).await?,
    };
    records.drop_unsteady(&table(client, access, "nodes", Query::all()).await?);
    let origin = Some(records.check_whole(own.port_guid)?);
    let routed = route_ends(client, access, &records, |_| true).await;
    records.link_adapters(&routed);
    Ok(DiscoveryResult { started, origin, ..records.discovery() })
}

/// The LIDs that are routed to each active switch port that has no LinkRecord. OpenSM gives none for a
/// link whose two ends are both limited members, and a host's switch port is what the host is.
async fn route_ends(client: &Client, access: &Access, records: &Records, is_wanted: impl Fn(u8) -> bool) -> Routed {
    let mut routed = Routed::new();
    for (switch, ports) in
        records.unlinked_switch_ports().into_iter().filter(|(_, ports)| ports.iter().any(|&port| is_wanted(port)))
    {
        // Such a port then stays hidden, and an SA that fails is not pressed.
        let Ok(blocks) = access.sa.table(client, &UnicastRecord::of(switch, None)).await else { break };
        for (lid, port) in blocks.iter().flat_map(|record| record.block.entries(record.number.get())) {
            if ports.contains(&port) && is_wanted(port) {
                routed.entry((switch, port)).or_default().insert(lid);
            }
        }
    }
    routed
}

/// `None` if the switch has left the subnet. An SA that does not answer has seen nothing.
pub async fn examine(
    client: &Client,
    access: &Access,
    target: &RescanTarget,
    hints: &Hints,
) -> Option<DiscoveryResult> {
    let started = client.now();
    let live = read_by_smp(client, access, target).await;
    let is_probed = |number: u8| {
        let has_link = |node: &Node| node.ports.get(&number).is_some_and(|port| port.state.has_link());
        target.ports.get(&number) == Some(&true) && live.as_ref().is_none_or(has_link)
    };
    let mut discovery = DiscoveryResult::default();
    if live.is_none() || target.ports.keys().any(|&number| is_probed(number)) {
        match surroundings(client, access, target, is_probed).await {
            Ok(records) if records.nodes.is_empty() && live.is_none() => return None,
            Ok(records) => discovery = records.discovery(),
            Err(_) => {}
        }
    }
    // Of a neighbour only the port on the link is of use, as when it is probed.
    let Topology { nodes } = &mut discovery.topology;
    for (&guid, node) in nodes.iter_mut() {
        let is_linked = |number| discovery.links.iter().flatten().any(|&end| end == PortId::new(guid, number));
        node.ports.retain(|&number, _| {
            number == 0 || is_linked(number) || (guid == target.switch && target.ports.contains_key(&number))
        });
        discovery.found_a_switch |= node.is_switch() && !hints.switches.contains(&guid);
    }
    discovery.is_live = live.is_some();
    nodes.extend(live.map(|node| (target.switch, node)));
    Some(DiscoveryResult { started, ..discovery })
}

/// The ports as they are now, where the SA shows them as they were.
async fn read_by_smp(client: &Client, access: &Access, target: &RescanTarget) -> Option<Node> {
    let to = access.keyed(client.along(target.path.clone()), target.port_guid)?;
    let info = client
        .get::<NodeInfo>(target.switch, &to, 0)
        .await
        .inspect_err(|error| access.doubt_key(target.port_guid, error));
    let info = info.ok().filter(|info| info.guid() == target.switch)?;
    Some(describe(client, &to, &info, target.ports.keys().copied()).await)
}

async fn surroundings(
    client: &Client,
    access: &Access,
    target: &RescanTarget,
    is_probed: impl Fn(u8) -> bool,
) -> Result<Records, MadError> {
    let sa = &access.sa;
    let mut records =
        Records { nodes: sa.table(client, &NodeRecord::of_port(target.port_guid)).await?, ..Records::default() };
    let Some(lid) = records.nodes.first().map(|record| Lid(record.lid.get())) else { return Ok(records) };
    records.ports = sa.table(client, &PortInfoRecord::at(lid)).await?;
    if records.ports.iter().any(|record| is_probed(record.port) && record.info.state().has_link()) {
        records.links = sa.table(client, &LinkRecord::from(lid)).await?;
        records.links.retain(|link| is_probed(link.from_port));
    }
    let routed = route_ends(client, access, &records, is_probed).await;
    let neighbours: BTreeSet<Lid> = records
        .links
        .iter()
        .map(|link| Lid(link.to_lid.get()))
        .chain(routed.values().filter_map(|lids| lids.first().copied()))
        .collect();
    for neighbour in neighbours.into_iter().filter(|&other| other != lid && other.is_unicast()) {
        records.nodes.extend(sa.table(client, &NodeRecord::at(neighbour)).await?);
        records.ports.extend(sa.table(client, &PortInfoRecord::at(neighbour)).await?);
    }
    records.link_adapters(&routed);
    Ok(records)
}
