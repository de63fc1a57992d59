//! Any counter that has passed its threshold, and counters that can count no more.

use ibscope_common::PortId;
use ibscope_common::counter::{Counter, CounterSet};

use super::Signal;
use super::findings::Findings;
use crate::model::{ProblemKind, Severity, at_least, rough_duration};

/// These move on healthy fabrics.
const BENIGN: [Counter; 3] = [Counter::RcvSwitchRelayErrors, Counter::Vl15Dropped, Counter::Qp1Dropped];

pub fn examine(findings: &mut Findings) {
    let (fabric, rules, now) = (findings.fabric, findings.rules, findings.now.monotonic);
    for (port, port_totals) in fabric.one_pass.then(|| fabric.ledger.all_totals()).into_iter().flatten() {
        for (counter, total) in
            port_totals.totals().iter().map(|(counter, total)| (counter, counter.in_named_units(total)))
        {
            if let Some(limit) = rules.site_threshold(counter).filter(|limit| total > limit.count) {
                let at_least = at_least(port_totals.lower_bounds().contains(counter));
                let what = format!("{at_least}{total} {counter} since it was last reset, more than {}", limit.count);
                report(findings, port, counter, what).action(advice(counter));
            }
        }
    }
    for (&port, evidence) in findings.prior.evidence.all() {
        for (signal, series) in evidence {
            let &Signal::ForThreshold(counter) = signal else { continue };
            let Some(limit) = rules.threshold(counter) else { continue };
            let Some(seen) = series.after(now - limit.window).filter(|seen| now.since(seen.to) <= rules.quiet) else {
                continue;
            };
            let is_open =
                findings.prior.problems.get(&super::findings::id(ProblemKind::Threshold, key(port, counter))).is_some();
            let is_over = seen.within(limit.window) > limit.count as f64 * if is_open { 0.5 } else { 1.0 };
            // A threshold that the site has set is wanted whatever else accounts for it.
            let is_own = rules.site_threshold(counter).is_some();
            if !is_own && findings.is_accounted_for(port, counter) {
                findings.pass.accounted_for.push((port, *signal));
            } else if is_over {
                let (span, window) = (rough_duration(now.since(seen.from)), rough_duration(limit.window));
                let what = format!(
                    "{}{} {counter} in {span}; the threshold is {} in {window}",
                    seen.at_least(),
                    seen.count,
                    limit.count
                );
                // What accounts for it may be read a little later.
                let patience = if is_own { Default::default() } else { findings.confirmation() };
                report(findings, port, counter, what)
                    .since(seen.from)
                    .after(patience)
                    .rearming(port, [*signal])
                    .action(advice(counter));
            }
        }
    }
    for &port in findings.prior.evidence.saturated.iter().filter(|port| !fabric.unlinked_ports.contains_key(port)) {
        examine_saturation(findings, port);
    }
}

fn key(port: PortId, counter: Counter) -> String {
    format!("{port}:{counter}")
}

fn report<'a>(findings: &'a mut Findings, port: PortId, counter: Counter, what: String) -> super::findings::Draft<'a> {
    let (ends, summary) = (findings.link(port), format!("{} has counted {what}", findings.name(port)));
    let peer = ends.get(1).map(|&peer| format!("Its other end is {}", findings.name(peer)));
    findings.add(ProblemKind::Threshold, Severity::Warning, &ends, summary).keyed(key(port, counter)).evidence(peer)
}

fn advice(counter: Counter) -> &'static str {
    use Counter::*;
    match counter {
        SymbolErrors | RcvErrors | LocalLinkIntegrityErrors | LinkErrorRecovery | LinkDowned => {
            "Reseat and clean this link's cable"
        }
        RcvRemotePhysicalErrors => {
            "This link is not at fault: the packets were damaged before they reached its other end"
        }
        XmitDiscards | XmitWait => "This port is not the cause. Look for congestion or a dead link downstream of it",
        ExcessiveBufferOverrunErrors => {
            "The other end sends more than it has credit for: check its firmware and its VL settings"
        }
        XmitConstraintErrors | RcvConstraintErrors => "Check the partition settings of the node on this port",
        RcvSwitchRelayErrors => "Check the routes, and for traffic to LIDs that are gone",
        Vl15Dropped | Qp1Dropped => "Look for a trap storm, or for tools that send many MADs",
        _ => "See what is running on this link",
    }
}

fn examine_saturation(findings: &mut Findings, port: PortId) {
    let Some(port_totals) = findings.fabric.ledger.port_totals(port) else { return };
    let unwatched = BENIGN.into_iter().filter(|&counter| findings.rules.threshold(counter).is_none()).collect();
    let saturated = (port_totals.saturated() & CounterSet::ERRORS) - unwatched;
    if saturated.is_empty() {
        return;
    }
    let (ends, summary) = (findings.link(port), format!("{} can count no more {saturated}", findings.name(port)));
    // A clear usually follows within a sweep.
    let patience = findings.confirmation();
    findings
        .add(ProblemKind::Saturated, Severity::Warning, &ends, summary)
        .evidence(["A full counter hides every further error".to_owned()])
        .after(patience)
        .action("Clear the port's counters with perfquery -R, or let `ibscope serve` do it with clear = \"auto\"");
}
