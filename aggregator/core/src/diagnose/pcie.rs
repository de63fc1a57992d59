//! Adapters whose way to their host is slower than their InfiniBand link, or than it could be.

use ibscope_common::sysfs::PcieLink;
use ibscope_common::{Guid, PortId};

use super::findings::{Findings, id};
use crate::model::{ProblemKind, Severity, scaled};

fn key(adapter: Guid) -> String {
    format!("{}:pcie", PortId::new(adapter, 0))
}

pub fn problem_id(adapter: Guid) -> String {
    id(ProblemKind::Degraded, key(adapter))
}

pub fn examine(findings: &mut Findings) {
    let fabric = findings.fabric;
    for (name, agent) in fabric.agents.all() {
        for port in agent.own_ports() {
            examine_path(findings, port.id, &fabric.pcie.path(name, port));
        }
    }
}

fn examine_path(findings: &mut Findings, port: PortId, path: &[PcieLink]) {
    let carried = |link: &&PcieLink| link.trained.bits_per_second();
    let Some((slowest, rate)) = path.iter().min_by_key(carried).zip(findings.subnet.counted_rate(port)) else { return };
    let accepted = findings.fabric.pcie.accepted(port.guid);
    if accepted.is_some_and(|accepted| carried(&slowest) >= accepted) {
        return;
    }
    let is_limiting = |link: &&PcieLink| carried(link) < rate.bits_per_second();
    let downgraded = path.iter().filter(|link| link.is_downgraded()).min_by_key(carried);
    let Some(link) = downgraded
        .filter(is_limiting)
        .or(Some(slowest).filter(is_limiting))
        .or(downgraded.filter(|_| findings.rules.report_harmless_pcie))
    else {
        return;
    };

    let (adapter, is_the_cards) = (findings.name(PortId::new(port.guid, 0)), std::ptr::eq(link, &path[0]));
    let which = if is_the_cards {
        format!("The PCIe link of {adapter}")
    } else {
        format!("The PCIe link of the bridge {} above {adapter}", link.address)
    };
    let (limit, remedy) = match (link.is_downgraded(), is_the_cards) {
        (true, true) => (
            format!("not {}", link.possible),
            "Reseat the card, and check what its slot can do and the firmware's PCIe settings",
        ),
        (true, false) => (
            format!("not {}", link.possible),
            "Reseat the riser or board that has this bridge, and check the firmware's PCIe settings",
        ),
        (false, _) => {
            ("the most that its two ends can do".to_owned(), "If the card can do more, move it to a faster slot")
        }
    };
    let (severity, verdict) =
        if is_limiting(&link) { (Severity::Warning, "less than") } else { (Severity::Info, "enough for") };
    let evidence = format!("That carries {}, which is {verdict} its {rate} link", scaled(carried(&link) as f64, "b/s"));
    let slot = link.address.is_empty().then(|| "Its agent is too old to tell what the slot can do".to_owned());
    let ends = findings.link(port);
    findings
        .add(ProblemKind::Degraded, severity, &ends, format!("{which} runs at {}, {limit}", link.trained))
        .keyed(key(port.guid))
        .evidence([evidence].into_iter().chain(slot))
        .action(format!("{remedy}. To accept this rate: ibscope forget {}", port.guid));
}
