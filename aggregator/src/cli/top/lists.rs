//! The rows that the live view and `--once` share.

use ibscope_core::model::{Problem, counted, rough_duration, scaled, word};
use jiff::Timestamp;

use crate::api::links::LinkState;
use crate::api::status::Status;
use crate::api::top::{Top, TopLink};
use crate::text::cells;
use crate::text::counters::bound_sign;
use crate::text::links::{higher_percent, state};

pub const PROBLEM_HEADINGS: [&str; 4] = ["SEVERITY", "KIND", ">FOR", "PROBLEM"];
pub const LINK_HEADINGS: [&str; 6] = ["END A", "END B", ">A TO B", ">B TO A", ">STALL", ">ERRORS"];

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Order {
    Busiest,
    MostStalled,
    MostErrors,
}

impl Order {
    pub const ALL: [Self; 3] = [Self::Busiest, Self::MostStalled, Self::MostErrors];

    pub fn title(self) -> &'static str {
        ["Busiest links", "Most stalled links", "Most errors in the last hour"][self as usize]
    }

    pub fn of(self, top: &Top) -> &[TopLink] {
        [&top.busiest, &top.most_stalled, &top.most_errors][self as usize]
    }
}

pub fn headline(status: &Status) -> String {
    let (fabric, simulated) = (&status.fabric, if status.simulated { " (simulated)" } else { "" });
    let (up, agents) = (counted(fabric.links_up, "link"), counted(status.agents.connected, "agent"));
    let state =
        status.faults.first().cloned().unwrap_or_else(|| format!("{up} up, {} down, {agents}", fabric.links_down));
    format!("ibscope{simulated}: {state}")
}

pub fn problem_row(problem: &Problem) -> Vec<String> {
    let severity =
        if problem.silenced.is_some() { "silenced".to_owned() } else { word(problem.severity).to_uppercase() };
    let lasted = Timestamp::now().duration_since(problem.since).try_into().unwrap_or_default();
    let acknowledged = problem.remarks.acknowledged.as_ref().map(|by| format!("[{}] ", by.user));
    let summary = acknowledged
        .into_iter()
        .chain(problem.remarks.ticket.as_ref().map(|ticket| format!("[{ticket}] ")))
        .collect::<String>()
        + &problem.summary;
    cells([&severity, &word(problem.kind), &rough_duration(lasted), &summary])
}

pub fn link_row(TopLink { link, recent_errors, recent_lower_bounds }: &TopLink) -> Vec<String> {
    let [forth, back] =
        link.utilisation.map(|share| if link.state == LinkState::Up { higher_percent([share]) } else { state(link) });
    let errors = recent_errors.iter().flatten().fold(0.0, |sum, (_, &count)| sum + count as f64);
    let errors =
        bound_sign(recent_lower_bounds.iter().any(|counters| !counters.is_empty())).to_owned() + &scaled(errors, "");
    cells([&link.ends[0], &link.ends[1], &forth, &back, &higher_percent(link.stalled), &errors])
}
