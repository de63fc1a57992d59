use axum::http::Method;
use ibscope_core::model::word;

use super::{Selectors, selecting, sudo_user};
use crate::api::Received;
use crate::api::client::{Client, Query};
use crate::api::isolation::{IsolatedLink, IsolationView};
use crate::text::output::{self, END_HEADINGS, Format, end_cells};
use crate::text::{cells, isolation, or_empty};

#[derive(clap::Args)]
#[command(args_conflicts_with_subcommands = true)]
pub struct Arguments {
    #[command(subcommand)]
    command: Option<Command>,
    #[command(flatten)]
    list: List,
}

#[derive(clap::Args)]
struct List {
    #[command(flatten)]
    selectors: Selectors,
    #[command(flatten)]
    format: Format,
}

#[derive(clap::Subcommand)]
enum Command {
    /// List what is isolated, drained, refused or on probation, and why [default]
    List(List),
    /// Enable the link or resume its host, and leave it alone for a time
    Undo {
        /// An end of the link, as in leaf01/7, or a host
        #[arg(value_name = "SELECTOR", required = true)]
        selectors: Vec<String>,
        /// For how long [default: 24h]
        #[arg(long = "for", value_name = "DURATION")]
        duration: Option<String>,
    },
    /// Say that the link has been repaired, which starts its probation
    Repaired {
        /// An end of the link, as in leaf01/7, or a host
        #[arg(value_name = "SELECTOR", required = true)]
        selectors: Vec<String>,
    },
    /// Stop all automatic action; what is isolated stays so
    Pause {
        /// For how long [default: until `ibscope isolation resume`]
        #[arg(long = "for", value_name = "DURATION")]
        duration: Option<String>,
        /// Why
        #[arg(long, value_name = "TEXT")]
        reason: Option<String>,
    },
    /// End the pause
    Resume,
}

pub fn run(arguments: Arguments, client: &Client) -> anyhow::Result<()> {
    let (action, selectors, duration, reason) = match arguments.command.unwrap_or(Command::List(arguments.list)) {
        Command::List(list) => return show(&list, client),
        Command::Undo { selectors, duration } => ("undo", selectors, duration, None),
        Command::Repaired { selectors } => ("repaired", selectors, None, None),
        Command::Pause { duration, reason } => ("pause", Vec::new(), duration, reason),
        Command::Resume => ("resume", Vec::new(), None, None),
    };
    let mut query: Query = selecting(&selectors);
    query.extend(
        [("action", Some(action.to_owned())), ("for", duration), ("reason", reason)]
            .into_iter()
            .filter_map(|(name, value)| Some((name, value?)))
            .chain(sudo_user()),
    );
    let view: IsolationView = client.send(Method::POST, "isolation", &query, String::new())?;
    let done = |link: &IsolatedLink| {
        let what = if action == "undo" { "Undone: " } else { "Taken as repaired: " };
        format!("{what}the link between {} and {}.\n", link.ends[0], link.ends[1])
    };
    Ok(output::print(&match selectors.is_empty() {
        true => format!("Isolation: {}.\n", isolation::tally(&view.status)),
        false => view.links.iter().map(done).collect::<String>() + "To see what follows: ibscope isolation\n",
    })?)
}

fn show(list: &List, client: &Client) -> anyhow::Result<()> {
    let view: Received<IsolationView> = client.get("isolation", &list.selectors.query())?;
    output::note_caveats(client);
    let row = |link: &IsolatedLink| {
        let rest = cells([
            &word(link.stage),
            &link.since,
            &link.cause,
            &or_empty(link.refusal.as_ref()),
            &or_empty(link.host.as_ref()),
            &link.failed_probations,
            &or_empty(link.until),
        ]);
        [end_cells(&link.ends), rest].concat()
    };
    let each: Vec<String> = view.links.iter().map(isolation::describe).collect();
    Ok(output::print(&match list.format {
        Format { json: true, .. } => output::json(&view)?,
        Format { csv: true, .. } => output::csv(
            &format!("{END_HEADINGS} stage since cause refusal host failed_probations until"),
            view.links.iter().map(row),
        )?,
        _ if each.is_empty() => format!("Isolation: {}.\nNothing is isolated.\n", isolation::tally(&view.status)),
        _ => format!("Isolation: {}.\n\n{}", isolation::tally(&view.status), each.join("\n")),
    })?)
}
