use jiff::Timestamp;

use super::{output, selecting, watch};
use crate::api::Received;
use crate::api::client::Client;
use crate::api::show::Shown;
use crate::text::{nodes, problems};

#[derive(clap::Args)]
pub struct Arguments {
    /// A name, glob, host list, GUID, lid:N or IPoIB address; add /PORT for one port and its link
    #[arg(value_name = "SELECTOR", required = true)]
    selectors: Vec<String>,
    /// Go on showing how fast the counters change
    #[arg(long, short)]
    watch: bool,
    /// With --watch: stop after this many updates
    #[arg(long, value_name = "N", requires = "watch")]
    count: Option<usize>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub fn run(arguments: &Arguments, client: &Client) -> anyhow::Result<()> {
    if arguments.watch {
        return watch::run(client, &arguments.selectors, arguments.count, arguments.json);
    }
    let shown: Received<Shown> = client.get("show", &selecting(&arguments.selectors))?;
    let has_unseen = output::note_caveats(client);
    if arguments.json {
        return Ok(output::print(&output::json(&shown)?)?);
    }
    let described: String = shown.nodes.iter().map(nodes::describe).collect();
    Ok(output::print(&(described + &problems::describe(&shown.problems, Some(Timestamp::now()), has_unseen)))?)
}
