use ibscope_core::model::{Problem, Severity, counted};
use ibscope_core::topology::Selection;
use serde::Serialize;
use std::path::PathBuf;

use super::{Selectors, Verdict};
use crate::api;
use crate::api::cables::CableView;
use crate::api::caveats;
use crate::api::counters::PortView;
use crate::api::inventory::DeviceView;
use crate::api::links::LinkView;
use crate::api::status::{FabricStatus, SweepStatus};
use crate::app::settings::{FabricFlags, Settings};
use crate::app::{dump, scan};
use crate::text::output::Format;
use crate::text::{counters, or_empty, output};

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    selectors: Selectors,
    /// Only problems from this level up, in the list and in the exit status
    #[arg(long, value_name = "LEVEL")]
    severity: Option<Severity>,
    /// Judge this ibdiagnet2.db_csv in place of the fabric
    #[arg(long, value_name = "FILE")]
    from: Option<PathBuf>,
    /// Also read the modules and the switches' health, which takes longer
    #[arg(long)]
    cables: bool,
    #[command(flatten)]
    format: Format,
    #[command(flatten)]
    fabric: FabricFlags,
}

#[derive(Serialize)]
struct Scan {
    local_port: String,
    other_local_ports: Vec<String>,
    fabric: FabricStatus,
    sweep: SweepStatus,
    links: Vec<LinkView>,
    counters: Vec<PortView>,
    problems: Vec<Problem>,
    /// What was asked about and not seen, in words.
    unseen: Vec<String>,
    /// These two only with `--cables` or `--from`.
    #[serde(skip_serializing_if = "Option::is_none")]
    cables: Option<Vec<CableView>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    inventory: Option<Vec<DeviceView>>,
}

pub fn run(arguments: &Arguments, mut settings: Settings) -> anyhow::Result<Verdict> {
    arguments.fabric.apply(&mut settings);
    let (mut monitor, other_local_ports, mut caveats, now) = match &arguments.from {
        Some(path) => dump::scan(&settings, path).map(|(monitor, caveats, now)| (monitor, Vec::new(), caveats, now))?,
        None => {
            let scan::Scanned { monitor, other_ports, now, .. } = scan::scan(&settings, arguments.cables)?;
            (monitor, other_ports, Vec::new(), now)
        }
    };
    if let Some(reading) = monitor.policy().plan.as_ref().and_then(|plan| plan.reading()) {
        output::note(&format!("The plan: {reading}."));
    }
    let (selection, unmatched) = monitor.select_with_unmatched(&arguments.selectors.selectors)?;
    caveats.extend(caveats::of_unmatched(unmatched).into_iter().chain(monitor.unseen(&selection, now)));
    let has_unseen = output::before_verdict(&caveats, arguments.format.is_text())?;
    let mut problems = monitor.examine_once(now);
    problems.retain(|problem| Some(problem.severity) >= arguments.severity && selection.is_hit_by(problem));
    let unlinked = monitor.counters().unlinked_ports().keys().copied().filter(|&port| selection.contains(port));
    let listed_ports = if arguments.format.json { selection.clone() } else { Selection::of_ports(unlinked) };
    let scan = Scan {
        local_port: monitor.policy().local_port.clone(),
        other_local_ports,
        fabric: api::status::fabric(&monitor),
        sweep: api::status::sweep(&monitor),
        links: api::links::of(&monitor, &selection, now),
        counters: api::counters::of(&monitor, &listed_ports, now),
        problems,
        cables: monitor.physical().is_on().then(|| api::cables::of(&monitor, &selection, now)),
        inventory: monitor.physical().is_on().then(|| api::inventory::selected(&monitor, &selection, now)),
        unseen: caveats.into_iter().filter(|caveat| caveat.bars_all_clear).map(|caveat| caveat.text).collect(),
    };
    output::print(&match arguments.format {
        Format { json: true, .. } => output::json(&scan)?,
        Format { csv: true, .. } => super::links::csv(&scan.links)?,
        _ => describe(&scan),
    })?;
    Ok(Verdict::of(!scan.problems.is_empty(), has_unseen))
}

/// `scan` has the counters only of the ports with no link.
fn describe(scan: &Scan) -> String {
    let unlinked = &scan.counters;
    let missed = match scan.sweep.ports_missed {
        0 => String::new(),
        missed => format!("; {missed} could not be read"),
    };
    let erring: Vec<&LinkView> = scan.links.iter().filter(|link| link.has_errors()).collect();
    let mut errors = match erring.len() {
        0 if !unlinked.is_empty() => String::new(),
        0 if scan.sweep.ports_missed > 0 => "No port that was read has counted an error.\n".to_owned(),
        0 => "No link has counted an error.\n".to_owned(),
        count => format!(
            "{} with errors, counted since the last reset:\n{}",
            counted(count, "link"),
            crate::text::links::table(&erring, false)
        ),
    };
    if !erring.is_empty() {
        errors += "One pass cannot tell how old these counts are, so only very high ones are problems. To see whether they rise: ibscope serve\n";
    }
    if !unlinked.is_empty() {
        let row = |port: &PortView| {
            vec![
                port.end.to_string(),
                counters::errors(port.totals.iter().filter(|(_, total)| **total > 0), &port.lower_bounds),
            ]
        };
        errors += &format!(
            "{} with no link, and with errors:\n{}",
            counted(unlinked.len(), "port"),
            crate::text::table(&["PORT", "ERRORS"], unlinked.iter().map(row))
        );
    }
    let (fabric, read) = (crate::text::status::describe_fabric(&scan.fabric), counted(scan.sweep.ports_read, "port"));
    let others = crate::text::status::other_local_ports(&scan.other_local_ports);
    let through = or_empty(others.map(|others| format!("Read through {}. {others}.\n", scan.local_port)));
    let cables = or_empty(scan.cables.as_ref().map(|cables| {
        let modules = cables.iter().flat_map(|cable| &cable.modules).flatten().count();
        format!("{}, with a module read at {modules} of their ends.\n", counted(cables.len(), "cable"))
    }));
    let odd_firmware = scan.inventory.iter().flat_map(|devices| crate::text::devices::odd_firmware(devices));
    let notes: String = odd_firmware.map(|line| format!("{line}\n")).collect();
    format!(
        "Found {fabric}.\nRead {read}{missed}.\n{cables}{notes}{through}\n{errors}\n{}",
        crate::text::problems::describe(&scan.problems, None, !scan.unseen.is_empty())
    )
}
