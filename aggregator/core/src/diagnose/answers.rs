//! Nodes that do not answer, told apart from MADs that are lost on the way.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use ibscope_common::counter::Counter;
use ibscope_common::mad::MadError;
use ibscope_common::{Guid, PortId};

use super::findings::Findings;
use super::unrouted::REROUTING;
use super::{Rules, Signal};
use crate::model::{Probe, ProblemKind, ReadError, Severity, UnreadNode, counted, link_id, rough_duration};

/// Fewer than this, in the window, do not account for a node's silence.
const TELLING_VL15_DROPS: u64 = 10;
/// Loss is taken for silence once in this many reads.
const MISTAKE_ONCE_IN: f64 = 1e9;

/// A node, or the port that leads to an unknown one, and what it does not answer.
struct Silence {
    ends: Vec<PortId>,
    what: BTreeSet<&'static str>,
    /// Its counters have gone unread too often for loss to account for it.
    is_certain: bool,
    ignores_smps: bool,
}

/// Returns the nodes that the way there is to blame for, by the port that has the LID.
pub fn examine(findings: &mut Findings) -> Vec<PortId> {
    let loss = examine_loss(findings);
    let mut silences = gather(findings, loss);
    let unrouted = take_unrouted(findings, &mut silences);
    examine_silences(findings, silences, loss);
    unrouted
}

fn probe_of(findings: &Findings, lid_port: PortId) -> Option<Probe> {
    Some(findings.fabric.read_errors.get(&lid_port)?.probe?.0)
}

/// Its counters time out, and it has not yet been asked by directed route.
fn awaits_probe(findings: &Findings, lid_port: PortId, silence: &Silence) -> bool {
    let is_unprobed = |unread: &UnreadNode| {
        unread.probe.is_none() && unread.silent_sweeps > 0 && unread.error == ReadError::Failed(MadError::Timeout)
    };
    !silence.ignores_smps
        && !findings.is_open(ProblemKind::Unresponsive, lid_port)
        && findings.fabric.read_errors.get(&lid_port).is_some_and(is_unprobed)
}

fn take_unrouted(findings: &Findings, silences: &mut BTreeMap<PortId, Silence>) -> Vec<PortId> {
    let is_unrouted = |lid_port: PortId| {
        probe_of(findings, lid_port) == Some(Probe::Unrouted)
            || findings.subnet.exits_to(lid_port).into_iter().any(|exit| findings.is_flapping_now(exit))
    };
    let unrouted: Vec<PortId> =
        silences.extract_if(.., |&lid_port, _| is_unrouted(lid_port)).map(|(lid_port, _)| lid_port).collect();
    if !unrouted.is_empty() {
        silences.retain(|&lid_port, silence| !awaits_probe(findings, lid_port, silence));
    }
    unrouted
}

fn examine_silences(findings: &mut Findings, mut silences: BTreeMap<PortId, Silence>, loss: Option<f64>) {
    let swept = findings.fabric.last_sweep.map_or(0, |sweep| sweep.devices);
    examine_membership(findings, &mut silences);
    let least_wait = if !silences.is_empty() && findings.is_rerouting() { REROUTING } else { Duration::ZERO };
    if silences.len() > 3.max(swept / 2) {
        let summary = format!("{} of {swept} devices do not answer", silences.len().min(swept));
        let patience = findings.confirmation().max(least_wait);
        return findings.add(ProblemKind::MadLoss, Severity::Critical, &[], summary).keyed("most").after(patience).action(
            "The fault is near this host: check its partition membership, its M_Key, and the subnet manager's routes",
        );
    }
    examine_vl15(findings, &mut silences);
    silences.retain(|&lid_port, silence| findings.fabric.one_pass || !awaits_probe(findings, lid_port, silence));
    // Under loss a probe fails often, and only the count of unread sweeps is proof.
    for silence in silences.into_values() {
        if loss.is_some() && !silence.is_certain && !findings.is_open(ProblemKind::Unresponsive, silence.ends[0]) {
            continue;
        }
        let Silence { ends, what, is_certain, .. } = silence;
        if let [near, far] = ends[..] {
            findings.explained.insert(link_id(near, far));
        } else if ends[0].port == 0 {
            findings.explained.extend(findings.subnet.cabled_ports(ends[0].guid).map(|(near, far)| link_id(near, far)));
        }
        let summary = format!("{} {}", findings.name(ends[0]), what.into_iter().collect::<Vec<_>>().join(", and "));
        let wait = if is_certain { findings.confirmation() / 4 } else { findings.confirmation() * 2 };
        let patience = findings.unless_starting(&ends, wait.max(least_wait));
        findings
            .add(ProblemKind::Unresponsive, Severity::Warning, &ends, summary)
            .evidence(["Its link is up, and the rest of the fabric answers".to_owned()])
            .after(patience)
            .action("Check the node, and its driver or firmware. A wrong M_Key or P_Key looks the same");
    }
}

/// Two limited members of a partition cannot talk to each other.
fn examine_membership(findings: &mut Findings, silences: &mut BTreeMap<PortId, Silence>) {
    let fabric = findings.fabric;
    let Some(pkey) = fabric.last_sweep.and_then(|sweep| sweep.limited_in) else { return };
    let is_unread = |port: &PortId| fabric.read_errors.get(port).is_some_and(|unread| unread.silent_sweeps > 0);
    let unread = silences.extract_if(.., |port, silence| is_unread(port) && !silence.ignores_smps);
    let unread: Vec<PortId> = unread.map(|(port, _)| port).collect();
    if unread.is_empty() {
        return;
    }
    let (count, patience) = (counted(unread.len(), "device"), findings.confirmation());
    let summary = format!("This host is only a limited member of the partition {pkey:#06x}, and cannot read {count}");
    findings
        .add(ProblemKind::MadLoss, Severity::Critical, &[], summary)
        .keyed("membership")
        .evidence(["A limited member gets no answer from other limited members".to_owned()])
        .affected(unread)
        .after(patience)
        .action("Make this host's port a full member in the subnet manager's partitions, or set `pkey` to a partition in which it is");
}

/// Returns the share of MADs that are lost, if it is too high and not just a few devices' doing.
fn examine_loss(findings: &mut Findings) -> Option<f64> {
    let sweep = findings.fabric.last_sweep?;
    let (loss, sent) = (sweep.loss, sweep.loss.lost + sweep.loss.answered);
    let share = loss.lost as f64 / sent.max(1) as f64;
    let limit = findings.rules.mad_loss_percent / 100.0;
    let is_open = findings.prior.problems.get("mad_loss:subnet").is_some();
    if share < if is_open { limit / 2.0 } else { limit } || loss.devices < 3.max(sweep.devices / 12) {
        return None;
    }
    let evidence = format!(
        "{} of {sent} were lost in the last sweep, to {} that did answer",
        loss.lost,
        counted(loss.devices, "device")
    );
    let patience = findings.confirmation();
    findings
        .add(ProblemKind::MadLoss, Severity::Warning, &[], format!("{:.0}% of management packets are lost", share * 100.0))
        .evidence([evidence])
        .after(patience)
        .action("No one port is at fault: look for a trap storm, a busy subnet manager, other pollers, or errors on this host's link");
    Some(share)
}

fn gather(findings: &Findings, loss: Option<f64>) -> BTreeMap<PortId, Silence> {
    let (fabric, subnet) = (findings.fabric, findings.subnet);
    let tries = f64::from(fabric.mad_retries + 1);
    let by_chance = loss.map_or(0.0, |share| -MISTAKE_ONCE_IN.ln() / (tries * share.min(0.9).ln()));
    let needed = findings.rules.confirm_intervals.max(by_chance.ceil() as u32);
    let mut silences = BTreeMap::new();
    let mut note = |port: PortId, what, is_certain: bool, ignores_smps: bool| {
        let new = || Silence { ends: findings.link(port), what: BTreeSet::new(), is_certain, ignores_smps };
        let silence = silences.entry(port).or_insert_with(new);
        silence.what.insert(what);
        silence.ignores_smps |= ignores_smps;
    };
    for (&lid_port, unread) in fabric.read_errors.iter().filter(|(lid_port, _)| subnet.is_reachable(**lid_port)) {
        let what = match unread.error {
            ReadError::Moved | ReadError::Unconfirmed => continue,
            ReadError::Slow => "answers too slowly for all its ports to be read",
            ReadError::Failed(_) if unread.silent_sweeps == 0 => "does not answer about the counters of all its ports",
            ReadError::Failed(_) => "does not answer counter queries",
        };
        note(lid_port, what, unread.silent_sweeps >= needed, false);
    }
    let is_our_doing = |port| {
        subnet.peer(port).is_some_and(|peer| fabric.port_changes.account_for([port, peer], findings.now.monotonic))
    };
    for &port in subnet.silent_peers().iter().filter(|&&port| subnet.is_reachable(port) && !is_our_doing(port)) {
        match subnet.peer(port).map(|peer| subnet.lid_port(peer)) {
            Some(peer) => note(peer, "does not answer SMPs", false, true),
            None => note(port, "has a link to something that does not answer", false, true),
        }
    }
    for port in
        subnet.incomplete_nodes().iter().map(|&node| PortId::new(node, 0)).filter(|&port| subnet.is_reachable(port))
    {
        note(port, "does not answer about all its ports", false, true);
    }
    silences
}

/// SMPs have no flow control. A node that drops many is not silent, and hides those behind it.
fn examine_vl15(findings: &mut Findings, silences: &mut BTreeMap<PortId, Silence>) {
    let (fabric, now) = (findings.fabric, findings.now.monotonic);
    let recently = (now - fabric.freshness * 2).max(now - Rules::VL15_WINDOW);
    let mut nodes: BTreeMap<Guid, Vec<_>> = BTreeMap::new();
    for &port in findings.prior.evidence.all().keys() {
        let drops =
            findings.prior.evidence.after(port, Signal::ForRule(Counter::Vl15Dropped), now - Rules::VL15_WINDOW);
        if let Some(drops) = drops.filter(|drops| drops.count >= TELLING_VL15_DROPS && drops.to > recently) {
            nodes.entry(port.guid).or_default().push((drops, port));
        }
    }
    for (node, ports) in nodes {
        let Some(&(drops, port)) = ports.iter().max_by_key(|(drops, _)| drops.count) else { continue };
        let is_hidden = |silence: &Silence| {
            let way = findings.subnet.exits_to(silence.ends[0]);
            !silence.is_certain
                && silence.ignores_smps
                && (silence.ends[0].guid == node || way.iter().any(|exit| exit.guid == node))
        };
        let hidden: Vec<PortId> =
            silences.extract_if(.., |_, silence| is_hidden(silence)).map(|(_, silence)| silence.ends[0]).collect();
        if hidden.is_empty() && drops.within(Rules::VL15_WINDOW) <= findings.rules.vl15_drops.into() {
            continue;
        }
        let (ends, patience) = (findings.link(port), findings.confirmation());
        let summary = format!(
            "{} drops subnet management packets: {}{} vl15_dropped in {}",
            findings.name(port),
            drops.at_least(),
            drops.count,
            rough_duration(drops.span())
        );
        findings
            .add(ProblemKind::MadLoss, Severity::Warning, &ends, summary)
            .keyed(PortId::new(node, 0))
            .evidence(
                (!hidden.is_empty())
                    .then(|| format!("That accounts for the silence of {}", counted(hidden.len(), "node"))),
            )
            .affected(hidden)
            .since(drops.from)
            .after(patience)
            .action("The cable is not at fault: look for a trap storm, or for tools that send many SMPs");
    }
}
