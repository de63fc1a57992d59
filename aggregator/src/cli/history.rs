use std::time::Duration;

use ibscope_common::counter::Counter;
use ibscope_core::model::{time, word};

use super::Span;
use crate::api::Received;
use crate::api::client::{Client, Query};
use crate::api::history::{History, LinkHistory, Step};
use crate::api::levels::LevelsAt;
use crate::text;
use crate::text::bars::{GAP, bar_of, sparkline};
use crate::text::counters::names;
use crate::text::links::{higher_percent, step_errors};
use crate::text::output::Format;
use crate::text::{cells, or_empty, output};

/// Of a link whose steps are not listed.
const EVENTS_SHOWN: usize = 5;
const LETTERS: [&str; 2] = ["A", "B"];

#[derive(clap::Args)]
pub struct Arguments {
    /// A name, glob, host list (node[001-016]), GUID, lid:N or IPoIB address; add /PORT for one port
    #[arg(value_name = "SELECTOR", required = true)]
    selectors: Vec<String>,
    #[command(flatten)]
    span: Span,
    /// The length of a step [default: about a sixtieth of the time]
    #[arg(long, value_name = "DURATION", value_parser = time::parse_step)]
    step: Option<Duration>,
    /// List the steps of every link, not only of a single one
    #[arg(long)]
    all_steps: bool,
    #[command(flatten)]
    format: Format,
}

pub(super) fn run(arguments: &Arguments, client: &Client) -> anyhow::Result<()> {
    let mut query: Query = arguments.selectors.iter().map(|selector| ("select", selector.clone())).collect();
    query.extend(arguments.span.query());
    query.extend(arguments.step.map(|step| ("step", humantime::format_duration(step).to_string())));
    let history: Received<History> = client.get("history", &query)?;
    output::note_caveats(client);
    if arguments.step.is_some_and(|asked| asked.as_secs_f64() + 0.001 < history.step_seconds) {
        output::note("The step was lengthened to what the readings of that time allow.");
    }
    if history.events_cut {
        output::note("Only the newest events are shown.");
    }
    Ok(output::print(&match arguments.format {
        Format { json: true, .. } => output::json(&history)?,
        Format { csv: true, .. } => csv(&history)?,
        _ if history.links.is_empty() => "There was no such link at that time.\n".to_owned(),
        _ => describe(&history, arguments.all_steps || history.links.len() == 1),
    })?)
}

fn describe(history: &History, with_steps: bool) -> String {
    let step = humantime::format_duration(Duration::try_from_secs_f64(history.step_seconds).unwrap_or_default());
    let (since, until) = (time::show(history.since), time::show(history.until));
    let mut text = format!("From {since} to {until}, in steps of {step}. {GAP} is a gap.\n");
    for link in &history.links {
        let rate = or_empty(link.width.zip(link.speed).map(|(width, speed)| format!(", {width} {speed}")));
        let gone = if link.retired { ", now gone" } else { "" };
        text += &format!("\n{} (A) and {} (B){rate}{gone}\n", link.ends[0], link.ends[1]);
        text += &sparklines(link, history);
        if with_steps {
            text += &format!("\n{}", timeline(link));
        } else {
            let earlier = link.events.len().saturating_sub(EVENTS_SHOWN);
            if earlier > 0 {
                text.push_str(&format!("  {earlier} earlier events are not shown.\n"));
            }
            text.extend(link.events[earlier..].iter().map(|event| format!("  {}", crate::text::events::line(event))));
        }
    }
    text
}

fn traffic(step: &Step, end: usize) -> String {
    crate::text::links::traffic(step.bytes_per_second[end], step.utilisation[end])
}

fn sparklines(link: &LinkHistory, history: &History) -> String {
    let series = |value: &dyn Fn(&Step) -> Option<f64>| link.steps.iter().map(value).collect::<Vec<_>>();
    let (whole, mut lines) = (&link.whole, Vec::new());
    for (end, label) in ["A to B", "B to A"].into_iter().enumerate() {
        let figures = format!("{}, peak {}", traffic(whole, end), higher_percent([whole.peak_utilisation[end]]));
        let figures = if whole.bytes_per_second[end].is_some() { figures } else { String::new() };
        lines.push((label.to_owned(), sparkline(&series(&|step| step.utilisation[end]), bar_of), figures));
    }
    for (end, letter) in LETTERS.into_iter().enumerate() {
        let stalls = series(&|step| step.stalled[end].map(|share| (share * 100.0).round() / 100.0));
        if let Some(worst) = stalls.iter().flatten().copied().reduce(f64::max).filter(|&worst| worst > 0.0) {
            lines.push((
                format!("{letter} stalled"),
                sparkline(&stalls, bar_of),
                format!("up to {}", higher_percent([Some(worst)])),
            ));
        }
        let counts = series(&|step| step.error_count(end).map(|count| count as f64));
        if let Some(most) = counts.iter().flatten().copied().reduce(f64::max).filter(|&most| most > 0.0) {
            lines.push((
                format!("{letter} errors"),
                sparkline(&counts, |count| bar_of(count / most)),
                step_errors(whole, end),
            ));
        }
    }
    lines.extend(level_lines(link, history.step_seconds));
    if !link.events.is_empty() {
        let mut happened = vec![Some(0.0); link.steps.len()];
        for event in &link.events {
            let index = event.time.duration_since(history.since).as_secs_f64() / history.step_seconds;
            happened[(index as usize).min(link.steps.len() - 1)] = Some(1.0);
        }
        lines.push(("Events".to_owned(), sparkline(&happened, |any| if any > 0.0 { '▲' } else { ' ' }), String::new()));
    }
    lines
        .iter()
        .map(|(label, bars, figures)| format!("  {label:<9} {bars}  {figures}").trim_end().to_owned() + "\n")
        .collect()
}

/// The bars span the range of the values, but at least so much that noise stays flat.
fn level_lines(link: &LinkHistory, step_seconds: f64) -> Vec<(String, String, String)> {
    type Measure = (&'static str, fn(&LevelsAt) -> Option<f64>, f64, fn(f64) -> String);
    let measures: [Measure; 2] = [
        ("light", LevelsAt::lowest_rx_dbm, 4.0, |dbm| format!("{dbm:.1} dBm")),
        (
            "raw BER",
            |reading| reading.raw_ber.filter(|&rate| rate > 0.0).map(f64::log10),
            4.0,
            |decades| format!("{:.1e}", 10f64.powf(decades)),
        ),
    ];
    let mut lines = Vec::new();
    for ((name, value, least_range, show), (end, letter)) in
        measures.into_iter().flat_map(|measure| LETTERS.into_iter().enumerate().map(move |end| (measure, end)))
    {
        let values = link.held(end, step_seconds, value);
        let known: Vec<f64> = values.iter().flatten().copied().collect();
        let (Some(&first), Some(&last)) = (known.first(), known.last()) else { continue };
        let (low, high) = known.iter().fold((first, first), |(low, high), &value| (low.min(value), high.max(value)));
        let (middle, range) = (low.midpoint(high), (high - low).max(least_range));
        let bars = sparkline(&values, |value| bar_of((value - middle) / range + 0.5));
        lines.push((format!("{letter} {name}"), bars, format!("from {} to {}", show(first), show(last))));
    }
    lines
}

/// A row for each step, one for each run of gaps, and each event after its step.
fn timeline(link: &LinkHistory) -> String {
    let is_gap = |step: &Step| step.counts == [None, None];
    let (mut rows, mut events) = (Vec::new(), link.events.iter().collect::<Vec<_>>());
    events.sort_by_key(|event| event.time);
    for (index, step) in link.steps.iter().enumerate() {
        let mut row = vec![time::show(step.time)];
        if !is_gap(step) {
            row.extend([0, 1].map(|end| traffic(step, end)));
            row.push(higher_percent(step.peak_utilisation));
            let said = |(end, letter)| match step.counts[end] {
                None => Some(format!("{letter}: not read")),
                _ => {
                    Some(step_errors(step, end)).filter(|list| !list.is_empty()).map(|list| format!("{letter}: {list}"))
                }
            };
            row.push(LETTERS.into_iter().enumerate().filter_map(said).collect::<Vec<_>>().join("; "));
            rows.push(row);
        } else if index == 0 || !is_gap(&link.steps[index - 1]) {
            rows.push([row, cells([&"", &"", &"", &"no readings"])].concat());
        }
        let count = events.partition_point(|event| link.steps.get(index + 1).is_none_or(|next| event.time < next.time));
        rows.extend(events.drain(..count).map(|event| {
            cells([&time::show(event.time), &"", &"", &"", &format!("▲ {}: {}", word(event.kind), event.summary)])
        }));
    }
    text::table(&["TIME", ">A TO B", ">B TO A", ">PEAK", "ERRORS AND EVENTS"], rows)
}

fn csv(history: &History) -> anyhow::Result<String> {
    let counters = names(&Counter::all().collect::<Vec<_>>());
    let heading =
        "time name guid port peer bytes_per_second peak_bytes_per_second utilisation peak_utilisation stalled";
    let mut rows = Vec::new();
    for (link, step) in history.links.iter().flat_map(|link| link.steps.iter().map(move |step| (link, step))) {
        for (index, end) in link.ends.iter().enumerate() {
            let mut row = cells([&step.time, &end.name, &end.guid, &end.port, &link.ends[1 - index].long_form()]);
            let figures = [
                step.bytes_per_second,
                step.peak_bytes_per_second,
                step.utilisation,
                step.peak_utilisation,
                step.stalled,
            ];
            row.extend(figures.map(|pair| or_empty(pair[index])));
            row.extend(
                Counter::all()
                    .map(|counter| or_empty(step.counts[index].as_ref().and_then(|counts| counts.get(&counter)))),
            );
            row.push(names(&step.lower_bounds[index]));
            rows.push(row);
        }
    }
    output::csv(&format!("{heading} {counters} lower_bounds"), rows)
}
