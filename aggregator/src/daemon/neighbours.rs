//! This host's neighbour table, which gives the IPoIB addresses of hosts that have no agent.

use std::net::IpAddr;
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use ibscope_common::Guid;
use ibscope_core::monitor::Input;

use super::shared::Shared;

/// The kernel drops an entry after a minute without use.
const LOOK_EVERY: Duration = Duration::from_secs(30);

/// It ends with the engine.
pub async fn follow(shared: Arc<Shared>) {
    loop {
        // /proc/net/arp cuts an IPoIB address short, just before its GUID.
        let mut command = tokio::process::Command::new("ip");
        let printed = command.args(["neighbour", "show"]).stdin(Stdio::null()).kill_on_drop(true).output().await;
        let found = printed.map(|printed| parse(&String::from_utf8_lossy(&printed.stdout))).unwrap_or_default();
        if shared.tell(Input::Neighbours(found)).await.is_err() {
            return;
        }
        tokio::time::sleep(LOOK_EVERY).await;
    }
}

pub fn parse(printed: &str) -> Vec<(IpAddr, Guid)> {
    let entry = |line: &str| {
        let mut words = line.split_whitespace();
        let address = words.next()?.parse().ok()?;
        Some((address, Guid::in_ipoib_address(words.skip_while(|&word| word != "lladdr").nth(1)?)?))
    };
    printed.lines().filter_map(entry).collect()
}
