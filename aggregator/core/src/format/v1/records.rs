//! The keys of all records, and those records that are not of the topology.

use std::collections::BTreeSet;
use std::time::Duration;

use ibscope_common::counter::Counter;
use ibscope_common::wire::BootId;
use ibscope_common::{Guid, PortId};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::events::{KindCode, Problem};
use crate::diagnose::{Counted, PortEvidence, Series};
use crate::model::{LinkId, MonotonicTime};
use crate::topology::Selection;
use crate::{alerts, diagnose};

#[derive(Serialize, Deserialize)]
pub enum Key {
    Progress,
    Outline,
    Node(Guid),
    Link(LinkId),
    Accounts(Guid),
    Agent(String),
    Problem(String),
    Evidence(PortId),
    Silences,
    /// A notifier's name, and a place in its queue.
    Notification(String, u64),
    Began,
    Hold(PortId),
    Reset(PortId),
}

impl Key {
    pub const VARIANTS: u32 = 13;
}

#[derive(Serialize, Deserialize)]
pub struct Progress {
    pub boot: BootId,
    pub uptime: Duration,
    pub monotonic: MonotonicTime,
    #[serde(with = "jiff::fmt::serde::timestamp::microsecond::required")]
    pub wall: Timestamp,
    pub next_event: u64,
}

#[derive(Serialize, Deserialize)]
pub struct Hold {
    pub user: String,
    pub since: Timestamp,
}

#[derive(Serialize, Deserialize)]
pub struct Reset {
    pub time: Timestamp,
    pub by_ibscope: bool,
}

#[derive(Serialize, Deserialize)]
enum Signal {
    ForRule(Counter),
    ForThreshold(Counter),
    CorrectedBlocks,
    UncorrectableBlocks,
    Downs,
}

impl From<diagnose::Signal> for Signal {
    fn from(signal: diagnose::Signal) -> Self {
        match signal {
            diagnose::Signal::ForRule(counter) => Self::ForRule(counter),
            diagnose::Signal::ForThreshold(counter) => Self::ForThreshold(counter),
            diagnose::Signal::CorrectedBlocks => Self::CorrectedBlocks,
            diagnose::Signal::UncorrectableBlocks => Self::UncorrectableBlocks,
            diagnose::Signal::Downs => Self::Downs,
        }
    }
}

impl From<Signal> for diagnose::Signal {
    fn from(signal: Signal) -> Self {
        match signal {
            Signal::ForRule(counter) => Self::ForRule(counter),
            Signal::ForThreshold(counter) => Self::ForThreshold(counter),
            Signal::CorrectedBlocks => Self::CorrectedBlocks,
            Signal::UncorrectableBlocks => Self::UncorrectableBlocks,
            Signal::Downs => Self::Downs,
        }
    }
}

#[derive(Serialize, Deserialize)]
pub struct Open<K> {
    problem: Problem<K>,
    untold: Option<(K, u64)>,
    was_told: bool,
    rearms: Vec<(PortId, Signal)>,
    weight: f64,
}

impl<K: KindCode> Open<K> {
    pub fn of(open: &diagnose::Open) -> Result<Self, K::Missing> {
        let &diagnose::Open { ref problem, untold, was_told, ref rearms, weight, last_found: _ } = open;
        let untold = match untold {
            Some((kind, event)) => Some((K::of_event(kind)?, event)),
            None => None,
        };
        let rearms = rearms.iter().map(|&(port, signal)| (port, signal.into())).collect();
        Ok(Self { problem: Problem::of(problem)?, untold, was_told, rearms, weight })
    }
}

impl<K: KindCode> From<Open<K>> for diagnose::Open {
    fn from(Open { problem, untold, was_told, rearms, weight }: Open<K>) -> Self {
        Self {
            problem: problem.into(),
            untold: untold.map(|(kind, event)| (kind.event_kind(), event)),
            was_told,
            rearms: rearms.into_iter().map(|(port, signal)| (port, signal.into())).collect(),
            weight,
            last_found: MonotonicTime::default(),
        }
    }
}

#[derive(Serialize, Deserialize)]
struct Bucket {
    from: MonotonicTime,
    to: MonotonicTime,
    count: u64,
    readings: u32,
    is_lower_bound: bool,
}

#[derive(Serialize, Deserialize)]
pub struct Evidence(Vec<(Signal, Vec<Bucket>)>);

impl From<&PortEvidence> for Evidence {
    fn from(evidence: &PortEvidence) -> Self {
        let bucket = |&Counted { from, to, count, readings, is_lower_bound }| Bucket {
            from,
            to,
            count,
            readings,
            is_lower_bound,
        };
        Self(evidence.iter().map(|(&signal, series)| (signal.into(), series.0.iter().map(bucket).collect())).collect())
    }
}

impl From<Evidence> for PortEvidence {
    fn from(evidence: Evidence) -> Self {
        let counted = |Bucket { from, to, count, readings, is_lower_bound }| Counted {
            from,
            to,
            count,
            readings,
            is_lower_bound,
        };
        evidence
            .0
            .into_iter()
            .map(|(signal, buckets)| (signal.into(), Series(buckets.into_iter().map(counted).collect())))
            .collect()
    }
}

#[derive(Serialize, Deserialize)]
struct Silence {
    id: u64,
    select: Vec<String>,
    kinds: Vec<String>,
    reason: String,
    since: Timestamp,
    until: Timestamp,
    /// What the selectors matched: whole nodes, or ports. `None` for everything.
    selection: Option<BTreeSet<(Guid, Option<u8>)>>,
}

#[derive(Serialize, Deserialize)]
pub struct Silences {
    all: Vec<(u64, Silence)>,
    last_id: u64,
}

impl From<&alerts::Silences> for Silences {
    fn from(silences: &alerts::Silences) -> Self {
        let alerts::Silences { all, last_id } = silences.clone();
        let silence = |(key, (alerts::Silence { id, select, kinds, reason, since, until }, Selection(selection)))| {
            (key, Silence { id, select, kinds, reason, since, until, selection })
        };
        Self { all: all.into_iter().map(silence).collect(), last_id }
    }
}

impl From<Silences> for alerts::Silences {
    fn from(Silences { all, last_id }: Silences) -> Self {
        let silence = |(key, Silence { id, select, kinds, reason, since, until, selection })| {
            (key, (alerts::Silence { id, select, kinds, reason, since, until }, Selection(selection)))
        };
        Self { all: all.into_iter().map(silence).collect(), last_id }
    }
}
