//! The aggregator's own state as the API gives it.

use std::net::SocketAddr;

use ibscope_common::topology::NodeKind;
use ibscope_common::{Guid, Lid, PortId};
use ibscope_core::alerts::NotifierStatus;
use ibscope_core::model::{End, Now, Severity, Source};
use ibscope_core::monitor::{IngestStats, Monitor};
use ibscope_store::TierUse;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::isolation::{self, IsolationStatus};
use super::links::LinkState;
use super::pair::{self, PairStatus};
use super::{Failure, Parameters, links};
use crate::daemon::{HeartbeatStatus, Shared, SlurmStatus, WriterStatus};

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Status {
    pub version: String,
    pub simulated: bool,
    pub started: Timestamp,
    pub local_port: String,
    /// The host's other ports that were active at the start.
    #[serde(default)]
    pub other_local_ports: Vec<String>,
    pub fabric: FabricStatus,
    pub sweep: SweepStatus,
    pub agents: AgentsStatus,
    pub traps: TrapsStatus,
    pub problems: ProblemCounts,
    pub notifiers: Vec<NotifierStatus>,
    /// Why the settings were last not reloaded.
    pub reload_error: Option<String>,
    pub counting: IngestStats,
    pub store: StoreStatus,
    pub remote_write: Vec<WriterStatus>,
    /// The address of the web page.
    pub http: Option<String>,
    /// Why `/healthz` fails, if it does.
    pub faults: Vec<String>,
    /// The id of the newest event, or 0.
    pub last_event: u64,
    /// `None` if none is set.
    #[serde(default)]
    pub heartbeat: Option<HeartbeatStatus>,
    /// How far the system's clock has jumped ahead, while ibscope keeps its own time.
    #[serde(default)]
    pub clock_ahead_seconds: Option<u64>,
    /// `None` if `physical_layer` is off.
    #[serde(default)]
    pub physical: Option<PhysicalStatus>,
    #[serde(default)]
    pub jobs: JobsStatus,
    /// `None` until the tables have been read.
    #[serde(default)]
    pub routes: Option<RoutesStatus>,
    #[serde(default)]
    pub isolation: IsolationStatus,
    /// `None` for an aggregator that is alone.
    #[serde(default)]
    pub pair: Option<PairStatus>,
}

#[derive(Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct JobsStatus {
    pub running: usize,
    /// `None` if Slurm is not followed.
    pub slurm: Option<SlurmStatus>,
    /// When Slurm last listed its jobs.
    pub listed: Option<Timestamp>,
    /// A host list of the nodes that it has powered down.
    pub powered_down: String,
}

/// Of the last reading of the forwarding tables.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct RoutesStatus {
    pub time: Timestamp,
    pub switches: usize,
    pub unread: usize,
    pub reading_seconds: f64,
}

/// Of the vendor registers. The counts are since the aggregator started.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct PhysicalStatus {
    pub interval_seconds: f64,
    /// Of cables, by whether their module was read lately.
    pub ends_read: usize,
    pub ends_unread: usize,
    pub mads: u64,
    /// Values that made no sense.
    pub set_aside: u64,
}

/// Nodes are counted while they can be reached.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct FabricStatus {
    /// Why the local port cannot be used, while it cannot.
    pub error: Option<String>,
    pub discovered: Option<Timestamp>,
    /// Why the last discovery failed, if the counters can still be read.
    pub discovery_error: Option<String>,
    pub source: Source,
    /// Active ports whose peer the SA does not show.
    pub hidden_peers: usize,
    pub switches: usize,
    pub adapters: usize,
    pub routers: usize,
    pub aggregation_nodes: usize,
    pub links_up: usize,
    pub links_down: usize,
    pub manager: Option<ManagerStatus>,
    /// The other ports on which a subnet manager runs.
    pub other_managers: Vec<OtherManagerStatus>,
    pub sa_capabilities: Option<Vec<String>>,
    /// The first discovery ever.
    pub first_discovered: Option<Timestamp>,
    /// The ports that were disabled through ibscope.
    pub disabled: Vec<End>,
    /// The ports of which it is not known yet whether a change was made.
    #[serde(default)]
    pub unconfirmed: Vec<End>,
    /// When a sweep last saw the fabric. While `error` is set, every answer is of that time.
    #[serde(default)]
    pub last_seen: Option<Timestamp>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct ManagerStatus {
    pub lid: Lid,
    pub port_guid: Guid,
    pub end: Option<End>,
    pub priority: u8,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct OtherManagerStatus {
    pub end: End,
    /// As in `standby`, if it says.
    pub state: Option<String>,
    pub priority: Option<u8>,
}

/// All but `count` and `interval_seconds` are of the last sweep.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct SweepStatus {
    pub count: u64,
    pub interval_seconds: f64,
    pub seconds: f64,
    /// Until it was also diagnosed and on disk.
    pub stored_seconds: f64,
    /// Intervals with no sweep since the start, because the one before was not over.
    pub skipped: u64,
    pub mads: u64,
    pub ports_read: usize,
    pub ports_missed: usize,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct AgentsStatus {
    #[schema(value_type = Option<String>)]
    pub listen: Option<SocketAddr>,
    pub connected: usize,
    /// Of those that are connected.
    pub names: Vec<String>,
    /// Those that have been connected, and are not now.
    pub missing: Vec<String>,
    /// Ports that are left to agents.
    pub ports: usize,
    pub refused: u64,
    pub last_refusal: Option<String>,
    pub dropped_batches: u64,
    pub dropped_orders: u64,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct TrapsStatus {
    pub subscribed: bool,
    /// Why not, unless traps are off or the first try is under way.
    pub error: Option<String>,
    pub enabled: bool,
    pub received: u64,
    pub dropped: u64,
    /// Sources that keep trapping, and are read again on a timer.
    pub watched: Vec<End>,
}

/// Each open problem is in one of them.
#[derive(Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct ProblemCounts {
    pub critical: usize,
    pub warning: usize,
    pub info: usize,
    pub silenced: usize,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct StoreStatus {
    pub path: String,
    pub error: Option<String>,
    pub bytes: u64,
    pub max_bytes: Option<u64>,
    pub tiers: Vec<TierUse>,
    /// What has been set aside.
    pub damaged: Vec<String>,
}

pub(super) fn status(shared: &Shared, _: &Parameters) -> Result<Status, Failure> {
    Ok(of(shared))
}

pub fn of(shared: &Shared) -> Status {
    let (mut status, archive) = (in_memory(shared), &shared.archive);
    status.store.bytes = archive.bytes();
    status.store.max_bytes = archive.max_bytes();
    status.store.tiers = archive.tiers();
    status
}

/// With no look at the disk: the store's size is as last measured, and its tiers are left out.
pub fn in_memory(shared: &Shared) -> Status {
    let health = shared.health().clone();
    let (monitor, now) = (shared.monitor(), shared.clock.now());
    let agents = monitor.agents();
    let (names, missing): (Vec<String>, _) =
        agents.all().map(|(name, _)| name.to_owned()).partition(|name| monitor.connections().is_connected(name));
    Status {
        version: env!("CARGO_PKG_VERSION").to_owned(),
        simulated: shared.simulated,
        started: shared.started,
        local_port: shared.local_port.clone(),
        other_local_ports: shared.other_local_ports.clone(),
        fabric: fabric(&monitor),
        sweep: sweep(&monitor),
        agents: AgentsStatus {
            listen: shared.listen,
            connected: names.len(),
            names,
            missing,
            ports: monitor
                .agents()
                .claimed_ports()
                .filter(|port| monitor.connections().is_leased(port.id, now.monotonic))
                .count(),
            refused: health.refused,
            last_refusal: health.last_refusal,
            dropped_batches: agents
                .all()
                .map(|(_, agent)| agent)
                .fold(0, |sum: u64, agent| sum.saturating_add(agent.dropped)),
            dropped_orders: health.dropped_orders,
        },
        traps: TrapsStatus {
            subscribed: monitor.discovery().status().traps.subscription == Some(Ok(()))
                && !monitor.pair().is_following(),
            error: monitor
                .discovery()
                .status()
                .traps
                .subscription
                .clone()
                .and_then(Result::err)
                .map(|error| error.to_string()),
            enabled: shared.wants_traps && !monitor.pair().is_following(),
            received: monitor.discovery().status().traps.received,
            dropped: monitor.discovery().status().traps.dropped,
            watched: monitor
                .discovery()
                .watched_sources(now.monotonic)
                .map(|source| monitor.names().end(source))
                .collect(),
        },
        problems: problems(&monitor),
        notifiers: monitor.event_log().outbox().status(),
        reload_error: health.reload_error,
        counting: monitor.stats(),
        store: StoreStatus {
            path: shared.archive.path().to_string_lossy().into_owned(),
            error: monitor.diagnosis().store_errors().commit_error.clone().or(monitor
                .diagnosis()
                .store_errors()
                .archive_error
                .clone()),
            bytes: health.store_bytes,
            max_bytes: None,
            tiers: Vec::new(),
            damaged: monitor.diagnosis().store_errors().damaged.clone(),
        },
        remote_write: health.remote_write,
        http: shared.http.clone(),
        faults: super::health::faults(&monitor, now),
        last_event: monitor.event_log().last_id(),
        heartbeat: health.heartbeat,
        physical: physical(&monitor, now),
        jobs: JobsStatus {
            running: monitor.jobs().running().len(),
            listed: monitor.jobs().slurm().queue,
            powered_down: monitor.jobs().slurm().powered_down.clone(),
            slurm: health.slurm,
        },
        routes: monitor.routes().latest().map(|reading| RoutesStatus {
            time: reading.time,
            switches: reading.routes.switch_count(),
            unread: reading.routes.unread().count(),
            reading_seconds: reading.reading_time.as_secs_f64(),
        }),
        isolation: isolation::status(&monitor, now),
        pair: Some(pair::status(&monitor)).filter(|pair| pair.partner.is_some()),
        clock_ahead_seconds: shared.clock.doubted_step().map(|step| step.as_secs()),
    }
}

pub(super) fn physical(monitor: &Monitor, now: Now) -> Option<PhysicalStatus> {
    let (physical, subnet) = (monitor.physical(), monitor.subnet());
    let inside_switches = subnet
        .nodes()
        .iter()
        .filter(|(_, node)| node.kind == NodeKind::Aggregation)
        .flat_map(|(&node, _)| subnet.cabled_ports(node))
        .count();
    let ends = 2 * subnet.links().values().filter(|link| !link.retired).count().saturating_sub(inside_switches);
    let ends_read = physical
        .fresh_ports(now.monotonic)
        .filter(|&(port, known)| known.module().is_some() && subnet.peer(port).is_some())
        .count();
    Some(PhysicalStatus {
        interval_seconds: monitor.policy().physical_interval?.as_secs_f64(),
        ends_read,
        ends_unread: ends.saturating_sub(ends_read),
        mads: physical.mads(),
        set_aside: physical.set_aside(),
    })
}

fn problems(monitor: &Monitor) -> ProblemCounts {
    let mut counts = ProblemCounts::default();
    for open in monitor.problems().all().values() {
        *match open.problem.severity {
            _ if open.problem.silenced.is_some() => &mut counts.silenced,
            Severity::Critical => &mut counts.critical,
            Severity::Warning => &mut counts.warning,
            Severity::Info => &mut counts.info,
        } += 1;
    }
    counts
}

pub fn fabric(monitor: &Monitor) -> FabricStatus {
    let subnet = monitor.subnet();
    let mut reachable: Vec<Guid> = subnet.reachable_lid_ports().map(|lid_port| lid_port.guid).collect();
    reachable.dedup();
    let nodes = |kind| reachable.iter().filter(|&&guid| subnet.kind(guid) == Some(kind)).count();
    let present = || subnet.links().iter().filter(|(_, link)| !link.retired);
    let links_up = present().filter(|&(&id, link)| links::state(monitor, id, link) == LinkState::Up).count();
    let manager =
        monitor.counters().sweeps().last.as_ref().and_then(|sweep| sweep.manager.clone().ok()?).map(|manager| {
            ManagerStatus {
                lid: manager.lid,
                port_guid: manager.port_guid,
                priority: manager.priority,
                end: subnet.port_with_guid(manager.port_guid).map(|lid_port| monitor.names().end(lid_port)),
            }
        });
    let ours = manager.as_ref().and_then(|manager| manager.end.as_ref()).map(End::id);
    let other = |&port: &PortId| {
        let said = monitor.discovery().status().other_managers.iter().find(|other| other.port == port);
        let (state, priority) = said.map(|said| (said.state.to_owned(), said.priority)).unzip();
        OtherManagerStatus { end: monitor.names().end(port), state, priority }
    };
    FabricStatus {
        other_managers: subnet.manager_ports().iter().filter(|&&port| Some(port) != ours).map(other).collect(),
        sa_capabilities: monitor
            .discovery()
            .status()
            .sa_capabilities
            .as_ref()
            .map(|names| names.iter().map(|&name| name.to_owned()).collect()),
        first_discovered: monitor.discovery().status().began,
        unconfirmed: monitor.port_control().unconfirmed().map(|port| monitor.names().end(port)).collect(),
        disabled: monitor.port_control().disabled().keys().map(|&port| monitor.names().end(port)).collect(),
        error: monitor.blindness(),
        last_seen: monitor.observed().last(),
        discovered: monitor.discovery().status().discovered,
        discovery_error: monitor.discovery().status().discovery_error.clone(),
        source: monitor.discovery().status().source,
        hidden_peers: monitor.discovery().status().hidden_peers,
        switches: nodes(NodeKind::Switch),
        adapters: nodes(NodeKind::Adapter),
        routers: nodes(NodeKind::Router),
        aggregation_nodes: nodes(NodeKind::Aggregation),
        links_up,
        links_down: present().count() - links_up,
        manager,
    }
}

pub fn sweep(monitor: &Monitor) -> SweepStatus {
    let sweeps = monitor.counters().sweeps();
    SweepStatus {
        count: sweeps.count,
        interval_seconds: monitor.policy().interval.as_secs_f64(),
        seconds: sweeps.last_duration().as_secs_f64(),
        stored_seconds: sweeps.stored_after.as_secs_f64(),
        skipped: sweeps.skipped,
        mads: sweeps.last.as_ref().map_or(0, |last| last.mads),
        ports_read: sweeps.last.as_ref().map_or(0, |last| last.ports_read),
        ports_missed: sweeps.ports_missed,
    }
}
