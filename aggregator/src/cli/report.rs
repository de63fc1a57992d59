use super::Span;
use crate::api::Received;
use crate::api::client::Client;
use crate::api::report::Report;
use crate::text::{output, report};

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    span: Span,
    /// Print one HTML file, in place of Markdown
    #[arg(long)]
    html: bool,
    /// Print JSON
    #[arg(long, conflicts_with = "html")]
    json: bool,
}

pub(super) fn run(arguments: &Arguments, client: &Client) -> anyhow::Result<()> {
    let made: Received<Report> = client.get("report", &arguments.span.query())?;
    Ok(output::print(&match (arguments.json, arguments.html) {
        (true, _) => output::json(&made)?,
        (_, true) => report::document(&made).html(),
        _ => report::document(&made).markdown(),
    })?)
}
