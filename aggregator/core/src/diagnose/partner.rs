//! The other aggregator of a pair.

use super::findings::Findings;
use crate::model::{PartnerFault, ProblemKind, Role, Severity};

pub fn examine(findings: &mut Findings) {
    let Some(PartnerFault { role, partner, cause, since, may_act }) = findings.fabric.partner_fault.clone() else {
        return;
    };
    let holds_back = (!may_act).then(|| "Meanwhile this aggregator clears no counter and isolates nothing".to_owned());
    let (kind, severity, summary, action) = match role {
        Role::Primary => (
            ProblemKind::StandbyDown,
            Severity::Warning,
            format!("The standby on {partner} cannot take over: {cause}"),
            "Look at `ibscope status` there. If it is off, or gone for good, go on alone with `ibscope promote`",
        ),
        _ => (
            ProblemKind::PrimaryDown,
            Severity::Critical,
            format!("The standby has taken over from the primary at {partner}: {cause}"),
            if may_act {
                "Bring the primary back"
            } else {
                "Bring the primary back. If it is certainly off, let the standby act with `ibscope promote`"
            },
        ),
    };
    findings.add(kind, severity, &[], summary).evidence(holds_back).since(since).action(action);
}
