//! The demo's compute nodes: each has a sysfs tree, a certificate and a real agent.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::path::Path;
use std::sync::Arc;

use ibscope_agent::Host;
use ibscope_agent::settings::{HostAndPort, Settings};
use ibscope_certs::Authority;
use ibscope_common::PortId;
use ibscope_common::text::printable;
use ibscope_common::topology::NodeKind;
use ibscope_common::wire::BootId;
use ibscope_sim::Fabric;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

/// The other hosts are left to the sweep, as in a cluster that is half way through a rollout.
const MAX_AGENTS: usize = 18;

pub struct Hosts {
    agents: JoinSet<anyhow::Result<()>>,
    stop: CancellationToken,
}

impl Hosts {
    pub fn start(fabric: &Fabric, folder: &Path, certs: &Path, aggregator: SocketAddr) -> anyhow::Result<Self> {
        let mut adapters: BTreeMap<String, Vec<_>> = BTreeMap::new();
        for (guid, node) in fabric.topology().nodes.iter().filter(|(_, node)| node.kind == NodeKind::Adapter) {
            let host = printable(&node.description).split(' ').next().unwrap_or_default().to_owned();
            if Authority::check_name(&host).is_ok() {
                adapters.entry(host).or_default().push(*guid);
            }
        }
        let (authority, mut hosts) =
            (Authority::open(certs)?, Self { agents: JoinSet::new(), stop: CancellationToken::new() });
        for (name, guids) in adapters.into_iter().take(MAX_AGENTS) {
            let home = folder.join("hosts").join(&name);
            for (number, &guid) in guids.iter().enumerate() {
                fabric.write_sysfs(guid, &format!("mlx5_{number}"), &home.join("sys"))?;
            }
            let settings = Settings {
                aggregator: Some(HostAndPort { host: aggregator.ip().to_string(), port: aggregator.port() }),
                certs: authority.issue(&name)?,
                state_dir: home.join("state"),
                sysfs: home.join("sys"),
                ..Settings::default()
            };
            let fabric = fabric.clone();
            let open: ibscope_agent::Opener = Arc::new(move |port| {
                Ok(Box::new(fabric.attach(PortId::new(port.device().node_guid().unwrap_or_default(), port.number()))))
            });
            hosts.agents.spawn(ibscope_agent::run(settings, Host { name, boot: BootId(1), open }, hosts.stop.clone()));
        }
        Ok(hosts)
    }

    pub fn count(&self) -> usize {
        self.agents.len()
    }

    pub async fn stop(&mut self) -> anyhow::Result<()> {
        self.stop.cancel();
        std::mem::take(&mut self.agents).join_all().await.into_iter().collect()
    }
}
