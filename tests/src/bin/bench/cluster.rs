//! A simulated cluster with ten linked ports for each host, and an aggregator process that watches it.

use std::io::Write;
use std::path::{Path, PathBuf};

use ibscope_common::counter::CounterSet;
use ibscope_common::physical::Medium;
use ibscope_common::topology::{Node, NodeKind, Port, PortState, Topology};
use ibscope_common::{Guid, PortId};
use ibscope_sim::{Fabric, FatTree, Statistics, Time};
use ibscope_tests::{Finished, Process, ibscope, run};
use serde_json::Value;

use crate::this_program;

const HOSTS_OF_A_LEAF: u32 = 16;
const UPLINKS_OF_A_LEAF: u32 = 48;
const PORTS_OF_A_SWITCH: u8 = 80;

/// As scattered as real GUIDs, which cost more to store than consecutive ones.
fn guid(kind: u64, number: u32) -> Guid {
    Guid((0x0200 + kind) << 48 | u64::from(number.wrapping_mul(0x9E37_79B9)) << 4)
}

pub fn adapters(host: u32) -> [PortId; 2] {
    [0, 1].map(|index| PortId::new(guid(0, 2 * host + index), 1))
}

pub fn host_name(host: u32) -> String {
    format!("node{host:05}")
}

pub fn topology(hosts: u32) -> Topology {
    let mut topology = Topology::default();
    let leaves = hosts.div_ceil(HOSTS_OF_A_LEAF);
    let spines = (leaves * UPLINKS_OF_A_LEAF).div_ceil(PORTS_OF_A_SWITCH.into());
    for (kind, name, count) in [(1, "leaf", leaves), (2, "spine", spines)] {
        for number in 0..count {
            let mut switch = Node::new(NodeKind::Switch, format!("{name}{number:03}"), PORTS_OF_A_SWITCH);
            (switch.vendor_id, switch.device_id) = (0x2c9, 0xd2f0);
            switch.ports.insert(0, Port::new(guid(kind, number), PortState::Active));
            topology.nodes.insert(guid(kind, number), switch);
        }
    }
    for (host, (index, adapter)) in (0..hosts).flat_map(|host| (0..).zip(adapters(host)).map(move |own| (host, own))) {
        let node = Node::new(NodeKind::Adapter, format!("{} HCA-{index}", host_name(host)), 1);
        topology.nodes.insert(adapter.guid, Node { vendor_id: 0x2c9, device_id: 0x101b, ..node });
        let on_leaf = PortId::new(guid(1, host / HOSTS_OF_A_LEAF), (host % HOSTS_OF_A_LEAF * 2 + index + 1) as u8);
        topology.connect([on_leaf, adapter], Some(FatTree::RATE));
    }
    for cable in 0..leaves * UPLINKS_OF_A_LEAF {
        let on_leaf = PortId::new(
            guid(1, cable / UPLINKS_OF_A_LEAF),
            (2 * HOSTS_OF_A_LEAF + cable % UPLINKS_OF_A_LEAF + 1) as u8,
        );
        topology
            .connect([on_leaf, PortId::new(guid(2, cable % spines), (cable / spines + 1) as u8)], Some(FatTree::RATE));
    }
    topology
}

pub fn linked_ports(hosts: u32) -> Vec<PortId> {
    topology(hosts).ports().filter(|(_, port)| port.peer.is_some()).map(|(id, _)| id).collect()
}

pub fn serve(hosts: u32, settings: &Path) {
    let (topology, mut random) = (topology(hosts), fastrand::Rng::with_seed(1));
    let links: Vec<[PortId; 2]> = topology.links().collect();
    let fabric = Fabric::new(topology, adapters(0)[0], Time::Real, 1);
    for &ends in &links {
        let is_busy = random.f64() < 0.7;
        ends.into_iter().for_each(|end| fabric.set_load(end, if is_busy { 0.1 + 0.6 * random.f64() } else { 0.0 }));
    }
    // Even an idle link has carried the subnet manager's packets.
    for (&port, counter) in
        links.as_flattened().iter().flat_map(|port| CounterSet::TRAFFIC.iter().map(move |counter| (port, counter)))
    {
        fabric.count(port, counter, 100);
    }
    fabric.fit_cables(|_| Medium::Transceiver);
    for &port in links.as_flattened() {
        fabric.change_end(port, |end| end.noise_db = 0.1);
    }
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    println!("the simulator's {}", status.lines().find(|line| line.starts_with("VmRSS")).unwrap());
    let counted = fabric.clone();
    std::thread::spawn(move || count_mads(&counted));
    ibscope::testing::serve(Box::new(fabric.attach(adapters(0)[0])), settings).unwrap();
}

/// Adds a line to the file `mads` each second, with all that the simulator got in it.
fn count_mads(fabric: &Fabric) {
    let mut file = std::fs::File::create("mads").unwrap();
    loop {
        std::thread::sleep(std::time::Duration::from_secs(1));
        let (Statistics { smps, pma_queries, .. }, vendor_mads) =
            (fabric.take_statistics(), fabric.take_vendor_statistics().mads);
        file.write_all(format!("{}\n", smps + pma_queries + vendor_mads).as_bytes()).unwrap();
    }
}

pub struct Cluster {
    pub hosts: u32,
    folder: tempfile::TempDir,
}

impl Cluster {
    pub fn new(hosts: u32) -> Self {
        Self { hosts, folder: tempfile::Builder::new().prefix("bench").tempdir().unwrap() }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn start(&self, settings: &str) -> Process {
        std::fs::write(self.path("settings"), format!("state_dir = 'state'\nsocket = 'api.sock'\n{settings}")).unwrap();
        let mut command = this_program();
        let aggregator =
            Process::start(command.current_dir(self.path("")).args(["--serve", &self.hosts.to_string(), "settings"]));
        aggregator.wait_for_log("watching the fabric");
        aggregator
    }

    pub fn ask(&self, arguments: &[&str]) -> Finished {
        run(ibscope().args(arguments).arg("--socket").arg(self.path("api.sock")))
    }

    pub fn status(&self) -> Value {
        self.ask(&["status", "--json"]).json()
    }

    pub fn mads(&self) -> u64 {
        std::fs::read_to_string(self.path("mads")).unwrap().lines().map(|line| line.parse::<u64>().unwrap()).sum()
    }

    pub fn is_sealed(&self) -> bool {
        self.path("state/heads").read_dir().unwrap().count() == 1
    }

    /// Looks once a second, so as to add little load.
    pub fn await_status(&self, is_so: impl Fn(&Value) -> bool) -> Value {
        let mut looks =
            std::iter::repeat_with(|| (std::thread::sleep(std::time::Duration::from_secs(1)), self.status()).1);
        looks.by_ref().take(900).find(is_so).expect("the status that was waited for")
    }
}
