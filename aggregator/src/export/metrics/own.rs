//! The `ibscope_*` series: problems, coverage, and the daemon's own health.

use ibscope_core::model::Role;
use ibscope_core::model::{End, Problem, word};
use jiff::Timestamp;

use super::{Family, Labels};
use crate::api::status;
use crate::daemon::Shared;

const MAX_PROBLEMS: usize = 1_000;

fn one(name: &'static str, help: &'static str, value: f64) -> Family {
    Family { name, help, series: vec![(Labels::new(), value)] }
}

fn split<const N: usize>(
    name: &'static str,
    help: &'static str,
    label: &'static str,
    counts: [(&str, usize); N],
) -> Family {
    Family { name, help, series: counts.map(|(value, count)| (vec![(label, value.to_owned())], count as f64)).into() }
}

fn each<T>(name: &'static str, help: &'static str, all: &[T], value: impl Fn(&T) -> (&String, f64)) -> Family {
    Family {
        name,
        help,
        series: all.iter().map(value).map(|(name, value)| (vec![("name", name.clone())], value)).collect(),
    }
}

fn flag(is_so: bool) -> f64 {
    f64::from(u8::from(is_so))
}

fn seconds(time: Timestamp) -> f64 {
    time.as_millisecond() as f64 / 1e3
}

/// The summary is left out: its figures would make a new series at each scrape.
fn problem_labels(problem: &Problem) -> Labels {
    let [end, other_end] = [0, 1].map(|at| problem.ends.get(at).map(End::long_form).unwrap_or_default());
    vec![
        ("problem", problem.id.clone()),
        ("kind", word(problem.kind)),
        ("severity", word(problem.severity)),
        ("end", end),
        ("other_end", other_end),
        ("silenced", problem.silenced.is_some().to_string()),
    ]
}

#[rustfmt::skip]
pub fn families(shared: &Shared) -> Vec<Family> {
    let status::Status { fabric, sweep, agents, traps, problems: open, counting, store, notifiers, remote_write, faults, heartbeat, physical, isolation, pair, .. } =
        status::in_memory(shared);
    let monitor = shared.monitor();
    let is_following = pair.is_some_and(|pair| pair.role == Role::Following);
    // They are the primary's, and would page twice.
    let problems = if is_following { Vec::new() } else { monitor.problems().ranked() };
    let build = vec![("version", env!("CARGO_PKG_VERSION").to_owned()), ("simulated", shared.simulated.to_string())];
    vec![
        Family { name: "ibscope_build_info", help: "The aggregator's version.", series: vec![(build, 1.0)] },
        one("ibscope_start_time_seconds", "When the aggregator started.", seconds(shared.started)),
        one("ibscope_healthy", "Whether it sweeps and stores, as /healthz tells.", flag(faults.is_empty())),
        one("ibscope_fabric_last_seen_time_seconds", "When a sweep last saw the fabric, or 0.", fabric.last_seen.map_or(0.0, seconds)),
        one("ibscope_heartbeat_failing", "Whether the last heartbeat failed.", flag(heartbeat.is_some_and(|own| own.error.is_some()))),
        split("ibscope_problems", "Open problems that are not silenced.", "severity",
            [("critical", open.critical), ("warning", open.warning), ("info", open.info)]),
        one("ibscope_silenced_problems", "Open problems that are silenced.", open.silenced as f64),
        Family {
            name: "ibscope_problem_start_time_seconds",
            help: "When each of the worst open problems began.",
            series: problems.iter().take(MAX_PROBLEMS).map(|one| (problem_labels(one), seconds(one.since))).collect(),
        },
        Family {
            name: "ibscope_problem_acknowledged",
            help: "The open problems that somebody is seeing to.",
            series: problems.iter().take(MAX_PROBLEMS).filter(|one| one.remarks.acknowledged.is_some()).map(|one| (vec![("problem", one.id.clone())], 1.0)).collect(),
        },
        split("ibscope_isolation_links", "Bad links, by what automatic isolation has made of them.", "stage",
            [("isolated", isolation.isolated), ("drained", isolation.drained), ("probation", isolation.on_probation), ("refused", isolation.refused)]),
        one("ibscope_isolation_stopped", "Whether automatic isolation is on, and is paused or cannot act.", flag(isolation.stopped.is_some())),
        one("ibscope_standby_following", "Whether this is a standby whose primary is well.", flag(is_following)),
        split("ibscope_nodes", "Nodes that can be reached.", "kind", [
            ("switch", fabric.switches), ("adapter", fabric.adapters),
            ("router", fabric.routers), ("aggregation", fabric.aggregation_nodes),
        ]),
        split("ibscope_links", "Links that are not retired.", "state", [("up", fabric.links_up), ("down", fabric.links_down)]),
        split("ibscope_ports", "Ports that agents read, that the last sweep read, and that it missed.", "reader",
            [("agent", agents.ports), ("sweep", sweep.ports_read), ("none", sweep.ports_missed)]),
        split("ibscope_agents", "Agents that have ever connected.", "state",
            [("connected", agents.connected), ("missing", agents.missing.len())]),
        one("ibscope_agents_refused_total", "Connections of agents that were refused.", agents.refused as f64),
        one("ibscope_agents_dropped_batches", "Batches that agents have dropped in their present runs.", agents.dropped_batches as f64),
        one("ibscope_sweeps_total", "Sweeps that have finished.", sweep.count as f64),
        one("ibscope_sweeps_skipped_total", "Intervals in which the sweep before was not over.", sweep.skipped as f64),
        one("ibscope_sweep_interval_seconds", "How often every port is read.", sweep.interval_seconds),
        one("ibscope_sweep_duration_seconds", "How long the last sweep took.", sweep.seconds),
        one("ibscope_sweep_mads", "The MADs that the last sweep sent.", sweep.mads as f64),
        one("ibscope_traps_subscribed", "Whether the SA sends us traps.", flag(traps.subscribed)),
        one("ibscope_traps_received_total", "Traps that have arrived.", traps.received as f64),
        one("ibscope_traps_dropped_total", "Traps that were dropped in a storm.", traps.dropped as f64),
        one("ibscope_clears_total", "Hardware counters that ibscope cleared.", counting.clears as f64),
        one("ibscope_outside_resets_total", "Hardware counters that something else reset.", counting.outside_resets as f64),
        split("ibscope_cable_ends", "Ends of cables, by whether their module was read lately.", "module",
            physical.as_ref().map_or([("read", 0), ("unread", 2 * (fabric.links_up + fabric.links_down))],
                |own| [("read", own.ends_read), ("unread", own.ends_unread)])),
        one("ibscope_vendor_mads_total", "Vendor MADs that the aggregator and its agents have sent.",
            physical.as_ref().map_or(0.0, |own| own.mads as f64)),
        one("ibscope_values_set_aside_total", "Values of modules and sensors that made no sense.",
            physical.as_ref().map_or(0.0, |own| own.set_aside as f64)),
        one("ibscope_store_bytes", "The size of the store.", store.bytes as f64),
        each("ibscope_notifier_failing", "Whether a notifier's last delivery failed.", &notifiers,
            |own| (&own.name, flag(own.error.is_some()))),
        each("ibscope_notifier_waiting_events", "Events that a notifier has still to send.", &notifiers,
            |own| (&own.name, own.waiting as f64)),
        each("ibscope_notifier_dropped_events_total", "Events that a notifier has dropped.", &notifiers,
            |own| (&own.name, own.dropped as f64)),
        each("ibscope_remote_write_failing", "Whether the last request to a receiver failed.", &remote_write,
            |own| (&own.name, flag(own.error.is_some()))),
        each("ibscope_remote_write_sent_samples_total", "Samples that a receiver has taken.", &remote_write,
            |own| (&own.name, own.sent as f64)),
        each("ibscope_remote_write_refused_samples_total", "Samples that a receiver has refused for good.", &remote_write,
            |own| (&own.name, own.refused as f64)),
    ]
}
