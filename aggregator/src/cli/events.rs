use ibscope_core::model::{Event, EventKind, word};

use super::{Selectors, Span};
use crate::api::Received;
use crate::api::client::{Client, Query};
use crate::api::status::Status;
use crate::text::events::line;
use crate::text::output::{END_HEADINGS, Format, end_cells};
use crate::text::{cells, output};

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    selectors: Selectors,
    /// Go on printing events as they happen
    #[arg(long, short, conflicts_with = "until")]
    follow: bool,
    #[command(flatten)]
    span: Span,
    /// Only events of these kinds
    #[arg(long = "kind", value_name = "KINDS", value_delimiter = ',')]
    kinds: Vec<EventKind>,
    /// Only this many of the newest [default: 1000, or 10 before following]
    #[arg(long, short = 'n', value_name = "N")]
    limit: Option<u32>,
    #[command(flatten)]
    format: Format,
}

pub(super) fn run(arguments: &Arguments, client: &Client) -> anyhow::Result<()> {
    let mut filter = arguments.selectors.query();
    filter.extend(arguments.kinds.iter().map(|kind| ("kind", word(kind))));
    let with = |more: Query| [filter.clone(), more].concat();
    let mut newest = client.get::<Status>("status", &Query::new())?.last_event;
    client.take_caveats();
    let limit = arguments.limit.unwrap_or(if arguments.follow && arguments.span.since.is_none() { 10 } else { 1_000 });
    let mut past = with(vec![("limit", limit.to_string())]);
    past.extend(arguments.span.query());
    let mut events: Vec<Received<Event>> = client.get("events", &past)?;
    output::note_caveats(client);
    match arguments.format {
        Format { csv: true, .. } => {
            output::print(&output::csv(&format!("id time kind severity count summary {END_HEADINGS}"), [])?)?
        }
        Format { json: false, .. } if events.is_empty() && !arguments.follow => output::print("No events.\n")?,
        _ if events.len() == limit as usize && arguments.limit.is_none() && !arguments.follow => {
            output::note(&format!("Only the newest {limit} events are shown; --limit shows more."));
        }
        _ => {}
    }
    loop {
        output::print(&show(&events, &arguments.format)?)?;
        if !arguments.follow {
            return Ok(());
        }
        newest = newest.max(events.last().map_or(0, |event| event.id));
        events = client.get("events", &with(vec![("after", newest.to_string()), ("wait", "60s".to_owned())]))?;
        output::before_verdict(&client.take_caveats(), false)?;
    }
}

/// One event a line in every format, so that more can follow.
fn show(events: &[Received<Event>], format: &Format) -> anyhow::Result<String> {
    let row = |Event { id, time, kind, severity, count, summary, ends, .. }: &Event| {
        [cells([id, time, &word(kind), &word(severity), count, summary]), end_cells(ends)].concat()
    };
    match format {
        Format { json: true, .. } => events.iter().map(|event| Ok(serde_json::to_string(event)? + "\n")).collect(),
        Format { csv: true, .. } => output::csv_rows(events.iter().map(|event| row(event))),
        _ => Ok(events.iter().map(|event| line(event)).collect()),
    }
}
