//! The ports' series, under the names and labels of infiniband_exporter, which sites' dashboards use.

use ibscope_common::counter::Counter;
use ibscope_common::{Guid, Lid, PortId};
use ibscope_core::monitor::Inventory;

use super::Labels;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Device {
    Switch,
    /// Routers and aggregation nodes too.
    Hca,
}

impl Device {
    pub const ALL: [Self; 2] = [Self::Switch, Self::Hca];

    fn word(self) -> &'static str {
        ["switch", "hca"][self as usize]
    }

    pub fn counter_name(self, counter: Counter) -> String {
        let name = match counter {
            Counter::XmitData => "transmit_data_bytes".to_owned(),
            Counter::RcvData => "receive_data_bytes".to_owned(),
            Counter::SymbolErrors => "symbol_error".to_owned(),
            _ => counter.name().replace("xmit", "transmit").replace("rcv", "receive"),
        };
        format!("infiniband_{}_port_{name}_total", self.word())
    }
}

/// A series that says what a port is, and not what it has counted.
#[derive(Clone, Copy)]
pub enum Description {
    Node,
    Uplink,
    Rate,
}

impl Description {
    pub const ALL: [Self; 3] = [Self::Node, Self::Uplink, Self::Rate];

    pub fn name(self, device: Device) -> &'static str {
        let names = [
            ["infiniband_switch_info", "infiniband_switch_uplink_info", "infiniband_switch_port_rate_bytes_per_second"],
            ["infiniband_hca_info", "infiniband_hca_uplink_info", "infiniband_hca_rate_bytes_per_second"],
        ];
        names[device as usize][self as usize]
    }

    pub fn help(self) -> &'static str {
        ["A node's name and LID.", "What a port is cabled to.", "The data rate of a port's link."][self as usize]
    }
}

#[derive(Clone, PartialEq, Eq)]
pub struct Plug {
    pub device: Device,
    /// An adapter goes by its port's GUID, as in `ibnetdiscover -p`.
    pub guid: Guid,
    pub port: u8,
    lid: Lid,
    name: String,
}

impl Plug {
    fn of(inventory: &Inventory, id: PortId) -> Option<Self> {
        let node = inventory.subnet().node(id.guid)?;
        let lid_port = node.ports.get(&node.lid_holder(id.port))?;
        let device = if node.is_switch() { Device::Switch } else { Device::Hca };
        Some(Self {
            device,
            guid: lid_port.guid,
            port: id.port,
            lid: lid_port.lid,
            name: inventory.names().shown(id.guid).into_owned(),
        })
    }
}

#[derive(Clone, PartialEq, Eq)]
pub struct Port {
    pub own: Plug,
    peer: Option<Plug>,
    bytes_per_second: Option<u64>,
    /// One port of a switch carries the series of the whole.
    speaks_for_node: bool,
}

impl Port {
    pub fn of(inventory: &Inventory, id: PortId) -> Option<Self> {
        let (own, link) = (Plug::of(inventory, id)?, inventory.subnet().link_at(id));
        let is_first = || inventory.subnet().cabled_ports(id.guid).next().is_some_and(|(first, _)| first == id);
        Some(Self {
            speaks_for_node: own.device == Device::Hca || is_first(),
            peer: inventory.subnet().peer(id).and_then(|peer| Plug::of(inventory, peer)),
            bytes_per_second: link.filter(|link| link.up).and_then(|link| Some(link.rate?.bits_per_second() / 8)),
            own,
        })
    }

    pub fn labels(&self) -> Labels {
        vec![("guid", self.own.guid.to_string()), ("port", self.own.port.to_string())]
    }

    pub fn describe(&self, description: Description) -> Option<(Labels, f64)> {
        if matches!(description, Description::Node) && !self.speaks_for_node {
            return None;
        }
        let (own, mut labels) = (&self.own, self.labels());
        let value = match description {
            Description::Node => {
                labels.splice(1.., [(own.device.word(), own.name.clone()), ("lid", own.lid.to_string())]);
                1
            }
            Description::Uplink => {
                let peer = self.peer.as_ref()?;
                labels.extend([
                    (own.device.word(), own.name.clone()),
                    ("uplink", peer.name.clone()),
                    ("uplink_guid", peer.guid.to_string()),
                    ("uplink_type", ["SW", "CA"][peer.device as usize].to_owned()),
                    ("uplink_port", peer.port.to_string()),
                    ("uplink_lid", peer.lid.to_string()),
                ]);
                1
            }
            Description::Rate => {
                labels.truncate(if own.device == Device::Hca { 1 } else { 2 });
                self.bytes_per_second?
            }
        };
        Some((labels, value as f64))
    }
}
