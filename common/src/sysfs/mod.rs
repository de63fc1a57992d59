//! The kernel's view of the local RDMA devices.
//!
//! Any file may be missing or fail, and a device may vanish between two reads. So each value is
//! read alone, and is `None` when it cannot be had.

mod counters;
mod port;

use std::io;
use std::path::{Path, PathBuf};

pub use counters::{CounterFiles, file_names};
pub use port::PortFiles;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::Guid;
use crate::sys::Descriptor;
use crate::text::printable;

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

/// A PCIe link as trained, and as the device could run it.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Pcie {
    pub gigatransfers_per_second: f32,
    pub lanes: u8,
    pub max_gigatransfers_per_second: f32,
    pub max_lanes: u8,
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

    pub fn pcie(&self) -> Option<Pcie> {
        // As in "16.0 GT/s PCIe".
        let speed = |file| self.text(file)?.split(' ').next()?.parse().ok().filter(|speed: &f32| speed.is_finite());
        let lanes = |file| self.text(file)?.parse().ok().filter(|lanes| (1..=32).contains(lanes));
        Some(Pcie {
            gigatransfers_per_second: speed("device/current_link_speed")?,
            lanes: lanes("device/current_link_width")?,
            max_gigatransfers_per_second: speed("device/max_link_speed")?,
            max_lanes: lanes("device/max_link_width")?,
        })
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

/// One short attribute, in one `read`: each further call could query the device again.
fn read(path: &Path) -> io::Result<String> {
    let mut buffer = [0; 128];
    let length = Descriptor::open_to_read(path)?.read(&mut buffer)?;
    Ok(printable(buffer[..length].trim_ascii()))
}
