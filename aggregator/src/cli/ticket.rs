use ibscope_core::model::time;
use jiff::Timestamp;

use super::selecting;
use crate::api::Received;
use crate::api::client::Client;
use crate::api::ticket::Ticket;
use crate::text::{output, ticket};

#[derive(clap::Args)]
pub struct Arguments {
    /// A port, as in leaf01/7, or a host or a switch
    #[arg(value_name = "SELECTOR", required = true)]
    selectors: Vec<String>,
    /// Where the timeline starts: 2h, 02:47, a date or RFC 3339 [default: 7d]
    #[arg(long, value_name = "TIME", value_parser = time::parse_local)]
    since: Option<Timestamp>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub(super) fn run(arguments: &Arguments, client: &Client) -> anyhow::Result<()> {
    let mut query = selecting(&arguments.selectors);
    query.extend(arguments.since.map(|since| ("since", since.to_string())));
    let made: Received<Ticket> = client.get("ticket", &query)?;
    // What was not seen is part of the text, so that it is pasted too.
    let (unseen, notes): (Vec<_>, Vec<_>) =
        output::caveats_of(client).into_iter().partition(|caveat| caveat.bars_all_clear && !arguments.json);
    output::before_verdict(&notes, false)?;
    let unseen: Vec<String> = unseen.into_iter().map(|caveat| caveat.text).collect();
    Ok(output::print(&if arguments.json { output::json(&made)? } else { ticket::describe(&made, &unseen) })?)
}
