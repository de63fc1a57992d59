//! GUIDs and LIDs that are missing, or not one port's alone.

use ibscope_common::{Lid, PortId};

use super::{Findings, ProblemKind, Severity};

pub fn examine(findings: &mut Findings) {
    let (subnet, agents) = (&findings.monitor.subnet, &findings.monitor.agents);
    for duplicate in &subnet.outline().duplicates {
        let first = PortId::new(duplicate.guid, 0);
        let summary = format!(
            "The node on {} has the GUID {}, which {} has too. Neither is counted",
            findings.name(duplicate.behind),
            duplicate.guid,
            findings.name(first)
        );
        let action = "Disconnect one of the two, and give it its own GUID with the vendor's firmware tool";
        findings.add(ProblemKind::DuplicateGuid, Severity::Critical, &[duplicate.behind, first], summary, action);
    }
    for (lid, holders) in subnet.duplicate_lids() {
        let names: Vec<String> = holders.iter().map(|&holder| findings.name(holder).to_string()).collect();
        let summary = format!("{} share LID {lid}, so they are not counted", names.join(" and "));
        let action = "Check that only one subnet manager is master, then restart it with --reassign_lids";
        findings.add(ProblemKind::DuplicateLid, Severity::Critical, holders, summary, action);
    }
    for holder in
        subnet.reachable_holders().filter(|&holder| subnet.port(holder).is_some_and(|port| port.lid == Lid(0)))
    {
        let summary = format!("{} has no LID, so nothing can reach it", findings.name(holder));
        let action = "Check that a subnet manager is running, and look for this port in its log";
        findings.add(ProblemKind::ZeroLid, Severity::Warning, &findings.link(holder), summary, action);
    }
    for (&guid, rival) in agents.rivals() {
        let owner = agents.owner(guid).map_or("another agent", |(name, _)| name);
        let summary =
            format!("The agent {rival} reports the adapter {guid}, which is {owner}'s. Its readings are refused");
        let action = "Check whether the adapter was moved, or the agent has another host's certificate";
        findings.add(ProblemKind::RivalClaim, Severity::Warning, &[PortId::new(guid, 0)], summary, action);
    }
}
