//! The kernel's view of the local RDMA devices.
//!
//! Any file may be missing or fail, and a device may vanish between two reads. So each value is
//! read alone, and is `None` when it cannot be had.

mod attribute;
mod counters;
mod pcie;
mod port;

use std::io;
use std::path::{Path, PathBuf};

use attribute::read;
pub use counters::{CounterFiles, file_names};
pub use pcie::{MAX_PCIE_LINKS, Pcie, PcieLink, PciePaths, PcieRate};
pub use port::PortFiles;

use crate::Guid;
use crate::topology::PortState;

#[derive(Clone, Debug)]
pub struct Sysfs {
    root: PathBuf,
}

impl Sysfs {
    /// `root` stands for `/sys`.
    pub fn new(root: impl Into<PathBuf>) -> Self {
        Self { root: root.into() }
    }

    pub fn devices_path(&self) -> PathBuf {
        self.root.join("class/infiniband")
    }

    /// Lists the devices without reading anything of theirs. `mlx5_2` comes before `mlx5_10`.
    pub fn devices(&self) -> Vec<DeviceFiles> {
        let mut names = list(&self.devices_path()).unwrap_or_default();
        names.sort_by_cached_key(|name| {
            let stem = name.trim_end_matches(|c: char| c.is_ascii_digit());
            (stem.to_owned(), name.len(), name.clone())
        });
        names.into_iter().map(|name| DeviceFiles { path: self.devices_path().join(&name), name }).collect()
    }

    pub fn ports(&self) -> Vec<PortFiles> {
        self.devices().iter().flat_map(|device| device.ports().unwrap_or_default()).collect()
    }

    /// Those through which a subnet could be watched. The planes of one are not listed.
    pub fn active_ports(&self) -> Vec<PortFiles> {
        let mut ports = self.ports_without_planes();
        ports.retain(|port| port.is_infiniband() && port.state() == Some(PortState::Active));
        ports
    }

    pub(crate) fn ports_without_planes(&self) -> Vec<PortFiles> {
        let mut all = self.ports();
        let planes: Vec<PortFiles> = all.iter().flat_map(|port| self.planes_of(port)).collect();
        all.retain(|port| !planes.contains(port));
        all
    }

    /// The ports of a planarized port's SMI device, one for each plane, the active ones first.
    pub(crate) fn planes_of(&self, port: &PortFiles) -> Vec<PortFiles> {
        let Some(guid) = port.leaves_smps_to_another_device().then(|| port.guid()).flatten() else { return Vec::new() };
        let mut planes = self.ports();
        planes.retain(|plane| plane.guid() == Some(guid) && !plane.leaves_smps_to_another_device());
        planes.sort_by_cached_key(|plane| std::cmp::Reverse(plane.state()));
        planes
    }

    /// The name of the port's file in `/dev/infiniband`. The numbers follow no order.
    pub(crate) fn umad_name(&self, port: &PortFiles) -> Option<String> {
        let class = self.root.join("class/infiniband_mad");
        list(&class).ok()?.into_iter().filter(|name| name.starts_with("umad")).find(|name| {
            let folder = class.join(name);
            read(&folder.join("ibdev")).is_ok_and(|device| device == port.device().name())
                && read(&folder.join("port")).is_ok_and(|number| number.parse() == Ok(port.number()))
        })
    }

    /// The IPoIB interfaces, each with the GUID of its port.
    pub fn ipoib_interfaces(&self) -> Vec<(String, Guid)> {
        let class = self.root.join("class/net");
        let with_guid = |name: String| {
            let address = read(&class.join(&name).join("address")).ok()?;
            Some((name, Guid::in_ipoib_address(&address)?))
        };
        list(&class).unwrap_or_default().into_iter().filter_map(with_guid).collect()
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DeviceFiles {
    name: String,
    path: PathBuf,
}

impl DeviceFiles {
    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn node_guid(&self) -> Option<Guid> {
        self.text("node_guid")?.parse().ok().filter(|&guid| guid != Guid(0))
    }

    pub fn firmware(&self) -> Option<String> {
        self.text("fw_ver")
    }

    pub fn model(&self) -> Option<String> {
        self.text("hca_type")
    }

    pub fn board(&self) -> Option<String> {
        self.text("board_id")
    }

    /// Of an adapter of this host. One that was given to a virtual machine does not show there as such.
    pub fn is_virtual_function(&self) -> bool {
        list(&self.path.join("device/physfn")).is_ok()
    }

    pub fn pcie(&self) -> Option<Pcie> {
        Pcie::read(&self.path.join("device"))
    }

    /// The links from the card up to the root port. It is empty if the card's own is not known.
    pub fn pcie_path(&self) -> Vec<PcieLink> {
        pcie::path_from(&self.path.join("device"))
    }

    pub(crate) fn port_numbers(&self) -> io::Result<Vec<u8>> {
        let mut numbers: Vec<u8> =
            list(&self.path.join("ports"))?.iter().filter_map(|name| name.parse().ok()).collect();
        numbers.sort_unstable();
        Ok(numbers)
    }

    pub fn ports(&self) -> io::Result<Vec<PortFiles>> {
        Ok(self.port_numbers()?.into_iter().map(|number| self.port(number)).collect())
    }

    pub(crate) fn port(&self, number: u8) -> PortFiles {
        PortFiles::new(self.clone(), number)
    }

    fn text(&self, file: &str) -> Option<String> {
        read(&self.path.join(file)).ok().filter(|text| !text.is_empty())
    }
}

fn list(folder: &Path) -> io::Result<Vec<String>> {
    let entries = std::fs::read_dir(folder)?;
    Ok(entries.filter_map(|entry| entry.ok()?.file_name().into_string().ok()).collect())
}
