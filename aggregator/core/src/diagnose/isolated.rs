//! Links that are isolated. They disturb nothing, but somebody must still repair them.

use super::findings::Findings;
use crate::model::{IsolationStage, ProblemKind, Severity};

pub fn examine(findings: &mut Findings) {
    for (&link, record) in findings.fabric.isolation {
        if record.stage != IsolationStage::Isolated {
            continue;
        }
        let ends = if record.port == link[0] { link } else { [link[1], link[0]] };
        let summary = format!("The link between {} is isolated, and waits for a repair", findings.names(&ends));
        let since =
            findings.now.monotonic - findings.now.wall.duration_since(record.since).try_into().unwrap_or_default();
        findings
            .add(ProblemKind::Isolated, Severity::Warning, &ends, summary)
            .keyed(link[0])
            .evidence([record.cause.clone()].into_iter().chain(record.evidence.iter().cloned()))
            .since(since)
            .action("Clean or replace the cable. Unless it then has a new serial, enable it with `ibscope isolation repaired PORT`");
    }
}
