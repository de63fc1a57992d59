use jiff::Timestamp;

use super::output::{self, Format, cells, END_HEADINGS, end_cells, or_empty};
use super::{Selectors, Span, Verdict};
use crate::api::client::{Client, Query};
use crate::diagnose::{Problem, ProblemKind};
use crate::names::End;
use crate::time;
use crate::units::{counted, rough_duration, word};

const AFFECTED_SHOWN: usize = 6;

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    selectors: Selectors,
    /// Only problems of these kinds
    #[arg(long = "kind", value_name = "KINDS", value_delimiter = ',')]
    kinds: Vec<ProblemKind>,
    /// Also those of the links between switches by which these hosts reach each other, as for a slow job
    #[arg(long, requires = "selectors")]
    routes: bool,
    #[command(flatten)]
    span: Span,
    #[command(flatten)]
    format: Format,
}

pub(super) fn run(arguments: &Arguments, client: &Client) -> anyhow::Result<Verdict> {
    let mut filter: Query = arguments.kinds.iter().map(|kind| ("kind", word(kind))).collect();
    filter.extend(arguments.span.query());
    let mut query = [arguments.selectors.query(), filter.clone()].concat();
    query.extend(arguments.routes.then(|| ("routes", "true".to_owned())));
    let problems: Vec<Problem> = client.get("problems", &query)?;
    output::note_if_simulated(client);
    output::print(&match arguments.format {
        Format { json: true, .. } => output::json(&problems)?,
        Format { csv: true, .. } => csv(&problems)?,
        _ => describe(&problems, Some(Timestamp::now())),
    })?;
    if !arguments.format.json && !arguments.format.csv {
        if !arguments.routes && !arguments.selectors.selectors.is_empty() {
            let elsewhere = client.get::<Vec<Problem>>("problems", &filter)?.len().saturating_sub(problems.len());
            if elsewhere > 0 {
                let problems = counted(elsewhere, "problem");
                output::note(&format!(
                    "Not shown: {problems} elsewhere. --routes adds those on the way between these hosts."
                ));
            }
        }
        arguments.span.clamped_since(client)?;
    }
    let wants_attention = problems.iter().any(|problem| problem.resolved.is_none() && problem.silenced.is_none());
    Ok(if wants_attention { Verdict::ProblemsFound } else { Verdict::Fine })
}

/// Without `now` no times are shown, since a scan does not know them.
pub fn describe(problems: &[Problem], now: Option<Timestamp>) -> String {
    let one = |problem: &Problem| {
        let mut lines = vec![problem.summary.clone()];
        lines.extend(problem.evidence.iter().cloned());
        if !problem.affected.is_empty() {
            let more = if problem.affected.len() > AFFECTED_SHOWN { " and more" } else { "" };
            lines.push(format!("Affected: {}{more}", names(problem.affected.iter().take(AFFECTED_SHOWN), ", ")));
        }
        lines.extend(problem.silenced.as_ref().map(|reason| format!("Silenced: {reason}")));
        lines.extend(problem.resolved.is_none().then(|| format!("Next: {}", problem.action)));
        let body: String = lines.iter().map(|line| format!("  {}.\n", line.trim_end_matches('.'))).collect();
        format!("{}\n{body}", heading(problem, now))
    };
    if problems.is_empty() {
        "No problems.\n".to_owned()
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

fn csv(problems: &[Problem]) -> anyhow::Result<String> {
    let rows = problems.iter().map(|problem| {
        let Problem { id, since, summary, action, .. } = problem;
        let mut row = cells([id, &word(problem.kind), &word(problem.severity), since, &or_empty(problem.resolved)]);
        row.extend(end_cells(&problem.ends));
        row.extend(cells([summary, &problem.evidence.join(". "), action, &or_empty(problem.silenced.as_ref())]));
        row
    });
    output::csv(&format!("id kind severity since resolved {END_HEADINGS} summary evidence action silenced"), rows)
}
