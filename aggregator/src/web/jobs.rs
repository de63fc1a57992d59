//! The list of jobs, and the verdict on one.

use ibscope_core::model::Severity;
use maud::html;

use super::Page;
use super::parts::{address, badge, end, facts, problems, table};
use crate::api::job::JobVerdict;
use crate::api::{self, Failure, Parameters};
use crate::daemon::Shared;
use crate::text::jobs;

pub fn list(shared: &Shared, parameters: &Parameters) -> Result<Page, Failure> {
    let all = api::jobs::jobs(shared, &parameters.clone().with("limit", super::parts::ROWS_SHOWN))?;
    let rows = all.iter().map(|job| {
        (vec![html! { a href=(address("job", &[("job", &job.id)])) { (job.id) } }], jobs::row(job).split_off(1))
    });
    let body = html! {
        h1 { "Jobs" }
        form.controls action="jobs" {
            @for (label, name, example) in [("On ", "select", "any host"), ("Of ", "user", "any user"), ("Since ", "since", "24h")] {
                label { (label) input name=(name) value=(parameters.all(name).join(",")) placeholder=(example); }
            }
            label { input type="checkbox" name="hurt" value="true" checked[parameters.flag("hurt")?]; " Only those that were hurt" }
            button { "Show" }
        }
        section { @if all.is_empty() { p { "No jobs." } } @else { (table(&jobs::HEADINGS, rows)) } }
    };
    Ok(Page::Shown { title: "Jobs".to_owned(), body })
}

pub fn page(shared: &Shared, parameters: &Parameters) -> Result<Page, Failure> {
    let report = api::job::job(shared, parameters)?;
    let (job, verdict) = (&report.job, jobs::verdict(&report));
    let mut span = vec![("select", job.host_list.clone()), ("since", job.start.to_string())];
    span.extend(job.end.map(|end| ("until", end.to_string())));
    let span: Vec<(&str, &str)> = span.iter().map(|(name, value)| (*name, value.as_str())).collect();
    let body = html! {
        h1 { "Job " (job.id) }
        nav {
            a href=(address("map", &span[..1])) { "Its hosts on the map" }
            a href=(address("events", &span)) { "Their events in its time" }
        }
        section #verdict {
            p {
                @match report.verdict {
                    JobVerdict::Hurt => (badge(Some(Severity::Critical), verdict)),
                    JobVerdict::Exposed => (badge(Some(Severity::Warning), verdict)),
                    JobVerdict::Unknown => span.badge.unknown { "? " (verdict) },
                    JobVerdict::Clean => (badge(None, verdict)),
                }
            }
            (facts(&jobs::facts(job)))
        }
        (problems(&job.problems))
        @if report.runs.len() > 1 {
            section { h2 { "Runs" } (table(&jobs::RUN_HEADINGS, report.runs.iter().map(|run| (Vec::new(), jobs::run_row(run))))) }
        }
        @if let Some(traffic) = report.runs.last().and_then(|run| run.traffic.as_ref()) {
            section { h2 { "Traffic" @if report.runs.len() > 1 { " of the last run" } } @for line in jobs::traffic(traffic) { p { (line) "." } } }
            @for (title, links) in jobs::link_tables(traffic) {
                @let rows = links.iter().map(|link| (vec![end(&link.from), end(&link.to)], jobs::link_row(link).split_off(2)));
                section { h2 { (title) } (table(&jobs::LINK_HEADINGS, rows)) }
            }
        }
    };
    Ok(Page::Shown { title: format!("Job {}", job.id), body })
}
