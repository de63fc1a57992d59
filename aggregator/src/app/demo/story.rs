//! What happens on the demo's fabric: a dirty cable, a flapping link, a reboot, a narrow link, a hot spot and
//! a fading optic.

use std::time::Duration;

use ibscope_common::counter::{Counter, CounterSet};
use ibscope_common::physical::Medium;
use ibscope_common::topology::{NodeKind, PortState, Topology};
use ibscope_common::{Guid, PortId, Rate, Width};
use ibscope_sim::Fabric;
use tokio::time::sleep;

use super::hosts::Hosts;

/// A switch's port first. A part for which the topology has no link left is not played.
type Part = Option<[PortId; 2]>;

pub struct Story {
    fabric: Fabric,
    flapping: Part,
    narrow: Part,
    fading: Part,
    /// The link that too much is sent to, and a trunk that backs up into its switch.
    hot: (Part, Option<PortId>),
    /// Adapters that have a part already, or that the aggregator needs.
    busy: Vec<Guid>,
    /// The host at the end of the dirty cable.
    pub unlucky: Option<Guid>,
}

fn seconds(count: u64) -> tokio::time::Sleep {
    sleep(Duration::from_secs(count))
}

impl Story {
    /// The dirty cable is there from the start.
    pub fn begin(fabric: &Fabric, head: PortId) -> Self {
        let topology = fabric.topology();
        let is_near_its_switch = |ends: [PortId; 2]| {
            ends.iter().any(|end| !topology.nodes[&end.guid].is_switch()) && ends.iter().all(|end| end.port < 3)
        };
        fabric.fit_cables(|ends| if is_near_its_switch(ends) { Medium::PassiveCopper } else { Medium::Transceiver });
        for (port, _) in topology.ports() {
            fabric.change_end(port, |end| end.noise_db = 0.1);
        }
        for (index, (port, _)) in topology.ports().enumerate() {
            fabric.set_load(port, 0.05 + 0.5 * (index as f64 * 0.618).fract());
        }
        let (mut trunks, mut edges) = cables(&topology, head);
        let take = |links: &mut Vec<[PortId; 2]>, thirds: usize| {
            (!links.is_empty()).then(|| links.remove((links.len() - 1) * thirds / 3))
        };
        let (dirty, narrow, hot, flapping) =
            (take(&mut edges, 1), take(&mut edges, 3), take(&mut edges, 2), take(&mut trunks, 3));
        let fading = take(&mut trunks, 2);
        if let Some([port, _]) = dirty {
            fabric.set_flow(port, Counter::SymbolErrors, 40.0);
            fabric.set_flow(port, Counter::RcvErrors, 2.0);
            fabric.change_end(port, |end| end.loss_db[1] = 7.0);
        }
        let mut directed = trunks.iter().flat_map(|&[one, other]| [[one, other], [other, one]]);
        let feeder = directed.find(|ends| hot.is_some_and(|hot| ends[1].guid == hot[0].guid)).map(|ends| ends[0]);
        let busy = [dirty, narrow, hot].into_iter().flatten().map(|ends| ends[1].guid).chain([head.guid]).collect();
        Self {
            fabric: fabric.clone(),
            flapping,
            narrow,
            fading,
            hot: (hot, feeder),
            busy,
            unlucky: dirty.map(|ends| ends[1].guid),
        }
    }

    pub fn has_a_part(&self, adapter: Guid) -> bool {
        self.busy.contains(&adapter)
    }

    /// It never ends, unless an agent fails.
    pub async fn play(&self, hosts: &mut Hosts) -> anyhow::Result<()> {
        let (.., rebooted) = tokio::join!(self.flap(), self.narrow_and_heat(), self.fade(), self.reboot(hosts));
        rebooted
    }

    async fn flap(&self) {
        for pause in [1, 1].into_iter().chain(std::iter::repeat(20)) {
            for (state, wait) in [(PortState::Down, 1), (PortState::Active, pause)] {
                let is_enabled =
                    |&end: &PortId| self.fabric.port(end).is_some_and(|port| port.state != PortState::Disabled);
                if let Some(ends) = self.flapping.filter(|ends| ends.iter().all(is_enabled)) {
                    self.fabric.set_link(ends[0], state);
                }
                seconds(wait).await;
            }
        }
    }

    /// One laser loses 5 dB, which is too little for any error to get past FEC.
    async fn fade(&self) {
        seconds(3).await;
        for ends in self.fading.iter().flat_map(|ends| [ends; 10]) {
            self.fabric.change_end(ends[0], |end| end.fitted().sent_dbm[2] -= 0.5);
            seconds(1).await;
        }
    }

    async fn narrow_and_heat(&self) {
        /// What a Quantum switch could have sent in one tick of `xmit_wait`.
        const BITS_PER_TICK: f64 = 64.0;
        let rate = |port| self.fabric.port(port)?.rate;
        seconds(5).await;
        if let Some((ends, rate)) = self.narrow.and_then(|ends| Some((ends, rate(ends[0])?))) {
            self.fabric.set_rate(ends[0], Rate { width: Width::X1, ..rate });
            for end in ends {
                self.fabric.set_load(end, 0.6);
            }
        }
        seconds(2).await;
        if let Some(ends) = &self.hot.0 {
            self.fabric.set_load(ends[0], 0.98);
        }
        if let Some((feeder, rate)) = self.hot.1.and_then(|feeder| Some((feeder, rate(feeder)?))) {
            self.fabric.set_flow(feeder, Counter::XmitWait, 0.4 * rate.bits_per_second() as f64 / BITS_PER_TICK);
        }
    }

    async fn reboot(&self, hosts: &mut Hosts) -> anyhow::Result<()> {
        let Some((name, adapters)) =
            hosts.all().find(|(_, adapters)| !adapters.iter().any(|guid| self.busy.contains(guid)))
        else {
            return Ok(());
        };
        seconds(3).await;
        hosts.stop_one(&name).await?;
        for &adapter in adapters.iter() {
            self.fabric.set_links_of(adapter, PortState::Down);
        }
        seconds(8).await;
        for &adapter in &adapters {
            self.fabric.reset(PortId::new(adapter, 1), CounterSet::ALL, CounterSet::ALL);
            self.fabric.set_links_of(adapter, PortState::Active);
        }
        hosts.boot(&name)
    }
}

/// Those between switches and those to adapters, without the aggregator's own.
fn cables(topology: &Topology, head: PortId) -> (Vec<[PortId; 2]>, Vec<[PortId; 2]>) {
    let kind = |end: PortId| topology.nodes[&end.guid].kind;
    let links = topology.links().filter(|ends| !ends.contains(&head)).map(|mut ends| {
        ends.sort_by_key(|&end| kind(end));
        ends
    });
    let of_switches = links.filter(|ends| kind(ends[0]) == NodeKind::Switch && kind(ends[1]) != NodeKind::Aggregation);
    of_switches.partition(|ends| kind(ends[1]) == NodeKind::Switch)
}
