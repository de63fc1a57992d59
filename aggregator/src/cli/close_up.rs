use std::time::Duration;

use ibscope_core::model::{counted, time};

use super::{Verdict, selecting};
use crate::api::Received;
use crate::api::client::Client;
use crate::api::close_up::{CloseUp, CloseUpDirection, CloseUpStep, parse_length, parse_step};
use crate::text::bars::{GAP, bar_of, sparkline};
use crate::text::links::higher_percent;
use crate::text::output::{self, END_HEADINGS, Format, end_cells};
use crate::text::{cells, or_empty};

const DIRECTIONS_SHOWN: usize = 12;

#[derive(clap::Args)]
pub struct Arguments {
    /// A name, glob, host list (node[001-016]), GUID, lid:N, IPoIB address or job:ID; add /PORT for one port
    #[arg(value_name = "SELECTOR", required = true)]
    selectors: Vec<String>,
    /// How long to read, up to 10m
    #[arg(long = "for", value_name = "DURATION", default_value = "10s", value_parser = parse_length)]
    length: Duration,
    /// The time from one reading to the next, up to 10s
    #[arg(long, value_name = "DURATION", default_value = "100ms", value_parser = parse_step)]
    step: Duration,
    #[command(flatten)]
    format: Format,
}

pub(super) fn run(arguments: &Arguments, client: &Client) -> anyhow::Result<Verdict> {
    let [length, step] = [arguments.length, arguments.step].map(|time| humantime::format_duration(time).to_string());
    if arguments.format.is_text() {
        output::note(&format!("Reading every {step} for {length}."));
    }
    let query = [selecting(&arguments.selectors), vec![("for", length), ("step", step)]].concat();
    let close_up: Received<CloseUp> = client.get("close-up", &query)?;
    let has_unseen = output::before_verdict(&output::caveats_of(client), arguments.format.is_text())?;
    output::print(&match arguments.format {
        Format { json: true, .. } => output::json(&close_up)?,
        Format { csv: true, .. } => csv(&close_up)?,
        _ => describe(&close_up, arguments.length),
    })?;
    Ok(Verdict::of(false, has_unseen))
}

fn describe(close_up: &CloseUp, length: Duration) -> String {
    let mut text = format!("From {} to {}. {GAP} is a gap.\n", time::show(close_up.since), time::show(close_up.until));
    let places = (length.as_secs_f64() / close_up.step_seconds).round().max(1.0) as usize;
    let line = |label: &str,
                direction: &CloseUpDirection,
                share: fn(&CloseUpStep) -> Option<f64>,
                figures: [Option<f64>; 2]| {
        let at = |place: usize| {
            let middle = (place as f64 + 0.5) * close_up.step_seconds;
            let step = direction
                .steps
                .get(direction.steps.partition_point(|step| step.start_seconds + step.seconds < middle))?;
            Some((share(step)? * 100.0).round() / 100.0).filter(|_| step.start_seconds < middle + close_up.step_seconds)
        };
        let [mean, peak] = figures.map(|share| higher_percent([share]));
        format!(
            "  {label:<7} {}  mean {mean}, peak {peak}\n",
            sparkline(&(0..places).map(at).collect::<Vec<_>>(), bar_of)
        )
    };
    for direction in close_up.directions.iter().take(DIRECTIONS_SHOWN) {
        text += &format!("\n{} to {}\n", direction.from, direction.to);
        text += &line("Load", direction, |step| step.utilisation, [direction.utilisation, direction.peak_utilisation]);
        if direction.stalled.is_some() {
            text += &line("Stalled", direction, |step| step.stalled, [direction.stalled, direction.peak_stalled]);
        }
    }
    if close_up.directions.len() > DIRECTIONS_SHOWN {
        let others = counted(close_up.directions.len() - DIRECTIONS_SHOWN, "more direction");
        text += &format!("\nNot shown: {others}, which stalled no more than these. To list all, add --csv.\n");
    }
    text
}

fn csv(close_up: &CloseUp) -> anyhow::Result<String> {
    let mut rows = Vec::new();
    for direction in &close_up.directions {
        let ends = end_cells(&[direction.from.clone(), direction.to.clone()]);
        rows.extend(direction.steps.iter().map(|step| {
            let figures = [step.bytes_per_second, step.utilisation, step.stalled].map(or_empty);
            [ends.clone(), cells([&step.start_seconds, &step.seconds]), figures.into()].concat()
        }));
    }
    output::csv(&format!("{END_HEADINGS} start_seconds seconds bytes_per_second utilisation stalled"), rows)
}
