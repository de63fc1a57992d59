use std::borrow::Cow;

use ibscope_common::topology::NodeKind;
use ibscope_common::{Guid, PortId};
use ibscope_core::model::{End, link_id, natural_order};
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
    #[serde(skip_serializing_if = "Option::is_none")]
    pub short_name: Option<String>,
    pub kind: NodeKind,
    pub links_up: usize,
    pub links_down: usize,
}

pub fn nodes(shared: &Shared, parameters: &Parameters) -> Result<Nodes, Failure> {
    let (limit, monitor) = (parameters.limit(USUAL_NODES, MAX_NODES)?, shared.monitor());
    let (subnet, selection) = (monitor.subnet(), parameters.selection(&monitor)?);
    let guids = subnet.nodes().keys().copied().filter(|&guid| selection.contains(PortId::new(guid, 0)));
    let mut selected: Vec<(Cow<str>, Guid)> = guids.map(|guid| (monitor.names().shown(guid), guid)).collect();
    let by_name =
        |one: &(Cow<str>, Guid), other: &(Cow<str>, Guid)| natural_order(&one.0, &other.0).then(one.1.cmp(&other.1));
    let count = selected.len();
    if limit < count {
        selected.select_nth_unstable_by(limit, by_name);
        selected.truncate(limit);
    }
    selected.sort_by(by_name);
    let summary = |(name, guid): (Cow<str>, Guid)| {
        let ids = subnet.cabled_ports(guid).map(|(own, peer)| link_id(own, peer));
        let (up, down): (Vec<_>, Vec<_>) =
            ids.partition(|id| links::state(&monitor, *id, &subnet.links()[id]) == LinkState::Up);
        Some(NodeSummary {
            guid,
            name: name.into_owned(),
            short_name: monitor.names().node(guid).short_name,
            kind: subnet.kind(guid)?,
            links_up: up.len(),
            links_down: down.len(),
        })
    };
    let only_port = match selection.named().take(2).collect::<Vec<_>>()[..] {
        [(guid, Some(port @ 1..))] => Some(monitor.names().end(PortId::new(guid, port))),
        _ => None,
    };
    Ok(Nodes { count, nodes: selected.into_iter().filter_map(summary).collect(), only_port })
}
