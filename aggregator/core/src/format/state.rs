//! Reading the records of a store.

use std::collections::BTreeMap;

use ibscope_common::codec::DecodeError;
use ibscope_common::topology::Node;
use ibscope_common::wire::BootId;
use ibscope_common::{Guid, PortId};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::commit::{Record, decode};
use super::key::Key;
use crate::alerts::{Outbox, Silences};
use crate::counters::{Ledger, PortTotals};
use crate::diagnose::{Evidence, Tracker};
use crate::model::{AdminDisable, LastReset, LinkId, Now};
use crate::topology::{Agents, Link, SubnetInfo};

/// Where the monitor stood at a commit.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Progress {
    /// The aggregator's own, for its clock to resume from.
    pub boot: BootId,
    pub now: Now,
    pub next_event: u64,
}

/// All that the records of a store say.
#[derive(Default)]
pub struct State {
    /// `None` in a new store.
    pub progress: Option<Progress>,
    pub info: SubnetInfo,
    pub began: Option<Timestamp>,
    pub nodes: BTreeMap<Guid, Node>,
    pub links: BTreeMap<LinkId, Link>,
    pub ledger: Ledger,
    pub agents: Agents,
    pub problems: Tracker,
    pub evidence: Evidence,
    pub silences: Silences,
    pub outbox: Outbox,
    pub disabled: BTreeMap<PortId, AdminDisable>,
    pub resets: BTreeMap<PortId, LastReset>,
}

impl State {
    pub fn decode(records: Vec<Record>) -> Result<Self, DecodeError> {
        let mut state = Self::default();
        for Record { key, value } in records {
            state.take(decode(&key)?, &value.unwrap_or_default())?;
        }
        Ok(state)
    }

    fn take(&mut self, key: Key, value: &[u8]) -> Result<(), DecodeError> {
        match key {
            Key::Progress => self.progress = Some(decode(value)?),
            Key::SubnetInfo => self.info = decode(value)?,
            Key::Node(guid) => drop(self.nodes.insert(guid, decode(value)?)),
            Key::Link(link) => drop(self.links.insert(link, decode(value)?)),
            Key::Accounts(guid) => {
                for (port, totals) in decode::<Vec<(u8, Box<PortTotals>)>>(value)? {
                    self.ledger.restore(PortId::new(guid, port), totals);
                }
            }
            Key::Agent(name) => self.agents.restore(name, decode(value)?),
            Key::Problem(_) => self.problems.restore(decode(value)?),
            Key::Evidence(port) => self.evidence.restore(port, decode(value)?),
            Key::Silences => self.silences = decode(value)?,
            Key::Notification(name, number) => self.outbox.restore(name, number, decode(value)?),
            Key::Began => self.began = Timestamp::from_millisecond(decode(value)?).ok(),
            Key::AdminDisable(port) => drop(self.disabled.insert(port, decode(value)?)),
            Key::Reset(port) => drop(self.resets.insert(port, decode(value)?)),
        }
        Ok(())
    }
}
