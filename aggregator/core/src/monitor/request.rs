//! What an operator may ask for, and the replies. Each request gets exactly one.

use std::collections::BTreeMap;

use ibscope_common::PortId;
use ibscope_common::counter::CounterSet;
use ibscope_common::mad::port_change::PortChange;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::alerts::{Silence, SilenceError};
use crate::model::End;
use crate::topology::SelectorError;

/// Tells one request from every other since the aggregator started.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct RequestId(pub u64);

#[derive(Clone, Debug)]
pub enum Request {
    /// Retires what these selectors match. Totals and history are kept.
    Forget(Vec<String>),
    AddSilence(Silence),
    EndSilence(u64),
    ResetCounters {
        user: String,
        ports: Vec<PortId>,
    },
    /// Comes before the Set, whose trap may come before its answer.
    ExpectPortChange(PortId),
    /// `what` is the change in words.
    NotePortChange {
        user: String,
        port: PortId,
        change: PortChange,
        what: String,
    },
    /// Only shows that the monitor is being run.
    Ping,
}

#[derive(Debug)]
pub enum Reply {
    Forgotten(Forgotten),
    Silence(Silence),
    CountersReset(BTreeMap<PortId, ResetState>),
    Done,
}

/// Why nothing was done.
#[derive(Debug, thiserror::Error)]
pub enum Refusal {
    #[error(transparent)]
    Selector(#[from] SelectorError),
    #[error(transparent)]
    Silence(#[from] SilenceError),
}

#[derive(Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct Forgotten {
    /// Those that were down, or could not be reached.
    pub retired_links: Vec<[End; 2]>,
    /// Those whose present rate is now taken as their own.
    pub accepted_links: Vec<[End; 2]>,
    /// Those that the next agent to report them may have.
    pub released_adapters: Vec<End>,
    pub removed_agents: Vec<String>,
    pub closed_problems: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ResetState {
    Ordered,
    /// For these counters.
    Sent(CounterSet),
    Done,
    Failed,
}
