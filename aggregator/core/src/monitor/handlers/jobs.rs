//! What the schedulers tell of jobs and nodes, and the readings of the routes that those jobs use.

use std::sync::Arc;

use crate::diagnose::PowerSaving;
use crate::format::JournalEntry;
use crate::jobs::{JobRun, SlurmReport};
use crate::model::{LinkId, Now};
use crate::monitor::Monitor;
use crate::monitor::messages::Action;
use crate::monitor::request::{PostedJob, Refusal};
use crate::routing::RouteReading;
use crate::topology::hostlist;

impl Monitor {
    pub(super) fn slurm_reported(&mut self, report: SlurmReport, now: Now) {
        let is_of_nodes = matches!(report, SlurmReport::PoweredDown(..));
        let ended = self.jobs.take_report(report, self.policy.slurm_interval.unwrap_or_default(), now);
        if is_of_nodes {
            self.find_powered_down_adapters();
            self.diagnosis.bring_pass_forward(now.monotonic);
        } else {
            self.jobs_changed(&ended);
        }
    }

    pub(super) fn post_job(&mut self, posted: PostedJob, now: Now) -> Result<JobRun, Refusal> {
        let (run, ended) = self.jobs.post(posted, now)?;
        self.jobs_changed(&ended);
        Ok(run)
    }

    pub(super) fn expire_jobs(&mut self, now: Now) {
        let ended = self.jobs.expire(self.policy.slurm_interval.is_some(), now);
        if !ended.is_empty() {
            self.jobs_changed(&ended);
        }
    }

    fn jobs_changed(&mut self, ended: &[JobRun]) {
        if self.jobs.has_unsaved_runs() {
            self.exposure.jobs_changed();
        }
        ended.iter().flat_map(JournalEntry::of_run).for_each(|entry| self.commits.add_to_journal(entry));
    }

    pub(super) fn find_powered_down_adapters(&mut self) {
        let (slurm, inventory) = (self.jobs.slurm(), &self.inventory);
        let hosts = hostlist::expand(&slurm.powered_down).unwrap_or_default();
        let adapters =
            hosts.iter().flat_map(|host| inventory.names().matcher(inventory.subnet()).find(host).unwrap_or_default());
        self.power_saving = Arc::new(PowerSaving {
            adapters: adapters.collect(),
            listed: slurm.nodes,
            interval: self.policy.slurm_interval,
        });
    }

    pub(super) fn add_jobs_to_problems(&mut self) {
        if self.jobs.running().is_empty() || self.problems().all().is_empty() {
            return;
        }
        let routes = self.routes.latest().map(|reading| &reading.routes);
        self.exposure.add_jobs(self.diagnosis.open_problems_mut(), self.jobs.running(), &self.inventory, routes);
    }

    pub(super) fn routes_read(&mut self, reading: Arc<RouteReading>, changes: Vec<JournalEntry>) {
        self.routes.take_reading(reading);
        self.exposure.routes_changed();
        if !changes.is_empty() {
            self.commits.hurry();
        }
        changes.into_iter().for_each(|entry| self.commits.add_to_journal(entry));
    }

    /// The link has come up or gone down.
    pub(super) fn note_new_routes(&mut self, link: LinkId, now: Now) {
        let subnet = self.inventory.subnet();
        if link.iter().all(|end| subnet.is_switch(end.guid)) {
            return self.routes.note_reroute(now.monotonic);
        }
        self.routes.note_host_change(now.monotonic);
        if self.policy.slurm_interval.is_some() && !subnet.is_up(link[0]) {
            self.actions.push(Action::AskSlurmForNodes);
        }
    }
}
