//! What the subnet manager should have seen to: GUIDs and LIDs, active links, and being the only one.

use std::time::Duration;

use ibscope_common::PortId;
use ibscope_common::topology::PortState;

use super::findings::Findings;
use crate::model::{ProblemKind, Severity, counted, link_id};

/// A subnet manager answers nothing while it computes routes.
const LONGEST_BUSY_SPELL: Duration = Duration::from_secs(10);

pub fn examine(findings: &mut Findings) {
    examine_duplicates(findings);
    let mut waiting = unconfigured(findings);
    examine_managers(findings, &mut waiting);
    // A large subnet's manager may take most of a minute over one sweep.
    let wait = findings.confirmation() * 2;
    for (kind, ends) in waiting {
        let summary = match kind {
            ProblemKind::ZeroLid => format!("{} has no LID, so nothing can reach it", findings.name(ends[0])),
            _ => format!("The link between {} has trained, but is not being made active", findings.names(&ends)),
        };
        let patience = findings.unless_starting(&ends, wait);
        findings
            .add(kind, Severity::Warning, &ends, summary)
            .keyed(if kind == ProblemKind::ZeroLid { ends[0] } else { ends[0].min(ends[1]) })
            .after(patience)
            .action("Look for this port in the subnet manager's log, and check that the node's driver is loaded");
    }
}

fn examine_duplicates(findings: &mut Findings) {
    let (subnet, agents) = (findings.subnet, findings.fabric.agents);
    for duplicate in &subnet.info().duplicates {
        // Which of the two was found first is chance, so both are named by where they are cabled.
        let node = PortId::new(duplicate.guid, 0);
        let mut ends = [duplicate.behind, duplicate.first_behind.unwrap_or(node)];
        ends.sort_by(|&one, &other| findings.name(one).order(&findings.name(other)));
        let summary = format!("Two nodes have the GUID {}: look at {}", node.guid, findings.names(&ends));
        findings
            .add(ProblemKind::DuplicateGuid, Severity::Critical, &ends, summary)
            .keyed(node.guid)
            .affected([node])
            .evidence(["Neither is counted".to_owned()])
            .action("Disconnect one of the two, and give it its own GUID with the vendor's firmware tool");
    }
    // While LIDs are being moved, one that was read earlier may seem to be in two places.
    let patience = findings.confirmation();
    for (lid, lid_ports) in subnet.duplicate_lids() {
        let summary = format!("{} share LID {lid}", findings.names(lid_ports));
        findings
            .add(ProblemKind::DuplicateLid, Severity::Critical, lid_ports, summary)
            .evidence(["They are not counted".to_owned()])
            .after(patience)
            .action("Check that only one subnet manager is master, then restart it with --reassign_lids");
    }
    for (&guid, rival) in agents.rivals() {
        let owner = agents.owner(guid).map_or("another agent", |(name, _)| name);
        let summary = format!("The agent {rival} reports the adapter {guid}, which is {owner}'s");
        findings
            .add(ProblemKind::RivalClaim, Severity::Warning, &[PortId::new(guid, 0)], summary)
            .evidence(["Its readings of that adapter are refused".to_owned()])
            .action(format!(
                "If the adapter was moved, use `ibscope forget {guid}`. If not, check the agent's certificate"
            ));
    }
}

fn unconfigured(findings: &mut Findings) -> Vec<(ProblemKind, Vec<PortId>)> {
    let (subnet, mut waiting) = (findings.subnet, Vec::new());
    for &lid_port in subnet.zero_lids() {
        if !findings.is_explained(lid_port) {
            let links = subnet.cabled_ports(lid_port.guid).filter(|&(near, _)| lid_port.port == 0 || near == lid_port);
            findings.explained.extend(links.map(|(near, far)| link_id(near, far)));
            waiting.push((ProblemKind::ZeroLid, findings.link(lid_port)));
        }
    }
    let is_waiting =
        |&end: &PortId| subnet.port(end).is_some_and(|port| matches!(port.state, PortState::Init | PortState::Armed));
    for (ends, link) in subnet.unusual_links() {
        let is_stuck = link.up && ends.iter().any(is_waiting) && ends.iter().all(|&end| subnet.is_reachable(end));
        if is_stuck && !ends.iter().any(|&end| subnet.is_ambiguous(end)) && findings.explained.insert(ends) {
            waiting.push((ProblemKind::StuckInInit, findings.fabric.switch_first(ends).into()));
        }
    }
    waiting
}

/// With no master, the ports that are `waiting` are its victims.
fn examine_managers(findings: &mut Findings, waiting: &mut Vec<(ProblemKind, Vec<PortId>)>) {
    let (Some(masters), patience) = (findings.fabric.masters.clone(), findings.confirmation()) else { return };
    if masters.is_empty() && findings.rules.is_on(ProblemKind::NoMasterSm) {
        let stranded = (!waiting.is_empty()).then(|| format!("Waiting for one: {}", counted(waiting.len(), "port")));
        findings
            .add(ProblemKind::NoMasterSm, Severity::Critical, &[], "No subnet manager answers as master".to_owned())
            .evidence(stranded)
            .affected(waiting.drain(..).flat_map(|(_, ends)| ends))
            .after(patience.max(LONGEST_BUSY_SPELL))
            .action("Start a subnet manager. Until then no route is mended, and no port becomes active");
    } else if masters.len() > 1 {
        let summary = format!("{} subnet managers are master: {}", masters.len(), findings.names(&masters));
        findings
            .add(ProblemKind::MultipleMasterSms, Severity::Critical, &masters, summary)
            .keyed("subnet")
            .after(patience)
            .action("Stop all but one, and check that they have the same SM_Key and can reach each other");
    }
}
