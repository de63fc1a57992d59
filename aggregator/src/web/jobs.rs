//! The list of jobs, and the verdict on one.

use std::collections::BTreeSet;

use ibscope_core::model::Severity;
use maud::{Markup, html};

use super::form::{Control, Field, Form};
use super::health::Health;
use super::markup::{end, facts, sentence};
use super::tables::{ROWS_SHOWN, Row, table};
use super::{Outcome, address, markup, problems};
use crate::api::job::JobVerdict;
use crate::api::jobs::{JobView, USUAL_TIME};
use crate::api::{self, Caveats, Failure, Parameters};
use crate::daemon::Shared;
use crate::text::jobs;

const JOBS_ON_ANOTHER_PAGE: usize = 10;

fn job_table(all: &[JobView]) -> Markup {
    table(&jobs::HEADINGS, all.iter().map(|job| Row::new([markup::job(&job.id, &job.id)], jobs::row(job).split_off(1))))
}

/// The newest on the selected ports' hosts, for the page of a link or a node. Nothing if there are none.
pub fn section(shared: &Shared, parameters: &Parameters) -> Result<Markup, Failure> {
    // What is not known of the jobs says nothing of that link.
    let asked = Parameters { caveats: Caveats::default(), ..parameters.clone() }.with("limit", JOBS_ON_ANOTHER_PAGE);
    let newest = api::jobs::jobs(shared, &asked)?;
    Ok(html! {
        @if !newest.is_empty() {
            section #jobs {
                h2 { "The newest jobs on its hosts" }
                (job_table(&newest))
                p { a href=(address::changed("jobs", parameters, &[("step", "")])) { "All their jobs" } }
            }
        }
    })
}

pub fn list(shared: &Shared, typed: &Parameters) -> Result<Outcome, Failure> {
    let users: BTreeSet<String> = shared.monitor().jobs().in_memory().map(|run| run.user.clone()).collect();
    let fields = vec![
        Field::selector("all"),
        Field { name: "user", label: "User", if_empty: "any", control: Control::Text(users.into_iter().collect()) },
        Field::since("24h"),
        Field::until(),
        Field { name: "hurt", label: "Only those that were hurt", if_empty: "", control: Control::Checkbox },
    ];
    Ok(Form { action: "jobs", fields }.page(shared, typed, "Jobs", |parameters| {
        let all = api::jobs::jobs(shared, &parameters.clone().with("limit", ROWS_SHOWN))?;
        let usual_start = parameters.past_end().or(parameters.now).and_then(|end| end.checked_sub(USUAL_TIME).ok());
        Ok(html! {
            div.controls { (address::copy_button_of_list("jobs", typed, usual_start)?) }
            section { @if all.is_empty() { p { "No job matches." } } @else { (job_table(&all)) } }
        })
    }))
}

pub fn page(shared: &Shared, typed: &Parameters) -> Result<Outcome, Failure> {
    let report = api::job::job(shared, &typed.clone().prepared(shared)?)?;
    let (job, verdict) = (&report.job, jobs::verdict(&report));
    let mut runs: Vec<_> = report.runs.iter().collect();
    runs.sort_by_key(|run| !run.hurt);
    let mut span = vec![("select", job.host_list.clone()), ("since", job.start.to_string())];
    span.extend(job.end.map(|end| ("until", end.to_string())));
    let span: Vec<(&str, &str)> = span.iter().map(|(name, value)| (*name, value.as_str())).collect();
    let body = html! {
        h1 { "Job " (job.id) }
        nav {
            a href=(address::of("map", &span[..1])) { "Its hosts on the map" }
            a href=(address::of("events", &span)) { "Their events in its time" }
        }
        section #verdict {
            p {
                @match report.verdict {
                    JobVerdict::Hurt => (Health::Problem(Severity::Critical).badge(verdict)),
                    JobVerdict::Exposed => (Health::Problem(Severity::Warning).badge(verdict)),
                    JobVerdict::Unknown => (Health::Unread.badge(verdict)),
                    JobVerdict::Clean => (Health::Fine.badge(verdict)),
                }
            }
            (facts(&jobs::facts(job)))
        }
        (problems::section("Problems", &job.problems))
        @if report.runs.len() > 1 {
            section { h2 { "Runs" } (table(&jobs::RUN_HEADINGS, runs.into_iter().map(|run| Row::new([], jobs::run_row(run))))) }
        }
        @if let Some(traffic) = report.runs.last().and_then(|run| run.traffic.as_ref()) {
            section { h2 { "Traffic" @if report.runs.len() > 1 { " of the last run" } } @for line in jobs::traffic(traffic) { p { (sentence(&line)) } } }
            @for (title, links) in jobs::link_tables(traffic) {
                @let rows = links.iter().map(|link| Row::new([end(&link.from), end(&link.to)], jobs::link_row(link).split_off(2)));
                section { h2 { (title) } (table(&jobs::LINK_HEADINGS, rows)) }
            }
        }
    };
    Ok(Outcome::page(format!("Job {}", job.id), body))
}
