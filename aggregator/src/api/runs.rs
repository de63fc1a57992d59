//! Finding the runs of jobs, in memory and in the journal, and the selector `job:ID`.

use std::time::Duration;

use axum::http::StatusCode;
use ibscope_core::format::{JournalEntry, KeyRange};
use ibscope_core::jobs::{Allocation, JobRun, allocations, family_of};
use ibscope_core::model::{Caveat, time};
use ibscope_core::monitor::Monitor;
use ibscope_core::topology::hostlist;
use jiff::Timestamp;

use super::{Failure, Parameters, bad_request};
use crate::daemon::Shared;

const DAY: Duration = Duration::from_secs(86_400);
/// A run is stored under its end, so a search by time looks this far past that time.
const LONGEST_RUN: Duration = DAY.saturating_mul(30);
const MAX_JOBS_IN_SELECTORS: usize = 100;

fn stored(
    shared: &Shared,
    keys: &KeyRange,
    since: Timestamp,
    is_wanted: impl Fn(&JobRun) -> bool,
) -> Result<Vec<JobRun>, Failure> {
    let runs = shared.archive.journal(keys, since)?.into_iter().filter_map(|entry| entry.run().transpose());
    Ok(runs.filter(|run| run.as_ref().map_or(true, &is_wanted)).collect::<Result<_, _>>()?)
}

/// Those that ran at some time between the two.
pub fn during(
    shared: &Shared,
    monitor: &Monitor,
    since: Timestamp,
    until: Timestamp,
) -> Result<Vec<Allocation>, Failure> {
    let keys = JournalEntry::runs_that_ended(since, until.checked_add(LONGEST_RUN).unwrap_or(until));
    let has_begun = |run: &JobRun| run.start <= until;
    let in_memory = monitor.jobs().in_memory().filter(|run| has_begun(run)).cloned();
    let mut all = allocations(stored(shared, &keys, since, has_begun)?.into_iter().chain(in_memory));
    all.retain(|run| run.overlaps(since, until));
    Ok(all)
}

/// Never none. Ids come round again, so these are of the latest job that had it.
pub fn with_id(shared: &Shared, monitor: &Monitor, id: &str) -> Result<Vec<Allocation>, Failure> {
    JobRun::check_id(id).map_err(bad_request)?;
    let search = |id: &str| {
        let mut found: Vec<JobRun> = monitor.jobs().in_memory().filter(|run| run.has_id(id)).cloned().collect();
        for since in [shared.clock.now().wall.checked_sub(LONGEST_RUN).unwrap_or(Timestamp::MIN), Timestamp::MIN] {
            found.extend(stored(shared, &JournalEntry::runs_with_id(id), since, |run| run.has_id(id))?);
            if !found.is_empty() {
                break;
            }
        }
        Ok::<_, Failure>(found)
    };
    let mut found = search(id)?;
    // The components of a job talk to each other, so one stands for all.
    if let Some(family) = found.first().filter(|run| run.id.contains('+')).map(|run| family_of(&run.id).to_owned()) {
        found = search(&family)?;
    }
    let mut all = allocations(found);
    let Some(last) = all.last().cloned() else {
        let why = why_incomplete(shared, monitor)
            .map_or("Jobs that wait are not known. To list the others: ibscope jobs".to_owned(), |caveat| caveat.text);
        return Err(Failure(StatusCode::NOT_FOUND, format!("no job {id} is known to have run. {why}")));
    };
    all.retain(|run| {
        run.user == last.user
            && last.start.duration_since(run.end.unwrap_or(last.start)).as_secs() < LONGEST_RUN.as_secs() as i64
    });
    Ok(all)
}

/// Why jobs may be missing.
pub fn why_incomplete(shared: &Shared, monitor: &Monitor) -> Option<Caveat> {
    let Some(slurm) = shared.health().slurm.clone() else {
        let how =
            "Slurm is not followed, so only posted jobs are known. To follow it, set `enabled = true` under [slurm]";
        return monitor.jobs().in_memory().next().is_none().then(|| Caveat::note(how.to_owned()));
    };
    let last = monitor.jobs().slurm().queue;
    let since = last.map_or("yet".to_owned(), |last| format!("since {}", time::show(last)));
    if let (None, Some(error), Some(until)) = (&slurm.error, &slurm.accounting_error, monitor.jobs().slurm().accounted)
    {
        return Some(Caveat::note(format!("Short jobs since {} may be missing: {error}", time::show(until))));
    }
    let cause = slurm.error.map(|error| format!(": {error}"));
    (cause.is_some() || last < Some(shared.started))
        .then(|| Caveat::unseen(format!("Slurm has not listed its jobs {since}{}", cause.unwrap_or_default())))
}

pub fn job_in(item: &str) -> Option<&str> {
    item.split_at_checked(4).filter(|(prefix, _)| prefix.eq_ignore_ascii_case("job:")).map(|(_, id)| id.trim())
}

/// With the hosts of each job in the place of its `job:ID`.
pub fn resolve_selectors(
    shared: &Shared,
    selectors: Vec<&mut String>,
    mut note: impl FnMut(&Allocation),
) -> Result<(), Failure> {
    let mut jobs = 0;
    for selector in
        selectors.into_iter().filter(|selector| hostlist::split(selector).any(|item| job_in(item).is_some()))
    {
        let (monitor, mut items) = (shared.monitor(), Vec::new());
        // A node may call itself anything.
        if monitor.names().matcher(monitor.subnet()).find(selector).is_ok_and(|nodes| !nodes.is_empty()) {
            continue;
        }
        for item in hostlist::split(selector) {
            let Some(id) = job_in(item) else {
                items.push(item.to_owned());
                continue;
            };
            jobs += 1;
            if jobs > MAX_JOBS_IN_SELECTORS {
                return Err(bad_request(format!(
                    "the selectors name more than the limit of {MAX_JOBS_IN_SELECTORS} jobs"
                )));
            }
            let runs = with_id(shared, &monitor, id)?;
            runs.last().into_iter().for_each(&mut note);
            items.push(hostlist::compress(runs.iter().flat_map(JobRun::host_names)));
        }
        *selector = items.join(",");
    }
    Ok(())
}

impl Parameters {
    /// What each query begins with: its selectors become those of hosts, and it says if it is not current.
    pub fn prepared(mut self, shared: &Shared) -> Result<Self, Failure> {
        self.note_staleness(shared);
        let (caveats, has_a_time) =
            (self.caveats.clone(), self.pairs.iter().any(|(name, _)| name == "since" || name == "at"));
        let selectors = self.pairs.iter_mut().filter(|(name, _)| ["select", "from", "to"].contains(&name.as_str()));
        resolve_selectors(shared, selectors.map(|(_, value)| value).collect(), |run| {
            let ran = |end| {
                format!(
                    "job:{} stands only for its hosts. It ran from {} to {}",
                    run.id,
                    time::show(run.start),
                    time::show(end)
                )
            };
            caveats.add(run.end.filter(|_| !has_a_time).map(ran).map(Caveat::note));
        })?;
        Ok(self)
    }
}
