use std::io;
use std::path::Path;

use ibscope_common::Guid;
use ibscope_common::counter::Counter;
use ibscope_common::sysfs::file_names;
use ibscope_common::topology::PortState;

use crate::Fabric;

impl Fabric {
    /// Writes under `root` what the kernel would now show of `node` as the device named `device`.
    pub fn write_sysfs(&self, node: Guid, device: &str, root: &Path) -> io::Result<()> {
        let mut files = vec![
            ("node_guid".to_owned(), groups(node)),
            ("fw_ver".to_owned(), "20.39.1002".to_owned()),
            ("hca_type".to_owned(), "simulated".to_owned()),
        ];
        for (file, value) in [("link_speed", "16.0 GT/s PCIe"), ("link_width", "16")] {
            files.extend(["current", "max"].map(|which| (format!("device/{which}_{file}"), value.to_owned())));
        }
        let mut subnet = self.subnet();
        let manager = subnet.topology.port(subnet.manager).map_or(0, |manager| manager.lid.0);
        for (id, port) in subnet
            .topology
            .ports()
            .filter(|(id, _)| id.guid == node)
            .map(|(id, port)| (id, port.clone()))
            .collect::<Vec<_>>()
        {
            let mut add = |file: &str, value: String| files.push((format!("ports/{}/{file}", id.port), value));
            add("state", if port.state == PortState::Active { "4: ACTIVE" } else { "1: DOWN" }.to_owned());
            add("lid", format!("{:#x}", port.lid.0));
            add("sm_lid", format!("{manager:#x}"));
            add("gids/0", format!("fe80:0000:0000:0000:{}", groups(port.guid)));
            if let Some(rate) = port.rate {
                let gigabits = rate.bits_per_second() / 1_000_000_000;
                add("rate", format!("{gigabits} Gb/sec ({}X {})", rate.width.lanes(), rate.speed));
            }
            let counts = subnet.counts(id);
            for counter in Counter::all().filter(|&counter| counter != Counter::Qp1Dropped) {
                let register = if counter.is_traffic() { counts.wide() } else { counts.narrow() };
                add(&format!("counters/{}", file_names(counter).0), register.get(counter).unwrap_or(0).to_string());
            }
        }
        drop(subnet);
        let folder = root.join("class/infiniband").join(device);
        for (file, value) in files {
            // A reader must never see a file half written.
            let (path, draft) = (folder.join(file), root.join("draft"));
            std::fs::create_dir_all(path.parent().unwrap_or(&folder))?;
            std::fs::write(&draft, value + "\n")?;
            std::fs::rename(draft, path)?;
        }
        Ok(())
    }
}

fn groups(guid: Guid) -> String {
    [48, 32, 16, 0].map(|shift| format!("{:04x}", (guid.0 >> shift) as u16)).join(":")
}
