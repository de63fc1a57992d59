//! Ports whose link had died of errors before we first looked.

use ibscope_common::PortId;
use ibscope_common::counter::Counter;
use ibscope_common::topology::PortState;

use super::evidence::PHYSICAL;
use super::findings::Findings;
use crate::counters::PortTotals;
use crate::model::{ProblemKind, Severity, at_least};

/// Pulling a cable makes a down and up to some hundred errors, and a host's reboots make downs alone.
const ERRORS_ALONE: u64 = 1_000;
const DOWNS_ALONE: u64 = 100;
const OF_BOTH: u64 = 10;

/// In words, if they are too many for a cable that was only pulled.
pub fn fatal_errors(port_totals: &PortTotals) -> Option<String> {
    let totals = port_totals.totals();
    let count = |counter| totals.get(counter).unwrap_or(0);
    let telling = || PHYSICAL.into_iter().chain([Counter::LinkErrorRecovery]);
    let (downs, errors) = (count(Counter::LinkDowned), telling().map(count).max().unwrap_or(0));
    let is_fatal = errors >= ERRORS_ALONE || downs >= DOWNS_ALONE || errors.min(downs) > OF_BOTH;
    let describe =
        |counter| format!("{}{} {counter}", at_least(port_totals.lower_bounds().contains(counter)), count(counter));
    let counted = [Counter::LinkDowned].into_iter().chain(telling()).filter(|&counter| count(counter) > 0);
    is_fatal.then(|| counted.map(describe).collect::<Vec<_>>().join(", "))
}

pub fn examine(findings: &mut Findings) {
    let (fabric, subnet) = (findings.fabric, findings.subnet);
    let is_meant = |port: &PortId| fabric.port_changes.disabled.contains_key(port) || subnet.peer(*port).is_some();
    for (&port, _) in fabric.unlinked_ports.iter().filter(|(port, known)| !known.is_dismissed && !is_meant(port)) {
        let Some(errors) = fabric.ledger.port_totals(port).and_then(fatal_errors) else { continue };
        let is_disabled = subnet.port(port).is_some_and(|port| port.state == PortState::Disabled);
        let summary = format!(
            "{} {}, and has counted {errors}",
            findings.name(port),
            if is_disabled { "is disabled" } else { "has no link" }
        );
        let retire = if fabric.one_pass { "clear its counters with perfquery -R" } else { "use `ibscope forget`" };
        findings
            .add(ProblemKind::LinkDown, Severity::Warning, &[port], summary)
            .evidence([
                "It was down before ibscope first looked, so the time and the other end are not known".to_owned()
            ])
            .action(format!("If a cable is in it, clean or replace that. If none is meant to be, {retire}"));
    }
}
