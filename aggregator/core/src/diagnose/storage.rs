//! Trouble with the store, which loses history but does not stop the monitoring.

use super::findings::Findings;
use super::own_health::StoreErrors;
use crate::model::{ProblemKind, Severity};

pub fn examine(findings: &mut Findings) {
    let StoreErrors { commit_error, archive_error, damaged } = findings.prior.store_errors;
    if let Some(error) = commit_error.as_ref().or(archive_error.as_ref()) {
        let what = if commit_error.is_some() { "Nothing is being stored" } else { "The past hours cannot be archived" };
        findings
            .add(ProblemKind::Store, Severity::Critical, &[], format!("{what}: {error}"))
            .keyed("writing")
            .evidence(["Monitoring and notifications go on, and agents keep what is not stored".to_owned()])
            .action("Make room on that disk, or mend it. Storing then resumes by itself");
    }
    if !damaged.is_empty() {
        findings
            .add(
                ProblemKind::Store,
                Severity::Warning,
                &[],
                if damaged.iter().any(|path| path.contains("deleted-while-in-use")) {
                    "The store was deleted while it was in use, and has been begun afresh"
                } else {
                    "Part of the history was damaged, and has been set aside"
                }
                .to_owned(),
            )
            .keyed("damage")
            .evidence(damaged.iter().take(8).cloned())
            .action("Check the disk. Restore a backup, or delete those folders to accept the loss");
    }
}
