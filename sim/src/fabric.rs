use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use ibscope_common::counter::{Counter, CounterSet, Reading, Values};
use ibscope_common::mad::notice::Notice;
use ibscope_common::topology::{Port, PortState, Topology};
use ibscope_common::{Ability, Guid, Lid, PortId, Rate};

use crate::subnet::{Behaviour, Statistics, Subnet, VendorStatistics};
use crate::{PmaModel, SaModel, SumModel};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Time {
    Real,
    /// Passes only while a port waits or [`Fabric::pass`] is called, so a run is repeatable.
    Virtual,
}

/// The controls of one simulated subnet. Clones share it.
#[derive(Clone)]
pub struct Fabric(Arc<Mutex<Subnet>>);

impl Fabric {
    /// A healthy, idle subnet whose manager runs on `manager`. Each port is able to do the rate that it has.
    pub fn new(mut topology: Topology, manager: PortId, time: Time, seed: u64) -> Self {
        for port in topology.nodes.values_mut().flat_map(|node| node.ports.values_mut()) {
            port.ability = Ability::new(port.rate.map(|rate| rate.width), port.rate.map(|rate| rate.speed));
        }
        let mut subnet = Subnet {
            topology,
            behaviours: HashMap::new(),
            counts: HashMap::new(),
            manager,
            masters: vec![manager],
            administrator: Default::default(),
            locks: Default::default(),
            manager_started: Duration::ZERO,
            latency: Duration::from_micros(200),
            loss: 0.0,
            random: fastrand::Rng::with_seed(seed),
            statistics: Statistics::default(),
            vendor_statistics: VendorStatistics::default(),
            wrong_service_levels: 0,
            open_ports: 0,
            virtual_now: (time == Time::Virtual).then_some(Duration::from_secs(1_000)),
            routes: None,
            wrong_routes: HashMap::new(),
            ends: HashMap::new(),
            devices: HashMap::new(),
            losing: HashSet::new(),
            cable_random: fastrand::Rng::with_seed(!seed),
        };
        subnet.assign_lids();
        Self(Arc::new(Mutex::new(subnet)))
    }

    pub(crate) fn subnet(&self) -> MutexGuard<'_, Subnet> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn now(&self) -> Duration {
        self.subnet().now()
    }

    pub fn pass(&self, time: Duration) {
        if let Some(now) = &mut self.subnet().virtual_now {
            *now += time;
            return;
        }
        if !time.is_zero() {
            std::thread::sleep(time);
        }
    }

    pub fn topology(&self) -> Topology {
        self.subnet().topology.clone()
    }

    /// The statistics since they were last taken.
    pub fn take_statistics(&self) -> Statistics {
        std::mem::take(&mut self.subnet().statistics)
    }

    pub fn take_vendor_statistics(&self) -> VendorStatistics {
        std::mem::take(&mut self.subnet().vendor_statistics)
    }

    /// The queries that were not on the service level of their path, since this was last asked.
    pub fn take_wrong_service_levels(&self) -> u64 {
        std::mem::take(&mut self.subnet().wrong_service_levels)
    }

    /// All that a counter has ever counted, whatever its registers hold now.
    pub fn truth(&self, port: PortId, counter: Counter) -> u64 {
        self.subnet().counts(port).truth.get(counter).unwrap_or(0)
    }

    /// What the PortCounters register holds.
    pub fn narrow(&self, port: PortId, counter: Counter) -> u64 {
        self.subnet().counts(port).narrow().get(counter).unwrap_or(0)
    }

    /// What both registers of every counter hold.
    pub fn reading(&self, port: PortId) -> Reading {
        let mut subnet = self.subnet();
        let counts = subnet.counts(port);
        let filled = |register: &Values, has: fn(&Counter) -> bool| {
            Counter::all().filter(has).map(|counter| (counter, register.get(counter).unwrap_or(0))).collect()
        };
        Reading {
            narrow: filled(counts.narrow(), |counter| counter.narrow_max().is_some()),
            wide: filled(counts.wide(), |_| true),
            lacks_extended: false,
        }
    }

    pub fn port(&self, port: PortId) -> Option<Port> {
        self.subnet().topology.port(port).cloned()
    }

    pub fn count(&self, port: PortId, counter: Counter, amount: u64) {
        self.subnet().counts(port).count(counter, amount);
    }

    /// Makes a counter count by itself while the link is up.
    pub fn set_flow(&self, port: PortId, counter: Counter, per_second: f64) {
        self.subnet().counts(port).set_flow(counter, per_second);
    }

    /// Makes `port` transmit, and its peer receive, at a share of the link's rate.
    pub fn set_load(&self, port: PortId, share: f64) {
        const WORDS_PER_PACKET: f64 = 512.0;
        let link = self.subnet().topology.port(port).and_then(|port| Some((port.peer?, port.rate?)));
        let Some((peer, rate)) = link else { return };
        let words = rate.bits_per_second() as f64 * share / 32.0;
        for (end, data, packets, unicast) in [
            (port, Counter::XmitData, Counter::XmitPackets, Counter::UnicastXmitPackets),
            (peer, Counter::RcvData, Counter::RcvPackets, Counter::UnicastRcvPackets),
        ] {
            self.set_flow(end, data, words);
            self.set_flow(end, packets, words / WORDS_PER_PACKET);
            self.set_flow(end, unicast, words / WORDS_PER_PACKET);
        }
    }

    /// Zeroes registers, as another monitor or a reboot does.
    pub fn reset(&self, port: PortId, narrow: CounterSet, wide: CounterSet) {
        self.subnet().counts(port).clear(narrow, wide);
    }

    pub fn count_fec_blocks(&self, port: PortId, corrected: u32, uncorrectable: u32) {
        let mut subnet = self.subnet();
        let blocks = &mut subnet.counts(port).fec_blocks;
        *blocks = [blocks[0].saturating_add(corrected), blocks[1].saturating_add(uncorrectable)];
    }

    /// Puts both ends of `port`'s cable in `state`. Each counts it if the link goes down, and each
    /// that is a switch sends a trap.
    pub fn set_link(&self, port: PortId, state: PortState) {
        self.subnet().set_links(&[port], state);
    }

    /// As when the node loses power, or gets it back.
    pub fn set_links_of(&self, node: Guid, state: PortState) {
        let ports = self.subnet().topology.nodes.get(&node).map(|node| node.ports.clone()).unwrap_or_default();
        let cabled = ports.iter().filter(|(_, port)| port.peer.is_some());
        self.subnet().set_links(&cabled.map(|(&number, _)| PortId::new(node, number)).collect::<Vec<_>>(), state);
    }

    /// The link goes down and comes back this often, too fast for anything to see it down.
    pub fn flap(&self, port: PortId, times: u32) {
        let mut subnet = self.subnet();
        for end in subnet.peer(port).map(|peer| [port, peer]).into_iter().flatten() {
            subnet.counts(end).count(Counter::LinkDowned, times.into());
            (0..2 * times).for_each(|_| subnet.trap_link_change(end));
        }
    }

    /// Retrains the link at another rate. What its ports are able to do stays the same.
    pub fn set_rate(&self, port: PortId, rate: Rate) {
        self.set_link(port, PortState::Down);
        let mut subnet = self.subnet();
        for end in [Some(port), subnet.topology.port(port).and_then(|port| port.peer)].into_iter().flatten() {
            subnet.topology.port_mut(end).into_iter().for_each(|end| end.rate = Some(rate));
        }
        drop(subnet);
        self.set_link(port, PortState::Active);
    }

    pub fn trap(&self, notice: &Notice) {
        self.subnet().trap(notice);
    }

    pub fn set_sa(&self, model: SaModel) {
        self.subnet().administrator.model = model;
    }

    /// How long the SA's tables take to show that a link has changed.
    pub fn set_sweep_time(&self, time: Duration) {
        self.subnet().administrator.sweep_time = time;
    }

    /// The SA's tables of `attribute` end after so many records, and look successful.
    pub fn cut_tables(&self, cut: Option<(u16, f64)>) {
        self.subnet().administrator.cut = cut;
    }

    pub fn subscribers(&self) -> Vec<PortId> {
        self.subnet().administrator.subscriptions.keys().copied().collect()
    }

    /// Plugs a cable into two ports, pulling out what was in them.
    pub fn cable(&self, ends: [PortId; 2], rate: Rate) {
        ends.iter().for_each(|&end| self.set_link(end, PortState::Down));
        let mut subnet = self.subnet();
        for end in ends {
            let old_peer = subnet.topology.port(end).and_then(|port| port.peer);
            if let Some(old_peer) = old_peer.and_then(|peer| subnet.topology.port_mut(peer)) {
                old_peer.peer = None;
            }
        }
        subnet.topology.connect(ends, Some(rate));
        subnet.assign_lids();
    }

    /// `port` is 0 on a switch.
    pub fn set_lid(&self, port: PortId, lid: Lid) {
        let mut subnet = self.subnet();
        subnet.routes = None;
        if let Some(port) = subnet.topology.port_mut(port) {
            port.lid = lid;
        }
    }

    pub fn restart_manager(&self) {
        let mut subnet = self.subnet();
        subnet.manager_started = subnet.now();
        subnet.administrator.restart();
    }

    /// The managers that run as master. The first, if there is one, takes the subnet over.
    pub fn set_masters(&self, masters: &[PortId]) {
        let mut subnet = self.subnet();
        let is_new = masters.first() != subnet.masters.first();
        (subnet.manager, subnet.masters) = (masters.first().copied().unwrap_or(subnet.manager), masters.to_vec());
        drop(subnet);
        if is_new {
            self.restart_manager();
        }
        // A port whose capabilities gain IsSM says so with trap 144.
        for lid in masters.iter().skip(1).filter_map(|&port| self.port(port)).map(|port| port.lid) {
            self.trap(&Notice::new(144, lid, &u32::from(lid.0).to_be_bytes()));
        }
    }

    /// The share of requests that go unanswered: half lost on the way out, half on the way back.
    pub fn set_loss(&self, share: f64) {
        self.subnet().loss = share;
    }

    pub fn set_latency(&self, round_trip: Duration) {
        self.subnet().latency = round_trip;
    }

    pub fn set_sum(&self, switch: Guid, model: SumModel) {
        self.change(switch, |behaviour| behaviour.sum = model);
    }

    pub fn set_pma(&self, node: Guid, model: PmaModel) {
        self.change(node, |behaviour| behaviour.pma = model);
    }

    /// A silent node forwards packets, but answers no MAD.
    pub fn set_silent(&self, node: Guid, silent: bool) {
        self.change(node, |behaviour| behaviour.silent = silent);
    }

    /// Only directed routes reach the node, as when the subnet manager has not routed around a lost link.
    pub fn set_unrouted(&self, node: Guid, unrouted: bool) {
        self.change(node, |behaviour| behaviour.unrouted = unrouted);
    }

    /// As lash, dfsssp and torus-2QoS choose one for each path.
    pub fn set_service_level(&self, node: Guid, level: u8) {
        self.change(node, |behaviour| behaviour.service_level = level);
    }

    /// A driver cannot be reloaded while there is any.
    pub fn open_ports(&self) -> usize {
        self.subnet().open_ports
    }

    /// As some firmware does: the wide register falls below 0, and the narrow one shows that clipped.
    pub fn underflow(&self, port: PortId, counter: Counter) {
        self.subnet().counts(port).underflow(counter);
    }

    /// Takes a node out, and puts one like it in its place. Only the ports in `plugged` get their links back.
    pub fn replace(&self, old: Guid, new: Guid, plugged: impl Fn(u8) -> bool) {
        self.set_links_of(old, PortState::Down);
        let mut subnet = self.subnet();
        let Some(mut node) = subnet.topology.nodes.remove(&old) else { return };
        for (&number, port) in &mut node.ports {
            (port.guid, port.lid) = (new, Lid(0));
            if let Some(peer) = port.peer.and_then(|peer| subnet.topology.port_mut(peer)) {
                peer.peer = Some(PortId::new(new, number));
            }
        }
        let ports: Vec<PortId> = node
            .ports
            .keys()
            .filter(|&&number| number > 0 && plugged(number))
            .map(|&number| PortId::new(new, number))
            .collect();
        subnet.topology.nodes.insert(new, node);
        subnet.assign_lids();
        subnet.set_links(&ports, PortState::Active);
    }

    pub fn set_vl15_loss(&self, node: Guid, share: f64) {
        self.change(node, |behaviour| behaviour.vl15_loss = share);
    }

    pub fn set_slow(&self, node: Guid, extra_latency: Duration) {
        self.change(node, |behaviour| behaviour.extra_latency = extra_latency);
    }

    /// Takes the node's umad device away from its host, or gives it back.
    pub fn set_removed(&self, node: Guid, removed: bool) {
        self.change(node, |behaviour| behaviour.removed = removed);
    }

    /// Makes `node` claim to have another GUID.
    pub fn set_reported_guid(&self, node: Guid, reported: Guid) {
        self.change(node, |behaviour| behaviour.reported_guid = Some(reported));
    }

    fn change(&self, node: Guid, change: impl FnOnce(&mut Behaviour)) {
        change(self.subnet().behaviours.entry(node).or_default());
    }
}
