//! `ack` and `note`.

use axum::http::Method;
use ibscope_core::model::{Problem, ProblemKind, word};
use jiff::Timestamp;

use super::{selecting, sudo_user};
use crate::api::Received;
use crate::api::client::Client;
use crate::text::{output, problems};

#[derive(clap::Args)]
struct Common {
    /// Only problems of these kinds
    #[arg(long = "kind", value_name = "KINDS", value_delimiter = ',')]
    kinds: Vec<ProblemKind>,
    /// The number or address of its ticket
    #[arg(long, value_name = "TEXT")]
    ticket: Option<String>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(clap::Args)]
pub struct AckArguments {
    /// An end of the problem, as in leaf01/7, or its id, or its kind
    #[arg(value_name = "PROBLEM", required = true)]
    problems: Vec<String>,
    /// A note to add
    #[arg(long, alias = "reason", value_name = "TEXT")]
    note: Option<String>,
    /// Take the acknowledgement back
    #[arg(long)]
    undo: bool,
    #[command(flatten)]
    common: Common,
}

#[derive(clap::Args)]
pub struct NoteArguments {
    /// An end of the problem, as in leaf01/7, or its id, or its kind
    problem: String,
    /// The note
    #[arg(required_unless_present = "ticket")]
    text: Vec<String>,
    #[command(flatten)]
    common: Common,
}

pub fn acknowledge(arguments: AckArguments, client: &Client) -> anyhow::Result<()> {
    send(&arguments.problems, Some(!arguments.undo), arguments.note, arguments.common, client)
}

pub fn note(arguments: NoteArguments, client: &Client) -> anyhow::Result<()> {
    let text = (!arguments.text.is_empty()).then(|| arguments.text.join(" "));
    send(&[arguments.problem], None, text, arguments.common, client)
}

fn send(
    typed: &[String],
    acknowledged: Option<bool>,
    note: Option<String>,
    common: Common,
    client: &Client,
) -> anyhow::Result<()> {
    let given =
        [("acknowledged", acknowledged.map(|is_so| is_so.to_string())), ("note", note), ("ticket", common.ticket)];
    let mut query = selecting(typed);
    query.extend(given.into_iter().filter_map(|(name, value)| Some((name, value?))).chain(sudo_user()));
    query.extend(common.kinds.iter().map(|kind| ("kind", word(kind))));
    let changed: Received<Vec<Problem>> = client.send(Method::POST, "remarks", &query, String::new())?;
    anyhow::ensure!(!changed.is_empty(), "it has just been resolved");
    Ok(output::print(&if common.json {
        output::json(&changed)?
    } else {
        problems::describe(&changed, Some(Timestamp::now()), false)
    })?)
}
