use ibscope_common::{Speed, Width};

use super::output::{self, END_HEADINGS, Format, cells, end_cells, or_empty};
use super::{Selectors, Span};
use crate::api::client::Client;
use crate::api::links::{LinkState, LinkView};
use crate::units::{counted, scaled, word};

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
    query.extend(arguments.worst.then(|| ("worst", arguments.limit.to_string())));
    let mut links: Vec<LinkView> = client.get("links", &query)?;
    output::note_if_simulated(client);
    links.retain(|link| !arguments.errors || is_notable(link));
    let text = match arguments.format {
        Format { json: true, .. } => output::json(&links)?,
        Format { csv: true, .. } => {
            // A cabling plan is often made of this.
            links.retain(|link| arguments.all || !is_history(link));
            csv(&links)?
        }
        _ => {
            let is_cable = |link: &&LinkView| {
                arguments.all
                    || is_notable(link)
                    || !(link.internal || is_history(link))
            };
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

pub fn is_notable(link: &LinkView) -> bool {
    link.has_errors() || (link.state == LinkState::Down && !link.retired)
}

pub fn table(links: &[&LinkView], with_traffic: bool) -> String {
    let peak = links.iter().any(|link| link.peak_utilisation.is_some()).then_some(">PEAK");
    let traffic_headings = [">A TO B", ">B TO A"].into_iter().filter(|_| with_traffic).chain(peak);
    let headings: Vec<&str> =
        ["END A", "END B", "STATE", "RATE"].into_iter().chain(traffic_headings).chain(["ERRORS"]).collect();
    let rows = links.iter().map(|link| {
        let mut row = cells([&link.ends[0], &link.ends[1], &state(link), &rate(link.width, link.speed)]);
        row.extend(
            (0..2).filter(|_| with_traffic).map(|end| traffic(link.bytes_per_second[end], link.utilisation[end])),
        );
        row.extend(link.peak_utilisation.map(higher_percent));
        let errors: Vec<String> = ["A", "B"]
            .iter()
            .enumerate()
            .filter_map(|(end, label)| {
                let errors =
                    if link.errors[end].is_none() && !link.retired { "not read".to_owned() } else { errors(link, end) };
                (!errors.is_empty()).then(|| format!("{label}: {errors}"))
            })
            .collect();
        row.push(errors.join("; "));
        row
    });
    output::table(&headings, rows)
}

pub fn rate(width: Option<Width>, speed: Option<Speed>) -> String {
    width.zip(speed).map_or("?".to_owned(), |(width, speed)| format!("{width} {speed}"))
}

pub fn state(link: &LinkView) -> String {
    match link {
        LinkView { retired: true, .. } => "retired".to_owned(),
        LinkView { unreachable: true, .. } => "unreachable".to_owned(),
        _ => word(link.state),
    }
}

pub fn traffic(bytes_per_second: Option<f64>, share: Option<f64>) -> String {
    let share = or_empty(share.map(|share| format!(" {:3.0}%", share * 100.0)));
    bytes_per_second.map_or("-".to_owned(), |bytes| scaled(bytes * 8.0, "b/s") + &share)
}

pub fn higher_percent(shares: impl IntoIterator<Item = Option<f64>>) -> String {
    shares.into_iter().flatten().reduce(f64::max).map_or("-".to_owned(), |share| format!("{:.0}%", share * 100.0))
}

pub fn errors(link: &LinkView, end: usize) -> String {
    let describe = |(counter, total)| {
        format!("{counter} {}{total}", if link.lower_bounds[end].contains(counter) { "≥" } else { "" })
    };
    link.errors[end].iter().flatten().map(describe).collect::<Vec<_>>().join(", ")
}

pub(super) fn csv(links: &[LinkView]) -> anyhow::Result<String> {
    let rows = links.iter().map(|link| {
        let mut row = end_cells(&link.ends);
        row.extend(cells([&word(link.state), &or_empty(link.width), &or_empty(link.speed), &link.since]));
        row.extend(link.bytes_per_second.map(or_empty));
        row.extend(cells([&errors(link, 0), &errors(link, 1), &link.internal, &link.retired, &link.unreachable]));
        row
    });
    let rest = "state width speed since a_bytes_per_second b_bytes_per_second a_errors b_errors internal retired unreachable";
    output::csv(&format!("{END_HEADINGS} {rest}"), rows)
}
