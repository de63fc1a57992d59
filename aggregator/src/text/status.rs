use std::time::Duration;

use ibscope_common::text::printable;
use ibscope_core::isolation::IsolationMode;
use ibscope_core::model::Role;
use ibscope_core::model::shorten;
use ibscope_core::model::{Source, counted, rough_duration, scaled, some_of, time, word};
use ibscope_store::TierUse;

use super::or_empty;
use crate::api::pair::PairStatus;
use crate::api::status::{
    AgentsStatus, FabricStatus, JobsStatus, PhysicalStatus, ProblemCounts, Status, StoreStatus, SweepStatus,
    TrapsStatus,
};

/// Past this many, the rest of a list is only counted.
const NAMES_SHOWN: usize = 8;

/// A tally first, and then only what is wrong.
pub fn describe(status: &Status) -> String {
    let simulated = if status.simulated { ", on a simulated fabric" } else { "" };
    let mut lines = vec![
        (
            "ibscope",
            format!("{} on {} since {}{simulated}", status.version, status.local_port, time::show(status.started)),
        ),
        ("Fabric", describe_fabric(&status.fabric)),
        ("Sweep", describe_sweep(&status.sweep)),
        ("Agents", describe_agents(&status.agents)),
        ("Cables", describe_physical(status.physical.as_ref())),
        ("Traps", describe_traps(&status.traps)),
        (
            "Problems",
            describe_problems(
                &status.problems,
                status.fabric.error.is_none()
                    && status.sweep.count > 0
                    && status.pair.as_ref().is_none_or(|pair| pair.role != Role::Following),
            ),
        ),
        ("Store", describe_store(&status.store)),
        ("History", describe_reach(&status.store)),
    ];
    lines.extend(status.routes.as_ref().map(|routes| {
        let tables = counted(routes.switches - routes.unread, "table");
        ("Routes", format!("{tables} read at {}, in {:.1} s", time::show(routes.time), routes.reading_seconds))
    }));
    lines.extend(describe_jobs(&status.jobs).map(|jobs| ("Jobs", jobs)));
    let is_of_interest =
        status.isolation.mode != IsolationMode::Off || status.isolation.isolated + status.isolation.drained > 0;
    lines.extend(is_of_interest.then(|| ("Isolation", super::isolation::tally(&status.isolation))));
    lines.extend(status.pair.as_ref().map(|pair| ("Role", describe_pair(pair))));
    lines.extend(other_local_ports(&status.other_local_ports).map(|others| ("Ports", others)));
    if !status.notifiers.is_empty() {
        let each = status.notifiers.iter().map(|notifier| format!("{} has sent {}", notifier.name, notifier.sent));
        lines.push(("Notifiers", each.collect::<Vec<_>>().join(", ")));
    }
    lines.extend(status.remote_write.iter().map(|writer| {
        let sent =
            writer.sent_until.map_or("nothing yet".to_owned(), |until| format!("all up to {}", time::show(until)));
        ("Remote", format!("{} has {sent}", writer.name))
    }));
    lines.extend(status.heartbeat.as_ref().map(|heartbeat| {
        (
            "Heartbeat",
            heartbeat.last_sent.map_or("none sent yet".to_owned(), |time| format!("last sent at {}", time::show(time))),
        )
    }));
    lines.extend(status.http.clone().map(|url| ("Web page", url)));
    if let Some(manager) = &status.fabric.manager {
        let place = manager.end.as_ref().map_or_else(|| manager.port_guid.to_string(), ToString::to_string);
        let others =
            status.fabric.other_managers.iter().take(NAMES_SHOWN).map(|other| match (&other.state, other.priority) {
                (Some(state), Some(priority)) => format!("; {state} on {}, priority {priority}", other.end),
                _ => format!("; one that does not say its state on {}", other.end),
            });
        let master = format!("master on {place}, LID {}, priority {}", manager.lid, manager.priority);
        lines.insert(2, ("Manager", [master].into_iter().chain(others).collect()));
    }
    if !status.fabric.disabled.is_empty() {
        lines.push(("Disabled", some_of(status.fabric.disabled.iter().map(ToString::to_string))));
    }
    if !status.fabric.unconfirmed.is_empty() {
        let ports = some_of(status.fabric.unconfirmed.iter().map(ToString::to_string));
        lines.push(("Warning", format!("It is not known yet whether the change of {ports} was made")));
    }
    lines.extend(warnings(status).into_iter().map(|warning| ("Warning", warning)));
    lines.iter().map(|(label, text)| format!("{label:<10}{text}\n")).collect()
}

pub fn describe_fabric(fabric: &FabricStatus) -> String {
    if fabric.discovered.is_none() {
        return "being discovered".to_owned();
    }
    let rare = [(fabric.routers, "router"), (fabric.aggregation_nodes, "aggregation node")]
        .into_iter()
        .filter(|(count, _)| *count > 0);
    let nodes = [(fabric.switches, "switch"), (fabric.adapters, "adapter")].into_iter().chain(rare);
    let nodes: Vec<String> = nodes.map(|(count, noun)| counted(count, noun)).collect();
    let down = if fabric.links_down > 0 { format!(", {} down", fabric.links_down) } else { String::new() };
    let source = if fabric.source == Source::Smp { String::new() } else { format!("; {}", fabric.source) };
    let hidden = or_empty((fabric.hidden_peers > 0).then(|| {
        format!(
            "; the SA hides what is on {}, as it does for other partitions",
            counted(fabric.hidden_peers, "active port")
        )
    }));
    format!("{}; {} up{down}{source}{hidden}", nodes.join(", "), counted(fabric.links_up, "link"))
}

fn describe_sweep(sweep: &SweepStatus) -> String {
    let interval = humantime::format_duration(Duration::try_from_secs_f64(sweep.interval_seconds).unwrap_or_default());
    if sweep.count == 0 {
        return format!("every {interval}; none has finished yet");
    }
    let (ports, mads) = (counted(sweep.ports_read, "port"), counted(sweep.mads, "MAD"));
    format!("every {interval}; the last of {} read {ports} with {mads} in {:.2} s", sweep.count, sweep.seconds)
}

fn describe_agents(agents: &AgentsStatus) -> String {
    match agents.listen {
        Some(address) => {
            format!("{} connected on {address}, reading {}", agents.connected, counted(agents.ports, "port"))
        }
        None => "off, because no certificates are set".to_owned(),
    }
}

fn describe_jobs(jobs: &JobsStatus) -> Option<String> {
    let Some(slurm) = &jobs.slurm else { return (jobs.running > 0).then(|| format!("{} running", jobs.running)) };
    let parts = [
        Some(jobs.listed.map_or("Slurm has not answered yet".to_owned(), |listed| {
            format!("{} running, as Slurm said at {}", jobs.running, time::show(listed))
        })),
        (!jobs.powered_down.is_empty()).then(|| format!("powered down: {}", shorten(&jobs.powered_down, 200))),
        slurm.accounting_error.as_ref().map(|error| format!("no accounting, since {error}")),
    ];
    Some(parts.into_iter().flatten().collect::<Vec<_>>().join("; "))
}

pub fn describe_pair(pair: &PairStatus) -> String {
    let (partner, since) = (or_empty(pair.partner.as_ref()), or_empty(pair.took_over.map(time::show)));
    let role = match pair.role {
        Role::Primary if pair.partner.is_none() => return "primary, with no standby".to_owned(),
        Role::Primary if pair.acts => format!("primary, with a standby on {partner}"),
        Role::Primary => {
            format!("primary; clearing and isolation wait until the standby on {partner} confirms that it is passive")
        }
        Role::Following => format!("standby, following {partner}"),
        Role::Watching => format!(
            "standby; it has taken over from {partner} at {since}, and monitors and notifies, but clears no counters and isolates no links"
        ),
        Role::Promoted => format!("standby; it has taken over from {partner} at {since}, and is promoted"),
    };
    let heard = pair
        .last_heard
        .map_or("not heard from yet".to_owned(), |time| format!("last heard from at {}", time::show(time)));
    format!("{role}; {heard}{}", or_empty(pair.fault.as_ref().map(|fault| format!("; {fault}"))))
}

fn describe_physical(physical: Option<&PhysicalStatus>) -> String {
    let Some(&PhysicalStatus { interval_seconds, ends_read, ends_unread, .. }) = physical else {
        return "not read".to_owned();
    };
    let interval = humantime::format_duration(Duration::try_from_secs_f64(interval_seconds).unwrap_or_default());
    let why = if ends_unread > 0 { "; to see why the others were not read: ibscope cables" } else { "" };
    format!("modules read at {ends_read} of {}, every {interval}{why}", counted(ends_read + ends_unread, "end"))
}

fn describe_traps(traps: &TrapsStatus) -> String {
    match &traps.error {
        _ if !traps.enabled => "off; changes are found by polling".to_owned(),
        Some(error) => format!("not subscribed, so changes are found by polling: {error}"),
        None if traps.subscribed => format!("subscribed; {} received", traps.received),
        None => "subscribing".to_owned(),
    }
}

fn describe_problems(counts: &ProblemCounts, sees_fabric: bool) -> String {
    let counts = [
        (counts.critical, "critical"),
        (counts.warning, "warning"),
        (counts.info, "info"),
        (counts.silenced, "silenced"),
    ];
    let open: Vec<String> =
        counts.iter().filter(|(count, _)| *count > 0).map(|(count, what)| format!("{count} {what}")).collect();
    if open.is_empty() { if sees_fabric { "none" } else { "not known" }.to_owned() } else { open.join(", ") }
}

fn describe_store(store: &StoreStatus) -> String {
    let cap = or_empty(store.max_bytes.map(|bytes| format!(" of {}", scaled(bytes as f64, "B"))));
    format!("{}{cap} in {}", scaled(store.bytes as f64, "B"), printable(&store.path))
}

fn describe_reach(store: &StoreStatus) -> String {
    let describe = |tiers: &[TierUse]| {
        let names: Vec<String> = tiers.iter().map(|used| word(used.tier)).collect();
        format!(
            "{} {}",
            names.join(", "),
            tiers[0].since.map_or("not yet".to_owned(), |since| format!("since {}", time::show(since)))
        )
    };
    let minute = |used: &TierUse| used.since.map(|since| since.as_second() / 60);
    store.tiers.chunk_by(|one, other| minute(one) == minute(other)).map(describe).collect::<Vec<_>>().join("; ")
}

pub fn warnings(status: &Status) -> Vec<String> {
    let Status { fabric, sweep, agents, counting, store, traps, .. } = status;
    let if_any = |count: u64, noun: &str, what: &str| (count > 0).then(|| format!("{} {what}", counted(count, noun)));
    let (missing, watched) =
        (some_of(agents.missing.iter().cloned()), some_of(traps.watched.iter().map(ToString::to_string)));
    let warnings = [
        fabric.error.as_ref().map(|error| {
            format!(
                "cannot reach the fabric: {error}{}",
                or_empty(fabric.last_seen.map(|time| format!("; all else is from {}", time::show(time))))
            )
        }),
        status
            .heartbeat
            .as_ref()
            .and_then(|heartbeat| heartbeat.error.as_ref())
            .map(|error| format!("the heartbeat is failing: {error}")),
        status
            .jobs
            .slurm
            .as_ref()
            .and_then(|slurm| slurm.error.as_ref().or(slurm.nodes_error.as_ref()))
            .map(|error| format!("Slurm cannot be followed: {error}")),
        status
            .jobs
            .slurm
            .as_ref()
            .and_then(|slurm| slurm.left_out.as_ref())
            .map(|cause| format!("a job of Slurm's was left out; the last was {cause}")),
        if_any(
            status.routes.as_ref().map_or(0, |routes| routes.unread as u64),
            "forwarding table",
            "not read the last time",
        ),
        status.clock_ahead_seconds.map(|ahead| {
            format!(
                "the system's clock has jumped {} ahead; ibscope follows it if that lasts ten minutes",
                rough_duration(Duration::from_secs(ahead))
            )
        }),
        fabric.discovery_error.as_ref().map(|error| format!("the last discovery failed: {error}")),
        store.error.as_ref().map(|error| format!("cannot write the store: {error}")),
        (sweep.count > 0 && fabric.error.is_none() && fabric.manager.is_none())
            .then(|| "no subnet manager answers".to_owned()),
        (sweep.seconds > sweep.interval_seconds).then(|| "the sweep takes longer than its interval".to_owned()),
        status.reload_error.as_ref().map(|error| format!("running on the old settings: {error}")),
        if_any(traps.watched.len() as u64, "device", &format!("with a storm of traps, and polled instead: {watched}")),
        if_any(traps.dropped, "trap", "dropped in a storm"),
        if_any(sweep.ports_missed as u64, "port", "not read in the last sweep"),
        if_any(agents.missing.len() as u64, "agent", &format!("not connected: {missing}")),
        if_any(
            agents.refused,
            "connection",
            &format!("refused; the last was {}", agents.last_refusal.as_deref().unwrap_or_default()),
        ),
        if_any(agents.dropped_batches, "batch", "dropped by agents, whose spool was full or damaged"),
        if_any(agents.dropped_orders, "order", "dropped because an agent was not listening"),
        if_any(counting.implausible_increments, "increment", "set aside as more than the link could carry"),
        if_any(
            status.physical.as_ref().map_or(0, |physical| physical.set_aside),
            "value",
            "of modules or sensors set aside as making no sense",
        ),
        if_any(
            store.damaged.len() as u64,
            "part",
            &format!("of the store damaged and set aside: {}", some_of(store.damaged.iter().cloned())),
        ),
        if_any(counting.merged_samples, "sample", "merged with others while the store could not be written"),
        if_any(counting.unstored, "record", "lost while the store could not be written"),
    ];
    let of_notifiers = status.notifiers.iter().flat_map(|notifier| {
        let name = &notifier.name;
        [
            notifier
                .error
                .as_ref()
                .map(|error| format!("the notifier {name} is failing, with {} waiting: {error}", notifier.waiting)),
            if_any(notifier.dropped, "event", &format!("dropped by the notifier {name}")),
            (!notifier.unmatched.is_empty()).then(|| {
                format!("the notifier {name} has selectors that match nothing: {}", notifier.unmatched.join(", "))
            }),
        ]
    });
    let of_writers = status.remote_write.iter().flat_map(|writer| {
        [
            writer.error.as_ref().map(|error| format!("remote write to {} is failing: {error}", writer.name)),
            if_any(writer.refused, "sample", &format!("refused for good by {}", writer.name)),
        ]
    });
    warnings.into_iter().chain(of_notifiers).chain(of_writers).flatten().collect()
}

pub fn other_local_ports(others: &[String]) -> Option<String> {
    (!others.is_empty()).then(|| {
        format!(
            "Also active on this host: {}. Another subnet is not seen; choose its port with --ca and --port",
            others.join(", ")
        )
    })
}
