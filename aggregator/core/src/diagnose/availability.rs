//! Links that are down, and whether the cable, the switch or the host is to blame.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use ibscope_common::counter::Counter;
use ibscope_common::topology::PortState;
use ibscope_common::{Guid, PortId};

use super::findings::{Findings, id};
use super::presence;
use super::presence::Presence;
use crate::model::{LinkId, MonotonicTime, ProblemKind, Severity, counted, link_id, rough_duration, shorten};
use crate::topology::hostlist;

const LONGEST_HOST_LIST: usize = 400;
/// An agent is asked to read as soon as its link is found down.
const TIME_TO_ANSWER: Duration = Duration::from_secs(5);
/// A host's other links are rescanned as soon as one is found down.
const TIME_TO_RESCAN: Duration = Duration::from_secs(2);
/// A switch that is shutting down may take its ports down one by one.
const SHUTDOWN_TIME: Duration = Duration::from_secs(10);
/// Slurm is asked whether it has powered a host down as soon as its links are found down.
const TIME_FOR_SLURM: Duration = Duration::from_secs(5);
const CHECK_CABLE: &str = "Check that the cable is seated at both ends; then retrain the link with `ibscope port reset PORT`, clean the cable, or replace it";

/// A link that is down, with the end that can still be asked first.
#[derive(Clone, Copy)]
struct Down {
    near: PortId,
    far: PortId,
    since: MonotonicTime,
}

impl Down {
    fn id(self) -> LinkId {
        link_id(self.near, self.far)
    }
}

pub fn examine(findings: &mut Findings) {
    let (subnet, names) = (findings.subnet, findings.fabric.names);
    let (mut at_switches, mut at_hosts) = (BTreeMap::<Guid, Vec<Down>>::new(), BTreeMap::<Guid, Vec<Down>>::new());
    for (ends, link) in subnet.unusual_links().filter(|&(ends, link)| !link.up && !subnet.is_internal(ends)) {
        if findings.fabric.port_changes.account_for(ends, findings.now.monotonic) {
            findings.explained.insert(ends);
            findings.account_for(&ends, &[Counter::XmitDiscards, Counter::LinkErrorRecovery]);
            continue;
        }
        let [mut near, mut far] = findings.fabric.switch_first(ends);
        if !subnet.is_reachable(near) {
            std::mem::swap(&mut near, &mut far);
        }
        let down = Down { near, far, since: link.changed };
        match (subnet.is_reachable(near), subnet.is_reachable(far), subnet.is_switch(far.guid)) {
            (false, ..) => {}
            (_, false, true) => at_switches.entry(far.guid).or_default().push(down),
            (_, false, false) => at_hosts.entry(names.adapters_of_host(far.guid)[0]).or_default().push(down),
            (_, true, _) => {
                // Until both ends have said so, one may be a switch that has died.
                let patience = if says_down(findings, near) && says_down(findings, far) {
                    Duration::ZERO
                } else {
                    findings.confirmation() + SHUTDOWN_TIME
                };
                link_down(findings, down, patience, None, &[]);
            }
        }
    }
    for (switch, links) in at_switches {
        examine_switch(findings, switch, links);
    }
    for (first, links) in at_hosts {
        examine_host(findings, first, &links);
    }
}

fn says_down(findings: &Findings, end: PortId) -> bool {
    findings.subnet.port(end).is_some_and(|port| !port.state.has_link())
}

fn link_down(findings: &mut Findings, down: Down, patience: Duration, note: Option<String>, cut_off: &[PortId]) {
    if !findings.explained.insert(down.id()) {
        return;
    }
    let ends = findings.fabric.switch_first(down.id());
    let is_disabled = |end: &&PortId| findings.subnet.port(**end).is_some_and(|port| port.state == PortState::Disabled);
    let (severity, why, action) = match ends.iter().find(is_disabled) {
        Some(&end) => (
            Severity::Warning,
            format!(": {} is disabled", findings.name(end)),
            "Enable the port if that was not meant",
        ),
        None => (Severity::Critical, String::new(), CHECK_CABLE),
    };
    let (summary, patience) =
        (format!("The link between {} is down{why}", findings.names(&ends)), findings.unless_starting(&ends, patience));
    findings
        .add(ProblemKind::LinkDown, severity, &ends, summary)
        .keyed(down.id()[0])
        .evidence(note)
        .affected(cut_off.iter().copied())
        .since(down.since)
        .after(patience)
        .weight(cut_off.len() as f64)
        .action(action);
}

/// Links that went down with a node are not problems of their own.
fn absorb(findings: &mut Findings, links: &[Down]) {
    for down in links {
        findings.explained.insert(down.id());
        findings.pass.superseded.insert(id(ProblemKind::LinkDown, down.id()[0]));
    }
}

fn examine_switch(findings: &mut Findings, switch: Guid, links: Vec<Down>) {
    let (fabric, last) = (findings.fabric, links.iter().map(|down| down.since).max().unwrap_or_default());
    let (earlier, together): (Vec<Down>, Vec<Down>) =
        links.into_iter().partition(|down| says_down(findings, down.far) && last.since(down.since) > SHUTDOWN_TIME);
    for down in earlier {
        link_down(findings, down, Duration::ZERO, None, &[]);
    }
    let cut_off = behind(findings, switch);
    let has_lost_its_link = |port: PortId| {
        let reported =
            fabric.agents.owner(port.guid).and_then(|(_, agent)| agent.inventory.iter().find(|own| own.id == port));
        reported.and_then(|own| own.state).is_some_and(|state| !state.has_link())
    };

    let agents_without_link = findings
        .subnet
        .cabled_ports(switch)
        .filter(|&(near, far)| findings.subnet.is_up(near) && has_lost_its_link(far))
        .count();
    let hosts =
        shorten(&hostlist::compress(cut_off.iter().map(|port| fabric.names.host(port.guid))), LONGEST_HOST_LIST);
    let of_hosts = if cut_off.is_empty() { hosts } else { format!(", of {hosts}") };
    let loss = format!("{} cut off{of_hosts}", counted(cut_off.len(), "adapter port"));
    // While our own link is down nothing else is seen, and one agent's word may be of its own cable.
    let needed = if together.iter().any(|down| Some(down.near) == findings.subnet.info().origin) { 2 } else { 1 };
    if let ([only], true) = (&together[..], agents_without_link < needed) {
        let note = format!(
            "It was the only way to {}, so that may be down instead; {loss}",
            findings.name(PortId::new(switch, 0))
        );
        return link_down(findings, *only, Duration::ZERO, Some(note), &cut_off);
    }
    absorb(findings, &together);
    findings.pass.down_nodes.push(switch);
    let (port, since) = (PortId::new(switch, 0), together.iter().map(|down| down.since).min().unwrap_or(last));
    let agents = (agents_without_link > 0)
        .then(|| format!("{} on it lost their link too", counted(agents_without_link, "agent")));
    let evidence =
        [format!("{} to it went down together", counted(together.len(), "link")), loss].into_iter().chain(agents);
    let summary = format!("The switch {} is down", findings.name(port));
    findings
        .add(ProblemKind::SwitchDown, Severity::Critical, &[port], summary)
        .evidence(evidence)
        .affected(cut_off.iter().copied().chain(together.iter().map(|down| down.near)))
        .since(since)
        .weight(cut_off.len() as f64)
        .action("Check its power and its console. If it was removed for good, use `ibscope forget`");
}

/// The adapters' ports that were reached through a switch that cannot be reached now.
fn behind(findings: &Findings, switch: Guid) -> Vec<PortId> {
    let subnet = findings.subnet;
    let (mut seen, mut pending, mut ports) = (BTreeSet::from([switch]), vec![switch], Vec::new());
    while let Some(node) = pending.pop() {
        for (near, far) in subnet.cabled_ports(node).filter(|&(_, far)| !subnet.is_reachable(far)) {
            if !subnet.is_up(near) || subnet.is_internal([near, far]) {
                continue;
            } else if !subnet.is_switch(far.guid) {
                ports.push(far);
            } else if seen.insert(far.guid) {
                pending.push(far.guid);
            }
        }
    }
    ports
}

fn has_come_up_since(findings: &Findings, ports: &[PortId], time: MonotonicTime) -> bool {
    ports.iter().filter_map(|&port| findings.subnet.link_at(port)).any(|link| link.up && link.changed > time)
}

fn examine_host(findings: &mut Findings, first_adapter: Guid, links: &[Down]) {
    let (fabric, subnet, now) = (findings.fabric, findings.subnet, findings.now.monotonic);
    let adapters = fabric.names.adapters_of_host(first_adapter);
    let ports: Vec<PortId> =
        adapters.iter().flat_map(|&adapter| subnet.cabled_ports(adapter)).map(|(own, _)| own).collect();
    let is_cut_off = !ports.iter().any(|&port| subnet.is_reachable(port));
    let last = links.iter().map(|down| down.since).max().unwrap_or_default();
    let down_since = findings.now.wall_at(last);
    if adapters.iter().any(|&adapter| fabric.power_saving.accounts_for(adapter, down_since)) {
        findings.pass.superseded.insert(id(ProblemKind::HostDown, PortId::new(first_adapter, 0)));
        findings.pass.down_nodes.extend(adapters.iter());
        return absorb(findings, links);
    }
    let host = fabric.names.host(first_adapter);
    let ago = |time| rough_duration(now.since(time));
    let all =
        if ports.len() == 1 { "its link is down".to_owned() } else { format!("its {} links are down", ports.len()) };

    let (is_host, severity, patience, note) = match presence::of(fabric, links[0].far.guid, now) {
        _ if presence::has_returned(fabric, first_adapter, now) && has_come_up_since(findings, &ports, last) => {
            (false, Severity::Info, Duration::ZERO, format!("{host} is back, and so are its other links"))
        }
        Presence::Rebooting => (false, Severity::Info, Duration::MAX, format!("{host} is rebooting")),
        Presence::Heard(heard) if heard > last => {
            (false, Severity::Info, Duration::ZERO, format!("{host} is up: its agent has answered since"))
        }
        Presence::Heard(heard) => (
            is_cut_off,
            Severity::Critical,
            TIME_TO_ANSWER,
            format!("Its agent stopped answering {} ago, without a clean shutdown", ago(heard)),
        ),
        Presence::Left(left) if last.since(left) <= findings.rules.reboot_grace => (
            is_cut_off,
            Severity::Warning,
            Duration::ZERO,
            format!("It was shut down {} ago, and has not come back", ago(left)),
        ),
        _ if ports.len() > 1 => (
            is_cut_off,
            Severity::Critical,
            TIME_TO_RESCAN,
            format!("No agent runs on {host}, so a reboot looks the same"),
        ),
        _ => {
            (false, Severity::Info, Duration::ZERO, format!("{host} has no agent, so it may only be off or rebooting"))
        }
    };
    let patience = if is_cut_off && fabric.power_saving.is_about_to_tell(down_since) {
        patience.max(TIME_FOR_SLURM)
    } else {
        patience
    };
    if !is_host {
        findings.pass.superseded.insert(id(ProblemKind::HostDown, PortId::new(first_adapter, 0)));
        for &down in links {
            link_down(findings, down, patience, Some(note.clone()), &[]);
        }
        return;
    }
    if links.iter().all(|down| findings.explained.contains(&down.id())) {
        return;
    }
    let key = PortId::new(first_adapter, 0);
    let patience = findings.unless_starting(&[links[0].near, links[0].far], patience);
    if findings.is_open(ProblemKind::HostDown, key) {
        findings.pass.down_nodes.extend(adapters.iter());
        absorb(findings, links);
    }
    findings
        .add(ProblemKind::HostDown, severity, &[links[0].far, links[0].near], format!("The host {host} is down: {all}"))
        .keyed(key)
        .evidence([note])
        .affected(links[1..].iter().flat_map(|down| [down.far, down.near]))
        .since(last)
        .after(patience)
        .action("Check its power and console, then its cable. If it was removed for good, use `ibscope forget`");
}
