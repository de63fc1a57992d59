//! Bit errors: their rate against the link's speed, their direction, and where they spread.

use std::collections::{BTreeMap, BTreeSet};

use std::time::Duration;

use ibscope_common::counter::Counter;
use ibscope_common::{PortId, Rate, Speed};

use super::findings::Findings;
use super::series::Counted;
use super::{PHYSICAL, Rules, Signal};
use crate::model::{ProblemKind, Severity, at_least, counted, rough_duration};

/// A scan knows no times, and allows what the limit gives a link for this long.
const SCAN_SPAN: std::time::Duration = std::time::Duration::from_secs(86_400);
/// Less than this is chance, however small the link's allowance.
const FEWEST_RISING: f64 = 5.0;
const FEWEST_READINGS: u32 = 3;
const REPAIR: &str = "Retrain the link, which drops it for a few seconds: `ibscope port reset PORT`. If errors go on, clean both ends, then swap the transceivers, then the cable";

pub fn examine(findings: &mut Findings) {
    let fabric = findings.fabric;
    if fabric.one_pass {
        for (port, _) in fabric.ledger.all_totals().filter(|(port, _)| !fabric.unlinked_ports.contains_key(port)) {
            examine_totals(findings, port);
        }
        return;
    }
    let mut spread: BTreeMap<PortId, Vec<PortId>> = BTreeMap::new();
    for &port in findings.prior.evidence.all().keys() {
        if recent(findings, port, Counter::RcvRemotePhysicalErrors).is_some() {
            for source in upstream_sources(findings, port) {
                findings.account_for(&[port], &[Counter::RcvRemotePhysicalErrors]);
                spread.entry(source).or_default().push(port);
            }
        }
    }
    for &port in findings.prior.evidence.all().keys() {
        examine_rate(findings, port, spread.remove(&port).unwrap_or_default());
    }
}

fn in_window(findings: &Findings, port: PortId, signal: Signal) -> Option<Counted> {
    findings.prior.evidence.after(port, signal, findings.now.monotonic - findings.rules.bit_error_window)
}

fn recent(findings: &Findings, port: PortId, counter: Counter) -> Option<Counted> {
    in_window(findings, port, Signal::ForRule(counter))
}

/// A switch marks a damaged packet and passes it on. The link that damaged it ends at another port
/// of the peer, which counts it as a receive error, or else lies further upstream.
fn upstream_sources(findings: &Findings, port: PortId) -> Vec<PortId> {
    let subnet = findings.subnet;
    // The ports on the way are read up to an interval apart.
    let last = recent(findings, port, Counter::RcvRemotePhysicalErrors).map_or(findings.now.monotonic, |seen| seen.to);
    let recent = |findings, port, counter| {
        recent(findings, port, counter).filter(|seen| seen.to + findings.fabric.freshness >= last)
    };
    let (mut sources, mut pending, mut visited) = (Vec::new(), vec![port], BTreeSet::new());
    while let Some(downstream) = pending.pop() {
        let Some(exit) =
            subnet.peer(downstream).filter(|exit| subnet.is_switch(exit.guid) && visited.insert(exit.guid))
        else {
            continue;
        };
        for (entry, _) in subnet.cabled_ports(exit.guid).filter(|&(entry, _)| entry != exit) {
            sources.extend(recent(findings, entry, Counter::RcvErrors).map(|_| entry));
            pending.extend(recent(findings, entry, Counter::RcvRemotePhysicalErrors).map(|_| entry));
        }
    }
    sources
}

fn label(signal: Signal) -> &'static str {
    match signal {
        Signal::ForRule(counter) => counter.name(),
        Signal::CorrectedBlocks => "corrected FEC blocks",
        _ => "uncorrectable FEC blocks",
    }
}

fn limit(rules: &Rules, rate: Rate) -> f64 {
    if rate.speed >= Speed::Hdr { rules.bit_error_rate_from_hdr } else { rules.bit_error_rate }
}

pub fn allowed_errors(rules: &Rules, rate: Rate, span: std::time::Duration) -> f64 {
    limit(rules, rate) * bits(rate, span)
}

fn examine_rate(findings: &mut Findings, port: PortId, downstream: Vec<PortId>) {
    let (rules, now, window) = (findings.rules, findings.now.monotonic, findings.rules.bit_error_window);
    let Some((peer, rate)) = findings.subnet.peer(port).zip(findings.subnet.link_at(port).and_then(|link| link.rate))
    else {
        return;
    };
    // One bit error may move several counters, so the largest counts and not their sum.
    let blaming = PHYSICAL.map(Signal::ForRule).into_iter().chain([Signal::UncorrectableBlocks]);
    let seen: Vec<(Signal, Counted)> =
        blaming.filter_map(|signal| Some((signal, in_window(findings, port, signal)?))).collect();
    let Some(&(signal, errors)) = seen.iter().max_by_key(|(_, errors)| errors.count) else { return };
    let last = seen.iter().map(|(_, errors)| errors.to).max().unwrap_or(errors.to);

    let (limit, allowed) = (limit(rules, rate), allowed_errors(rules, rate, window));
    let lately =
        findings.prior.evidence.after(port, signal, now - window / 2).map_or(0.0, |half| half.within(window / 2));
    let is_rising = lately >= FEWEST_RISING.max(allowed / 10.0)
        && lately >= 2.0 * (errors.count as f64 - lately)
        && errors.readings >= FEWEST_READINGS;
    let (is_over, is_near) = (errors.within(window) > allowed, errors.within(window) > allowed / 2.0);
    let lingers = errors.within(window) > allowed / 20.0 && findings.is_open(ProblemKind::BitErrors, port);
    let is_enough = is_near || is_rising || lingers;
    if !is_enough || now.since(last) > rules.quiet || findings.is_explained_by_flapping(port) {
        return;
    }
    let (from, to) = (findings.name(peer), findings.name(port));
    let span = now.since(errors.from).max(errors.span());
    let summary = if is_over {
        format!(
            "Bit errors from {from} to {to}, at a rate of {}{:.1e} against a limit of {limit:.0e}",
            errors.at_least(),
            errors.count as f64 / bits(rate, span)
        )
    } else if is_rising {
        format!("Bit errors from {from} to {to} are rising, but still under the limit")
    } else {
        format!("Bit errors from {from} to {to}, under the limit")
    };
    let besides = [Signal::ForRule(Counter::LinkErrorRecovery), Signal::CorrectedBlocks];
    let besides = besides.into_iter().filter_map(|signal| Some((signal, in_window(findings, port, signal)?)));
    let counts: Vec<String> = seen
        .iter()
        .copied()
        .chain(besides)
        .map(|(signal, seen)| format!("{}{} {}", seen.at_least(), seen.count, label(signal)))
        .collect();
    let evidence = [
        format!("{to} has counted {} in {}", counts.join(", "), rough_duration(span.max(Duration::from_secs(1)))),
        format!("At {rate} the limit allows {allowed:.0} in {}", rough_duration(window)),
    ];
    let quiet = findings.now.monotonic.since(errors.to);
    let stopped =
        (quiet > findings.fabric.freshness).then(|| format!("The last error was {} ago", rough_duration(quiet)));
    let spread = (!downstream.is_empty()).then(|| {
        format!(
            "The damaged packets go on to count as rcv_remote_physical_errors at {}, whose links are not at fault",
            counted(downstream.len(), "port")
        )
    });
    findings.account_for(&[port, peer], &[Counter::LinkErrorRecovery]);
    findings
        .add(
            ProblemKind::BitErrors,
            if is_over { Severity::Critical } else { Severity::Warning },
            &[port, peer],
            summary,
        )
        .evidence(evidence.into_iter().chain(stopped).chain(spread))
        .affected(downstream)
        .since(errors.from)
        .weight(errors.count as f64 / allowed)
        .rearming(port, seen.iter().map(|&(signal, _)| signal))
        .action(if is_over { REPAIR } else { "Plan to clean both ends of the cable" });
}

fn bits(rate: Rate, time: std::time::Duration) -> f64 {
    rate.bits_per_second() as f64 * time.as_secs_f64().max(0.001)
}

fn examine_totals(findings: &mut Findings, port: PortId) {
    let Some(port_totals) = findings.fabric.ledger.port_totals(port) else { return };
    let totals = port_totals.totals();
    let rate = findings.subnet.link_at(port).and_then(|link| link.rate).unwrap_or(Rate::FASTEST);
    let allowed = allowed_errors(findings.rules, rate, SCAN_SPAN);
    let is_too_many = |&(count, counter): &(u64, Counter)| {
        count as f64 > allowed || (port_totals.saturated().contains(counter) && Some(count) >= counter.narrow_max())
    };
    let counts = PHYSICAL.into_iter().filter_map(|counter| Some((totals.get(counter)?, counter)));
    let Some((count, counter)) = counts.filter(is_too_many).max() else { return };
    let (ends, to) = (findings.link(port), findings.name(port));
    let at_least = at_least(port_totals.lower_bounds().contains(counter));
    let from = ends.get(1).map(|&peer| format!(" from {}", findings.name(peer))).unwrap_or_default();
    let blocks = findings.fabric.fec_blocks.get(port).map(|(blocks, _)| {
        let [corrected, uncorrectable] = [blocks.corrected, blocks.uncorrectable]
            .map(|count| count.map_or("too many".to_owned(), |count| count.to_string()));
        format!("FEC has corrected {corrected} blocks, and found {uncorrectable} uncorrectable")
    });
    findings
        .add(
            ProblemKind::BitErrors,
            Severity::Warning,
            &ends,
            format!("Bit errors{from} to {to}, at some time in the past"),
        )
        .evidence(
            [
                format!("{to} has counted {at_least}{count} {counter} since it was last reset"),
                format!("At {rate} the limit allows {:.0} in a day", allowed.floor()),
            ]
            .into_iter()
            .chain(blocks),
        )
        .weight(count as f64)
        .action("Scan again later: if the count has risen, clean both ends of the cable");
}

impl Findings<'_> {
    fn is_explained_by_flapping(&self, port: PortId) -> bool {
        self.is_explained(port) && self.link(port).iter().any(|&end| self.is_open(ProblemKind::Flapping, end))
    }
}
