//! The demo's compute nodes: each has a sysfs tree, a certificate and a real agent.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::path::Path;
use std::sync::Arc;

use anyhow::Context;
use ibscope_agent::Host;
use ibscope_agent::settings::{Aggregators, HostAndPort, Settings};
use ibscope_certs::{Authority, Role};
use ibscope_common::text::printable;
use ibscope_common::topology::NodeKind;
use ibscope_common::wire::BootId;
use ibscope_common::{Guid, PortId};
use ibscope_sim::Fabric;
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;

/// The other hosts are left to the sweep, as in a cluster that is half way through a rollout.
const MAX_AGENTS: usize = 18;

type Running = (JoinHandle<anyhow::Result<()>>, CancellationToken);

struct Machine {
    adapters: Vec<Guid>,
    settings: Settings,
    boots: u128,
    agent: Option<Running>,
}

pub struct Hosts {
    fabric: Fabric,
    machines: BTreeMap<String, Machine>,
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
            (Authority::open(certs)?, Self { fabric: fabric.clone(), machines: BTreeMap::new() });
        for (name, adapters) in adapters.into_iter().take(MAX_AGENTS) {
            let home = folder.join("hosts").join(&name);
            let settings = Settings {
                aggregator: Aggregators(vec![HostAndPort {
                    host: aggregator.ip().to_string(),
                    port: aggregator.port(),
                }]),
                certs: authority.issue(&name, Role::Agent)?,
                state_dir: home.join("state"),
                sysfs: home.join("sys"),
                ..Settings::default()
            };
            hosts.machines.insert(name.clone(), Machine { adapters, settings, boots: 0, agent: None });
            hosts.boot(&name)?;
        }
        Ok(hosts)
    }

    /// Each host's name and adapters.
    pub fn all(&self) -> impl Iterator<Item = (String, Vec<Guid>)> {
        self.machines.iter().map(|(name, machine)| (name.clone(), machine.adapters.clone()))
    }

    pub fn boot(&mut self, name: &str) -> anyhow::Result<()> {
        let machine = self.machines.get_mut(name).context("there is no such host")?;
        for (number, &guid) in machine.adapters.iter().enumerate() {
            self.fabric.write_sysfs(guid, &format!("mlx5_{number}"), &machine.settings.sysfs)?;
        }
        let (fabric, stop) = (self.fabric.clone(), CancellationToken::new());
        let open: ibscope_agent::Opener = Arc::new(move |port, _| {
            Ok(Box::new(fabric.attach(PortId::new(port.device().node_guid().unwrap_or_default(), port.number()))))
        });
        machine.boots += 1;
        let host = Host { name: name.to_owned(), boot: BootId(machine.boots), open };
        machine.agent = Some((tokio::spawn(ibscope_agent::run(machine.settings.clone(), host, stop.clone())), stop));
        Ok(())
    }

    pub async fn stop_one(&mut self, name: &str) -> anyhow::Result<()> {
        let Some(machine) = self.machines.get_mut(name) else { return Ok(()) };
        // It stays in its place until it has ended, in case this is cancelled.
        let Some((agent, stop)) = &mut machine.agent else { return Ok(()) };
        stop.cancel();
        let ended = agent.await;
        machine.agent = None;
        ended?
    }

    pub async fn stop(self) -> anyhow::Result<()> {
        let running = self.machines.into_values().filter_map(|machine| machine.agent);
        let agents: Vec<_> = running.inspect(|(_, stop)| stop.cancel()).map(|(agent, _)| agent).collect();
        futures_util::future::try_join_all(agents).await?.into_iter().collect()
    }
}
