use ibscope_core::model::{Location, counted, word};

use super::{Selectors, Span};
use crate::api::Received;
use crate::api::client::Client;
use crate::api::links::LinkView;
use crate::text::links::{errors, is_notable, table};
use crate::text::output::{END_HEADINGS, Format, end_cells};
use crate::text::{cells, or_empty, output};

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    selectors: Selectors,
    #[command(flatten)]
    span: Span,
    /// Only the links with the most errors, worst first
    #[arg(long)]
    worst: bool,
    /// With --worst: this many
    #[arg(long, short = 'n', value_name = "N", default_value = "20", requires = "worst")]
    limit: usize,
    /// Only links that are down or have counted errors
    #[arg(long)]
    errors: bool,
    /// Also show the links that are retired, and in the table those inside switches
    #[arg(long)]
    all: bool,
    #[command(flatten)]
    format: Format,
}

pub(super) fn run(arguments: &Arguments, client: &Client) -> anyhow::Result<()> {
    let mut query = [arguments.selectors.query(), arguments.span.query()].concat();
    if arguments.worst {
        query.push(("worst", arguments.limit.to_string()));
    }
    let mut links: Vec<Received<LinkView>> = client.get("links", &query)?;
    output::note_caveats(client);
    links.retain(|link| !arguments.errors || is_notable(link));
    if arguments.format.json {
        return Ok(output::print(&output::json(&links)?)?);
    }
    let mut links: Vec<LinkView> = links.into_iter().map(|link| link.value).collect();
    let text = match arguments.format {
        Format { csv: true, .. } => {
            // A cabling plan is often made of this.
            links.retain(|link| arguments.all || !is_history(link));
            csv(&links)?
        }
        _ => {
            let is_cable = |link: &&LinkView| arguments.all || is_notable(link) || !(link.internal || is_history(link));
            let shown: Vec<&LinkView> = links.iter().filter(is_cable).collect();
            let hidden = match links.len() - shown.len() {
                0 => String::new(),
                hidden => format!("{} without a cable not shown; --all shows them.\n", counted(hidden, "link")),
            };
            (if shown.is_empty() { "No links.\n".to_owned() } else { table(&shown, true) }) + &hidden
        }
    };
    Ok(output::print(&text)?)
}

/// Retired, and not asked for by its time.
fn is_history(link: &LinkView) -> bool {
    link.retired && link.peak_utilisation.is_none()
}

pub(super) fn csv(links: &[LinkView]) -> anyhow::Result<String> {
    let rows = links.iter().map(|link| {
        let mut row = end_cells(&link.ends);
        row.extend(cells([&word(link.state), &or_empty(link.width), &or_empty(link.speed), &link.since]));
        row.extend(link.bytes_per_second.map(or_empty));
        row.extend(cells([&errors(link, 0), &errors(link, 1), &link.internal, &link.retired, &link.unreachable]));
        for end in &link.ends {
            let Location { rack, unit, cable } = end.location.as_deref().cloned().unwrap_or_default();
            row.extend([end.label.clone(), rack, unit, cable].map(or_empty));
        }
        row
    });
    let rest =
        "state width speed since a_bytes_per_second b_bytes_per_second a_errors b_errors internal retired unreachable";
    output::csv(&format!("{END_HEADINGS} {rest} a_cage a_rack a_unit a_cable b_cage b_rack b_unit b_cable"), rows)
}
