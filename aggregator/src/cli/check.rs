use ibscope_common::check::{CheckFlags, Fitness, HostCheck, IfUnknown};
use ibscope_core::model::word;

use super::{Verdict, selecting};
use crate::api::Received;
use crate::api::client::Client;
use crate::text::output::Format;
use crate::text::{cells, output};

#[derive(clap::Args)]
pub struct Arguments {
    /// Hosts, by name, host list (node[001-016]) or job:ID. A switch stands for the hosts on it
    #[arg(value_name = "SELECTOR", required = true)]
    selectors: Vec<String>,
    #[command(flatten)]
    flags: CheckFlags,
    #[command(flatten)]
    format: Format,
}

pub(super) fn run(arguments: &Arguments, client: &Client) -> anyhow::Result<Verdict> {
    let mut query = selecting(&arguments.selectors);
    query.extend(arguments.flags.ports.map(|ports| ("ports", ports.to_string())));
    query.extend(arguments.flags.rate.clone().map(|rate| ("rate", rate)));
    let checks: Received<Vec<HostCheck>> = match (client.get("check", &query), arguments.flags.unknown) {
        (Ok(checks), _) => checks,
        // A mistake in what was typed is no doubt about a host.
        (Err(error), Some(unknown)) if !client.was_refused() => {
            output::print(&format!("unknown: {error}\n"))?;
            return Ok(Verdict::of(unknown == IfUnknown::Fail, false));
        }
        (Err(error), _) => return Err(error),
    };
    output::note_caveats(client);
    let rows = checks.iter().map(|check| cells([&check.host, &word(check.result), &check.reasons.join("; ")]));
    output::print(&match arguments.format {
        Format { json: true, .. } => output::json(&checks)?,
        Format { csv: true, .. } => output::csv("host result reasons", rows)?,
        _ => checks.iter().map(|check| format!("{} {}\n", check.host, check.line())).collect(),
    })?;
    let has = |result| checks.iter().any(|check| arguments.flags.counted_as(check.result) == result);
    Ok(Verdict::of(has(Fitness::Fail), has(Fitness::Unknown)))
}
