use std::time::Duration;

use ibscope_common::settings::duration_in;
use ibscope_core::alerts::Silence;
use ibscope_core::model::{rough_duration, time};
use jiff::Timestamp;
use reqwest::Method;

use super::Selectors;
use crate::api::Received;
use crate::api::client::{Client, Query};
use crate::text;
use crate::text::output::Format;
use crate::text::{cells, output};
use anyhow::ensure;

const LONGEST: Duration = Duration::from_secs(366 * 86_400);

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    selectors: Selectors,
    /// Only problems and events of these kinds
    #[arg(long = "kind", value_name = "KINDS", value_delimiter = ',')]
    kinds: Vec<String>,
    /// For how long
    #[arg(long = "for", value_name = "DURATION", default_value = "2h", value_parser = |typed: &str| duration_in(typed, Duration::from_secs(1)..=LONGEST))]
    duration: Duration,
    /// Start only then, for a maintenance window: 22:00, "saturday 08:00" or a date
    #[arg(long, visible_alias = "start", value_name = "TIME", conflicts_with_all = ["list", "end"])]
    from: Option<String>,
    /// End then, in place of --for
    #[arg(long, value_name = "TIME", conflicts_with_all = ["duration", "list", "end"])]
    until: Option<String>,
    /// Why; it is shown with each problem that is muted
    #[arg(long, value_name = "TEXT", required_unless_present_any = ["list", "end"])]
    reason: Option<String>,
    /// List the silences
    #[arg(long, conflicts_with_all = ["selectors", "kinds", "reason", "end"])]
    list: bool,
    /// End a silence now
    #[arg(long, value_name = "ID", conflicts_with_all = ["selectors", "kinds", "reason"])]
    end: Option<u64>,
    #[command(flatten)]
    format: Format,
}

/// Its start, unless that is now, and its end.
fn window(arguments: &Arguments) -> anyhow::Result<(Option<Timestamp>, Timestamp)> {
    let now = jiff::ZonedDateTime::now();
    let since = arguments.from.as_ref().map(|typed| time::parse_start(typed, &now));
    let since = since.transpose().map_err(anyhow::Error::msg)?;
    let start = since.unwrap_or(now.timestamp());
    let until = match &arguments.until {
        Some(typed) => time::parse_ahead(typed, &now, start).map_err(anyhow::Error::msg)?,
        None => start.checked_add(arguments.duration)?,
    };
    ensure!(until.checked_sub(LONGEST)? <= start, "a silence may last at most a year");
    Ok((since, until))
}

pub fn run(arguments: &Arguments, client: &Client) -> anyhow::Result<()> {
    let (silences, what): (Vec<Received<Silence>>, _) = match (&arguments.reason, arguments.end) {
        (Some(reason), _) => {
            let (select, kinds) = (arguments.selectors.selectors.clone(), arguments.kinds.clone());
            let (since, until) = window(arguments)?;
            let asked = Silence {
                select,
                kinds,
                reason: reason.clone(),
                since: since.unwrap_or_default(),
                until,
                ..Silence::default()
            };
            let added: Received<Silence> =
                client.send(Method::POST, "silences", &Query::new(), serde_json::to_string(&asked)?)?;
            ensure!(
                added.since >= asked.since,
                "the aggregator is too old for --from, and has started the silence now; end it with: ibscope silence --end {}",
                added.id
            );
            if let Ok(wait) = added.since.duration_since(Timestamp::now()).try_into()
                && since.is_some()
            {
                output::note(&format!("It starts in {}, and mutes nothing until then.", rough_duration(wait)));
            }
            (vec![added], "")
        }
        (None, Some(id)) => {
            (vec![client.send(Method::DELETE, &format!("silences/{id}"), &Query::new(), String::new())?], "Ended:\n")
        }
        (None, None) => (client.get("silences", &Query::new())?, ""),
    };
    output::note_caveats(client);
    let csv_row = |silence: &Received<Silence>| {
        cells([&silence.id, &silence.until, &silence.scope(), &silence.reason, &silence.since])
    };
    let row = |silence: &Received<Silence>| {
        cells([&silence.id, &time::show(silence.since), &time::show(silence.until), &silence.scope(), &silence.reason])
    };
    Ok(output::print(&match arguments.format {
        Format { json: true, .. } => output::json(&silences)?,
        Format { csv: true, .. } => output::csv("id until mutes reason since", silences.iter().map(csv_row))?,
        _ if silences.is_empty() => "No silences.\n".to_owned(),
        _ => what.to_owned() + &text::table(&[">ID", "FROM", "UNTIL", "MUTES", "REASON"], silences.iter().map(row)),
    })?)
}
