//! The review in words.

use std::time::Duration;

use ibscope_core::model::{End, Remarks, counted, rough_duration, shorten, time, word};

use super::document::Document;
use super::{cells, or_empty};
use crate::api::report::{Availability, Fault, Report};

/// Of each table. The JSON has all.
const MAX_ROWS: usize = 50;

fn length(seconds: f64) -> String {
    rough_duration(Duration::try_from_secs_f64(seconds).unwrap_or_default())
}

fn between(ends: &[End]) -> String {
    ends.iter().map(End::to_string).collect::<Vec<_>>().join(" and ")
}

/// With no rows, it says that nothing was `found`.
fn table<T>(
    document: &mut Document,
    headings: &'static [&'static str],
    all: &[T],
    row: impl Fn(&T) -> Vec<String>,
    none: &str,
) {
    if all.is_empty() {
        return document.paragraph(none);
    }
    document.table(headings, all.iter().take(MAX_ROWS).map(row).collect());
    if all.len() > MAX_ROWS {
        document.paragraph(format!("There are {} more, which --json lists.", all.len() - MAX_ROWS));
    }
}

pub fn document(report: &Report) -> Document {
    let mut document = Document::new(format!("InfiniBand review of {}", report.fabric));
    let whole = report.until.duration_since(report.since).as_secs_f64().round();
    let simulated = if report.simulated { " The fabric is simulated." } else { "" };
    document.paragraph(format!(
        "From {} to {}. ibscope observed {} of those {}.{simulated}",
        time::show(report.since),
        time::show(report.until),
        length(report.observed_seconds),
        length(whole)
    ));
    document.heading("What was not observed");
    if report.unseen.is_empty() {
        document.paragraph("The fabric was observed all the time.");
    }
    report.unseen.iter().for_each(|text| document.paragraph(format!("{text}.")));
    let none = if report.observed_seconds > 0.0 {
        "None was found in what was observed."
    } else {
        "Cannot tell: none of that time was observed."
    };

    document.heading("Availability");
    let kinds = [("Between switches", &report.links_between_switches), ("Of hosts", &report.links_of_hosts)];
    let kinds: Vec<_> = kinds.into_iter().filter(|(_, links)| links.links > 0).collect();
    table(
        &mut document,
        &["Links", "Count", "Up", "Went down", "Time down, summed"],
        &kinds,
        |&(name, links)| availability(name, links),
        none,
    );

    document.heading("What broke");
    if !report.faults.is_empty() {
        document.paragraph(repairs(&report.faults));
    }
    table(&mut document, &["Since", "Severity", "Problem", "Lasted", "End", "Ticket"], &report.faults, fault, none);

    document.heading("Repeat offenders");
    table(
        &mut document,
        &["Link", "Problems", "Downs, at least"],
        &report.repeat_offenders,
        |one| cells([&between(&one.ends), &one.problems, &one.downs]),
        none,
    );

    document.heading("Links that are getting worse");
    table(&mut document, &["Link", "Sign"], &report.worsening, |one| cells([&between(&one.ends), &one.sign]), none);

    document.heading("Jobs that were hurt");
    let job = |job: &crate::api::jobs::JobView| {
        let by = job.problems.iter().find(|problem| problem.disturbs_traffic()).map(|problem| &problem.summary);
        cells([&job.id, &job.user, &time::show(job.start), &shorten(&job.host_list, 80), &or_empty(by)])
    };
    table(&mut document, &["Job", "User", "Start", "Hosts", "Worst problem"], &report.hurt_jobs, job, none);

    document.heading("Parts to order");
    let part = |one: &crate::api::report::PartToOrder| {
        cells([&one.part, &one.end, &one.why, &if one.at_fault { "It is at fault" } else { "Check it first" }])
    };
    table(&mut document, &["Part", "In", "Why", "Verdict"], &report.parts_to_order, part, none);

    if !report.isolation.is_empty() {
        document.heading("Automatic isolation");
        table(
            &mut document,
            &["Time", "Step", "What and why"],
            &report.isolation,
            |event| cells([&time::show(event.time), &word(event.kind), &event.summary]),
            none,
        );
    }
    document
}

fn availability(name: &str, links: &Availability) -> Vec<String> {
    // Rounded down, so that only links that were never down show as 100%.
    let share = ((1.0 - links.down_seconds / links.observed_seconds) * 1e6).floor() / 1e4;
    cells([&name, &links.links, &format!("{share}%"), &links.links_that_were_down, &length(links.down_seconds)])
}

fn repairs(faults: &[Fault]) -> String {
    let mut seconds: Vec<f64> = faults.iter().filter(|fault| fault.was_repaired()).map(|fault| fault.seconds).collect();
    seconds.sort_by(f64::total_cmp);
    let tally = format!(
        "{}, with {} still open at the end.",
        counted(faults.len(), "problem"),
        faults.iter().filter(|fault| fault.open).count()
    );
    match seconds.last() {
        Some(&longest) => {
            let median = (seconds[(seconds.len() - 1) / 2] + seconds[seconds.len() / 2]) / 2.0;
            format!(
                "{tally} {} of hardware ended, after a median of {} and at most {}.",
                counted(seconds.len(), "fault"),
                length(median),
                length(longest)
            )
        }
        None => tally,
    }
}

fn fault(fault: &Fault) -> Vec<String> {
    let (problem, end) = (
        &fault.problem,
        if fault.open { "still open" } else { fault.closed_because.as_deref().unwrap_or("it went away") },
    );
    let ticket = problem.evidence.iter().find_map(|line| line.strip_prefix(Remarks::TICKET));
    cells([
        &time::show(problem.since),
        &word(problem.severity),
        &problem.summary,
        &length(fault.seconds),
        &end,
        &or_empty(ticket),
    ])
}
