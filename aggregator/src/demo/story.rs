//! What happens on the demo's fabric.

use std::time::Duration;

use ibscope_common::PortId;
use ibscope_common::counter::Counter;
use ibscope_common::topology::PortState;
use ibscope_sim::Fabric;

pub struct Story {
    fabric: Fabric,
    flapping: Option<PortId>,
}

impl Story {
    pub fn begin(fabric: &Fabric) -> Self {
        let topology = fabric.topology();
        for (index, (port, _)) in topology.ports().enumerate() {
            fabric.set_load(port, 0.05 + 0.5 * (index as f64 * 0.618).fract());
        }
        let is_switch = |end: &PortId| topology.nodes[&end.guid].is_switch();
        let (trunks, edges): (Vec<_>, Vec<_>) = topology.links().partition(|ends| ends.iter().all(is_switch));
        if let Some(ends) = edges.get(edges.len() / 3) {
            fabric.set_flow(ends[0], Counter::SymbolErrors, 40.0);
            fabric.set_flow(ends[0], Counter::RcvErrors, 2.0);
        }
        Self { fabric: fabric.clone(), flapping: trunks.last().map(|ends| ends[0]) }
    }

    pub fn advance(&mut self, elapsed: Duration) {
        let state = if matches!(elapsed.as_secs() % 20, 10..13) { PortState::Down } else { PortState::Active };
        self.flapping.iter().for_each(|&port| self.fabric.set_link(port, state));
    }
}
