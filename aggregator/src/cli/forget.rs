use ibscope_core::model::counted;
use ibscope_core::monitor::Forgotten;
use reqwest::Method;

use crate::api::Received;
use crate::api::client::Client;
use crate::text::output;

#[derive(clap::Args)]
pub struct Arguments {
    /// What was removed, moved or repaired
    #[arg(value_name = "SELECTOR", required = true)]
    selectors: Vec<String>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub fn run(arguments: &Arguments, client: &Client) -> anyhow::Result<()> {
    let query = super::selecting(&arguments.selectors);
    let forgotten: Received<Forgotten> = client.send(Method::POST, "forget", &query, String::new())?;
    let has_unseen = output::note_caveats(client);
    if arguments.json {
        return Ok(output::print(&output::json(&forgotten)?)?);
    }
    let Forgotten { retired_links, accepted_links, released_adapters, removed_agents, closed_problems } =
        forgotten.value;
    let lines = (retired_links.iter().map(|[one, other]| format!("Retired the link between {one} and {other}.\n")))
        .chain(
            accepted_links.iter().map(|[one, other]| format!("Accepted the present rate between {one} and {other}.\n")),
        )
        .chain(released_adapters.iter().map(|adapter| format!("Released {adapter} for any agent to report.\n")))
        .chain(removed_agents.iter().map(|agent| format!("Removed the agent {agent}.\n")))
        .chain((closed_problems > 0).then(|| {
            format!("Closed {}; what is still wrong will open again.\n", counted(closed_problems, "problem"))
        }));
    let text: String = lines.collect();
    Ok(output::print(if text.is_empty() && has_unseen {
        "Nothing to forget in what was seen.\n"
    } else if text.is_empty() {
        "Nothing to forget: it is all there, and has no problem.\n"
    } else {
        &text
    })?)
}
