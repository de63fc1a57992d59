//! The demo's jobs: one on the host with the dirty cable, and one on two hosts of a leaf that have no fault.

use std::collections::BTreeMap;

use ibscope_common::Guid;
use ibscope_core::monitor::{PostedJob, Request};
use ibscope_core::topology::hostlist;

use crate::daemon::Shared;

pub const HURT: &str = "81234";
const CLEAN: &str = "81235";
const HOSTS_OF_THE_HURT: usize = 8;

/// Blocks. The first host of the fabric that has no part is left out, since it reboots.
pub fn post(shared: &Shared, unlucky: Option<Guid>, spare: &[Guid]) -> anyhow::Result<()> {
    let inventory = shared.inventory();
    let host = |adapter: &Guid| inventory.names().known_host(*adapter).map(str::to_owned);
    let mut by_leaf: BTreeMap<Guid, Vec<String>> = BTreeMap::new();
    for adapter in spare.iter().skip(1) {
        let leaf = inventory.subnet().cabled_ports(*adapter).next().map(|(_, peer)| peer.guid);
        by_leaf.entry(leaf.unwrap_or_default()).or_default().extend(host(adapter));
    }
    let mut leaves = by_leaf.into_values();
    let clean: Vec<String> = leaves.next().into_iter().flatten().take(2).collect();
    let others = leaves.flatten().filter(|name| !clean.contains(name));
    let hurt: Vec<String> = unlucky.iter().filter_map(host).chain(others).take(HOSTS_OF_THE_HURT).collect();
    for (id, user, name, hosts) in [(HURT, "ml", "train-llm", hurt), (CLEAN, "cfd", "wing-mesh", clean)] {
        let [user, name, hosts] = [user.to_owned(), name.to_owned(), hostlist::compress(hosts)].map(Some);
        // A topology whose descriptions name no hosts has no jobs.
        let _ = shared.request(Request::PostJob(PostedJob {
            id: id.to_owned(),
            user,
            name,
            hosts,
            ..PostedJob::default()
        }))?;
    }
    Ok(())
}
