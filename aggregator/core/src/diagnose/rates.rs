//! Links, and adapters' PCIe links, that are narrower or slower than they could be.

use ibscope_common::PortId;
use ibscope_common::sysfs::Pcie;

use super::findings::Findings;
use crate::model::{ProblemKind, Severity, scaled};

pub fn examine(findings: &mut Findings) {
    let subnet = findings.subnet;
    for (id, link) in subnet.unusual_links().filter(|&(id, link)| link.up && !subnet.is_internal(id)) {
        let (Some(rate), Some(expected)) = (link.rate, subnet.shortfall(id, link)) else { continue };
        if findings.explained.contains(&id) || !subnet.is_reachable(id[0]) {
            continue;
        }
        let ends = findings.fabric.switch_first(id);
        let (why, action) = match subnet.possible_rate(id) == Some(expected) {
            true => (
                format!("Both ends support and have enabled {expected}"),
                "Reset the port. If it trains no better, reseat the cable and check its rating",
            ),
            false => (
                format!("It has run at {expected} before"),
                "Check what each end has enabled. If the new rate is meant, use `ibscope forget`",
            ),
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
    for (port, pcie) in findings.fabric.agents.downgraded_pcie() {
        examine_pcie(findings, port, pcie);
    }
}

fn examine_pcie(findings: &mut Findings, port: PortId, pcie: Pcie) {
    let Some(rate) = findings.subnet.link_at(port).and_then(|link| link.rate) else { return };
    // Up to 5 GT/s, a fifth goes to line coding.
    let coding = if pcie.gigatransfers_per_second <= 5.0 { 0.8 } else { 128.0 / 130.0 };
    let carries = f64::from(pcie.gigatransfers_per_second) * 1e9 * f64::from(pcie.lanes) * coding;
    let is_limiting = carries < rate.bits_per_second() as f64;
    if !is_limiting && !findings.rules.report_harmless_pcie {
        return;
    }
    let Pcie { gigatransfers_per_second: speed, lanes, max_gigatransfers_per_second: max_speed, max_lanes } = pcie;
    let (adapter, ends) = (PortId::new(port.guid, 0), findings.link(port));
    let summary = format!(
        "The PCIe link of {} runs at {speed} GT/s x{lanes}, not {max_speed} GT/s x{max_lanes}",
        findings.name(adapter)
    );
    let verdict = if is_limiting { "less than" } else { "enough for" };
    findings
        .add(ProblemKind::Degraded, if is_limiting { Severity::Warning } else { Severity::Info }, &ends, summary)
        .keyed(format!("{adapter}:pcie"))
        .evidence([format!("That carries {}, which is {verdict} its {rate} link", scaled(carries, "b/s"))])
        .action("Reseat the card, and check what its slot can do and the firmware's PCIe settings");
}
