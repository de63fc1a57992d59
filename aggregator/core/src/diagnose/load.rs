//! Links that are nearly full, and congestion, with its root apart from its victims.

use std::collections::{BTreeMap, BTreeSet};

use ibscope_common::counter::Counter;
use ibscope_common::{Guid, PortId};

use super::findings::Findings;
use super::throughput::{PortLoad, STAYS_HOT, STAYS_STALLED};
use crate::model::{MonotonicTime, ProblemKind, Severity, counted, link_id, scaled};

/// A job can fill every link there is, and a list of them all would help nobody.
const MAX_HOT_LINKS: usize = 100;

pub fn examine(findings: &mut Findings) {
    let loaded: BTreeMap<PortId, PortLoad> = findings.fabric.throughput.loaded_ports(oldest(findings)).collect();
    let limit = findings.rules.stalled_percent / 100.0 * STAYS_STALLED;
    let stalled = loaded.iter().filter(|(_, load)| load.stalled >= limit).map(|(&port, load)| (port, load.stalled));
    let bottlenecks = examine_congestion(findings, &stalled.collect());
    examine_hot_links(findings, loaded.into_keys(), &bottlenecks);
}

/// The time of the oldest rate that still counts.
fn oldest(findings: &Findings) -> MonotonicTime {
    findings.now.monotonic - findings.fabric.freshness
}

fn utilisation(findings: &Findings, from: PortId) -> Option<f64> {
    let (to, rate) = (findings.subnet.peer(from)?, findings.subnet.link_at(from).filter(|link| link.up)?.rate?);
    Some(
        findings.fabric.throughput.traffic(findings.subnet, from, to, oldest(findings))? * 8.0
            / rate.bits_per_second() as f64,
    )
}

/// Returns the full links that congestion leads to.
fn examine_congestion(findings: &mut Findings, stalled: &BTreeMap<PortId, f64>) -> Vec<PortId> {
    let subnet = findings.subnet;
    // The stalled ports, by what they are waiting for: a whole switch, or an adapter's port.
    let mut waiting_for: BTreeMap<PortId, Vec<PortId>> = BTreeMap::new();
    for (&port, peer) in stalled.keys().filter_map(|port| Some((port, subnet.peer(*port)?))) {
        waiting_for.entry(subnet.lid_port(peer)).or_default().push(port);
    }
    let waiting_switches: BTreeSet<Guid> = stalled.keys().map(|port| port.guid).collect();
    let (roots, others): (Vec<PortId>, Vec<PortId>) =
        waiting_for.keys().partition(|cause| !waiting_switches.contains(&cause.guid));
    let (mut reached, mut bottlenecks) = (BTreeSet::new(), Vec::new());
    // What no root accounts for is waiting in a circle, and is reported from any point of it.
    for cause in roots.into_iter().chain(others) {
        if reached.contains(&cause) {
            continue;
        }
        let (mut tree, mut pending, mut visited) = (Vec::new(), vec![cause], BTreeSet::from([cause]));
        while let Some(next) = pending.pop() {
            for &port in waiting_for.get(&next).into_iter().flatten() {
                tree.push(port);
                pending.extend(Some(subnet.lid_port(port)).filter(|&switch| visited.insert(switch)));
            }
        }
        reached.append(&mut visited);
        let Some(&root) = waiting_for[&cause].iter().max_by(|one, other| stalled[one].total_cmp(&stalled[other]))
        else {
            continue;
        };
        if stalled[&root] * 100.0 >= findings.rules.stalled_percent || findings.is_open(ProblemKind::Congestion, cause)
        {
            findings.account_for(&tree, &[Counter::XmitDiscards]);
            tree.retain(|&port| port != root);
            bottlenecks.extend(report_congestion(findings, cause, (root, stalled[&root]), tree));
        }
    }
    bottlenecks
}

fn report_congestion(
    findings: &mut Findings,
    cause: PortId,
    (root, share): (PortId, f64),
    victims: Vec<PortId>,
) -> Option<PortId> {
    let exits = findings.subnet.cabled_ports(cause.guid).filter(|_| cause.port == 0);
    let busiest = exits
        .filter_map(|(exit, _)| Some((exit, utilisation(findings, exit)?)))
        .max_by(|one, other| one.1.total_cmp(&other.1));
    let full = busiest.filter(|(_, share)| share * 100.0 >= findings.rules.hot_percent * STAYS_HOT);
    let (ends, name) = (findings.link(root), findings.name(cause));
    let (why, action) = match full {
        Some((exit, share)) => (
            format!(
                "The link from {} is {:.0}% full",
                findings.link(exit).iter().map(|&end| findings.name(end).to_string()).collect::<Vec<_>>().join(" to "),
                share * 100.0
            ),
            "More is sent to that link than it can carry: look at the job's pattern and placement, and at the routing",
        ),
        None if cause.port == 0 => (
            format!("No link out of {name} is full"),
            "Check the routing for a credit loop, and the switch's other links for a low rate",
        ),
        None => (
            format!("{name} takes data more slowly than it is sent"),
            "The cable is not at fault: check the host's PCIe link, its memory load and the job on it",
        ),
    };
    let summary =
        format!("Congestion at {name}: {} is stalled {:.0}% of the time", findings.name(root), share.min(1.0) * 100.0);
    let spread = (!victims.is_empty()).then(|| format!("It holds up {} too", counted(victims.len(), "other port")));
    let (patience, bottleneck) =
        (findings.confirmation(), full.map(|(exit, _)| findings.link(exit)).unwrap_or_default());
    findings
        .add(ProblemKind::Congestion, Severity::Warning, &ends, summary)
        .keyed(cause)
        .evidence([why].into_iter().chain(spread))
        .weight(share * (1 + victims.len()) as f64)
        .affected(bottleneck.into_iter().chain(victims))
        .after(patience)
        .action(action);
    full.map(|(exit, _)| exit).filter(|_| findings.rules.is_on(ProblemKind::Congestion))
}

fn examine_hot_links(findings: &mut Findings, loaded: impl Iterator<Item = PortId>, bottlenecks: &[PortId]) {
    let links: BTreeSet<_> = loaded.filter_map(|port| Some(link_id(port, findings.subnet.peer(port)?))).collect();
    let mut hot = Vec::new();
    for ends in links.into_iter().filter(|ends| !ends.iter().any(|end| bottlenecks.contains(end))) {
        let [there, back] = ends.map(|from| utilisation(findings, from).unwrap_or(0.0));
        let is_open = findings.is_open(ProblemKind::HotLink, ends[0]);
        if there.max(back) * 100.0 > findings.rules.hot_percent * if is_open { STAYS_HOT } else { 1.0 } {
            hot.push((is_open, there.max(back), ends[0], ends[usize::from(back > there)]));
        }
    }
    // By identity and not by load, so that the same ones stay in the list for long enough to open.
    hot.sort_by_key(|&(is_open, _, key, _)| (!is_open, key));
    let unlisted = (hot.len() > MAX_HOT_LINKS)
        .then(|| format!("{} are this full, and {MAX_HOT_LINKS} are listed", counted(hot.len(), "link")));
    for (_, share, key, from) in hot.into_iter().take(MAX_HOT_LINKS) {
        let (ends, patience) = (findings.link(from), findings.confirmation() * 2);
        let bits =
            findings.subnet.link_at(from).and_then(|link| link.rate).map_or(0, |rate| rate.bits_per_second()) as f64;
        let summary = format!(
            "The link from {} to {} is {:.0}% full",
            findings.name(from),
            findings.name(ends[1]),
            share.min(1.0) * 100.0
        );
        findings
            .add(ProblemKind::HotLink, Severity::Warning, &ends, summary)
            .keyed(key)
            .evidence(
                [format!("It carries {} of {}", scaled(share * bits, "b/s"), scaled(bits, "b/s"))]
                    .into_iter()
                    .chain(unlisted.clone()),
            )
            .weight(share)
            .after(patience)
            .action("Nothing is broken. If a job is slow, look at its placement and at the routing");
    }
}
