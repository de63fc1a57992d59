use crate::api::Received;
use crate::api::client::{Client, Query};
use crate::api::status::Status;
use crate::text::output;
use crate::text::status::describe;

#[derive(clap::Args)]
pub struct Arguments {
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub(super) fn run(arguments: &Arguments, client: &Client) -> anyhow::Result<()> {
    let status: Received<Status> = client.get("status", &Query::new())?;
    Ok(output::print(&if arguments.json { output::json(&status)? } else { describe(&status) })?)
}
