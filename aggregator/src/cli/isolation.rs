use anyhow::ensure;
use axum::http::Method;
use ibscope_core::model::word;

use super::hardware::Order;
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
    /// Enable the link or resume its host, and exempt it from isolation for a time
    Undo {
        #[command(flatten)]
        order: Order,
        /// For how long [default: 24h]
        #[arg(long = "for", value_name = "DURATION")]
        duration: Option<String>,
    },
    /// Record that the link was repaired; it is enabled, on probation
    Repaired(Order),
    /// Stop all automatic action; what is isolated stays so
    Pause {
        /// For how long [default: until `ibscope isolation resume`]
        #[arg(long = "for", value_name = "DURATION")]
        duration: Option<String>,
        /// Why; it is shown with the pause
        #[arg(long, value_name = "TEXT")]
        reason: Option<String>,
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// End the pause
    Resume {
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
}

pub fn run(arguments: Arguments, client: &Client) -> anyhow::Result<()> {
    let query = |action: &str, duration: Option<String>, reason: Option<String>| -> Query {
        let given = [("action", Some(action.to_owned())), ("for", duration), ("reason", reason)];
        given.into_iter().filter_map(|(name, value)| Some((name, value?))).chain(sudo_user()).collect()
    };
    match arguments.command.unwrap_or(Command::List(arguments.list)) {
        Command::List(list) => show(&list, client),
        Command::Undo { order, duration } => {
            release(&order, client, query("undo", duration, None), ["Would undo the isolation of", "Undone:"])
        }
        Command::Repaired(order) => release(
            &order,
            client,
            query("repaired", None, None),
            ["Would start the probation of", "Taken as repaired:"],
        ),
        Command::Pause { duration, reason, json } => pause_or_resume(client, &query("pause", duration, reason), json),
        Command::Resume { json } => pause_or_resume(client, &query("resume", None, None), json),
    }
}

fn pause_or_resume(client: &Client, query: &Query, json: bool) -> anyhow::Result<()> {
    let view: Received<IsolationView> = client.send(Method::POST, "isolation", query, String::new())?;
    Ok(output::print(&if json {
        output::json(&view)?
    } else {
        format!("Isolation: {}.\n", isolation::tally(&view.status))
    })?)
}

/// `words` are for what would be done, and for what was.
fn release(order: &Order, client: &Client, query: Query, [would, did]: [&str; 2]) -> anyhow::Result<()> {
    let describe = |view: &IsolationView, verb: &str| -> String {
        view.links
            .iter()
            .map(|link| format!("{verb} the link between {} and {}.\n", link.ends[0], link.ends[1]))
            .collect()
    };
    let selectors = selecting(&order.selectors);
    let before: Received<IsolationView> = client.get("isolation", &selectors)?;
    ensure!(!before.links.is_empty(), "none of those links is isolated. To list those that are: ibscope isolation");
    if order.dry_run {
        return Ok(output::print(&if order.json { output::json(&before)? } else { describe(&before, would) })?);
    } else if !order.yes {
        output::confirm(&describe(&before, would))?;
    }
    let after: Received<IsolationView> =
        client.send(Method::POST, "isolation", &[selectors, query].concat(), String::new())?;
    Ok(output::print(&if order.json {
        output::json(&after)?
    } else {
        describe(&after, did) + "To see what follows: ibscope isolation\n"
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
