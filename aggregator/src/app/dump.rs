//! A scan of a dump of ibdiagnet: the monitor asks its usual questions, and the file answers them.

use std::path::Path;
use std::time::Duration;

use ibscope_common::PortId;
use ibscope_common::physical::{PhysicalReading, PortPhysical};
use ibscope_common::pma::{Purpose, Snapshot};
use ibscope_common::text::{FileKind, printable};
use ibscope_common::wire::BootId;
use ibscope_core::model::{
    Caveat, Clock, DiscoveryResult, Job, NodeReadings, Now, OtherManager, ProblemKind, RegisterTarget, Report,
    SubnetManager, SweepSummary, Target,
};
use ibscope_core::monitor::{Monitor, Policy};
use ibscope_core::topology::{Dump, DumpedManager};
use jiff::Timestamp;

use super::scan::one_pass;
use super::settings::Settings;

/// With what the dump cannot show.
pub fn scan(settings: &Settings, path: &Path) -> anyhow::Result<(Monitor, Vec<Caveat>, Now)> {
    let dump = FileKind::Dump.parse(path, Dump::parse)?;
    // No MAD is sent, so the settings that limit them do not apply.
    let Settings { sweep, physical_layer, .. } = Settings::default();
    let offline = Settings {
        sweep,
        physical_layer,
        m_key_file: None,
        sa_key_file: None,
        vendor_key_file: None,
        ..settings.clone()
    };
    let mut policy = Policy { local_port: printable(path.as_os_str().as_encoded_bytes()), ..offline.policy()? };
    let mut caveats = vec![Caveat::note(format!(
        "This is the fabric as ibdiagnet found it{}",
        dump.date.as_ref().map(|date| format!(" at {date}")).unwrap_or_default()
    ))];
    if dump.managers.is_none() {
        policy.rules.off.push(ProblemKind::NoMasterSm);
        caveats.push(Caveat::note("The dump does not tell of subnet managers".to_owned()));
    }
    caveats.extend(
        dump.counters
            .is_empty()
            .then(|| Caveat::unseen("The dump has no counters: run ibdiagnet without --skip pm".to_owned())),
    );
    caveats.extend(dump.cages.is_empty().then(|| Caveat::note("The dump does not tell of modules".to_owned())));

    let (monitor, now) = judge(&dump, policy);
    Ok((monitor, caveats, now))
}

pub fn judge(dump: &Dump, policy: Policy) -> (Monitor, Now) {
    let wall = Timestamp::now();
    let now = Clock::resume(None, BootId(0), Duration::ZERO, wall).at(Duration::ZERO, wall);
    (one_pass(policy, || now, |jobs| jobs.into_iter().flat_map(|job| answer(dump, job)).collect()), now)
}

fn answer(dump: &Dump, job: Job) -> Vec<Report> {
    vec![match job {
        Job::Discover(_) => Report::Discovered(Ok(discovery(dump))),
        Job::Sweep { targets, .. } => return sweep(dump, &targets),
        Job::ReadUnlinked(targets) => {
            Report::UnlinkedRead(targets.iter().map(|target| readings(dump, target)).collect())
        }
        Job::ReadRegisters(wanted) => Report::RegistersRead(wanted.target.lid_port, physical(dump, &wanted)),
        Job::AskManagers(_) => {
            let other = |&DumpedManager { port, is_master, priority }: &DumpedManager| OtherManager {
                port,
                is_master,
                priority,
                state: if is_master { "master" } else { "not master" },
            };
            Report::Managers(dump.managers.iter().flatten().map(other).collect())
        }
        _ => return Vec::new(),
    }]
}

fn discovery(dump: &Dump) -> DiscoveryResult {
    let mut topology = dump.topology.clone();
    let silent = topology.ports().filter(|(id, port)| {
        id.port > 0 && port.state.has_link() && port.peer.is_none() && topology.nodes[&id.guid].is_switch()
    });
    let (silent_peers, links) = (silent.map(|(id, _)| id).collect(), topology.links().collect());
    topology.nodes.values_mut().flat_map(|node| node.ports.values_mut()).for_each(|port| port.peer = None);
    DiscoveryResult { origin: Some(dump.origin), topology, links, silent_peers, ..DiscoveryResult::default() }
}

fn readings(dump: &Dump, target: &Target) -> NodeReadings {
    let snapshot = |&number: &u8| {
        let reading = dump.counters.get(&PortId::new(target.lid_port.guid, number))?.clone();
        Some((
            number,
            Snapshot { started: Duration::ZERO, finished: Duration::ZERO, purpose: Purpose::Sample, reading },
        ))
    };
    NodeReadings {
        lid_port: target.lid_port,
        snapshots: target.ports.iter().filter_map(snapshot).collect(),
        confirmed: true,
        error: None,
    }
}

fn sweep(dump: &Dump, targets: &[Target]) -> Vec<Report> {
    let all: Vec<NodeReadings> = targets.iter().map(|target| readings(dump, target)).collect();
    let master = dump.managers.iter().flatten().find(|manager| manager.is_master).and_then(|manager| {
        let port = dump.topology.port(manager.port)?;
        Some(SubnetManager {
            lid: port.lid,
            port_guid: port.guid,
            is_master: true,
            priority: manager.priority,
            activity: 0,
            own_lid: dump.topology.port(dump.origin)?.lid,
        })
    });
    let summary = SweepSummary {
        started: Duration::ZERO,
        duration: Duration::ZERO,
        mads: 0,
        ports_read: all.iter().map(|node| node.snapshots.len()).sum(),
        devices: targets.len(),
        loss: Default::default(),
        manager: Ok(master),
        manager_changed: false,
        manager_returned: false,
        limited_in: None,
    };
    all.into_iter().map(Report::Read).chain([Report::Swept(summary)]).collect()
}

fn physical(dump: &Dump, RegisterTarget { target, query }: &RegisterTarget) -> PhysicalReading {
    let node = target.lid_port.guid;
    let port = |number| {
        (number, PortPhysical { cage: dump.cages.get(&PortId::new(node, number)).cloned(), ..PortPhysical::default() })
    };
    PhysicalReading {
        identity: dump.identities.get(&node).cloned(),
        health: dump.health.get(&node).cloned(),
        ports: query.ports.iter().map(|asked| port(asked.number)).collect(),
        ..PhysicalReading::default()
    }
}
