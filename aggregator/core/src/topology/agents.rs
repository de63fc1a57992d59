//! What the aggregator knows of each agent: what it has delivered, and which adapters are its own.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ops::Deref;

use ibscope_common::text::printable;
use ibscope_common::wire::{BatchId, BootId, HostPort};
use ibscope_common::{Guid, PortId};

use crate::model::{CopyOnWrite, MonotonicTime};

/// How many of an agent's runs are remembered. The ledger refuses what repeats from older ones.
const RUNS_KEPT: usize = 16;
const MAX_TEXT_CHARACTERS: usize = 128;
const MAX_LIST_ITEMS: usize = 32;

#[derive(Clone, Debug, Default)]
pub struct Agent {
    /// What the host calls itself. Its name here is the one in its certificate.
    pub host_name: String,
    pub software: String,
    pub boot: Option<BootId>,
    /// The last batch of each recent run.
    pub(crate) marks: Vec<BatchId>,
    pub inventory: Vec<HostPort>,
    pub(crate) adapters: BTreeSet<Guid>,
    /// Batches that its present run has dropped, for want of room or as unreadable.
    pub dropped: u64,
    /// When anything last came from it.
    pub heard: MonotonicTime,
    /// When it said goodbye, unless it has come back.
    pub left: Option<MonotonicTime>,
    /// When it came back with a new boot id.
    pub booted: Option<MonotonicTime>,
    /// In seconds since 1970.
    pub certificate_expires: Option<i64>,
}

impl Agent {
    /// Records a batch as delivered. Returns false if it was already.
    pub fn mark(&mut self, batch: BatchId) -> bool {
        if self.marks.iter().any(|mark| mark.run == batch.run && mark.sequence >= batch.sequence) {
            return false;
        }
        self.marks.retain(|mark| mark.run != batch.run);
        self.marks.insert(0, batch);
        self.marks.truncate(RUNS_KEPT);
        true
    }

    pub fn own_ports(&self) -> impl Iterator<Item = &HostPort> {
        self.inventory.iter().filter(|port| self.adapters.contains(&port.id.guid))
    }

    pub fn set_inventory(&mut self, mut inventory: Vec<HostPort>) {
        for port in &mut inventory {
            port.addresses.truncate(MAX_LIST_ITEMS);
            port.retransmissions.truncate(MAX_LIST_ITEMS);
            let optional = [&mut port.firmware, &mut port.model, &mut port.board].into_iter().flatten();
            for text in optional.chain([&mut port.device]).chain(port.retransmissions.iter_mut().map(|(name, _)| name))
            {
                *text = sanitize(text);
            }
        }
        self.inventory = inventory;
    }
}

/// Makes text from an agent short and safe to print.
pub fn sanitize(text: &str) -> String {
    printable(text.chars().take(MAX_TEXT_CHARACTERS).collect::<String>())
}

#[derive(Debug, PartialEq, Eq)]
pub enum Claim {
    New,
    Held,
    /// The adapter is another agent's.
    Rival,
}

#[derive(Clone, Default)]
pub struct Agents {
    by_name: BTreeMap<String, CopyOnWrite<Agent>>,
    owners: CopyOnWrite<HashMap<Guid, String>>,
    /// Who last reported an adapter that is not theirs.
    rivals: BTreeMap<Guid, String>,
}

impl Agents {
    pub fn restore(&mut self, name: String, agent: Agent) {
        self.owners.extend(agent.adapters.iter().map(|&guid| (guid, name.clone())));
        self.by_name.insert(name, agent.into());
    }

    pub fn all(&self) -> impl ExactSizeIterator<Item = (&str, &Agent)> {
        self.by_name.iter().map(|(name, agent)| (name.as_str(), &**agent))
    }

    pub fn get(&self, name: &str) -> Option<&Agent> {
        self.by_name.get(name).map(Deref::deref)
    }

    pub fn entry(&mut self, name: &str) -> &mut Agent {
        self.by_name.entry(name.to_owned()).or_default()
    }

    /// An adapter stays with the agent that first reported it.
    pub fn claim(&mut self, name: &str, adapter: Guid) -> Claim {
        match self.owners.get(&adapter) {
            Some(owner) if owner == name => Claim::Held,
            Some(_) => {
                self.rivals.insert(adapter, name.to_owned());
                Claim::Rival
            }
            None => {
                self.owners.insert(adapter, name.to_owned());
                self.entry(name).adapters.insert(adapter);
                Claim::New
            }
        }
    }

    /// Lets any agent claim the adapter. Returns whose it was.
    pub fn release(&mut self, adapter: Guid) -> Option<String> {
        self.rivals.remove(&adapter);
        let name = self.owners.remove(&adapter)?;
        self.entry(&name).adapters.remove(&adapter);
        Some(name)
    }

    /// Removes those of the agents that `is_away` which have no adapter, and returns their names.
    pub fn remove_idle(&mut self, is_away: impl Fn(&str) -> bool) -> Vec<String> {
        self.by_name
            .extract_if(.., |name, agent| agent.adapters.is_empty() && is_away(name))
            .map(|(name, _)| name)
            .collect()
    }

    pub fn owner(&self, adapter: Guid) -> Option<(&str, &Agent)> {
        let name = self.owners.get(&adapter)?;
        Some((name, self.get(name)?))
    }

    /// The ports that an agent has reported, of the adapters that are its own.
    pub fn ports_of(&self, name: &str) -> Vec<PortId> {
        self.get(name).into_iter().flat_map(Agent::own_ports).map(|port| port.id).collect()
    }

    pub fn rivals(&self) -> &BTreeMap<Guid, String> {
        &self.rivals
    }

    /// What agents have said of the ports that are theirs.
    pub fn claimed_ports(&self) -> impl Iterator<Item = &HostPort> {
        self.all().flat_map(|(_, agent)| agent.own_ports())
    }
}
