//! `ibscope-agent check`, and the socket on which the running agent answers it. Each side sends one line of JSON.

use std::path::Path;
use std::time::Duration;

use anyhow::Context;
use futures_util::stream::{FuturesUnordered, StreamExt};
use ibscope_common::check::{CheckFlags, HostCheck, RailReport};
use ibscope_common::daemon;
use ibscope_common::socket_file::{self, BindError, SocketFile};
use ibscope_common::sysfs::{PortFiles, Sysfs};
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{UnixListener, UnixStream};
use tokio::time::timeout;

use crate::questions::Asker;
use crate::settings::Settings;

/// Its unit makes the folder.
const STANDARD_SOCKET: &str = "/run/ibscope-agent/check.sock";
/// A job's start waits meanwhile.
const AGGREGATOR_TIMEOUT: Duration = Duration::from_secs(3);
const AGENT_TIMEOUT: Duration = Duration::from_secs(4);
const MAX_LINE_BYTES: u64 = 1 << 20;

#[derive(Serialize, Deserialize)]
struct Request {
    rate: Option<String>,
    /// As the host sees them.
    active_ports: Option<u32>,
}

async fn write_line(stream: &mut UnixStream, value: &impl Serialize) -> anyhow::Result<()> {
    Ok(stream.write_all(&[serde_json::to_vec(value)?, vec![b'\n']].concat()).await?)
}

async fn read_line<T: serde::de::DeserializeOwned>(stream: &mut UnixStream) -> anyhow::Result<T> {
    let mut line = Vec::new();
    BufReader::new(stream.take(MAX_LINE_BYTES)).read_until(b'\n', &mut line).await?;
    Ok(serde_json::from_slice(&line)?)
}

/// Without a path, on the standard socket if its folder is ours and no other agent has taken it.
pub fn listen(chosen: Option<&Path>) -> Result<Option<(UnixListener, SocketFile)>, BindError> {
    let is_ours = |folder: &Path| daemon::may_use(folder) && folder.exists();
    let standard = Some(Path::new(STANDARD_SOCKET))
        .filter(|path| path.parent().is_some_and(is_ours) && !socket_file::is_alive(path));
    chosen.or(standard).map(socket_file::bind).transpose()
}

/// It never ends.
pub(crate) async fn serve(listener: &UnixListener, aggregators: &[Asker]) {
    loop {
        match listener.accept().await {
            Ok((stream, _)) => drop(tokio::spawn(timeout(AGENT_TIMEOUT, answer(stream, aggregators.to_vec())))),
            // As when it has run out of descriptors.
            Err(_) => tokio::time::sleep(Duration::from_millis(100)).await,
        }
    }
}

async fn answer(mut stream: UnixStream, aggregators: Vec<Asker>) -> anyhow::Result<()> {
    let Request { rate, active_ports } = read_line(&mut stream).await?;
    let silent = |asker: &Asker| {
        RailReport::of_doubt(format!(
            "The aggregator {} did not answer within {} s",
            asker.aggregator,
            AGGREGATOR_TIMEOUT.as_secs()
        ))
    };
    let mut reports: Vec<RailReport> = aggregators.iter().map(silent).collect();
    let ask = async |(place, asker): (usize, &Asker)| {
        (place, timeout(AGGREGATOR_TIMEOUT, asker.ask(rate.clone())).await.ok().flatten())
    };
    let mut answers: FuturesUnordered<_> = aggregators.iter().enumerate().map(ask).collect();
    let mut verdict = None;
    // No job waits for the aggregator of a pair that is down.
    while verdict.as_ref().is_none_or(|verdict: &RailReport| verdict.active_ports.is_none())
        && let Some((place, report)) = answers.next().await
    {
        reports[place] = report.unwrap_or_else(|| silent(&aggregators[place]));
        verdict = RailReport::of_all(reports.clone(), active_ports);
    }
    write_line(&mut stream, &verdict.context("there is no aggregator")?).await
}

/// `None` if the host shows no InfiniBand port at all, as in a container. Planes and virtual functions are no links of their own.
fn active_local_ports(settings: &Settings) -> Option<u32> {
    let sysfs = Sysfs::new(&settings.sysfs);
    let is_a_link = |port: &PortFiles| port.is_infiniband() && !port.device().is_virtual_function();
    sysfs.ports().iter().any(is_a_link).then(|| sysfs.active_ports().into_iter().filter(is_a_link).count() as u32)
}

/// Whatever goes wrong is a reason of the result.
pub async fn ask(settings: &Settings, socket: Option<&Path>, flags: &CheckFlags, host: String) -> HostCheck {
    let path = socket.unwrap_or(Path::new(STANDARD_SOCKET));
    let active_ports = active_local_ports(settings);
    let exchange = async {
        let mut stream = UnixStream::connect(path).await?;
        write_line(&mut stream, &Request { rate: flags.rate.clone(), active_ports }).await?;
        read_line::<RailReport>(&mut stream).await
    };
    let mut report = timeout(AGENT_TIMEOUT, exchange).await.context("it hangs").flatten().unwrap_or_else(|error| {
        RailReport::of_doubt(format!(
            "No agent answers on {}: {error}. See: systemctl status ibscope-agent",
            path.display()
        ))
    });
    // The host knows of a port that is down sooner than the aggregator, and knows it even when that cuts it off.
    if let Some(active) = active_ports.filter(|&active| Some(active) < flags.ports) {
        report.active_ports = Some(report.active_ports.map_or(active, |told| told.min(active)));
    }
    report.judge(host, flags.ports)
}

#[cfg(test)]
mod tests {
    use ibscope_sim::{Fabric, FatTree, Time};

    use super::*;

    #[test]
    fn a_virtual_function_is_no_port_of_its_own() {
        let (root, tree) = (tempfile::tempdir().unwrap(), FatTree { spines: 1, leaves: 1, hosts_per_leaf: 2 });
        let settings = Settings { sysfs: root.path().to_owned(), ..Settings::default() };
        assert_eq!(active_local_ports(&settings), None);
        let fabric = Fabric::new(tree.topology(), FatTree::host(2), Time::Virtual, 1);
        for device in ["mlx5_0", "mlx5_1"] {
            fabric.write_sysfs(FatTree::host(1).guid, device, root.path()).unwrap();
        }
        assert_eq!(active_local_ports(&settings), Some(2));
        std::fs::create_dir_all(root.path().join("class/infiniband/mlx5_1/device/physfn")).unwrap();
        assert_eq!(active_local_ports(&settings), Some(1));
        std::fs::create_dir_all(root.path().join("class/infiniband/mlx5_0/device/physfn")).unwrap();
        assert_eq!(active_local_ports(&settings), None);
    }
}
