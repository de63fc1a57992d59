//! Which of some jobs use a link.

use ibscope_common::PortId;
use ibscope_core::jobs::{Allocation, JobIndex, Placement};
use ibscope_core::model::JobOfUser;
use ibscope_core::monitor::Monitor;
use ibscope_core::routing::Routes;

use super::job_problems::span_of;
use super::{Failure, runs};
use crate::daemon::Shared;

#[derive(Default)]
pub struct LinkUsers {
    index: JobIndex,
    jobs: Vec<JobOfUser>,
}

impl LinkUsers {
    pub fn among(monitor: &Monitor, runs: impl IntoIterator<Item = Allocation>) -> Self {
        let mut all = Self::default();
        for run in runs {
            all.index.add(all.jobs.len(), &Placement::of(&run, monitor.subnet(), monitor.names()));
            all.jobs.push(JobOfUser { id: run.id, user: run.user });
        }
        all
    }

    /// One that only ends as the run starts, or starts as it ends, shared nothing with it.
    pub fn beside(shared: &Shared, monitor: &Monitor, run: &Allocation) -> Result<Self, Failure> {
        let (since, until) = span_of(run, shared.clock.now().wall);
        let is_other = |other: &Allocation| other.key() != run.key() && other.start < until && other.end != Some(since);
        Ok(Self::among(monitor, runs::during(shared, monitor, since, until)?.into_iter().filter(is_other)))
    }

    /// Those that use a link in the direction from its first end to the other.
    pub fn on(&self, ends: [PortId; 2], routes: Option<&Routes>) -> Vec<JobOfUser> {
        let mut runs = routes.map(|routes| self.index.runs_out_of(ends[0], routes, |_| true)).unwrap_or_default();
        runs.extend(ends.iter().flat_map(|end| self.index.runs_on(end.guid)));
        let mut jobs: Vec<JobOfUser> = runs.into_iter().map(|run| self.jobs[run].clone()).collect();
        jobs.dedup();
        jobs
    }
}
