//! The parts that have failed, and those of links that wait for a repair.

use std::collections::HashSet;

use ibscope_core::model::{End, Now, Problem, ProblemKind, Severity, counted};
use ibscope_core::monitor::Monitor;
use ibscope_core::physical::{PartId, Suspicion};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct PartToOrder {
    /// With its vendor, part number and serial, where those were read.
    pub part: String,
    pub end: End,
    pub why: String,
    /// Its own readings, or moving it, have shown the fault. Otherwise cleaning may be enough.
    pub at_fault: bool,
}

pub(super) fn of(monitor: &Monitor, since: Timestamp, now: Now) -> Vec<PartToOrder> {
    let (physical, mut parts, mut listed) = (monitor.physical(), Vec::new(), HashSet::new());
    for failed in physical
        .parts()
        .all()
        .filter(|part| part.has_failed(now.wall) && part.taken_out.is_none_or(|time| time >= since))
    {
        let state = if failed.taken_out.is_some() { "; it has been taken out, so a spare was used" } else { "" };
        let at_fault = failed.suspicion != Suspicion::Involved;
        parts.push(PartToOrder {
            part: failed.module.to_string(),
            end: monitor.names().end(failed.port),
            why: format!("{}{state}", failed.kind),
            at_fault,
        });
        listed.extend(monitor.subnet().with_peer(failed.port).filter(|_| failed.taken_out.is_none()));
    }
    let is_bad = |problem: &Problem| {
        problem.kind == ProblemKind::Isolated
            || (matches!(problem.kind, ProblemKind::Flapping | ProblemKind::BitErrors)
                && problem.severity == Severity::Critical)
    };
    for problem in monitor.problems().ranked() {
        let Some(end) = problem.ends.first() else { continue };
        let entry = |part: String, end: &End, at_fault| PartToOrder {
            part,
            end: end.clone(),
            why: problem.summary.clone(),
            at_fault,
        };
        match problem.kind {
            ProblemKind::Fan => parts.push(entry("fan".to_owned(), end, false)),
            ProblemKind::PowerSupply => parts.push(entry("power supply".to_owned(), end, false)),
            _ if is_bad(problem) && !listed.contains(&end.id()) => {
                let mut fitted: Vec<_> =
                    problem.ends.iter().filter_map(|end| Some((end, physical.module(end.id())?))).collect();
                fitted.dedup_by_key(|(_, module)| PartId::of(module));
                parts.extend(
                    fitted.is_empty().then(|| entry("cable, whose part number was not read".to_owned(), end, false)),
                );
                parts.extend(fitted.into_iter().map(|(end, module)| entry(module.to_string(), end, false)));
                listed.extend(problem.ends.iter().map(End::id));
            }
            _ => {}
        }
    }
    parts
}

pub(super) fn why_incomplete(monitor: &Monitor, now: Now) -> Option<String> {
    let unread = crate::api::status::physical(monitor, now).map(|status| status.ends_unread);
    match unread {
        None => Some("Modules, light and FEC are not read, since `physical_layer` is off".to_owned()),
        Some(0) => None,
        Some(ends) => {
            Some(format!("The module, light and FEC of {} have not been read lately", counted(ends, "cable end")))
        }
    }
}
