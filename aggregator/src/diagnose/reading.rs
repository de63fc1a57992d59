//! What the counters show in one pass, and the ports whose counters could not be read.

use ibscope_common::counter::{Counter, CounterSet};

use super::{Findings, ProblemKind, Severity};

/// As in the `error_thresholds` that comes with ibqueryerrors.
const LIFETIME_ERRORS: u64 = 10;

pub fn examine(findings: &mut Findings) {
    let monitor = findings.monitor;
    for (port, account) in monitor.ledger.accounts() {
        let (ends, totals) = (findings.link(port), account.totals());
        let physical = [Counter::SymbolErrors, Counter::RcvErrors, Counter::LocalLinkIntegrityErrors];
        let worst = physical.into_iter().filter_map(|counter| Some((totals.get(counter)?, counter))).max();
        if let Some((count, counter)) = worst.filter(|&(count, _)| count > LIFETIME_ERRORS) {
            let summary = format!("{} has counted {count} {counter} since it was last reset", findings.name(port));
            let action = "Scan again later: if the count has risen, reseat and clean the cable";
            findings.add(ProblemKind::BitErrors, Severity::Warning, &ends, summary, action);
        }
        let saturated = account.saturated() & CounterSet::ERRORS;
        if !saturated.is_empty() {
            let summary = format!("{} can count no more {saturated}", findings.name(port));
            findings.add(
                ProblemKind::Saturated,
                Severity::Warning,
                &ends,
                summary,
                "Clear the port's counters with perfquery -R",
            );
        }
    }
    let unread = monitor.troubles.keys().copied().map(|holder| (holder, "does not answer counter queries"));
    let mute = monitor.subnet.mute_ports().iter().map(|&port| (port, "has a link, but what is on it does not answer"));
    let partly = monitor
        .subnet
        .incomplete_nodes()
        .iter()
        .map(|&guid| (ibscope_common::PortId::new(guid, 0), "does not answer about all its ports"));
    for (port, what) in unread.chain(mute).chain(partly) {
        let action = "Check the node; a wrong M_Key looks the same";
        findings.add(
            ProblemKind::Unresponsive,
            Severity::Warning,
            &findings.link(port),
            format!("{} {what}", findings.name(port)),
            action,
        );
    }
}
