use ibscope_core::model::counted;
use ibscope_core::monitor::Forgotten;
use reqwest::Method;
use std::io::IsTerminal;

use crate::api::Received;
use crate::api::client::Client;
use crate::text::output;

/// Past this many changes, a person is asked first.
const MANY: usize = 10;

#[derive(clap::Args)]
pub struct Arguments {
    /// What was removed, moved or repaired
    #[arg(value_name = "SELECTOR", required = true)]
    selectors: Vec<String>,
    /// Only list what would go
    #[arg(long)]
    dry_run: bool,
    /// Do not ask, however much goes
    #[arg(long, short)]
    yes: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub fn run(arguments: &Arguments, client: &Client) -> anyhow::Result<()> {
    let send = |dry_run: bool| {
        let mut query = super::selecting(&arguments.selectors);
        query.extend(dry_run.then(|| ("dry_run", "true".to_owned())));
        client.send::<Received<Forgotten>>(Method::POST, "forget", &query, String::new())
    };
    if !arguments.dry_run && !arguments.yes && std::io::stdin().is_terminal() && std::io::stderr().is_terminal() {
        let lines = lines(&send(true)?.value);
        client.take_caveats();
        if lines.len() > MANY {
            let more = counted(lines.len() - MANY, "change");
            output::confirm(&format!("{}And {more} more, which --dry-run lists.\n", lines[..MANY].concat()))?;
        }
    }
    let forgotten = send(arguments.dry_run)?;
    let has_unseen = output::note_caveats(client);
    let text = match lines(&forgotten).concat() {
        _ if arguments.json => output::json(&forgotten)?,
        text if !text.is_empty() => text,
        _ if has_unseen => "Nothing to forget in what was seen.\n".to_owned(),
        _ => "Nothing to forget: it is all there, and has no problem.\n".to_owned(),
    };
    Ok(output::print(&text)?)
}

fn lines(forgotten: &Forgotten) -> Vec<String> {
    let Forgotten {
        retired_links,
        accepted_links,
        accepted_pcie,
        released_adapters,
        removed_agents,
        closed_problems,
        closed_summaries,
        dry_run,
    } = forgotten;
    let [retired, accepted, released, removed] = if *dry_run {
        ["Would retire", "Would accept", "Would release", "Would remove"]
    } else {
        ["Retired", "Accepted", "Released", "Removed"]
    };
    let mut lines: Vec<String> =
        retired_links.iter().map(|[one, other]| format!("{retired} the link between {one} and {other}.\n")).collect();
    lines.extend(
        accepted_links.iter().map(|[one, other]| format!("{accepted} the present rate between {one} and {other}.\n")),
    );
    lines.extend(accepted_pcie.iter().map(|adapter| format!("{accepted} the present PCIe rate of {adapter}.\n")));
    lines.extend(released_adapters.iter().map(|adapter| format!("{released} {adapter} for any agent to report.\n")));
    lines.extend(removed_agents.iter().map(|agent| format!("{removed} the agent {agent}.\n")));
    if *dry_run {
        lines.extend(closed_summaries.iter().map(|summary| format!("Would close: {summary}.\n")));
    } else if *closed_problems > 0 {
        lines.push(format!("Closed {}; what is still wrong will open again.\n", counted(*closed_problems, "problem")));
    }
    lines
}
