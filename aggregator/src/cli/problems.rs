use ibscope_core::model::{Problem, ProblemKind, Severity, counted, word};
use jiff::Timestamp;

use super::{Selectors, Span, Verdict};
use crate::api::Received;
use crate::api::client::{Client, Query};
use crate::text::output::{END_HEADINGS, Format, end_cells};
use crate::text::problems::describe;
use crate::text::{cells, or_empty, output};

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    selectors: Selectors,
    /// Only problems of these kinds
    #[arg(long = "kind", value_name = "KINDS", value_delimiter = ',')]
    kinds: Vec<ProblemKind>,
    /// Only problems from this level up, in the list and in the exit status
    #[arg(long, value_name = "LEVEL")]
    severity: Option<Severity>,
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
    filter.extend(arguments.severity.map(|severity| ("severity", word(severity))));
    let mut query = [arguments.selectors.query(), filter.clone()].concat();
    if arguments.routes {
        query.push(("routes", "true".to_owned()));
    }
    let problems: Received<Vec<Problem>> = client.get("problems", &query)?;
    let has_unseen = output::before_verdict(&output::caveats_of(client), arguments.format.is_text())?;
    output::print(&match arguments.format {
        Format { json: true, .. } => output::json(&problems)?,
        Format { csv: true, .. } => csv(&problems)?,
        _ => describe(&problems, Some(Timestamp::now()), has_unseen),
    })?;
    if arguments.format.is_text() && !arguments.routes && !arguments.selectors.selectors.is_empty() {
        let elsewhere = client.get::<Vec<Problem>>("problems", &filter)?.len().saturating_sub(problems.len());
        if elsewhere > 0 {
            let problems = counted(elsewhere, "problem");
            output::note(&format!(
                "Not shown: {problems} elsewhere. --routes adds those on the way between these hosts."
            ));
        }
    }

    let was_open_at_the_end = |problem: &Problem| {
        problem.resolved.is_none_or(|resolved| arguments.span.until.is_some_and(|until| resolved > until))
    };
    let wants_attention = problems.iter().any(|problem| was_open_at_the_end(problem) && problem.silenced.is_none());
    Ok(Verdict::of(wants_attention, has_unseen))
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
