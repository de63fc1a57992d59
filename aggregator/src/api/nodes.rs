use ibscope_common::topology::NodeKind;
use ibscope_common::{Guid, PortId};
use ibscope_core::model::{End, link_id};
use serde::Serialize;
use utoipa::ToSchema;

use super::links::LinkState;
use super::{Failure, Parameters, links};
use crate::daemon::Shared;

const USUAL_NODES: u32 = 1_000;
const MAX_NODES: u32 = 100_000;

#[derive(Debug, Serialize, ToSchema)]
pub struct Nodes {
    /// Those past the limit too.
    pub count: usize,
    pub nodes: Vec<NodeSummary>,
    /// The one port that was selected, if that is all.
    pub only_port: Option<End>,
}

#[derive(Debug, Serialize, ToSchema)]
pub struct NodeSummary {
    pub guid: Guid,
    pub name: String,
    pub kind: NodeKind,
    pub links_up: usize,
    pub links_down: usize,
}

pub fn nodes(shared: &Shared, parameters: &Parameters) -> Result<Nodes, Failure> {
    let (limit, monitor) = (parameters.limit(USUAL_NODES, MAX_NODES)?, shared.monitor());
    let (subnet, selection) = (monitor.subnet(), monitor.select(&parameters.all("select"))?);
    let wholes = subnet.nodes().keys().map(|&guid| PortId::new(guid, 0));
    let mut selected: Vec<End> =
        wholes.filter(|&whole| selection.contains(whole)).map(|whole| monitor.names().end(whole)).collect();
    let count = selected.len();
    if limit < count {
        selected.select_nth_unstable_by(limit, End::order);
        selected.truncate(limit);
    }
    selected.sort_by(End::order);
    let summary = |End { guid, name, .. }| {
        let ids = subnet.cabled_ports(guid).map(|(own, peer)| link_id(own, peer));
        let (up, down): (Vec<_>, Vec<_>) =
            ids.partition(|id| links::state(&monitor, *id, &subnet.links()[id]) == LinkState::Up);
        Some(NodeSummary { guid, name, kind: subnet.kind(guid)?, links_up: up.len(), links_down: down.len() })
    };
    let only_port = match selection.named().take(2).collect::<Vec<_>>()[..] {
        [(guid, Some(port @ 1..))] => Some(monitor.names().end(PortId::new(guid, port))),
        _ => None,
    };
    Ok(Nodes { count, nodes: selected.into_iter().filter_map(summary).collect(), only_port })
}
