//! The modules and fibres of the simulated links. A subnet has none until it is fitted with them.

use ibscope_common::PortId;
use ibscope_common::physical::{DownReason, FecMode, Medium};
use ibscope_common::topology::{Node, PortState};

use crate::fabric::Fabric;
use crate::hardware::{SignalCounts, SimDevice, SimEnd, SimModule};
use crate::subnet::Subnet;

/// Two ports of a Quantum-2 switch share a cage, and the second has its upper lanes.
pub(crate) fn first_lane(node: &Node, port: u8) -> u8 {
    if node.device_id == 0xd2f2 && port.is_multiple_of(2) { 4 } else { 0 }
}

impl Fabric {
    /// Gives each link sound parts of its `medium`, and makes each device serve its registers.
    pub fn fit_cables(&self, medium: impl Fn([PortId; 2]) -> Medium) {
        let mut subnet = self.subnet();
        let now = subnet.now();
        for ends in subnet.topology.links().collect::<Vec<_>>() {
            let medium = medium(ends);
            for end in ends {
                let named = if medium.is_one_piece() { ends[0] } else { end };
                let cage = named.port - first_lane(&subnet.topology.nodes[&named.guid], named.port) / 4;
                let mut module = SimModule::new(
                    medium,
                    &format!("S{:010X}P{cage:02}", (named.guid.0 ^ named.guid.0 >> 40) & 0xFF_FFFF_FFFF),
                );
                let mut spread = |middle: f64, most: f64| middle + most * (2.0 * subnet.cable_random.f64() - 1.0);
                module.sent_dbm = module.sent_dbm.map(|dbm| spread(dbm, 0.6));
                module.celsius = spread(module.celsius, 8.0).round();
                let loss_db = [1.0; 4].map(|loss| spread(loss, 0.5));
                let fec = FecMode(if medium == Medium::PassiveCopper { 13 } else { 7 });
                let counts = SignalCounts::since(now);
                subnet.ends.insert(
                    end,
                    SimEnd {
                        module: Some(module),
                        loss_db,
                        penalty_db: 0.0,
                        fec,
                        last_down: DownReason::default(),
                        noise_db: 0.0,
                        counts,
                    },
                );
            }
        }
        let devices = subnet.topology.nodes.iter().map(|(&guid, node)| (guid, SimDevice::new(guid, node, now)));
        subnet.devices = devices.collect();
    }

    /// What it has counted so far stays as it was.
    pub fn change_end<T>(&self, port: PortId, change: impl FnOnce(&mut SimEnd) -> T) -> Option<T> {
        let mut subnet = self.subnet();
        let ends: Vec<PortId> = [port].into_iter().chain(subnet.topology.port(port)?.peer).collect();
        ends.iter().for_each(|&end| subnet.settle_signal(end));
        let result = change(subnet.ends.get_mut(&port)?);
        ends.iter().for_each(|&end| subnet.note_if_losing(end));
        Some(result)
    }

    /// Takes the link down, and the module out.
    pub fn unplug(&self, port: PortId) -> Option<SimModule> {
        let module = self.change_end(port, |end| end.module.take())?;
        self.subnet().take_down_for(port, [23, 20]);
        module
    }

    /// The link comes up if the other end has a module too.
    pub fn plug(&self, port: PortId, module: SimModule) {
        self.change_end(port, |end| end.module = Some(module));
        let peer = self.port(port).and_then(|port| port.peer);
        if peer.and_then(|peer| self.change_end(peer, |end| end.module.is_some())) == Some(true) {
            self.set_link(port, PortState::Active);
        }
    }

    /// `codes` are the reasons that this end and the other give.
    pub fn take_down_for(&self, port: PortId, codes: [u8; 2]) {
        self.subnet().take_down_for(port, codes);
    }
}

impl Subnet {
    pub fn take_down_for(&mut self, port: PortId, codes: [u8; 2]) {
        let peer = self.peer(port);
        self.set_links(&[port], PortState::Down);
        for (end, local) in peer.into_iter().flat_map(|peer| [port, peer]).zip(codes) {
            self.ends.entry(end).and_modify(|end| end.last_down = DownReason { local, remote: 0 });
        }
    }

    /// What the other end's module sends, less what the fibre loses.
    pub fn received_dbm(&self, port: PortId) -> Option<[f64; 4]> {
        let sender = self.ends.get(&self.topology.port(port)?.peer?)?.module.as_ref()?;
        let loss = self.ends.get(&port)?.loss_db;
        Some(std::array::from_fn(|lane| sender.sent_dbm[lane] - loss[lane]))
    }
}
