use std::path::PathBuf;

use anyhow::Context;
use ibscope_common::text::FileKind;
use ibscope_core::model::{counted, time, word};
use ibscope_core::monitor::PostedJob;
use ibscope_core::topology::hostlist;
use jiff::Timestamp;
use reqwest::Method;

use super::{Selectors, Span, Verdict};
use crate::api::Received;
use crate::api::client::{Client, Query};
use crate::api::job::JobReport;
use crate::api::jobs::JobView;
use crate::text::output::Format;
use crate::text::{self, cells, jobs, or_empty, output, problems};

const RUNS_SHOWN: usize = 30;

#[derive(clap::Args)]
pub struct ListArguments {
    #[command(flatten)]
    selectors: Selectors,
    /// Only those that the network has hurt
    #[arg(long)]
    hurt: bool,
    /// Only those of these users
    #[arg(long = "user", value_name = "USERS", value_delimiter = ',')]
    users: Vec<String>,
    /// Only this many of the newest [default: 1000]
    #[arg(long, short = 'n', value_name = "N")]
    limit: Option<u32>,
    #[command(flatten)]
    span: Span,
    #[command(flatten)]
    format: Format,
}

#[derive(clap::Args)]
pub struct JobArguments {
    /// As in 81234, or 81234_7 for one task of an array
    id: String,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(clap::Args)]
pub struct PostArguments {
    /// The job's id in its scheduler
    id: String,
    /// Its hosts, as in node[001-016]. They are required at its start
    #[arg(long, value_name = "LIST")]
    hosts: Option<String>,
    /// A file with a host at the start of each line, such as $PBS_NODEFILE
    #[arg(long, value_name = "FILE", conflicts_with = "hosts")]
    hosts_file: Option<PathBuf>,
    /// The job's user
    #[arg(long)]
    user: Option<String>,
    /// The job's name
    #[arg(long)]
    name: Option<String>,
    /// When it started [default: now, unless that has been posted]
    #[arg(long, value_name = "TIME", value_parser = time::parse_local)]
    start: Option<Timestamp>,
    /// It has ended: now, or then
    #[arg(long, value_name = "TIME", num_args = 0..=1, value_parser = time::parse_local)]
    end: Option<Option<Timestamp>>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub(super) fn list(arguments: &ListArguments, client: &Client) -> anyhow::Result<Verdict> {
    let mut query = [arguments.selectors.query(), arguments.span.query()].concat();
    query.extend(arguments.users.iter().map(|user| ("user", user.clone())));
    query.extend(arguments.limit.map(|limit| ("limit", limit.to_string())));
    query.extend(arguments.hurt.then(|| ("hurt", "true".to_owned())));
    let all: Received<Vec<JobView>> = client.get("jobs", &query)?;
    let has_unseen = output::before_verdict(&output::caveats_of(client), arguments.format.is_text() && arguments.hurt)?;
    output::print(&match (&arguments.format, arguments.hurt) {
        (Format { json: true, .. }, _) => output::json(&all)?,
        (Format { csv: true, .. }, _) => csv(&all)?,
        _ if !all.is_empty() => text::table(&jobs::HEADINGS, all.iter().map(jobs::row)),
        (_, true) if has_unseen => format!("{}.\n", problems::none_found(true)),
        (_, true) => "No job that ibscope knows of was hurt.\n".to_owned(),
        (_, false) => "No jobs.\n".to_owned(),
    })?;
    Ok(Verdict::of(arguments.hurt && !all.is_empty(), arguments.hurt && has_unseen))
}

fn csv(all: &[JobView]) -> anyhow::Result<String> {
    let rows = all.iter().map(|job| {
        let kinds = job.problems.iter().map(|problem| word(problem.kind)).collect::<Vec<_>>().join(" ");
        cells([
            &job.id,
            &job.user,
            &job.name,
            &job.start,
            &or_empty(job.end),
            &job.state,
            &job.host_list,
            &job.hurt,
            &kinds,
        ])
    });
    output::csv("id user name start end state host_list hurt problems", rows)
}

pub(super) fn job(arguments: &JobArguments, client: &Client) -> anyhow::Result<Verdict> {
    let report: Received<JobReport> = client.get("job", &vec![("job", arguments.id.clone())])?;
    let mut caveats = output::caveats_of(client);
    // The answer has those itself, before its verdict.
    caveats.retain(|caveat| arguments.json || !caveat.bars_all_clear);
    output::before_verdict(&caveats, false)?;
    output::print(&if arguments.json { output::json(&report)? } else { describe(&report) })?;
    Ok(Verdict::of(!report.job.problems.is_empty(), !report.unseen.is_empty()))
}

fn describe(report: &JobReport) -> String {
    let facts = jobs::facts(&report.job).into_iter().filter(|(_, value)| !value.is_empty());
    let mut text = format!("Job {}\n", report.job.id);
    text.extend(facts.map(|(name, value)| format!("  {name:<7}{value}\n")));
    text += "\n";
    text.extend(report.unseen.iter().cloned().chain([jobs::verdict(report)]).map(|line| format!("{line}.\n")));
    if !report.job.problems.is_empty() {
        text += &format!("\n{}", problems::describe(&report.job.problems, Some(Timestamp::now()), false));
    }
    if report.runs.len() > 1 {
        let mut runs: Vec<_> = report.runs.iter().collect();
        runs.sort_by_key(|run| !run.hurt);
        let table = text::table(&jobs::RUN_HEADINGS, runs.into_iter().take(RUNS_SHOWN).map(jobs::run_row));
        text += &format!(
            "\nIt has {}. The figures after this list are of the last.\n{table}",
            counted(report.runs.len(), "run")
        );
    }
    if let Some(traffic) = report.runs.last().and_then(|run| run.traffic.as_ref()) {
        text += "\n";
        text.extend(jobs::traffic(traffic).into_iter().map(|line| format!("{line}.\n")));
        for (title, links) in jobs::link_tables(traffic) {
            text += &format!("\n{title}\n{}", text::table(&jobs::LINK_HEADINGS, links.iter().map(jobs::link_row)));
        }
    }
    text
}

fn hosts_in(text: &str) -> String {
    let lines = text.split(['\n', '\r']).filter_map(|line| line.split('#').next()?.split_whitespace().next());
    hostlist::compress(lines.map(str::to_owned))
}

pub fn post(arguments: PostArguments, client: &Client) -> anyhow::Result<()> {
    let PostArguments { id, hosts, hosts_file, user, name, start, end, json } = arguments;
    let listed = hosts_file.map(|path| FileKind::NodeList.parse(&path, |text| Ok(hosts_in(text)))).transpose()?;
    let posted = PostedJob {
        id,
        user,
        name,
        hosts: hosts.or(listed),
        start,
        end: end.map(|time| time.unwrap_or_else(Timestamp::now)),
    };
    let body = serde_json::to_string(&posted).context("cannot write the request")?;
    let job: Received<JobView> = client.send(Method::POST, "jobs", &Query::new(), body)?;
    output::note_caveats(client);
    if json {
        return Ok(output::print(&output::json(&job)?)?);
    }
    let what = job
        .end
        .map_or(format!("has run since {}", time::show(job.start)), |end| format!("ended at {}", time::show(end)));
    Ok(output::print(&format!("Job {} {what}, on {}.\n", job.id, counted(job.hosts.len(), "host")))?)
}
