//! Which of the running jobs each open problem reaches. It is worked out again only when jobs, names or routes change.

use std::collections::{BTreeMap, HashMap, HashSet};

use ibscope_common::PortId;

use super::inventory::Inventory;
use crate::jobs::{JobIndex, JobRun, Placement, RunKey, allocations};
use crate::model::{End, JobOfUser, Problem};
use crate::routing::Routes;

/// The ports that are looked up in one pass, so that thousands of problems hold up no event. The rest follow in the next.
const MAX_PORTS: usize = 200;

#[derive(Default)]
pub struct JobExposure {
    /// By the run and its hosts, until the names change.
    placements: HashMap<(RunKey, String), Placement>,
    /// `None` once it is out of date.
    index: Option<(JobIndex, Vec<JobOfUser>)>,
    /// Rises with each change.
    generation: u64,
    /// When the jobs of each problem, with its ports, were last looked up.
    done: HashMap<(String, Vec<PortId>), u64>,
}

impl JobExposure {
    pub fn names_changed(&mut self) {
        self.placements.clear();
        self.jobs_changed();
    }

    pub fn jobs_changed(&mut self) {
        self.index = None;
        self.generation += 1;
    }

    pub fn routes_changed(&mut self) {
        self.generation += 1;
    }

    /// Adds to each problem the jobs that it reaches now. Those that have waited longest come first, and new ones before all.
    pub fn add_jobs<'a>(
        &mut self,
        problems: impl Iterator<Item = &'a mut Problem>,
        running: &BTreeMap<RunKey, JobRun>,
        inventory: &Inventory,
        routes: Option<&Routes>,
    ) {
        let key = |problem: &Problem| (problem.id.clone(), problem.involved().map(End::id).collect());
        let mut problems: Vec<_> =
            problems.filter(|problem| problem.disturbs_traffic() && !problem.recovering).collect();
        let present: HashSet<_> = problems.iter().map(|problem| key(problem)).collect();
        self.done.retain(|done, _| present.contains(done));
        problems.retain(|problem| self.done.get(&key(problem)) != Some(&self.generation));
        problems.sort_by_cached_key(|problem| self.done.get(&key(problem)).copied());
        let mut ports = 0;
        for problem in problems {
            if ports >= MAX_PORTS {
                break;
            }
            ports += problem.involved().count();
            let (index, jobs) = self.index.get_or_insert_with(|| index_of(running, inventory, &mut self.placements));
            let mut reached = index.runs_with_a_host_in(problem, inventory.subnet());
            reached.extend(routes.into_iter().flat_map(|routes| index.runs_routed_over(problem, routes, |_| true)));
            problem.add_jobs(reached.into_iter().map(|run| jobs[run].clone()));
            self.done.insert(key(problem), self.generation);
        }
    }
}

fn index_of(
    running: &BTreeMap<RunKey, JobRun>,
    inventory: &Inventory,
    placements: &mut HashMap<(RunKey, String), Placement>,
) -> (JobIndex, Vec<JobOfUser>) {
    let (mut earlier, mut index, mut jobs) = (std::mem::take(placements), JobIndex::default(), Vec::new());
    for run in allocations(running.values().cloned()) {
        let key = (run.key(), run.hosts.clone());
        let placement =
            earlier.remove(&key).unwrap_or_else(|| Placement::of(&run, inventory.subnet(), inventory.names()));
        index.add(jobs.len(), &placement);
        placements.insert(key, placement);
        jobs.push(JobOfUser { id: run.id, user: run.user });
    }
    (index, jobs)
}
