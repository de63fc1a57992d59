use ibscope_core::model::{Problem, counted};
use serde::Serialize;

use super::{Selectors, Verdict};
use crate::api;
use crate::api::counters::PortView;
use crate::api::links::LinkView;
use crate::api::status::{FabricStatus, SweepStatus};
use crate::app::scan;
use crate::app::settings::{FabricFlags, Settings};
use crate::text::output;
use crate::text::output::Format;

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    selectors: Selectors,
    #[command(flatten)]
    format: Format,
    #[command(flatten)]
    fabric: FabricFlags,
}

#[derive(Serialize)]
struct Scan {
    fabric: FabricStatus,
    sweep: SweepStatus,
    links: Vec<LinkView>,
    counters: Vec<PortView>,
    problems: Vec<Problem>,
}

pub fn run(arguments: &Arguments, mut settings: Settings) -> anyhow::Result<Verdict> {
    arguments.fabric.apply(&mut settings);
    let (mut monitor, now) = scan::scan(&settings)?;
    let selection = monitor.select(&arguments.selectors.selectors)?;
    let mut problems = monitor.examine_once(now);
    problems.retain(|problem| selection.concerns(problem.involved()));
    let scan = Scan {
        fabric: api::status::fabric(&monitor),
        sweep: api::status::sweep(&monitor),
        links: api::links::of(&monitor, &selection, now),
        counters: api::counters::of(&monitor, &selection, now),
        problems,
    };
    output::print(&match arguments.format {
        Format { json: true, .. } => output::json(&scan)?,
        Format { csv: true, .. } => super::links::csv(&scan.links)?,
        _ => describe(&scan),
    })?;
    Ok(if scan.problems.is_empty() { Verdict::Fine } else { Verdict::ProblemsFound })
}

fn describe(scan: &Scan) -> String {
    let missed = match scan.sweep.ports_missed {
        0 => String::new(),
        missed => format!("; {missed} could not be read"),
    };
    let erring: Vec<&LinkView> = scan.links.iter().filter(|link| link.has_errors()).collect();
    let errors = match erring.len() {
        0 => "No link has counted an error.\n".to_owned(),
        count => format!(
            "{} with errors, counted since the last reset:\n{}",
            counted(count, "link"),
            crate::text::links::table(&erring, false)
        ),
    };
    let (fabric, read) = (crate::text::status::describe_fabric(&scan.fabric), counted(scan.sweep.ports_read, "port"));
    format!(
        "Found {fabric}.\nRead {read}{missed}.\n\n{errors}\n{}",
        crate::text::problems::describe(&scan.problems, None)
    )
}
