//! Differences from the site's cabling plan.

use crate::model::{ProblemKind, Severity, counted, link_id, some_of};
use ibscope_common::PortId;

use super::findings::Findings;
use crate::topology::cabling::{Difference, Plug};

/// Past this the plan is more likely of another fabric, and one problem says so.
const MAX_LISTED: usize = 100;

pub fn examine(findings: &mut Findings) {
    let (subnet, Some(differences)) = (findings.subnet, findings.fabric.plan_differences) else { return };
    if let [first, others @ ..] = &differences.unread[..] {
        let summary = format!(
            "{} of the cabling plan cannot be used: line {}: {}",
            counted(differences.unread.len(), "row"),
            first.line,
            first.cause
        );
        let others = (!others.is_empty())
            .then(|| format!("The others are on line {}", some_of(others.iter().map(|row| row.line))));
        let patience = findings.confirmation();
        findings
            .add(ProblemKind::Miscabled, Severity::Warning, &[], summary)
            .keyed("plan")
            .evidence(others)
            .after(patience)
            .action("Correct the plan, and reload. To list those rows: ibscope diff");
    }
    let known = |ends: &[Plug; 2]| {
        let id = link_id(ends[0].id()?, ends[1].id()?);
        subnet.links().get(&id).filter(|link| !link.retired).map(|link| (id, link))
    };
    // A link that is down, out of reach or degraded has a problem of its own, or else is expected.
    // A sheet cannot say which node it means once that is gone, so the other end must tell.
    let is_told = |one: &Difference| {
        let is_unseen = |port: PortId| subnet.link_at(port).is_some_and(|link| !link.up || !subnet.is_reachable(port));
        let is_nameless = |plug: &Plug| plug.guid.is_none();
        let is_known = |plug: &Plug| findings.fabric.names.matcher(subnet).find(&plug.name) != Ok(Vec::new());
        known(&one.ends).is_some()
            || (one.ends.iter().any(is_nameless)
                && one.ends.iter().all(|plug| plug.id().map_or(is_known(plug), is_unseen)))
    };
    let mut all: Vec<(&[Plug; 2], String, &str)> = Vec::new();
    for swap in &differences.swaps {
        let ([one, other], [first, second]) = (&swap.ends, &swap.peers);
        let summary = format!("The cables in {one} and {other} are swapped: they lead to {first} and {second}");
        all.push((&swap.ends, summary, "Exchange those two plugs"));
    }
    let between = |one: &Difference| format!("{} and {}", one.ends[0], one.ends[1]);
    for one in differences.missing.iter().filter(|one| !one.swapped && !is_told(one)) {
        all.push((
            &one.ends,
            format!("The planned link between {} is missing", between(one)),
            "Cable it, or mend the plan",
        ));
    }
    for one in differences.unexpected.iter().filter(|one| !one.swapped) {
        all.push((
            &one.ends,
            format!("The link between {} is not in the plan", between(one)),
            "Move the cable, or mend the plan",
        ));
    }
    for one in differences
        .changed
        .iter()
        .filter(|one| known(&one.ends).is_none_or(|(id, link)| subnet.degradation(id, link).is_none()))
    {
        let [planned, found] = [&one.planned, &one.found].map(|rate| rate.as_deref().unwrap_or_default());
        let summary = format!("The link between {} runs at {found}, and the plan has {planned}", between(one));
        all.push((&one.ends, summary, "Check the cable's rating and what each end has enabled, or mend the plan"));
    }
    if all.len() > MAX_LISTED {
        let summary = format!("The fabric differs from its plan in {}", counted(all.len(), "link"));
        return report(findings, &[], summary, "`ibscope diff PLAN` lists them");
    }
    for (ends, summary, action) in all {
        report(findings, ends, summary, action);
    }
}

fn report(findings: &mut Findings, plugs: &[Plug], summary: String, action: &str) {
    // A problem whose ends cannot be seen would never be resolved.
    let ends: Vec<PortId> =
        plugs.iter().filter_map(Plug::id).filter(|&end| findings.subnet.is_reachable(end)).collect();
    let has_unread_rows = findings.fabric.plan_differences.is_some_and(|differences| !differences.unread.is_empty());
    let key =
        plugs.iter().map(|plug| plug.id().map_or_else(|| format!("{}/{}", plug.name, plug.port), |id| id.to_string()));
    let (key, patience) = (key.reduce(|one, other| format!("{one}:{other}")), findings.confirmation());
    findings
        .add(ProblemKind::Miscabled, Severity::Warning, &ends, summary)
        .keyed(key.as_deref().unwrap_or(if has_unread_rows { "differences" } else { "plan" }))
        .after(patience)
        .action(action);
}
