//! One run of a job, and the runs that belong together.

use std::collections::BTreeMap;

use ibscope_common::text::printable;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::model::shorten;
use crate::topology::hostlist;

const MAX_ID_BYTES: usize = 100;
const MAX_TEXT_CHARACTERS: usize = 100;
/// Of a list as it is written. The largest job of a subnet fits, with no ranges at all.
const MAX_HOSTS_BYTES: usize = 1 << 20;

/// Its id, and its start. A job that is requeued has several.
pub type RunKey = (String, Timestamp);

/// It is stored.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct JobRun {
    /// As squeue shows it: `81234`, `81234_7` for a task of an array, `81234+1` for a component.
    pub id: String,
    /// The number of its own that such a task or component has.
    pub number: Option<String>,
    pub user: String,
    pub name: String,
    /// A host list.
    pub hosts: String,
    pub start: Timestamp,
    pub end: Option<Timestamp>,
    /// Its end was not told, so that is about when it was last seen.
    pub is_end_estimated: bool,
    /// In the scheduler's word, in lower case.
    pub state: String,
    /// And not read from Slurm.
    pub was_posted: bool,
}

/// What the tasks of an array, or the components of a job, have in common.
pub fn family_of(id: &str) -> &str {
    let is_number = |text: &str| !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit());
    id.split_once(['_', '+']).filter(|(first, rest)| is_number(first) && is_number(rest)).map_or(id, |(first, _)| first)
}

impl JobRun {
    pub fn key(&self) -> RunKey {
        (self.id.clone(), self.start)
    }

    pub fn check_id(id: &str) -> Result<(), String> {
        let is_plain = id.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._+-@[]".contains(&byte));
        let cause = || {
            let shown = shorten(&printable(id), MAX_ID_BYTES);
            format!("{shown:?} is not a job id, which has up to {MAX_ID_BYTES} letters, digits and . _ + - @ [ ]")
        };
        (is_plain && (1..=MAX_ID_BYTES).contains(&id.len())).then_some(()).ok_or_else(cause)
    }

    /// Makes its words safe to show, and refuses what cannot be a run.
    pub fn checked(self) -> Result<Self, String> {
        [Some(&self.id), self.number.as_ref()].into_iter().flatten().try_for_each(|id| Self::check_id(id))?;
        if self.hosts.len() > MAX_HOSTS_BYTES {
            return Err(format!("its list of hosts is longer than the limit of {MAX_HOSTS_BYTES} bytes"));
        }
        let hosts = hostlist::expand(&self.hosts).map_err(|error| shorten(&printable(error.to_string()), 300))?;
        let is_plain = |host: &&String| host.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(&byte));
        if let Some(odd) = hosts.iter().find(|host| !is_plain(host)) {
            return Err(format!("{:?} is not a host's name", shorten(&printable(odd), MAX_TEXT_CHARACTERS)));
        } else if hosts.is_empty() {
            return Err("it has no hosts".to_owned());
        } else if self.end.is_some_and(|end| end < self.start) {
            return Err("it ends before it starts".to_owned());
        }
        let [user, name, state] =
            [&self.user, &self.name, &self.state].map(|text| shorten(&printable(text), MAX_TEXT_CHARACTERS));
        Ok(Self { user, name, state, hosts: hostlist::compress(hosts), ..self })
    }

    pub fn has_id(&self, typed: &str) -> bool {
        self.id == typed || family_of(&self.id) == typed || self.number.as_deref() == Some(typed)
    }

    /// Whether this tells more than `other`, which is of the same run.
    pub fn is_surer_than(&self, other: &Self) -> bool {
        let sureness = |run: &Self| (run.end.is_some() && !run.is_end_estimated, run.end.is_none(), run.end);
        sureness(self) > sureness(other)
    }

    pub fn overlaps(&self, since: Timestamp, until: Timestamp) -> bool {
        self.start <= until && self.end.is_none_or(|end| end >= since)
    }

    /// A host list of its own and those of `other`.
    pub fn hosts_with(&self, other: &Self) -> String {
        hostlist::compress([self.host_names(), other.host_names()].concat())
    }

    pub fn host_names(&self) -> Vec<String> {
        hostlist::expand(&self.hosts).unwrap_or_default()
    }
}

/// Hosts that run one job together, and so talk to each other: a run, or all the components of one.
pub type Allocation = JobRun;

/// In the order of their starts. Of two reports of one run, the surer is taken.
pub fn allocations(runs: impl IntoIterator<Item = JobRun>) -> Vec<Allocation> {
    let mut surest: BTreeMap<RunKey, JobRun> = BTreeMap::new();
    for run in runs {
        if surest.get(&run.key()).is_none_or(|known| !known.is_surer_than(&run)) {
            surest.insert(run.key(), run);
        }
    }
    let (mut components, mut all): (Vec<JobRun>, Vec<JobRun>) =
        surest.into_values().partition(|run| run.id.contains('+') && family_of(&run.id) != run.id);

    components.sort_by(|one, other| (family_of(&one.id), one.start).cmp(&(family_of(&other.id), other.start)));
    // Slurm starts them one after the other.
    let are_together = |one: &JobRun, next: &JobRun| {
        family_of(&one.id) == family_of(&next.id) && one.id != next.id && one.end.is_none_or(|end| next.start <= end)
    };
    all.extend(components.chunk_by(are_together).map(|parts| JobRun {
        id: family_of(&parts[0].id).to_owned(),
        number: None,
        hosts: hostlist::compress(parts.iter().flat_map(JobRun::host_names)),
        end: parts.iter().map(|part| part.end).collect::<Option<Vec<_>>>().and_then(|ends| ends.into_iter().max()),
        is_end_estimated: parts.iter().any(|part| part.is_end_estimated),
        ..parts[0].clone()
    }));
    all.sort_by(|one, other| (one.start, &one.id).cmp(&(other.start, &other.id)));
    all
}
