use super::OpenError;
use crate::sysfs::{PortFiles, Sysfs};
use crate::topology::PortState;

/// Which local port to use. What is left open goes to the first active InfiniBand port.
#[derive(Clone, Debug, Default)]
pub struct PortChoice {
    pub device: Option<String>,
    pub port: Option<u8>,
}

impl PortChoice {
    pub fn find(&self, sysfs: &Sysfs) -> Result<PortFiles, OpenError> {
        if sysfs.devices().is_empty() {
            return Err(OpenError::NoDevice(sysfs.devices_path()));
        }
        let all = sysfs.ports_without_planes();
        let wanted = |port: &&PortFiles| {
            self.device.as_ref().is_none_or(|name| name == port.device().name())
                && self.port.is_none_or(|number| number == port.number())
        };
        let candidates: Vec<&PortFiles> = all.iter().filter(wanted).collect();
        let active = |port: &&&PortFiles| port.is_infiniband() && port.state() == Some(PortState::Active);
        if let Some(&port) = candidates.iter().find(active) {
            return Ok(port.clone());
        }
        match candidates[..] {
            [] => Err(OpenError::NoSuchPort(describe(&all))),
            // Directed routes work before the subnet manager has activated a port.
            [port] if self.device.is_some() && port.is_infiniband() => Ok(port.clone()),
            [port] if self.device.is_some() => Err(OpenError::NotInfiniBand(port.to_string())),
            _ => Err(OpenError::NoActivePort(describe(&all))),
        }
    }
}

fn describe(ports: &[PortFiles]) -> String {
    let describe_one = |port: &PortFiles| match port.state() {
        _ if !port.is_infiniband() => format!("{port} ({})", port.link_layer()),
        Some(state) => format!("{port} ({state})"),
        None => port.to_string(),
    };
    if ports.is_empty() { "no ports".to_owned() } else { ports.iter().map(describe_one).collect::<Vec<_>>().join(", ") }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::mad::{Umad, open_port};

    fn host(ports: &[(&str, u8, &str, &str)]) -> tempfile::TempDir {
        let root = tempfile::tempdir().unwrap();
        for (device, port, layer, state) in ports {
            let folder = root.path().join(format!("class/infiniband/{device}/ports/{port}"));
            std::fs::create_dir_all(&folder).unwrap();
            std::fs::write(folder.join("link_layer"), layer).unwrap();
            std::fs::write(folder.join("state"), state).unwrap();
        }
        root
    }

    fn choose(root: &tempfile::TempDir, device: Option<&str>, port: Option<u8>) -> String {
        let found = PortChoice { device: device.map(str::to_owned), port }.find(&Sysfs::new(root.path()));
        found.map_or_else(|error| error.to_string(), |port| port.to_string())
    }

    #[test]
    fn the_first_active_infiniband_port_is_chosen() {
        let root = host(&[
            ("mlx5_0", 1, "Ethernet", "4: ACTIVE"),
            ("mlx5_1", 1, "InfiniBand", "1: DOWN"),
            ("mlx5_1", 10, "InfiniBand", "4: ACTIVE"),
            ("mlx5_1", 2, "InfiniBand", "4: ACTIVE"),
        ]);
        assert_eq!(choose(&root, None, None), "mlx5_1 port 2");
        assert_eq!(choose(&root, Some("mlx5_1"), Some(1)), "mlx5_1 port 1");
        assert!(choose(&root, Some("mlx5_0"), None).contains("not an InfiniBand port"));
        assert!(choose(&root, Some("mlx4_0"), None).contains("mlx5_0 port 1 (Ethernet), mlx5_1 port 1 (down)"));
        assert!(choose(&root, None, Some(1)).starts_with("no active InfiniBand port"));
    }

    #[test]
    fn each_missing_piece_names_its_fix() {
        let open = |root: &tempfile::TempDir| {
            let sysfs = Sysfs::new(root.path());
            let opened = open_port(&sysfs, &PortChoice::default(), |port, classes| Umad::open(&sysfs, port, classes));
            opened.err().unwrap().to_string()
        };
        assert!(open(&host(&[])).contains("load its driver"));
        let root = host(&[("mlx5_0", 1, "InfiniBand", "4: ACTIVE")]);
        assert!(open(&root).contains("modprobe ib_umad"));
        // No kernel has a device of this number.
        let umad = root.path().join("class/infiniband_mad/umad99999");
        std::fs::create_dir_all(&umad).unwrap();
        std::fs::write(umad.join("ibdev"), "mlx5_0\n").unwrap();
        std::fs::write(umad.join("port"), "1\n").unwrap();
        assert!(open(&root).starts_with("/dev/infiniband/umad99999 does not exist"));
    }
}
