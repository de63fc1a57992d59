//! Links that are narrower or slower than they should be.

use super::findings::Findings;
use crate::model::{ProblemKind, Severity};
use crate::topology::ExpectedRate;

pub fn examine(findings: &mut Findings) {
    let subnet = findings.subnet;
    for (id, link) in subnet.unusual_links().filter(|&(id, link)| link.up && !subnet.is_internal(id)) {
        let (Some(rate), Some(expected)) = (link.rate, subnet.degradation(id, link)) else { continue };
        if findings.explained.contains(&id) || !subnet.is_reachable(id[0]) {
            continue;
        }
        let ends = findings.fabric.switch_first(id);
        const RETRAIN: &str = "Retrain the link, which drops it for a few seconds: `ibscope port reset PORT`. If it trains no better, reseat the cable and check its rating";
        let accept = |remedy: &str| format!("{remedy}. To accept this rate: ibscope forget {}", ends[0]);
        let stated = subnet.expected_rate(id).filter(|stated| !stated.rate.allows(rate));
        let (why, action) = match stated {
            Some(ExpectedRate { rate, is_from_plan }) => {
                let source = if is_from_plan { "the cabling plan" } else { "`expect` in the settings" };
                (
                    format!("{rate} is stated for it by {source}"),
                    format!("{RETRAIN}. If this rate is meant, change {source}"),
                )
            }
            None if subnet.accepted_rate(id) == Some(expected) => {
                (format!("It was accepted at {expected}"), accept(RETRAIN))
            }
            None if link.best == Some(expected) && subnet.possible_rate(id) != Some(expected) => {
                (format!("It has run at {expected} before"), accept("Check what each end has enabled"))
            }
            None => (format!("Both ends support and have enabled {expected}"), accept(RETRAIN)),
        };
        let share = rate.bits_per_second() as f64 / expected.bits_per_second() as f64;
        let summary =
            format!("The link between {} runs at {rate}, {:.0}% of {expected}", findings.names(&ends), share * 100.0);
        let patience = findings.unless_starting(&ends, findings.confirmation() / 2);
        findings
            .add(ProblemKind::Degraded, Severity::Warning, &ends, summary)
            .keyed(id[0])
            .evidence([why])
            .after(patience)
            .weight(1.0 - share)
            .action(action);
    }
}
