//! Links that keep going down.

use super::Signal;
use super::findings::{Findings, id};
use crate::model::{ProblemKind, Severity, counted, rough_duration};
use ibscope_common::counter::Counter;

pub fn examine(findings: &mut Findings) {
    examine_judged(findings);
    examine_unjudged(findings);
}

fn examine_judged(findings: &mut Findings) {
    let (fabric, rules, now) = (findings.fabric, findings.rules, findings.now.monotonic);
    for &port in findings.prior.evidence.all().keys().filter(|_| rules.is_on(ProblemKind::Flapping)) {
        let Some(downs) = findings.prior.evidence.after(port, Signal::Downs, now - rules.flapping_window) else {
            continue;
        };
        let Some((peer, link)) = findings.subnet.peer(port).zip(findings.subnet.link_at(port)) else { continue };
        let ends = fabric.switch_first([port, peer]);
        let is_enough = downs.count >= rules.flapping_downs.into() || findings.is_open(ProblemKind::Flapping, port);
        if !is_enough || now.since(downs.to) > rules.quiet {
            continue;
        }
        findings.explained.insert([port, peer]);
        findings.account_for(&ends, &[Counter::LinkErrorRecovery, Counter::XmitDiscards]);
        findings.pass.superseded.insert(id(ProblemKind::LinkDown, port));
        let (times, span) = (
            downs.at_least().to_owned() + &counted(downs.count, "time"),
            rough_duration(now.since(downs.from).max(fabric.sweep_period)),
        );
        let summary =
            format!("The link between {} is flapping: it has gone down {times} in {span}", findings.names(&ends));
        let state = if link.up { "up" } else { "down" };
        findings
            .add(ProblemKind::Flapping, Severity::Critical, &ends, summary)
            .evidence([format!("It last went down {} ago, and is {state} now", rough_duration(now.since(downs.to)))])
            .since(downs.from)
            .weight(downs.count as f64)
            .keyed(port)
            .rearming(port, [Signal::Downs])
            .action(
                "Each flap makes the subnet manager reroute: disable the port with `ibscope port disable PORT`, then reseat, clean or replace the cable",
            );
    }
}

/// These open no problem, but no all-clear is given past them.
fn examine_unjudged(findings: &mut Findings) {
    let since = findings.now.monotonic - findings.rules.flapping_window;
    for (link, unjudged) in findings.prior.downs.unjudged() {
        let judged = findings.prior.evidence.after(link[0], Signal::Downs, since).map_or(0, |downs| downs.count);
        let count = judged.saturating_add(unjudged);
        if count >= findings.rules.flapping_downs.into()
            && !findings.is_open(ProblemKind::Flapping, link[0])
            && !findings.explained.contains(&link)
        {
            let ends = findings.fabric.switch_first(link);
            let summary =
                format!("The link between {} has gone down {}", findings.names(&ends), counted(count, "time"));
            findings
                .add(ProblemKind::Flapping, Severity::Warning, &ends, summary)
                .keyed(link[0])
                .after(std::time::Duration::MAX)
                .action("Wait until a reboot is ruled out");
        }
    }
}
