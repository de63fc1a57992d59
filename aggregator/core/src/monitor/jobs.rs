//! The jobs that run, and those that have only just ended. The journal has the rest.

use std::collections::{BTreeMap, HashSet};
use std::time::Duration;

use jiff::Timestamp;

use super::request::{PostedJob, Refusal};
use crate::format::RecordWriter;
use crate::jobs::{JobRun, RunKey, SlurmProgress, SlurmReport};
use crate::model::{CopyOnWrite, MonotonicTime, Now, SavedMap};

/// Of each of the two lists.
const MAX_RUNS: usize = 200_000;
/// Since Slurm last listed it. That is longer than the accounting takes to list it too.
const KEEP_ENDED: Duration = Duration::from_secs(900);
/// A scheduler may never post an end.
const LONGEST_RUN: Duration = Duration::from_secs(90 * 86_400);

#[derive(Clone, Default)]
pub struct Jobs {
    running: SavedMap<RunKey, JobRun>,
    /// With when each was last told of.
    ended: CopyOnWrite<BTreeMap<RunKey, (JobRun, MonotonicTime)>>,
    slurm: SlurmProgress,
    is_slurm_unsaved: bool,
}

impl Jobs {
    pub fn new(running: SavedMap<RunKey, JobRun>, slurm: SlurmProgress) -> Self {
        Self { running, slurm, ..Self::default() }
    }

    pub fn running(&self) -> &BTreeMap<RunKey, JobRun> {
        &self.running
    }

    /// Among them are all that the journal may not have yet.
    pub fn in_memory(&self) -> impl Iterator<Item = &JobRun> {
        self.running.values().chain(self.ended.values().map(|(run, _)| run))
    }

    pub fn slurm(&self) -> &SlurmProgress {
        &self.slurm
    }

    /// Returns the runs that have newly ended. `interval` is from one list of the queue to the next.
    pub fn take_report(&mut self, report: SlurmReport, interval: Duration, now: Now) -> Vec<JobRun> {
        self.is_slurm_unsaved = true;
        let runs = match report {
            SlurmReport::Queue(time, mut runs) => {
                // Slurm lists only the hosts that are still cleaning up, and that run has been stored with all of them.
                runs.retain(|run| {
                    run.state != "completing" || run.end >= self.slurm.queue || self.running.contains_key(&run.key())
                });
                let last_seen = self.slurm.queue.replace(time).and_then(|last| last.checked_add(interval).ok());
                runs.extend(self.missing_from(&runs, last_seen.map_or(time, |last| last.min(time))));
                runs
            }
            SlurmReport::Accounted(until, runs) => {
                self.slurm.accounted = Some(until);
                runs
            }
            SlurmReport::PoweredDown(time, hosts) => {
                self.slurm.nodes = Some(time);
                self.slurm.powered_down = hosts;
                Vec::new()
            }
        };
        runs.into_iter().filter_map(|run| self.take(run, now.monotonic)).collect()
    }

    /// Slurm's runs that it no longer lists, as if they had ended at `end`.
    fn missing_from(&self, listed: &[JobRun], end: Timestamp) -> Vec<JobRun> {
        let keys: HashSet<(&str, Timestamp)> = listed.iter().map(|run| (run.id.as_str(), run.start)).collect();
        let missing =
            self.running.values().filter(|run| !run.was_posted && !keys.contains(&(run.id.as_str(), run.start)));
        missing.map(|run| ended_unseen(run, end)).collect()
    }

    /// Returns the run if its end is news.
    fn take(&mut self, run: JobRun, now: MonotonicTime) -> Option<JobRun> {
        let key = run.key();
        if let Some((_, told)) = self.ended.get_mut(&key).filter(|(known, _)| !run.is_surer_than(known)) {
            *told = now;
            return None;
        } else if run.end.is_none() {
            self.ended.remove(&key);
            // A job may give up hosts as it runs.
            let earlier = self.running.get(&key).filter(|known| !run.was_posted && known.hosts != run.hosts);
            let hosts = earlier.map_or(run.hosts.clone(), |known| known.hosts_with(&run));
            if self.running.len() < MAX_RUNS {
                self.running.insert(key, JobRun { hosts, ..run });
            }
            return None;
        }
        let earlier = self.running.remove(&key).or_else(|| Some(self.ended.get(&key)?.0.clone()));
        let earlier = earlier.filter(|known| !run.was_posted && known.hosts != run.hosts);
        let run = JobRun { hosts: earlier.map_or(run.hosts.clone(), |known| known.hosts_with(&run)), ..run };
        if self.ended.len() < MAX_RUNS {
            self.ended.insert(key, (run.clone(), now));
        }
        Some(run)
    }

    /// Returns the run as it now is, and those that have newly ended.
    pub fn post(&mut self, posted: PostedJob, now: Now) -> Result<(JobRun, Vec<JobRun>), Refusal> {
        let PostedJob { id, user, name, hosts, start, end } = posted;
        let of_id = (id.clone(), Timestamp::MIN)..=(id.clone(), Timestamp::MAX);
        let running = self.running.range(of_id.clone()).next_back().map(|(_, run)| run.clone());
        // An end may be posted twice, as by the epilog of each host.
        let just_ended = self.ended.range(of_id).next_back().map(|(_, (run, _))| run.clone()).filter(|_| end.is_some());
        let is_the_same = |known: &JobRun| {
            start.is_none_or(|start| start <= known.start)
                && end.is_none_or(|end| known.start <= end || start.is_none())
        };
        let known = running.clone().or(just_ended).filter(is_the_same);
        let refuse = |cause: &str| Refusal::Job(id.clone(), cause.to_owned());
        let hosts = hosts.or(known.as_ref().map(|known| known.hosts.clone()));
        let start = start.or(known.as_ref().map(|known| known.start)).or(end.is_none().then_some(now.time()));
        let Some((hosts, start)) = hosts.zip(start) else {
            return Err(refuse(if end.is_some() {
                "it is not running, so give its hosts and its start too"
            } else {
                "give its hosts"
            }));
        };
        if self.running.len() >= MAX_RUNS && end.is_none() {
            return Err(refuse(&format!("the limit of {MAX_RUNS} jobs are running already")));
        } else if start.max(end.unwrap_or(start)).duration_since(now.wall).as_secs() > 300 {
            return Err(refuse("that time has not come yet"));
        }
        let run = JobRun {
            id: id.clone(),
            number: None,
            user: user.or(known.as_ref().map(|known| known.user.clone())).unwrap_or_default(),
            name: name.or(known.map(|known| known.name)).unwrap_or_default(),
            hosts,
            start,
            end,
            is_end_estimated: false,
            state: if end.is_some() { "ended" } else { "running" }.to_owned(),
            was_posted: true,
        };
        let run = run.checked().map_err(|cause| refuse(&cause))?;
        // An end may come with a truer start than the one that was posted.
        if let Some(same) =
            running.as_ref().filter(|earlier| start < earlier.start && end.is_none_or(|end| earlier.start <= end))
        {
            self.running.remove(&same.key());
        }
        let restarted = running.filter(|earlier| earlier.start < start).map(|earlier| ended_unseen(&earlier, start));
        let ended =
            restarted.into_iter().chain([run.clone()]).filter_map(|run| self.take(run, now.monotonic)).collect();
        Ok((run, ended))
    }

    /// Returns the runs that are taken to have ended. Slurm's have, once it is no longer followed.
    pub fn expire(&mut self, follows_slurm: bool, now: Now) -> Vec<JobRun> {
        if self.ended.values().any(|&(_, told)| now.monotonic.since(told) > KEEP_ENDED) {
            self.ended.retain(|_, &mut (_, told)| now.monotonic.since(told) <= KEEP_ENDED);
        }
        let end_of = |run: &JobRun| match run.was_posted {
            true => run.start.checked_add(LONGEST_RUN).ok().filter(|&end| end < now.wall),
            false => self.slurm.queue.filter(|_| !follows_slurm),
        };
        let over: Vec<JobRun> = self.running.values().filter_map(|run| Some(ended_unseen(run, end_of(run)?))).collect();
        over.into_iter().filter_map(|run| self.take(run, now.monotonic)).collect()
    }

    pub fn has_unsaved_runs(&self) -> bool {
        self.running.has_unsaved()
    }

    pub fn has_unsaved(&self) -> bool {
        self.is_slurm_unsaved || self.running.has_unsaved()
    }

    pub fn save(&mut self, records: &mut RecordWriter) {
        records.running_jobs(&mut self.running);
        if records.wants(&mut self.is_slurm_unsaved) {
            records.slurm(&self.slurm);
        }
    }
}

fn ended_unseen(run: &JobRun, end: Timestamp) -> JobRun {
    JobRun { end: Some(end.max(run.start)), is_end_estimated: true, state: "ended".to_owned(), ..run.clone() }
}
