use ibscope_core::model::{End, Problem, rough_duration, time, word};
use jiff::Timestamp;

const AFFECTED_SHOWN: usize = 6;

/// Without `now` no times are shown, since a scan does not know them.
pub fn describe(problems: &[Problem], now: Option<Timestamp>, has_unseen: bool) -> String {
    let one = |problem: &Problem| {
        let mut lines = vec![problem.summary.clone()];
        lines.extend(problem.evidence.iter().cloned());
        if !problem.affected.is_empty() {
            let more = if problem.affected.len() > AFFECTED_SHOWN { " and more" } else { "" };
            lines.push(format!("Affected: {}{more}", names(problem.affected.iter().take(AFFECTED_SHOWN), ", ")));
        }
        lines.extend(problem.silenced.as_ref().map(|reason| format!("Silenced: {reason}")));
        if problem.resolved.is_none() {
            lines.push(format!("Next: {}", problem.action));
        }
        let body: String = lines.iter().map(|line| format!("  {}.\n", line.trim_end_matches('.'))).collect();
        format!("{}\n{body}", heading(problem, now))
    };
    if problems.is_empty() {
        format!("{}.\n", none_found(has_unseen))
    } else {
        problems.iter().map(one).collect::<Vec<_>>().join("\n")
    }
}

fn heading(problem: &Problem, now: Option<Timestamp>) -> String {
    let (since, kind) = (time::show(problem.since), word(problem.kind));
    let lasted = |until: Timestamp| rough_duration(until.duration_since(problem.since).try_into().unwrap_or_default());
    let severity = word(problem.severity).to_uppercase();
    match (problem.resolved, now) {
        (Some(resolved), _) => {
            format!("RESOLVED  {kind}  from {since} to {} ({})", time::show(resolved), lasted(resolved))
        }
        (None, Some(now)) if problem.recovering => {
            format!("{severity}  {kind}  since {since} ({}), not seen just now", lasted(now))
        }
        (None, Some(now)) => format!("{severity}  {kind}  since {since} ({})", lasted(now)),
        (None, None) => format!("{severity}  {kind}"),
    }
}

fn names<'a>(ends: impl Iterator<Item = &'a End>, between: &str) -> String {
    ends.map(End::to_string).collect::<Vec<_>>().join(between)
}

pub fn none_found(has_unseen: bool) -> &'static str {
    if has_unseen { "Cannot tell: nothing was found, but not everything was seen" } else { "No problems" }
}
