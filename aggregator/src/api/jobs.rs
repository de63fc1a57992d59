//! The list of jobs, and posting one.

use std::time::Duration;

use ibscope_core::jobs::{Allocation, Placement};
use ibscope_core::model::{Caveat, Gap, Problem, counted, some_of, time};
use ibscope_core::monitor::{Monitor, PostedJob, Reply, Request};
use ibscope_store::Window;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::job_problems::JobProblems;
use super::{Failure, Parameters, bad_request, caveats, runs};
use crate::daemon::Shared;

pub const USUAL_TIME: Duration = Duration::from_secs(86_400);
const USUAL_JOBS: u32 = 1_000;
const MAX_JOBS: u32 = 200_000;

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct JobView {
    pub id: String,
    pub user: String,
    pub name: String,
    pub hosts: Vec<String>,
    /// The same, as a Slurm host list.
    pub host_list: String,
    pub start: Timestamp,
    /// `None` while it runs.
    pub end: Option<Timestamp>,
    /// The scheduler did not tell its end, so that is about when it was last seen.
    pub end_estimated: bool,
    /// In the scheduler's word.
    pub state: String,
    /// Those that were open on its hosts' links, or on the routes between them, while it ran.
    pub problems: Vec<Problem>,
    /// One of those lost or held up packets in its time. `false` is no all-clear: only `/job` gives a verdict.
    pub hurt: bool,
}

impl JobView {
    /// With no problems.
    pub(super) fn of(run: &Allocation) -> Self {
        let Allocation { id, user, name, hosts, start, end, is_end_estimated, state, .. } = run.clone();
        Self {
            id,
            user,
            name,
            hosts: run.host_names(),
            host_list: hosts,
            start,
            end,
            end_estimated: is_end_estimated && state != "completing",
            state,
            problems: Vec::new(),
            hurt: false,
        }
    }
}

pub(super) fn placed(monitor: &Monitor, run: Allocation) -> (Allocation, Placement) {
    let placement = Placement::of(&run, monitor.subnet(), monitor.names());
    (run, placement)
}

pub(super) fn without_routes<'a>(gaps: impl Iterator<Item = &'a Gap>) -> Option<Caveat> {
    let times = some_of(gaps.map(|gap| {
        if gap.since == Timestamp::MIN {
            format!("before {}", time::show(gap.until))
        } else {
            format!("from {} to {}", time::show(gap.since), time::show(gap.until))
        }
    }));
    (!times.is_empty()).then(|| {
        Caveat::unseen(format!("Links between switches had problems while the routes were not all known: {times}"))
    })
}

/// Newest first.
pub fn jobs(shared: &Shared, parameters: &Parameters) -> Result<Vec<JobView>, Failure> {
    let (monitor, now) = (shared.monitor(), shared.clock.now().wall);
    parameters.window()?;
    let until = parameters.time("until")?.map_or(now, |until| until.min(now));
    let since = parameters.time("since")?.unwrap_or(until.checked_sub(USUAL_TIME).unwrap_or(until));
    let (selection, users) = (parameters.selection(&monitor)?, parameters.all("user"));
    let (only_hurt, limit) = (parameters.flag("hurt")?, parameters.limit(USUAL_JOBS, MAX_JOBS)?);
    let is_selected = |(_, placement): &(Allocation, Placement)| {
        let ports = placement.host_of.keys().flat_map(|&adapter| monitor.subnet().cabled_ports(adapter));
        selection.is_everything() || ports.flat_map(<[_; 2]>::from).any(|port| selection.contains(port))
    };
    let all = runs::during(shared, &monitor, since, until)?
        .into_iter()
        .rev()
        .filter(|run| users.is_empty() || users.contains(&run.user));
    let most = if only_hurt { MAX_JOBS as usize } else { limit };
    let mut runs: Vec<_> = all.map(|run| placed(&monitor, run)).filter(is_selected).take(most + 1).collect();
    let is_cut_short = runs.len() > most;
    runs.truncate(most);

    let found = JobProblems::of(shared, &monitor, &runs)?;
    let wanted =
        runs.iter().zip(&found.of_run).filter(|(_, own)| !only_hurt || own.values().any(|&disturbed| disturbed));
    let has_more = is_cut_short || wanted.clone().nth(limit).is_some();
    let views = wanted.take(limit).map(|((run, _), own)| JobView {
        problems: own.keys().map(|&place| found.problems[place].clone()).collect(),
        hurt: own.values().any(|&disturbed| disturbed),
        ..JobView::of(run)
    });
    let cut = has_more.then(|| {
        Caveat::unseen("These are only the newest jobs. Ask about a shorter time, or raise the limit".to_owned())
    });
    let unmatched = runs.iter().filter(|(_, placement)| !placement.unmatched.is_empty()).count();
    let unmatched = (unmatched > 0)
        .then(|| Caveat::note(format!("Some hosts of {} are not on this fabric", counted(unmatched, "job"))));
    parameters.caveats.add(
        [runs::why_incomplete(shared, &monitor), cut, unmatched, without_routes(found.without_routes.iter())]
            .into_iter()
            .flatten(),
    );
    if let Some((oldest, _)) = runs.last() {
        parameters.caveats.add(caveats::of_window(
            shared,
            &monitor,
            Window::new(Some(oldest.start.max(since)), Some(until)),
        ));
    }
    Ok(views.collect())
}

pub fn post(shared: &Shared, parameters: &Parameters) -> Result<JobView, Failure> {
    let posted: PostedJob = serde_json::from_slice(&parameters.body).map_err(bad_request)?;
    let run = match shared.request(Request::PostJob(posted))?? {
        Reply::Job(run) => run,
        other => return Err(other.into()),
    };
    let (run, placement) = placed(&shared.monitor(), run);
    parameters.caveats.add(caveats::of_unmatched(placement.unmatched));
    Ok(JobView::of(&run))
}
