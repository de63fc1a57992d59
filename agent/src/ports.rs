//! The host's ports, as devices come and go.

use std::collections::{BTreeSet, HashMap};
use std::net::IpAddr;
use std::time::Duration;

use ibscope_common::pma::Snapshot;
use ibscope_common::sysfs::{PciePaths, PortFiles, Sysfs};
use ibscope_common::text::printable;
use ibscope_common::wire::{Access, HostPort};
use ibscope_common::{Guid, PortId, uptime};
use wildmatch::WildMatch;

use crate::Opener;
use crate::local_port::LocalPort;
use crate::settings::{CounterSource, Settings};

/// Time for trying umad on new ports in one round. A host may have hundreds of virtual functions
/// that never answer, and they must not hold up the ports that do.
const PROBING_BUDGET: Duration = Duration::from_secs(1);
const MAX_ADDRESSES: usize = 8;

pub struct Ports {
    sysfs: Sysfs,
    excluded: Vec<WildMatch>,
    open: Option<Opener>,
    ports: Vec<LocalPort>,
    /// What was wrong at the last look, so that each thing is logged once.
    complaints: BTreeSet<String>,
}

impl Ports {
    pub fn new(settings: &Settings, open: Opener) -> Self {
        Self {
            sysfs: Sysfs::new(&settings.sysfs),
            excluded: settings.exclude.iter().map(|glob| WildMatch::new(glob)).collect(),
            open: (settings.counters == CounterSource::Auto).then_some(open),
            ports: Vec::new(),
            complaints: BTreeSet::new(),
        }
    }

    /// Looks for ports again. A port keeps what is known of it while its name and GUID stay.
    pub fn refresh(&mut self) {
        let key = |files: &PortFiles, guid| (files.device().name().to_owned(), files.number(), guid);
        let mut known: HashMap<_, _> =
            self.ports.drain(..).map(|port| (key(&port.files, port.node_guid), port)).collect();
        let mut complaints = BTreeSet::new();
        let devices = self.sysfs.devices();
        if devices.is_empty() {
            complaints
                .insert(format!("no devices under {}; is the driver loaded?", self.sysfs.devices_path().display()));
        }
        for device in devices.iter().filter(|device| !self.excluded.iter().any(|glob| glob.matches(device.name()))) {
            let guid = device.node_guid();
            let ports = device.ports().unwrap_or_else(|error| {
                complaints.insert(format!("skipping {}: cannot list its ports: {error}", printable(device.name())));
                Vec::new()
            });
            for files in ports {
                let mut port =
                    known.remove(&key(&files, guid)).unwrap_or_else(|| LocalPort::new(files, guid, self.open.clone()));
                port.link_layer = port.files.link_layer();
                self.ports.push(port);
            }
        }
        self.leave_out_planes();
        complaints.difference(&self.complaints).for_each(|complaint| tracing::warn!("{complaint}"));
        self.complaints = complaints;
    }

    /// The SMI device of a planarized adapter has a port for each plane of the same one link.
    fn leave_out_planes(&mut self) {
        let planarized: Vec<Guid> = self.ports.iter().filter_map(|port| port.planarized_guid).collect();
        if !planarized.is_empty() {
            self.ports.retain(|port| {
                port.planarized_guid.is_some() || port.files.guid().is_none_or(|guid| !planarized.contains(&guid))
            });
        }
    }

    /// Reads each port that is `wanted`.
    pub fn read(&mut self, wanted: impl Fn(&LocalPort) -> bool) -> Vec<(&LocalPort, Access, Snapshot)> {
        let mut probing = Duration::ZERO;
        let ports = self.ports.iter_mut().filter(|port| wanted(port));
        let read = ports.map(|port| {
            let started = uptime();
            let (access, snapshot) = port.read(probing < PROBING_BUDGET);
            if !port.has_umad() {
                probing += snapshot.started.saturating_sub(started);
            }
            (&*port, access, snapshot)
        });
        read.collect()
    }

    pub fn find(&mut self, id: PortId) -> Option<&mut LocalPort> {
        self.ports.iter_mut().find(|port| port.id() == Some(id))
    }

    pub fn all(&self) -> &[LocalPort] {
        &self.ports
    }

    /// Of each InfiniBand adapter that has one.
    pub fn pcie_paths(&self) -> PciePaths {
        let adapters = self.ports.iter().filter_map(|port| Some((port.id()?.guid, port.files.device().pcie_path())));
        adapters.filter(|(_, path)| !path.is_empty()).take(ibscope_common::wire::MAX_PORTS).collect()
    }

    /// The IPoIB addresses, by the GUID of their port.
    pub fn addresses(&self) -> HashMap<Guid, Vec<IpAddr>> {
        let interfaces: HashMap<String, Guid> = self.sysfs.ipoib_interfaces().into_iter().collect();
        let mut addresses: HashMap<Guid, Vec<IpAddr>> = HashMap::new();
        for assigned in if_addrs::get_if_addrs().unwrap_or_default() {
            // An alias is named as in `ib0:1`.
            if let Some(&guid) = assigned.name.split(':').next().and_then(|name| interfaces.get(name)) {
                addresses.entry(guid).or_default().push(assigned.ip());
            }
        }
        addresses
    }
}

pub fn describe(port: &LocalPort, addresses: &HashMap<Guid, Vec<IpAddr>>) -> HostPort {
    let device = port.files.device();
    let own = port.files.guid().and_then(|guid| addresses.get(&guid));
    HostPort {
        id: PortId::new(port.node_guid.unwrap_or_default(), port.files.number()),
        device: printable(device.name()),
        state: port.state,
        lid: port.lid,
        rate: port.files.rate(),
        firmware: device.firmware(),
        model: device.model(),
        board: device.board(),
        pcie: device.pcie(),
        addresses: own.into_iter().flatten().copied().take(MAX_ADDRESSES).collect(),
        retransmissions: port.files.retransmissions(),
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;
    use std::sync::atomic::{AtomicU32, Ordering};

    use ibscope_common::counter::Counter;
    use ibscope_sim::{Fabric, FatTree, PmaModel, Time};

    use super::*;

    struct Rig {
        fabric: Fabric,
        root: tempfile::TempDir,
        ports: Ports,
        opens: Arc<AtomicU32>,
    }

    impl Rig {
        fn new() -> Self {
            let tree = FatTree { spines: 1, leaves: 1, hosts_per_leaf: 2 };
            let fabric = Fabric::new(tree.topology(), FatTree::host(2), Time::Virtual, 1);
            let (root, opens) = (tempfile::tempdir().unwrap(), Arc::new(AtomicU32::new(0)));
            let (attached, counted) = (fabric.clone(), opens.clone());
            let open: Opener = Arc::new(move |_, _| {
                counted.fetch_add(1, Ordering::Relaxed);
                Ok(Box::new(attached.attach(FatTree::host(1))))
            });
            let ports = Ports::new(&Settings { sysfs: root.path().to_owned(), ..Settings::default() }, open);
            fabric.count(FatTree::host(1), Counter::SymbolErrors, 9);
            Self { fabric, root, ports, opens }
        }

        fn plug_in(&self) {
            self.fabric.write_sysfs(FatTree::host(1).guid, "mlx5_0", self.root.path()).unwrap();
        }

        fn read(&mut self) -> Vec<(Access, Option<u64>)> {
            self.ports.refresh();
            let read = self.ports.read(|_| true).into_iter();
            read.map(|(_, access, snapshot)| (access, snapshot.reading.best(Counter::SymbolErrors))).collect()
        }
    }

    #[test]
    fn a_snapshot_takes_two_mads() {
        let mut rig = Rig::new();
        rig.plug_in();
        rig.read();
        rig.fabric.take_statistics();
        assert_eq!(rig.read(), [(Access::Umad, Some(9))]);
        assert_eq!(rig.fabric.take_statistics().pma_queries, 2);
    }

    #[test]
    fn a_function_that_never_answers_is_read_from_sysfs_and_backed_off() {
        let mut rig = Rig::new();
        rig.fabric.set_pma(FatTree::host(1).guid, PmaModel::Absent);
        rig.plug_in();
        assert_eq!(rig.read(), [(Access::Sysfs, Some(9))]);
        assert_eq!(rig.read(), [(Access::Sysfs, Some(9))]);
        assert_eq!(rig.opens.load(Ordering::Relaxed), 1);
    }

    #[test]
    fn devices_may_appear_and_vanish() {
        let mut rig = Rig::new();
        assert_eq!(rig.read(), []);
        rig.plug_in();
        assert_eq!(rig.read(), [(Access::Umad, Some(9))]);
        std::fs::remove_dir_all(rig.root.path().join("class")).unwrap();
        let between_listing_and_reading = rig.ports.read(|_| true);
        assert!(between_listing_and_reading[0].2.reading.present().is_empty());
        assert_eq!(rig.read(), []);
    }

    #[test]
    fn a_roce_port_gets_no_mad() {
        let mut rig = Rig::new();
        rig.plug_in();
        std::fs::write(rig.root.path().join("class/infiniband/mlx5_0/ports/1/link_layer"), "Ethernet\n").unwrap();
        assert_eq!(rig.read(), [(Access::Sysfs, Some(9))]);
        assert_eq!((rig.opens.load(Ordering::Relaxed), rig.ports.all()[0].id()), (0, None));
    }
}
