//! Reading all the switches' tables, and judging them. It takes a thread of its own, so that no event waits for it.

use std::collections::BTreeSet;
use std::sync::{Arc, PoisonError};
use std::time::Duration;

use ibscope_common::mad::forwarding::UnicastBlock;
use ibscope_common::{Guid, PortId};
use ibscope_core::model::{Caveat, Source, some_of};
use ibscope_core::monitor::{Input, Inventory};
use ibscope_core::routing::{self, CreditLoop, RouteReading, Routes, RoutingFinding, SwitchLinks, SwitchTable, Tables};
use ibscope_core::topology::{Names, Subnet};
use ibscope_fabric::query::OnDemandQuery;
use tokio::task::spawn_blocking;

use super::message::Message;
use super::shared::{Shared, Stopping};

const LOOK_EVERY: Duration = Duration::from_millis(500);
/// Few, so that a rescan after a trap does not wait behind them.
const SWITCHES_AT_ONCE: usize = 3;
/// A reading is the answer for so many times as long as it took, however often someone asks.
const REUSE_FOR: u32 = 5;
/// One query of the SA for each.
const MAX_ROUTES_OF_A_LOOP: usize = 64;

/// It ends with the engine.
pub async fn follow(shared: Arc<Shared>, interval: Duration) {
    loop {
        tokio::time::sleep(LOOK_EVERY).await;
        let is_due = {
            let (monitor, now) = (shared.monitor(), shared.clock.now());
            monitor.staleness(now).is_none() && monitor.routes().is_due(interval, now.monotonic)
        };
        let shared = shared.clone();
        if is_due && !matches!(spawn_blocking(move || read(&shared)).await, Ok(Ok(_))) {
            return;
        }
    }
}

/// The last reading while the tables are followed, and otherwise a new one.
pub fn latest(shared: &Shared) -> Result<Arc<RouteReading>, Stopping> {
    let monitor = shared.monitor();
    let latest = monitor.routes().latest().filter(|_| monitor.policy().routing_interval.is_some()).cloned();
    drop(monitor);
    latest.map_or_else(|| read(shared), Ok)
}

/// Blocks until the tables have been read, unless they have only just been. The monitor and the store get them too.
pub fn read(shared: &Shared) -> Result<Arc<RouteReading>, Stopping> {
    let mut reader = shared.route_reader.lock().unwrap_or_else(PoisonError::into_inner);
    let now = shared.clock.now();
    let is_recent = |last: &&Arc<RouteReading>| {
        now.monotonic.since(last.started) < (last.reading_time + last.analysis_time) * REUSE_FOR
    };
    if let Some(last) = reader.last.as_ref().filter(is_recent) {
        return Ok(last.clone());
    }
    let tables = read_tables(shared, reader.last.as_ref().map(|last| &last.tables))?;
    let reading_time = shared.clock.now().monotonic.since(now.monotonic);
    let judged = judge(shared, &shared.inventory(), tables)?;
    let analysis_time = shared.clock.now().monotonic.since(now.monotonic).saturating_sub(reading_time);
    let reading =
        Arc::new(RouteReading { time: now.time(), started: now.monotonic, reading_time, analysis_time, ..judged });
    let entries = reader.history.entries_for(reading.time, &reading.tables);
    reader.last = Some(reading.clone());
    shared.engine.blocking_send(Message::Input(Input::Routes(reading.clone(), entries))).map_err(|_| Stopping)?;
    Ok(reading)
}

/// Those of the ports' LIDs. The rest of a table leads nowhere.
fn blocks_in_use(subnet: &Subnet) -> BTreeSet<u16> {
    let lids = subnet.reachable_lid_ports().filter_map(|port| subnet.port(port)).flat_map(|port| port.lids());
    lids.map(|lid| lid.0 / UnicastBlock::LIDS).collect()
}

fn read_tables(shared: &Shared, earlier: Option<&Tables>) -> Result<Tables, Stopping> {
    let (before, asks_the_sa) = (shared.inventory(), shared.monitor().discovery().status().source == Source::Sa);
    let switches: BTreeSet<Guid> = before.subnet().switches_in_reach().collect();
    let (blocks, mut tables) = (blocks_in_use(before.subnet()), Tables::new());
    for few in Vec::from_iter(switches).chunks(if asks_the_sa { 1 } else { SWITCHES_AT_ONCE }) {
        let present = shared.inventory();
        let (reachable, switches): (Vec<Guid>, _) =
            few.iter().filter_map(|&switch| Some((switch, present.subnet().address(PortId::new(switch, 0))?))).unzip();
        let read = shared.ask_fabric(|answer| OnDemandQuery::Unicast { switches, blocks: blocks.clone(), answer })?;
        for (switch, blocks) in reachable.into_iter().zip(read) {
            tables.insert(switch, Arc::new(SwitchTable::new(SwitchLinks::of(before.subnet(), switch), blocks)));
        }
    }
    // A host that has come or gone meanwhile is in some of the tables and not in others.
    let after = shared.inventory();
    for (&switch, table) in &mut tables {
        let still_there = SwitchLinks::of(after.subnet(), switch).to_hosts;
        Arc::make_mut(table).links.to_hosts.retain(|host| still_there.contains(host));
        if let Some(same) = earlier.and_then(|earlier| earlier.get(&switch)).filter(|&earlier| earlier == table) {
            *table = same.clone();
        }
    }
    Ok(tables)
}

fn judge(shared: &Shared, inventory: &Inventory, tables: Tables) -> Result<RouteReading, Stopping> {
    let (routes, names) = (Routes::new(&tables, shared.monitor().policy().adaptive_routing), inventory.names());
    let routing::Analysis { mut findings, paths, broken_paths, credit_loop, oversubscription } =
        routing::analyse(&routes, inventory.subnet(), names);
    let unread = some_of(routes.unread().map(|switch| names.node(switch)));
    let mut caveats = Vec::from_iter(
        (!unread.is_empty()).then(|| Caveat::unseen(format!("These tables could not be read: {unread}"))),
    );
    match credit_loop.map(|found| confirm(shared, &found, names)).transpose()? {
        Some(Ok(finding)) => findings.push(finding),
        Some(Err(caveat)) => caveats.push(caveat),
        None => {}
    }
    findings.sort_by_key(|finding| finding.kind);
    Ok(RouteReading {
        tables,
        routes,
        findings,
        paths,
        broken_paths,
        oversubscription,
        caveats,
        ..RouteReading::default()
    })
}

/// An engine that breaks loops with virtual lanes gives the routes of each loop different service levels.
fn confirm(shared: &Shared, found: &CreditLoop, names: &Names) -> Result<Result<RoutingFinding, Caveat>, Stopping> {
    let routes = found.routes.iter().copied().take(MAX_ROUTES_OF_A_LOOP).collect();
    let levels = shared.ask_fabric(|answer| OnDemandQuery::ServiceLevels { routes, answer })?;
    let exits = some_of(names.ends(&found.exits));
    Ok(match &levels.map(Vec::from_iter).unwrap_or_default()[..] {
        &[level] => Ok(found.finding(level, names)),
        [] => Err(Caveat::unseen(format!(
            "The routes out of {exits} are a credit loop if they share a lane, and the SA did not tell their service levels"
        ))),
        levels => Err(Caveat::note(format!(
            "The routing engine keeps routes apart by virtual lane (SL {}), so credit loops were not judged",
            some_of(levels)
        ))),
    })
}
