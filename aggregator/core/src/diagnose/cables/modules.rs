//! Modules that are too hot, outside their own limits, or known to have failed.

use std::collections::BTreeSet;

use ibscope_common::PortId;

use super::symptoms::{self, Heat, Judge};
use crate::diagnose::findings::Findings;
use crate::model::{ProblemKind, Severity, time};
use crate::physical::{PartId, Suspicion};

pub fn examine(findings: &mut Findings) {
    let (physical, now) = (findings.fabric.physical, findings.now.monotonic);
    // Two ports may share one module.
    let mut examined = BTreeSet::new();
    for (port, seen) in findings.prior.suspects.all().filter_map(|(port, suspect)| Some((port, suspect.levels?))) {
        let Some(known) = physical.fresh_port(port, now) else { continue };
        let heat = Judge { rules: findings.rules, is_lasting: seen.are_confirmed() }.heat(&known.levels);
        let fault = symptoms::module_fault(&known.levels);
        if (heat.is_none() && fault.is_none())
            || known.module().and_then(PartId::of).is_some_and(|id| !examined.insert((port.guid, id)))
        {
            continue;
        }
        let (ends, part, patience) =
            (findings.link(port), capitalised(&findings.part_in(port)), findings.until_confirmed(seen.are_confirmed()));
        if let Some(Heat { celsius, alarm }) = heat {
            let severity =
                if alarm.is_some_and(|alarm| celsius >= alarm) { Severity::Critical } else { Severity::Warning };
            let limit = alarm.map_or_else(
                || {
                    format!(
                        "It has no limit of its own, and module_max_celsius is {}",
                        findings.rules.module_max_celsius
                    )
                },
                |alarm| format!("Its own alarm is at {alarm:.0} °C"),
            );
            let others = others_on_node(findings, port);
            findings
                .add(ProblemKind::HotModule, severity, &ends, format!("{part} is hot: {celsius:.0} °C"))
                .evidence([limit].into_iter().chain(others))
                .since(seen.first)
                .after(patience)
                .weight(celsius)
                .action(
                    "Check the airflow and the fans there. If only this module is hot, reseat it, and then replace it",
                );
        } else if let Some(fault) = fault {
            findings
                .add(ProblemKind::ModuleFault, Severity::Warning, &ends, format!("{part} {fault}"))
                .since(seen.first)
                .after(patience)
                .action("Reseat it. If that does not help, replace it");
        }
    }
}

fn capitalised(phrase: &str) -> String {
    phrase.replacen("the", "The", 1)
}

fn others_on_node(findings: &Findings, port: PortId) -> Option<String> {
    let others = findings.subnet.cabled_ports(port.guid).filter(|&(own, _)| own != port);
    let mut temperatures: Vec<_> =
        others.filter_map(|(own, _)| findings.fabric.physical.port(own)?.levels.temperature).collect();
    temperatures.sort_unstable();
    let median = temperatures.get(temperatures.len() / 2).filter(|_| temperatures.len() > 2)?;
    Some(format!("The other modules of that switch are at about {:.0} °C", median.get()))
}

/// `is_taken` tells the ports whose link has a problem already, which names the part's past too.
pub fn examine_reused(findings: &mut Findings, is_taken: impl Fn(PortId) -> bool) {
    let physical = findings.fabric.physical;
    for (port, part) in physical.parts().all().filter_map(|part| Some((part.reused_at?, part))) {
        if physical.module(port).and_then(PartId::of) != PartId::of(&part.module) {
            continue;
        }
        let (ends, key) = (findings.link(port), part.module.serial.text().unwrap_or_default());
        if ends.iter().any(|&end| is_taken(end)) {
            findings.pass.superseded.insert(crate::diagnose::findings::id(ProblemKind::FailedPart, &key));
            continue;
        }
        let how = match part.suspicion {
            Suspicion::Followed => "The fault followed it to another port",
            Suspicion::Blamed => "Its own readings showed the fault",
            Suspicion::Involved | Suspicion::Cleared => "The fault did not come back after it was taken out",
        };
        let past = format!("It had {} in {} on {}. {how}", part.kind, findings.name(part.port), time::show(part.time));
        let (summary, name) =
            (format!("{} has failed before", capitalised(&findings.part_in(port))), findings.name(port));
        findings
            .add(ProblemKind::FailedPart, Severity::Warning, &ends, summary)
            .keyed(key)
            .evidence([past])
            .action(format!("Replace it, and keep it apart from the spares. If it is sound: ibscope forget {name}"));
    }
}
