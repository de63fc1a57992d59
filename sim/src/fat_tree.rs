use ibscope_common::topology::{Node, NodeKind, Port, PortState, Topology};
use ibscope_common::{Guid, PortId, Rate, Speed, Width};

/// A two-level fat tree. Each leaf has its hosts on its first ports, then one cable to each spine.
/// Everything is numbered from 1.
#[derive(Clone, Copy, Debug)]
pub struct FatTree {
    pub spines: u8,
    pub leaves: u8,
    pub hosts_per_leaf: u8,
}

impl FatTree {
    pub const RATE: Rate = Rate::new(Width::X4, Speed::Hdr);

    // The GUIDs are locally administered, so that they belong to no vendor.
    pub fn spine(number: u8) -> Guid {
        Guid(0x0200_0000_0100_0000 | u64::from(number) << 4)
    }

    pub fn leaf(number: u8) -> Guid {
        Guid(0x0200_0000_0200_0000 | u64::from(number) << 4)
    }

    pub fn host(number: u16) -> PortId {
        PortId::new(Guid(0x0200_0000_0300_0000 | u64::from(number) << 4), 1)
    }

    pub fn topology(self) -> Topology {
        let mut topology = Topology::default();
        for spine in 1..=self.spines {
            add_switch(&mut topology, Self::spine(spine), format!("spine{spine:02}"), self.leaves);
        }
        for leaf in 1..=self.leaves {
            let on_leaf = |port| PortId::new(Self::leaf(leaf), port);
            add_switch(&mut topology, Self::leaf(leaf), format!("leaf{leaf:02}"), self.hosts_per_leaf + self.spines);
            for port in 1..=self.hosts_per_leaf {
                let number = u16::from(leaf - 1) * u16::from(self.hosts_per_leaf) + u16::from(port);
                let host = Node::new(NodeKind::Adapter, format!("node{number:03} HCA-1"), 1);
                topology.nodes.insert(Self::host(number).guid, Node { vendor_id: 0x2c9, device_id: 0x101b, ..host });
                topology.connect([on_leaf(port), Self::host(number)], Some(Self::RATE));
            }
            for spine in 1..=self.spines {
                let on_spine = PortId::new(Self::spine(spine), leaf);
                topology.connect([on_leaf(self.hosts_per_leaf + spine), on_spine], Some(Self::RATE));
            }
        }
        topology
    }
}

fn add_switch(topology: &mut Topology, guid: Guid, name: String, cabled_ports: u8) {
    let mut switch = Node::new(NodeKind::Switch, name, cabled_ports.max(40));
    (switch.vendor_id, switch.device_id) = (0x2c9, 0xd2f0);
    switch.ports.insert(0, Port::new(guid, PortState::Active));
    topology.nodes.insert(guid, switch);
}
