//! Certificates that will expire, while there is time to renew them.

use jiff::Timestamp;

use super::findings::Findings;
use crate::model::{ProblemKind, Severity, counted, time};

const CRITICAL_SECONDS: i64 = 7 * 86_400;
const HOSTS_SHOWN: usize = 8;

pub fn examine(findings: &mut Findings) {
    let fabric = findings.fabric;
    let Some(own) = findings.prior.certificates else { return };
    if let Some(error) = &own.error {
        let patience = findings.confirmation();
        findings
            .add(
                ProblemKind::Certificate,
                Severity::Warning,
                &[],
                format!("The changed certificates cannot be used: {error}"),
            )
            .keyed("folder")
            .after(patience)
            .evidence(["The old ones are in use, without any new revocation, and the next start will fail".to_owned()])
            .action("Fix that file. It is reloaded automatically");
    }
    let renew = "Run the playbook, or `ibscope certs renew`. No restart is needed";
    warn(findings, "aggregator", "The aggregator's certificate", Some(own.expires), None, renew);
    let replace = "Add a new CA to every ca.crt, issue all certificates from it, and then take the old one out";
    warn(findings, "ca", "The CA's certificate", own.authority_expires, None, replace);

    let horizon = horizon(findings);
    let agents = fabric.agents.all().filter_map(|(name, agent)| Some((agent.certificate_expires?, name)));
    let mut due: Vec<(i64, &str)> = agents.filter(|&(expires, _)| expires < horizon).collect();
    due.sort_unstable();
    let Some(&(first, name)) = due.first() else { return };
    let others = (due.len() > 1).then(|| {
        let names: Vec<&str> = due[1..].iter().take(HOSTS_SHOWN).map(|&(_, name)| name).collect();
        format!("It is the same with {}, such as {}", counted(due.len() - 1, "other agent"), names.join(", "))
    });
    let reissue =
        "Run the playbook, or `ibscope certs issue` and copy the folders. `ibscope forget` a host that is gone";
    warn(findings, "agents", &format!("The certificate of the agent {name}"), Some(first), others, reissue);
}

fn horizon(findings: &Findings) -> i64 {
    findings.now.wall.as_second().saturating_add_unsigned(findings.rules.certificate_warning.as_secs())
}

fn warn(findings: &mut Findings, key: &str, whose: &str, expires: Option<i64>, evidence: Option<String>, action: &str) {
    let Some(expires) = expires.filter(|&expires| expires < horizon(findings)) else { return };
    let left = expires.saturating_sub(findings.now.wall.as_second());
    let severity = if left < CRITICAL_SECONDS { Severity::Critical } else { Severity::Warning };
    let (verb, when) =
        (if left < 0 { "expired" } else { "expires" }, Timestamp::from_second(expires).unwrap_or_default());
    findings
        .add(ProblemKind::Certificate, severity, &[], format!("{whose} {verb} on {}", time::show(when)))
        .keyed(key)
        .evidence(evidence)
        .action(action);
}
