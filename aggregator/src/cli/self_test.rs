use std::path::PathBuf;

use anyhow::Context;
use ibscope_core::model::{counted, word};

use super::Verdict;
use crate::app::scan;
use crate::app::self_test::{self, CheckResult, Finding, Model, ModelFindings, SelfTest};
use crate::app::settings::{FabricFlags, Settings};
use crate::text::{or_empty, output};

#[derive(clap::Args)]
pub struct Arguments {
    /// Also save a report with no keys, names, GUIDs or serials, to attach to a bug
    #[arg(long, value_name = "FILE")]
    report: Option<PathBuf>,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    fabric: FabricFlags,
}

pub fn run(arguments: &Arguments, mut settings: Settings) -> anyhow::Result<Verdict> {
    arguments.fabric.apply(&mut settings);
    let found = self_test::run(&settings, &scan::scan(&settings, settings.physical_layer)?);
    let verdict = Verdict::of(found.result == CheckResult::Fail, found.result == CheckResult::Unknown);
    output::print(&if arguments.json { output::json(&found)? } else { describe(&found) })?;
    if let Some(path) = &arguments.report {
        let report = output::json(&found.without_names())?;
        std::fs::write(path, report).with_context(|| format!("cannot write {}", path.display()))?;
        output::note(&format!("The report is in {}.", path.display()));
    }
    Ok(verdict)
}

fn title(ModelFindings { model, devices, .. }: &ModelFindings) -> String {
    let Model { kind, vendor_id, device_id, chip, model, psid, firmware } = model;
    let name = model.clone().or(chip.clone()).unwrap_or_else(|| format!("device {vendor_id:#x}:{device_id:#x}"));
    let firmware = firmware.as_ref().map_or("unknown firmware".to_owned(), |firmware| format!("firmware {firmware}"));
    format!(
        "{}: {name}{}, {firmware}",
        counted(*devices, &word(kind)),
        or_empty(psid.as_ref().map(|psid| format!(" ({psid})")))
    )
}

fn line(Finding { check, result, count, tried, detail, at, output }: &Finding) -> String {
    let result = if *result == CheckResult::Fail { word(result).to_uppercase() } else { word(result) };
    let (at, output) =
        (at.as_ref().map(|end| format!("at {end}, ")), output.as_ref().map(|output| format!(": {output}")));
    format!(
        "  {result:<8} {check:<20} {:<9} {}{detail}{}\n",
        format!("{count} of {tried}"),
        or_empty(at),
        or_empty(output)
    )
}

fn describe(found: &SelfTest) -> String {
    let of_models = found.models.iter().map(|model| (title(model), &model.findings));
    let parts = [("This host and the whole fabric".to_owned(), &found.findings)].into_iter().chain(of_models);
    let parts: String = parts
        .map(|(title, findings)| format!("{title}\n{}\n", findings.iter().map(line).collect::<String>()))
        .collect();
    let [passing, failing, unknown] = [CheckResult::Pass, CheckResult::Fail, CheckResult::Unknown]
        .map(|result| found.all().filter(|one| one.result == result).count());
    let next = match found.result {
        CheckResult::Fail => "To report what fails, attach the file from: ibscope self-test --report FILE\n",
        CheckResult::Unknown => "Cannot tell: no reading was confirmed by another program.\n",
        CheckResult::Pass => "",
    };
    format!(
        "{parts}Checks: {passing} pass, {failing} fail, {unknown} unknown.\nA read-only test cannot check: {}.\n{next}",
        found.never_tried.join(", ")
    )
}
