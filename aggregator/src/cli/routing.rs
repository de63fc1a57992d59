use ibscope_core::model::{counted, word};

use super::Verdict;
use crate::api::Received;
use crate::api::client::{Client, Query};
use crate::api::routing::Routing;
use crate::text::output::{END_HEADINGS, Format, end_cells};
use crate::text::{cells, output};

const SHOWN_OF_A_KIND: usize = 20;

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    format: Format,
}

pub(super) fn run(arguments: &Arguments, client: &Client) -> anyhow::Result<Verdict> {
    let routing: Received<Routing> = client.get("routing", &Query::new())?;
    let has_unseen = output::before_verdict(&output::caveats_of(client), arguments.format.is_text())?;
    let rows = routing.findings.iter().map(|finding| {
        [cells([&finding.kind, &word(finding.severity)]), end_cells(&finding.ends), cells([&finding.summary])].concat()
    });
    output::print(&match arguments.format {
        Format { json: true, .. } => output::json(&routing)?,
        Format { csv: true, .. } => output::csv(&format!("kind severity {END_HEADINGS} summary"), rows)?,
        _ => describe(&routing, has_unseen),
    })?;
    Ok(Verdict::of(!routing.findings.is_empty(), has_unseen))
}

fn describe(routing: &Routing, has_unseen: bool) -> String {
    let mut text = String::new();
    for of_a_kind in routing.findings.chunk_by(|one, other| one.kind == other.kind) {
        text += &format!("{}  {}\n", word(of_a_kind[0].severity).to_uppercase(), of_a_kind[0].kind);
        text.extend(of_a_kind.iter().take(SHOWN_OF_A_KIND).map(|finding| format!("  {}.\n", finding.summary)));
        if of_a_kind.len() > SHOWN_OF_A_KIND {
            text += &format!("  And {} more, which --csv lists.\n", of_a_kind.len() - SHOWN_OF_A_KIND);
        }
        text += &format!("  Next: {}.\n\n", of_a_kind[0].action);
    }
    if routing.findings.is_empty() {
        text += if has_unseen {
            "Cannot tell: nothing was found, but not everything was seen.\n"
        } else {
            "No findings.\n"
        };
    }
    let (tables, paths) = (counted(routing.switches, "table"), counted(routing.paths, "path"));
    let (read, judged) = (routing.reading_seconds, routing.analysis_seconds);
    text += &format!(
        "{} of {paths} are broken. Reading {tables} took {read:.2} s, and the analysis {judged:.2} s.\n",
        routing.broken_paths
    );
    text.extend(routing.oversubscription.map(|ratio| match ratio > 1.0 {
        true => format!("The leaves are oversubscribed by up to {ratio} to 1.\n"),
        false => "No leaf is oversubscribed.\n".to_owned(),
    }));
    format!("{text}{}\n", routing.assumptions)
}
