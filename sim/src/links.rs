//! Links going down and coming up, by themselves or because a port is told to.

use ibscope_common::counter::Counter;
use ibscope_common::mad::port_change::{DISABLED, POLLING};
use ibscope_common::mad::smp::PortInfo;
use ibscope_common::physical::DownReason;
use ibscope_common::topology::PortState;
use ibscope_common::{Ability, PortId, Rate};

use crate::subnet::Subnet;

/// The firmware's reasons for a down.
const LOST_FEC_SYNC: u8 = 5;
const IN_BAND_COMMAND: u8 = 17;
const PEER_RETRAINED: u8 = 21;
const PEER_DISABLED: u8 = 33;

impl Subnet {
    pub fn set_links(&mut self, ports: &[PortId], state: PortState) {
        let mut changed = Vec::new();
        self.keep_stale_view();
        for &port in ports {
            let had_link = self.peer(port).is_some();
            for end in [Some(port), self.topology.port(port).and_then(|port| port.peer)].into_iter().flatten() {
                self.settle_signal(end);
                if let Some(end) = self.ends.get_mut(&end).filter(|_| had_link && !state.has_link()) {
                    end.last_down = DownReason { local: LOST_FEC_SYNC, remote: 0 };
                }
                self.counts(end).count(Counter::LinkDowned, (had_link && !state.has_link()).into());
                self.topology.port_mut(end).into_iter().for_each(|end| end.state = state);
                changed.extend((had_link != state.has_link()).then_some(end));
            }
        }
        self.routes = None;
        changed.into_iter().for_each(|end| self.trap_link_change(end));
    }

    /// A Set of PortInfo. The speed that it enables last is taken for the link's.
    pub fn change_port(&mut self, port: PortId, request: &PortInfo) {
        let legacy = PortInfo::SPEED_BITS.iter().filter(|(bit, _)| request.speed_active_and_enabled & bit != 0);
        let extended = PortInfo::EXTENDED_SPEED_BITS.iter().filter(|(bit, _)| request.extended_enabled & bit != 0);
        let speed = legacy.chain(extended.filter(|_| request.extended_enabled < 16)).map(|&(_, speed)| speed).max();
        let peer = self.topology.port(port).and_then(|port| port.peer);
        for end in [Some(port), peer].into_iter().flatten() {
            if let Some((own, speed)) = self.topology.port_mut(end).zip(speed) {
                own.rate = own.rate.map(|rate| Rate { speed, ..rate });
                if end == port {
                    own.ability = Ability::new(own.rate.map(|rate| rate.width), [speed]);
                }
            }
        }
        let physical = request.physical_state_and_default >> 4;
        if physical != 0 {
            self.take_down_for(
                port,
                [IN_BAND_COMMAND, if physical == DISABLED { PEER_DISABLED } else { PEER_RETRAINED }],
            );
        }
        if physical == DISABLED {
            self.topology.port_mut(port).into_iter().for_each(|own| own.state = PortState::Disabled);
        } else if physical == POLLING && peer.is_some() {
            self.set_links(&[port], PortState::Active);
        }
    }
}
