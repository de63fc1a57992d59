use std::fmt;
use std::path::PathBuf;

use super::{DeviceFiles, read};
use crate::topology::PortState;
use crate::{Guid, Lid, Rate, Speed, Width};

/// Those of `hw_counters` that rise when the transport has to send something again.
const RETRANSMISSION_COUNTERS: [&str; 10] = [
    "duplicate_request",
    "implied_nak_seq_err",
    "local_ack_timeout_err",
    "out_of_buffer",
    "out_of_sequence",
    "packet_seq_err",
    "req_rnr_retries_exceeded",
    "req_transport_retries_exceeded",
    "rnr_nak_retry_err",
    "roce_adp_retrans",
];

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PortFiles {
    device: DeviceFiles,
    number: u8,
    pub(super) path: PathBuf,
}

impl PortFiles {
    pub(super) fn new(device: DeviceFiles, number: u8) -> Self {
        Self { path: device.path.join(format!("ports/{number}")), device, number }
    }

    pub fn device(&self) -> &DeviceFiles {
        &self.device
    }

    pub fn number(&self) -> u8 {
        self.number
    }

    /// A missing file means InfiniBand, as it does to libibumad.
    pub fn link_layer(&self) -> String {
        self.text("link_layer").unwrap_or_else(|| "InfiniBand".to_owned())
    }

    pub fn is_infiniband(&self) -> bool {
        self.link_layer() == "InfiniBand"
    }

    pub fn state(&self) -> Option<PortState> {
        // As in "4: ACTIVE".
        Some(PortState::from_code(self.text("state")?.split(':').next()?.parse().ok()?))
    }

    pub fn lid(&self) -> Option<Lid> {
        self.hex("lid").map(Lid)
    }

    /// The subnet manager's LID, and the service level at which to reach it.
    pub fn manager(&self) -> Option<(Lid, u8)> {
        Some((Lid(self.hex("sm_lid")?), self.text("sm_sl").and_then(|level| level.parse().ok()).unwrap_or(0)))
    }

    pub fn guid(&self) -> Option<Guid> {
        // The last four of a GID's eight groups.
        self.text("gids/0")?.splitn(5, ':').nth(4)?.parse().ok()
    }

    /// Whether the port takes no SMPs. On a planarized adapter a separate device takes them.
    pub fn leaves_smps_to_another_device(&self) -> bool {
        const SM_DISABLED: u32 = 0x400;
        let mask = self.text("cap_mask").and_then(|mask| u32::from_str_radix(mask.trim_start_matches("0x"), 16).ok());
        mask.is_some_and(|mask| mask & SM_DISABLED != 0)
    }

    pub fn rate(&self) -> Option<Rate> {
        parse_rate(&self.text("rate")?)
    }

    pub fn retransmissions(&self) -> Vec<(String, u64)> {
        let value = |name: &str| Some((name.to_owned(), self.text(&format!("hw_counters/{name}"))?.parse().ok()?));
        RETRANSMISSION_COUNTERS.into_iter().filter_map(value).collect()
    }

    /// A MAD goes with that P_Key if the table lacks the default one.
    pub fn is_first_pkey_limited(&self) -> bool {
        self.pkeys().next().is_some_and(|pkey| (1..0x8000).contains(&pkey))
    }

    pub(crate) fn pkeys(&self) -> impl Iterator<Item = u16> {
        (0..=u16::MAX).map_while(|index| self.hex(&format!("pkeys/{index}")))
    }

    fn hex(&self, file: &str) -> Option<u16> {
        u16::from_str_radix(self.text(file)?.trim_start_matches("0x"), 16).ok()
    }

    fn text(&self, file: &str) -> Option<String> {
        read(&self.path.join(file)).ok()
    }
}

impl fmt::Display for PortFiles {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} port {}", self.device.name(), self.number)
    }
}

/// Reads `200 Gb/sec (2X NDR)`. Older kernels leave SDR unnamed.
fn parse_rate(text: &str) -> Option<Rate> {
    let (lanes, speed) = text.split_once('(')?.1.strip_suffix(')')?.split_once('X')?;
    let speed = if speed.is_empty() { Speed::Sdr } else { Speed::from_name(speed.trim())? };
    Some(Rate::new(Width::from_lanes(lanes.parse().ok()?)?, speed))
}

#[cfg(test)]
mod tests {
    use crate::mad::Membership;
    use crate::sysfs::Sysfs;

    #[test]
    fn full_membership_is_preferred_wherever_it_is_in_the_table() {
        let root = tempfile::tempdir().unwrap();
        let table = root.path().join("class/infiniband/hca/ports/1/pkeys");
        std::fs::create_dir_all(&table).unwrap();
        for (index, pkey) in ["0x8001", "0x7fff", "0xffff", "0x0002", "0x0000"].iter().enumerate() {
            std::fs::write(table.join(index.to_string()), pkey).unwrap();
        }
        let port = Sysfs::new(root.path()).devices()[0].port(1);
        let find = |pkey| Membership::find(pkey, port.pkeys()).map(|found| (found.index, found.is_full));
        assert_eq!([0x7FFF, 0x8002, 0x8003, 0].map(find), [Some((2, true)), Some((3, false)), None, None]);
    }
}
