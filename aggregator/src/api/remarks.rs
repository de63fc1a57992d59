//! Acknowledging problems, and giving them notes and a ticket.

use axum::http::StatusCode;
use clap::ValueEnum;
use ibscope_common::text::printable;
use ibscope_core::model::{Problem, ProblemKind, read_reason};
use ibscope_core::monitor::{Remark, Reply, Request};

use super::parameters::{Failure, Parameters, bad_request};
use crate::daemon::Shared;

const MAX_TICKET_CHARACTERS: usize = 200;

fn read_ticket(typed: &str) -> Result<String, String> {
    let is_fit = (1..=MAX_TICKET_CHARACTERS).contains(&typed.trim().chars().count());
    is_fit.then(|| printable(typed.trim())).ok_or(format!("give from 1 to {MAX_TICKET_CHARACTERS} characters"))
}

/// Each of `select` is a problem's id, a kind of problem, or a selector of one of its ends.
pub fn remark(shared: &Shared, parameters: &Parameters) -> Result<Vec<Problem>, Failure> {
    let remark = Remark {
        acknowledges: parameters.one("acknowledged", str::parse)?,
        ticket: parameters.one("ticket", read_ticket)?,
        note: parameters.one("note", read_reason)?,
    };
    if remark.acknowledges.is_none() && remark.ticket.is_none() && remark.note.is_none() {
        return Err(bad_request("give a note, or a ticket"));
    }
    let (monitor, kinds) = (shared.monitor(), parameters.each("kind", |typed| ProblemKind::from_str(typed, true))?);
    let open: Vec<&Problem> = monitor
        .problems()
        .ranked()
        .into_iter()
        .filter(|problem| kinds.is_empty() || kinds.contains(&problem.kind))
        .collect();
    let mut problems = Vec::new();
    for typed in parameters.selectors("select")? {
        let is_of_problems = ProblemKind::from_str(typed.split(':').next().unwrap_or_default(), false).is_ok();
        let selection = (!is_of_problems).then(|| monitor.select(std::slice::from_ref(&typed))).transpose()?;
        let is_meant = |problem: &&&Problem| {
            selection.as_ref().map_or(problem.id == typed || problem.kind.name() == typed, |selection| {
                selection.covers(&problem.ends)
            })
        };
        let meant: Vec<String> = open.iter().filter(is_meant).map(|problem| problem.id.clone()).collect();
        if meant.is_empty() {
            return Err(Failure(
                StatusCode::NOT_FOUND,
                printable(format!("{typed} has no such open problem. To list them: ibscope problems")),
            ));
        }
        problems.extend(meant);
    }
    problems.sort();
    problems.dedup();
    match shared.request(Request::Remark { user: parameters.user(), problems, remark })?? {
        Reply::Problems(problems) => Ok(problems),
        other => Err(other.into()),
    }
}
