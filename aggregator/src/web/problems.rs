//! A list of problems.

use ibscope_core::model::{Problem, rough_duration, time, word};
use jiff::Timestamp;
use maud::{Markup, html};

use super::health::Health;
use super::markup::{end, job, sentence};

const PROBLEMS_IN_FULL: usize = 10;
const MAX_PROBLEMS: usize = 200;
const AFFECTED_SHOWN: usize = 6;

pub fn section(title: &str, problems: &[Problem]) -> Markup {
    html! {
        @if !problems.is_empty() {
            section #problems {
                h2 { (title) }
                @for (place, one) in problems.iter().take(MAX_PROBLEMS).enumerate() { (problem(one, place < PROBLEMS_IN_FULL)) }
                @if problems.len() > MAX_PROBLEMS { p { (sentence(&format!("To list all {}: `ibscope problems`", problems.len()))) } }
            }
        }
    }
}

fn problem(problem: &Problem, is_open: bool) -> Markup {
    let lasted = problem.resolved.unwrap_or_else(Timestamp::now).duration_since(problem.since);
    let health = if problem.silenced.is_some() { Health::Silenced } else { Health::Problem(problem.severity) };
    html! {
        article.problem.(health.class()) data-key={ (problem.id) " " (problem.since) } {
            h3 {
                (health.badge(if problem.resolved.is_some() { format!("{}, resolved", word(problem.severity)) } else { health.word().to_owned() })) " "
                @if let Some(first) = problem.ends.first() { a href=(first.page_address()) { (problem.summary) } } @else { (problem.summary) }
            }
            details open[is_open] {
                summary.faint {
                    "Since " (time::show(problem.since)) " (" (rough_duration(lasted.try_into().unwrap_or_default())) ")"
                    @if let Some(resolved) = problem.resolved { ", resolved at " (time::show(resolved)) }
                    @if problem.recovering { ", not seen just now" }
                }
                ul.faint {
                    @for line in &problem.evidence { li { (sentence(line)) } }
                    @if let Some(reason) = &problem.silenced { li { "Silenced: " (reason) } }
                }
                @if !problem.affected.is_empty() {
                    p data-key="affected" {
                        "Affected: "
                        @for (place, one) in problem.affected.iter().take(AFFECTED_SHOWN).enumerate() { @if place > 0 { ", " } (end(one)) }
                        @if problem.affected.len() > AFFECTED_SHOWN { " and more" }
                    }
                }
                @if !problem.jobs.is_empty() {
                    nav aria-label="Jobs" { @for one in problem.jobs.iter().take(AFFECTED_SHOWN) { (job(&one.id, format!("Job {}", one.id))) } }
                }
                @if problem.resolved.is_none() { p data-key="next" { b { "Next: " } (sentence(&problem.action)) } }
            }
        }
    }
}
