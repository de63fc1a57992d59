use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use futures_util::{StreamExt, stream};
use ibscope_common::mad::MadError;
use ibscope_common::{Guid, Lid, PortId};

use super::Map;
use crate::poll::Poller;

/// Few, so that a look after a trap does not wait behind them.
const SWITCHES_AT_ONCE: usize = 3;

/// The hosts whose packets leave by one port.
#[derive(Debug, Default)]
pub struct Crossing {
    pub sources: BTreeSet<PortId>,
    pub destinations: BTreeSet<PortId>,
    /// Switches whose tables could not be read, so that sources may be missing.
    pub unread: BTreeSet<Guid>,
}

/// The destinations are in the table of the port's switch. The sources are found by going
/// upstream, to each neighbour that sends one of those LIDs this way.
pub async fn crossing(poller: &Poller, map: &Map, exit: PortId) -> Result<Crossing, MadError> {
    let (mut found, hosts) = (Crossing::default(), map.hosts.values().copied().collect::<HashSet<_>>());
    if !map.switches.contains_key(&exit.guid) {
        if hosts.contains(&exit) {
            found.sources = [exit].into();
            found.destinations = hosts.into_iter().filter(|&host| host != exit).collect();
        }
        return Ok(found);
    }
    let own = map.exits(poller, exit.guid, &map.hosts.keys().copied().collect()).await?;
    let lids: BTreeSet<Lid> = own.iter().filter(|&(_, &port)| port == exit.port).map(|(&lid, _)| lid).collect();
    found.destinations = lids.iter().map(|lid| map.hosts[lid]).collect();

    let mut tables = HashMap::from([(exit.guid, own)]);
    // Each switch, with the LIDs that it is newly known to send over the link.
    let mut level = BTreeMap::from([(exit.guid, lids.clone())]);
    level.retain(|_, lids| !lids.is_empty());
    let mut seen = HashSet::new();
    while !level.is_empty() {
        let around = level.keys().flat_map(|&switch| map.links_of(switch)).map(|(_, far)| far.guid);
        let new: BTreeSet<Guid> =
            around.filter(|far| map.switches.contains_key(far) && !tables.contains_key(far)).collect();
        let reads = stream::iter(new).map(async |switch| (switch, map.exits(poller, switch, &lids).await));
        for (switch, table) in reads.buffer_unordered(SWITCHES_AT_ONCE).collect::<Vec<_>>().await {
            if table.is_err() {
                found.unread.insert(switch);
            }
            tables.insert(switch, table.unwrap_or_default());
        }
        for (switch, lids) in std::mem::take(&mut level) {
            for (_, far) in map.links_of(switch) {
                if hosts.contains(&far) && lids.iter().any(|lid| map.hosts[lid] != far) {
                    found.sources.insert(far);
                }
                let comes_here = |lid: &&Lid| tables.get(&far.guid).and_then(|table| table.get(lid)) == Some(&far.port);
                for &lid in lids.iter().filter(comes_here).filter(|&&lid| seen.insert((far.guid, lid))) {
                    level.entry(far.guid).or_default().insert(lid);
                }
            }
        }
    }
    Ok(found)
}
