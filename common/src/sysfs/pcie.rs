//! The PCIe links between an adapter and its host.

use std::collections::BTreeMap;
use std::fmt;
use std::path::Path;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::attribute::read;
use crate::Guid;
use crate::text::printable;

/// Real hosts have up to four.
pub const MAX_PCIE_LINKS: usize = 8;

/// By the adapter's node GUID.
pub type PciePaths = BTreeMap<Guid, Vec<PcieLink>>;

/// A PCIe link as trained, and as the device could run it.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Pcie {
    pub gigatransfers_per_second: f32,
    pub lanes: u8,
    pub max_gigatransfers_per_second: f32,
    pub max_lanes: u8,
}

impl Pcie {
    pub(super) fn read(function: &Path) -> Option<Self> {
        let text = |file| read(&function.join(file)).ok();
        // As in "16.0 GT/s PCIe".
        let speed = |file| text(file)?.split(' ').next()?.parse().ok().filter(|speed: &f32| speed.is_finite());
        let lanes = |file| text(file)?.parse().ok().filter(|lanes| (1..=32).contains(lanes));
        Some(Self {
            gigatransfers_per_second: speed("current_link_speed")?,
            lanes: lanes("current_link_width")?,
            max_gigatransfers_per_second: speed("max_link_speed")?,
            max_lanes: lanes("max_link_width")?,
        })
    }
}

/// The speed of each lane, and how many there are. It is sent and stored, so it may gain no field.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct PcieRate {
    pub gigatransfers_per_second: f32,
    pub lanes: u8,
}

impl PcieRate {
    pub fn bits_per_second(self) -> u64 {
        // Up to 5 GT/s, a fifth goes to line coding.
        let coding = if self.gigatransfers_per_second <= 5.0 { 0.8 } else { 128.0 / 130.0 };
        (f64::from(self.gigatransfers_per_second) * 1e9 * f64::from(self.lanes) * coding).round() as u64
    }

    fn is_below(self, other: Self) -> bool {
        self.lanes < other.lanes || self.gigatransfers_per_second < other.gigatransfers_per_second
    }
}

impl fmt::Display for PcieRate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} GT/s x{}", self.gigatransfers_per_second, self.lanes)
    }
}

/// It is sent and stored, so it may gain no field.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct PcieLink {
    /// Of its lower end, as `lspci` shows it.
    pub address: String,
    pub trained: PcieRate,
    /// The most that both of its ends can do.
    pub possible: PcieRate,
}

impl PcieLink {
    /// As far as its lower end tells.
    pub fn new(
        address: String,
        Pcie { gigatransfers_per_second, lanes, max_gigatransfers_per_second, max_lanes }: Pcie,
    ) -> Self {
        Self {
            address,
            trained: PcieRate { gigatransfers_per_second, lanes },
            possible: PcieRate { gigatransfers_per_second: max_gigatransfers_per_second, lanes: max_lanes },
        }
    }

    pub fn is_downgraded(&self) -> bool {
        self.trained.is_below(self.possible)
    }

    fn read(function: &Path) -> Option<Self> {
        Some(Self::new(printable(function.file_name()?.as_encoded_bytes()), Pcie::read(function)?))
    }
}

/// A function and its parent are the two ends of one link. The parent's parent is the same switch's upstream port.
pub(super) fn path_from(card: &Path) -> Vec<PcieLink> {
    let Ok(card) = card.canonicalize() else { return Vec::new() };
    let mut path = Vec::new();
    for lower in card.ancestors().step_by(2).take(MAX_PCIE_LINKS) {
        let link = PcieLink::read(lower);
        // A hypervisor's bridges report what they like, such as less than the link has trained at.
        let upper = lower.parent().and_then(PcieLink::read);
        match link.map(|link| (upper.filter(|upper| !upper.possible.is_below(link.trained)), link)) {
            Some((Some(upper), mut link)) if path.is_empty() || upper.trained == link.trained => {
                link.possible.lanes = link.possible.lanes.min(upper.possible.lanes);
                link.possible.gigatransfers_per_second =
                    link.possible.gigatransfers_per_second.min(upper.possible.gigatransfers_per_second);
                path.push(link);
            }
            Some((None, link)) if path.is_empty() => path.push(link),
            None if path.is_empty() => break,
            _ => {}
        }
    }
    path
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each function from the root port down: its speed and lanes as trained, and at most.
    fn described(functions: &[[u8; 4]]) -> Vec<String> {
        let root = tempfile::tempdir().unwrap();
        let mut folder = root.path().join("pci0000:00");
        for (bus, [speed, lanes, max_speed, max_lanes]) in functions.iter().enumerate() {
            folder.push(format!("0000:0{bus}:00.0"));
            std::fs::create_dir_all(&folder).unwrap();
            for (which, speed, lanes) in [("current", speed, lanes), ("max", max_speed, max_lanes)] {
                std::fs::write(folder.join(format!("{which}_link_speed")), format!("{speed}.0 GT/s PCIe\n")).unwrap();
                std::fs::write(folder.join(format!("{which}_link_width")), format!("{lanes}\n")).unwrap();
            }
        }
        std::os::unix::fs::symlink(folder, root.path().join("device")).unwrap();
        path_from(&root.path().join("device"))
            .iter()
            .map(|link| format!("{} {} of {}", link.address, link.trained, link.possible))
            .collect()
    }

    #[test]
    fn each_link_up_to_the_root_port_can_do_what_its_lesser_end_can() {
        assert_eq!(described(&[[16, 16, 16, 16], [16, 16, 32, 16]]), ["0000:01:00.0 16 GT/s x16 of 16 GT/s x16"]);
        assert_eq!(
            described(&[[8, 4, 32, 16], [8, 4, 16, 16], [16, 16, 16, 16], [16, 16, 16, 16]]),
            ["0000:03:00.0 16 GT/s x16 of 16 GT/s x16", "0000:01:00.0 8 GT/s x4 of 16 GT/s x16"]
        );
    }

    #[test]
    fn bridges_that_make_no_sense_are_left_out() {
        assert_eq!(
            described(&[[8, 16, 8, 16], [2, 1, 16, 16], [2, 1, 2, 1], [16, 8, 16, 16]]),
            ["0000:03:00.0 16 GT/s x8 of 16 GT/s x16"]
        );
        assert_eq!(described(&[[8, 4, 16, 16], [8, 4, 16, 16], [16, 16, 16, 16], [16, 0, 16, 255]]), [""; 0]);
    }
}
