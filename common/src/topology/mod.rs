//! The nodes of a subnet and how they are cabled.

mod export;
mod ibnetdiscover;

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{Ability, Guid, Lid, PortId, Rate};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum NodeKind {
    Switch,
    Router,
    Adapter,
    /// The SHARP engine inside a switch. It looks like an adapter, but has no cable and no host.
    Aggregation,
}

/// From worst to best.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum PortState {
    Disabled,
    Down,
    Init,
    Armed,
    Active,
}

impl PortState {
    pub fn from_code(code: u8) -> Self {
        match code {
            2 => Self::Init,
            3 => Self::Armed,
            4 | 5 => Self::Active,
            _ => Self::Down,
        }
    }

    /// Whether the cable has trained, with or without the subnet manager's blessing.
    pub fn has_link(self) -> bool {
        self >= Self::Init
    }
}

impl fmt::Display for PortState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(["disabled", "down", "init", "armed", "active"][*self as usize])
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Port {
    pub guid: Guid,
    /// On a switch only port 0 has a LID: see [`Node::lid_holder`].
    pub lid: Lid,
    pub lmc: u8,
    pub state: PortState,
    pub rate: Option<Rate>,
    pub ability: Ability,
    /// A subnet manager runs here, as master or not.
    pub runs_a_manager: bool,
    pub peer: Option<PortId>,
}

impl Port {
    pub fn new(guid: Guid, state: PortState) -> Self {
        Self {
            guid,
            lid: Lid(0),
            lmc: 0,
            state,
            rate: None,
            ability: Ability::default(),
            runs_a_manager: false,
            peer: None,
        }
    }

    /// The LIDs at which the port answers.
    pub fn lids(&self) -> impl Iterator<Item = Lid> + use<> {
        let base = self.lid;
        let count = if base.is_unicast() { 1 << self.lmc.min(7) } else { 0 };
        (0..count).map(move |offset| Lid(base.0 + offset))
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Node {
    pub kind: NodeKind,
    /// Chosen by whoever has root on the node, and not always text.
    pub description: Vec<u8>,
    pub system_guid: Guid,
    pub vendor_id: u32,
    pub device_id: u16,
    pub port_count: u8,
    /// The ports of which anything is known.
    pub ports: BTreeMap<u8, Port>,
}

impl Node {
    pub fn new(kind: NodeKind, description: impl Into<Vec<u8>>, port_count: u8) -> Self {
        let description = description.into();
        Self { kind, description, system_guid: Guid(0), vendor_id: 0, device_id: 0, port_count, ports: BTreeMap::new() }
    }

    pub fn is_switch(&self) -> bool {
        self.kind == NodeKind::Switch
    }

    /// The number of the port whose LID reaches `port`.
    pub fn lid_holder(&self, port: u8) -> u8 {
        if self.is_switch() { 0 } else { port }
    }

    pub fn lid_of(&self, port: u8) -> Option<Lid> {
        Some(self.ports.get(&self.lid_holder(port))?.lid)
    }

    /// Marks an adapter that is really an aggregation node.
    pub fn recognise_aggregation(&mut self) {
        const DEVICE_ID: u16 = 0xcf09;
        let named_so = self.description.ends_with(b" Aggregation Node");
        if self.kind == NodeKind::Adapter && (self.device_id == DEVICE_ID || named_so) {
            self.kind = NodeKind::Aggregation;
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Topology {
    pub nodes: BTreeMap<Guid, Node>,
}

impl Topology {
    pub fn port(&self, id: PortId) -> Option<&Port> {
        self.nodes.get(&id.guid)?.ports.get(&id.port)
    }

    pub fn port_mut(&mut self, id: PortId) -> Option<&mut Port> {
        self.nodes.get_mut(&id.guid)?.ports.get_mut(&id.port)
    }

    pub fn ports(&self) -> impl Iterator<Item = (PortId, &Port)> {
        let nodes = self.nodes.iter();
        nodes.flat_map(|(&guid, node)| node.ports.iter().map(move |(&number, port)| (PortId::new(guid, number), port)))
    }

    /// Each link once, with its lesser end first.
    pub fn links(&self) -> impl Iterator<Item = [PortId; 2]> {
        self.ports().filter_map(|(id, port)| port.peer.filter(|&peer| id < peer).map(|peer| [id, peer]))
    }

    /// Cables two ports of known nodes together, as an active link.
    pub fn connect(&mut self, ends: [PortId; 2], rate: Option<Rate>) {
        for (end, peer) in [(ends[0], ends[1]), (ends[1], ends[0])] {
            if let Some(node) = self.nodes.get_mut(&end.guid) {
                let port = node.ports.entry(end.port).or_insert_with(|| Port::new(end.guid, PortState::Active));
                port.state = PortState::Active;
                port.rate = rate.or(port.rate);
                port.peer = Some(peer);
            }
        }
    }
}
