use ibscope_common::counter::Counter;
use ibscope_core::model::{scaled, word};

use super::{Selectors, Span, perfmgr};
use crate::api::Received;
use crate::api::client::Client;
use crate::api::counters::PortView;
use crate::text;
use crate::text::counters::{age, exact, lower_bounds, marked, names, value};
use crate::text::output::{Format, headings};
use crate::text::{cells, or_empty, output};

/// Up to this many ports are shown side by side, with every counter.
const FEW_PORTS: usize = 4;

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    selectors: Selectors,
    /// Only these counters; perfquery's names work too
    #[arg(long = "counter", value_name = "NAMES", value_delimiter = ',')]
    counters: Vec<Counter>,
    #[command(flatten)]
    span: Span,
    #[command(flatten)]
    format: Format,
    /// Print the totals as OpenSM's `perfmgr dump_counters` does
    #[arg(long = "format", value_name = "LAYOUT", conflicts_with_all = ["json", "csv", "counters", "since", "until"])]
    layout: Option<perfmgr::Layout>,
}

pub fn run(arguments: &Arguments, client: &Client) -> anyhow::Result<()> {
    let mut query = arguments.selectors.query();
    query.extend(arguments.span.query());
    let ports: Received<Vec<PortView>> = client.get("counters", &query)?;
    output::note_caveats(client);
    if arguments.format.json && arguments.counters.is_empty() && arguments.layout.is_none() {
        return Ok(output::print(&output::json(&ports)?)?);
    }
    let mut ports = ports.value;
    if let Some(layout) = arguments.layout {
        return Ok(output::print(&perfmgr::dump(&ports, layout, &client.get("status", &Vec::new())?))?);
    }
    let chosen = if arguments.counters.is_empty() { Counter::all().collect() } else { arguments.counters.clone() };
    for port in &mut ports {
        for map in [Some(&mut port.totals), port.increase.as_mut()].into_iter().flatten() {
            map.retain(|name, _| chosen.contains(name));
        }
    }
    let text = match arguments.format {
        Format { json: true, .. } => output::json(&ports)?,
        Format { csv: true, .. } => csv(&ports, &chosen)?,
        _ if ports.is_empty() => "No such port has been read.\n".to_owned(),
        _ if !arguments.counters.is_empty() => chosen_columns(&ports, &chosen),
        _ if ports.len() <= FEW_PORTS => side_by_side(&ports),
        _ => overview(&ports),
    };
    Ok(output::print(&text)?)
}

fn side_by_side(ports: &[PortView]) -> String {
    let headings: Vec<String> =
        [String::new()].into_iter().chain(ports.iter().map(|port| format!(">{}", port.end))).collect();
    let row = |label: &str, cell: &dyn Fn(&PortView) -> String| {
        [label.to_owned()].into_iter().chain(ports.iter().map(cell)).collect()
    };
    let mut rows: Vec<Vec<String>> = vec![
        row("guid", &|port| port.end.guid.to_string()),
        row("lid", &|port| or_empty(port.lid)),
        row("source", &|port| word(port.source)),
        row("read", &age),
    ];
    let known = Counter::all().filter(|&counter| ports.iter().any(|port| value(port, counter).is_some()));
    rows.extend(known.map(|counter| row(counter.name(), &|port| exact(port, counter))));
    text::table(&headings, rows)
}

fn overview(ports: &[PortView]) -> String {
    let rows = ports.iter().map(|port| {
        let mut row = cells([&port.end, &word(port.source), &age(port)]);
        let amounts = [(Counter::XmitData, "B"), (Counter::RcvData, "B"), (Counter::XmitWait, "")];
        row.extend(amounts.map(|(counter, unit)| marked(port, counter, |value| scaled(value as f64, unit))));
        let erring = Counter::all().filter(|&counter| counter.is_error() && value(port, counter) > Some(0));
        row.push(erring.map(|counter| format!("{counter} {}", exact(port, counter))).collect::<Vec<_>>().join(", "));
        row
    });
    text::table(&["PORT", "SOURCE", ">READ", ">SENT", ">RECEIVED", ">XMIT WAIT", "ERRORS"], rows)
}

fn chosen_columns(ports: &[PortView], chosen: &[Counter]) -> String {
    let headings: Vec<String> =
        headings("PORT SOURCE").into_iter().chain(chosen.iter().map(|counter| format!(">{counter}"))).collect();
    let row = |port: &PortView| {
        cells([&port.end, &word(port.source)])
            .into_iter()
            .chain(chosen.iter().map(|&counter| exact(port, counter)))
            .collect()
    };
    text::table(&headings, ports.iter().map(row))
}

fn csv(ports: &[PortView], chosen: &[Counter]) -> anyhow::Result<String> {
    let rows = ports.iter().map(|port| {
        let mut row = cells([&port.end.name, &port.end.guid, &port.end.port, &word(port.source), &port.time]);
        row.extend(chosen.iter().map(|&counter| or_empty(value(port, counter))));
        row.extend([names(&port.saturated), names(lower_bounds(port))]);
        row
    });
    output::csv(&format!("name guid port source time {} saturated lower_bounds", names(chosen)), rows)
}
