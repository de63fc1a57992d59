//! Whether it was the network: the verdict on one job, for its own time.

use std::collections::BTreeMap;

use ibscope_core::jobs::{Allocation, Placement};
use ibscope_core::model::{Caveat, Gap, counted, time};
use ibscope_core::monitor::Monitor;
use ibscope_core::topology::hostlist;
use ibscope_store::Window;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::job_problems::{JobProblems, span_of};
use super::job_traffic::{self, JobTraffic};
use super::jobs::{JobView, placed, without_routes};
use super::{Failure, Parameters, caveats, past_problems, runs};
use crate::daemon::Shared;

/// Of an array, or of a job that was requeued. Each costs a search of the history.
const MAX_MEASURED_RUNS: usize = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum JobVerdict {
    Hurt,
    /// Its links had problems, but those lost and held up nothing in its time.
    Exposed,
    /// Nothing was found, but not all was seen.
    Unknown,
    Clean,
}

/// Of all its runs together: the tasks of an array, or each time that it was started.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct JobReport {
    #[serde(flatten)]
    pub job: JobView,
    pub verdict: JobVerdict,
    /// The ids of the problems that hurt it.
    pub hurt_by: Vec<String>,
    /// What was not observed, in words.
    pub unseen: Vec<String>,
    /// Oldest first.
    pub runs: Vec<RunView>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct RunView {
    pub id: String,
    pub host_list: String,
    pub start: Timestamp,
    pub end: Option<Timestamp>,
    pub state: String,
    pub hurt: bool,
    /// Only of the latest runs.
    pub traffic: Option<JobTraffic>,
}

fn note_unobserved(shared: &Shared, monitor: &Monitor, parameters: &Parameters, run: &Allocation) {
    let now = shared.clock.now();
    let (since, until) = span_of(run, now.wall);
    let moment_before = since.checked_sub(jiff::SignedDuration::from_millis(1)).ok().min(Some(now.wall));
    parameters.caveats.add(caveats::of_window(shared, monitor, Window::new(moment_before, Some(until))));
}

pub fn job(shared: &Shared, parameters: &Parameters) -> Result<JobReport, Failure> {
    let (monitor, now, typed) = (shared.monitor(), shared.clock.now().wall, parameters.selectors("job")?.concat());
    let id = runs::job_in(typed.trim()).unwrap_or(typed.trim());
    let runs: Vec<_> = runs::with_id(shared, &monitor, id)?.into_iter().map(|run| placed(&monitor, run)).collect();
    let mut job = together(id, &runs);
    if let Some(end) = job.end.filter(|&end| monitor.observed().last() > Some(end)) {
        // How the fabric is now has no bearing on it.
        parameters.caveats.take();
        parameters.caveats.add(
            job.end_estimated.then(|| {
                Caveat::note(format!("The scheduler reported no end time. The estimate is {}", time::show(end)))
            }),
        );
    } else if runs.iter().any(|(run, _)| !run.was_posted) {
        parameters.caveats.add(runs::why_incomplete(shared, &monitor).map(|caveat| Caveat::note(caveat.text)));
    }
    let found = JobProblems::of(shared, &monitor, &runs)?;
    let mut own: BTreeMap<usize, bool> = BTreeMap::new();
    for (&place, &disturbed) in found.of_run.iter().flatten() {
        *own.entry(place).or_default() |= disturbed;
    }
    job.problems = own.keys().map(|&place| found.problems[place].clone()).collect();
    job.hurt = own.values().any(|&disturbed| disturbed);
    if let Some(end) = job.end {
        past_problems::rewind_problems(shared, &monitor, &mut job.problems, end)?;
    }

    let unmeasured = runs.len().saturating_sub(MAX_MEASURED_RUNS);
    let mut views = Vec::new();
    for (place, (placed_run, own)) in runs.iter().zip(&found.of_run).enumerate() {
        let is_measured = place >= unmeasured;
        if is_measured {
            note_unobserved(shared, &monitor, parameters, &placed_run.0);
        }
        let hurting = own.iter().filter(|&(_, &disturbed)| disturbed).map(|(&place, _)| &found.problems[place]);
        let hurt_at = hurting.flat_map(|problem| problem.involved()).map(|end| end.id()).collect();
        let traffic = is_measured
            .then(|| job_traffic::measure(shared, &monitor, parameters, placed_run, &hurt_at))
            .transpose()?;
        let Allocation { id, hosts, start, end, state, .. } = placed_run.0.clone();
        views.push(RunView {
            id,
            host_list: hosts,
            start,
            end,
            state,
            hurt: own.values().any(|&disturbed| disturbed),
            traffic,
        });
    }
    let needs_routes = |gap: &&Gap| {
        runs.iter().any(|(run, placement)| placement.hosts_found > 1 && run.overlaps(gap.since, gap.until.min(now)))
    };
    let unmatched = runs.iter().flat_map(|(_, placement)| placement.unmatched.clone()).collect();
    let earlier = (unmeasured > 0).then(|| {
        Caveat::unseen(format!(
            "Of {} only the problems were looked at. Ask about one, by its own id",
            counted(unmeasured, "earlier run")
        ))
    });
    let doubts = [
        caveats::of_unmatched(unmatched),
        caveats::of_damage(&monitor),
        without_routes(found.without_routes.iter().filter(needs_routes)),
        earlier,
    ];
    parameters.caveats.add(doubts.into_iter().flatten());

    let unseen = parameters.caveats.unseen();
    let verdict = match (job.hurt, job.problems.is_empty(), unseen.is_empty()) {
        (true, ..) => JobVerdict::Hurt,
        (_, false, _) => JobVerdict::Exposed,
        (.., false) => JobVerdict::Unknown,
        _ => JobVerdict::Clean,
    };
    let hurt_by =
        own.iter().filter(|&(_, &disturbed)| disturbed).map(|(&place, _)| found.problems[place].id.clone()).collect();
    Ok(JobReport { job, verdict, hurt_by, unseen, runs: views })
}

/// `runs` are never none, and oldest first.
fn together(id: &str, runs: &[(Allocation, Placement)]) -> JobView {
    let (all, last) = (|| runs.iter().map(|(run, _)| run), &runs[runs.len() - 1].0);
    JobView::of(&Allocation {
        id: if all().all(|run| run.id == last.id) { last.id.clone() } else { id.to_owned() },
        hosts: hostlist::compress(all().flat_map(Allocation::host_names)),
        start: runs[0].0.start,
        end: all().map(|run| run.end).collect::<Option<Vec<_>>>().and_then(|ends| ends.into_iter().max()),
        ..last.clone()
    })
}
