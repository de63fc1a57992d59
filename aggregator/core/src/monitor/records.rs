//! What the monitor stores, and how it carries on from that. `docs/formats.md` lists the records.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::time::Duration;

use ibscope_common::codec::DecodeError;
use ibscope_common::counter::CounterSet;
use ibscope_common::wire::{Access, BatchId, BootId};
use ibscope_common::{Guid, PortId, codec};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Action, Connection, HANDOVER_INTERVALS, IngestStats, Monitor, PortControl};
use crate::counters::{PortTotals, Reader, Sample, thin_samples};
use crate::format::{Commit, Record, decode};
use crate::model::{Event, LinkId, Now};
use crate::topology::{Subnet, SubnetInfo};

/// While the store cannot be written: about 120 MB of samples, and 30 MB of events.
pub const MAX_UNSAVED_SAMPLES: usize = 400_000;
/// A sweep is stored as it goes, so that little is left when it ends.
const SAMPLES_WORTH_A_COMMIT: usize = 4_096;
const MAX_UNSAVED_EVENTS: usize = 100_000;
/// For an agent to notice that the aggregator has restarted, and to connect again.
const RECONNECTION_TIME: Duration = Duration::from_secs(5);

/// The order is part of the store: add at the end only.
#[derive(Serialize, Deserialize)]
enum Key {
    Progress,
    SubnetInfo,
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
    AdminDisable(PortId),
    Reset(PortId),
}

#[derive(Serialize, Deserialize)]
struct Progress {
    boot: BootId,
    now: Now,
    next_event: u64,
}

/// What has changed since the last commit, and what is waiting for the next.
#[derive(Default)]
pub struct Unsaved {
    pub info: bool,
    pub nodes: BTreeSet<Guid>,
    pub links: BTreeSet<LinkId>,
    pub all_totals: BTreeSet<Guid>,
    pub agents: BTreeSet<String>,
    pub problems: BTreeSet<String>,
    pub evidence: BTreeSet<PortId>,
    pub silences: bool,
    pub holds: BTreeSet<PortId>,
    pub resets: BTreeSet<PortId>,
    samples: Vec<Sample>,
    /// There are so many ports that nearly every sample is the only one of its port.
    cannot_be_thinned: bool,
    events: Vec<Event>,
    pub acknowledgements: HashMap<Connection, BatchId>,
    pub clears: BTreeMap<PortId, CounterSet>,
    /// A sweep has ended, so there is nothing more to wait for.
    pub is_urgent: bool,
    /// The start of that sweep.
    pub sweep: Option<Duration>,
}

impl Unsaved {
    pub fn add_sample(&mut self, sample: Sample, stats: &mut IngestStats) {
        if self.samples.len() == MAX_UNSAVED_SAMPLES && !self.cannot_be_thinned {
            thin_samples(&mut self.samples);
            stats.merged_samples += (MAX_UNSAVED_SAMPLES - self.samples.len()) as u64;
            self.cannot_be_thinned = self.samples.len() > MAX_UNSAVED_SAMPLES / 8 * 7;
        }
        if self.samples.len() < MAX_UNSAVED_SAMPLES { self.samples.push(sample) } else { stats.unstored += 1 }
    }

    pub fn add_event(&mut self, event: Event, stats: &mut IngestStats) {
        if self.events.len() == MAX_UNSAVED_EVENTS {
            stats.unstored += self.events.drain(..MAX_UNSAVED_EVENTS / 10).count() as u64;
        }
        self.events.push(event);
    }
}

fn record(key: &Key, value: Option<impl Serialize>) -> Record {
    Record { key: codec::encode(key), value: value.map(|value| codec::encode(&value)) }
}

impl Monitor {
    pub fn has_unsaved(&self) -> bool {
        let Unsaved { info, nodes, links, all_totals, agents, problems, evidence, silences, events, .. } =
            &self.unsaved;
        let records = nodes.len() + links.len() + all_totals.len() + agents.len() + problems.len() + evidence.len();
        *info
            || *silences
            || !self.unsaved.holds.is_empty()
            || self.unsaved.sweep.is_some()
            || records + events.len() + self.outbox.changed.len() + self.unsaved.acknowledgements.len() > 0
    }

    pub fn should_save_now(&self) -> bool {
        self.unsaved.is_urgent || self.unsaved.samples.len() >= SAMPLES_WORTH_A_COMMIT
    }

    pub fn unsaved_events(&self) -> &[Event] {
        &self.unsaved.events
    }

    /// What has changed or, with `whole`, all that there is.
    pub fn commit(&self, whole: bool, now: Now) -> Commit<'_> {
        fn keys<'a, K>(whole: bool, all: impl Iterator<Item = &'a K>, changed: &'a BTreeSet<K>) -> Vec<&'a K> {
            if whole { all.collect() } else { changed.iter().collect() }
        }
        let (unsaved, subnet) = (&self.unsaved, &self.subnet);
        let mut records =
            vec![record(&Key::Progress, Some(Progress { boot: self.boot, now, next_event: self.next_event }))];
        if whole || unsaved.info {
            records.push(record(&Key::SubnetInfo, Some(subnet.info())));
            records.push(record(&Key::Began, self.began.map(Timestamp::as_millisecond)));
        }
        let PortControl { holds, resets, .. } = &self.interventions;
        records.extend(
            keys(whole, holds.keys(), &unsaved.holds)
                .into_iter()
                .map(|port| record(&Key::AdminDisable(*port), holds.get(port))),
        );
        records.extend(
            keys(whole, resets.keys(), &unsaved.resets)
                .into_iter()
                .map(|port| record(&Key::Reset(*port), resets.get(port))),
        );
        for &guid in keys(whole, subnet.nodes().keys(), &unsaved.nodes) {
            records.push(record(&Key::Node(guid), subnet.node(guid)));
        }
        for link in keys(whole, subnet.links().keys(), &unsaved.links) {
            records.push(record(&Key::Link(*link), subnet.links().get(link)));
        }
        for &guid in keys(whole, subnet.nodes().keys(), &unsaved.all_totals) {
            let all_totals: Vec<(u8, &PortTotals)> = self.ledger.totals_of(guid).collect();
            records.push(record(&Key::Accounts(guid), (!all_totals.is_empty()).then_some(all_totals)));
        }
        for name in keys(whole, self.agents.all().keys(), &unsaved.agents) {
            records.push(record(&Key::Agent(name.clone()), self.agents.all().get(name)));
        }
        for id in keys(whole, self.problems.all().keys(), &unsaved.problems) {
            records.push(record(&Key::Problem(id.clone()), self.problems.get(id)));
        }
        for &port in keys(whole, self.evidence.all().keys(), &unsaved.evidence) {
            records.push(record(&Key::Evidence(port), self.evidence.all().get(&port)));
        }
        if whole || unsaved.silences {
            records.push(record(&Key::Silences, Some(&self.silences)));
        }
        let waiting: Vec<_> =
            if whole { self.outbox.entries().collect() } else { self.outbox.changed.iter().cloned().collect() };
        for (name, number) in waiting {
            let event = self.outbox.entry(&name, number);
            records.push(record(&Key::Notification(name, number), event));
        }
        Commit { records, samples: &unsaved.samples, events: &unsaved.events }
    }

    /// The last commit is on disk, so what was waiting for it may happen.
    pub fn saved(&mut self, now: Now) {
        let Unsaved { acknowledgements, clears, sweep, .. } = std::mem::take(&mut self.unsaved);
        self.sweeps.stored_after = sweep.map_or(self.sweeps.stored_after, |started| now.uptime.saturating_sub(started));
        self.outbox.changed.clear();
        self.actions
            .extend(acknowledgements.into_iter().map(|(connection, batch)| Action::Acknowledge(connection, batch)));
        for (port, counters) in clears {
            let access = self.ledger.port_totals(port).and_then(|port_totals| port_totals.reader().access());
            if access == Some(Access::Umad) && self.is_held_by_agent(port, now) {
                let connection = self.agents.owner(port.guid).and_then(|(name, _)| self.connections.get(name));
                self.actions.extend(connection.map(|&connection| Action::Clear(connection, port, counters)));
            } else {
                // An agent that reads sysfs cannot clear, so the sweep does it for the agent.
                self.schedule.clear(self.subnet.lid_port(port), port.port, counters);
            }
        }
    }

    /// Takes in the stored records. Returns when they were written, for the clock to resume from.
    pub fn restore(&mut self, records: Vec<Record>) -> Result<Option<(BootId, Now)>, DecodeError> {
        let (mut nodes, mut links, mut info, mut written) =
            (BTreeMap::new(), BTreeMap::new(), SubnetInfo::default(), None);
        for Record { key, value } in records {
            let value = &value.unwrap_or_default();
            match decode(&key)? {
                Key::Progress => {
                    let progress: Progress = decode(value)?;
                    (written, self.next_event) = (Some((progress.boot, progress.now)), progress.next_event.max(1));
                }
                Key::SubnetInfo => info = decode(value)?,
                Key::Node(guid) => drop(nodes.insert(guid, decode(value)?)),
                Key::Link(link) => drop(links.insert(link, decode(value)?)),
                Key::Accounts(guid) => {
                    for (port, port_totals) in decode::<Vec<(u8, Box<PortTotals>)>>(value)? {
                        self.ledger.restore(PortId::new(guid, port), port_totals);
                    }
                }
                Key::Agent(name) => self.agents.restore(name, decode(value)?),
                Key::Problem(_) => self.problems.restore(decode(value)?),
                Key::Evidence(port) => self.evidence.restore(port, decode(value)?),
                Key::Began => self.began = Timestamp::from_millisecond(decode(value)?).ok(),
                Key::AdminDisable(port) => drop(self.interventions.holds.insert(port, decode(value)?)),
                Key::Reset(port) => drop(self.interventions.resets.insert(port, decode(value)?)),
                Key::Silences => self.silences = decode(value)?,
                Key::Notification(name, number) => self.outbox.restore(name, number, decode(value)?),
            }
        }
        self.outbox.configure(&self.policy.notifiers);
        self.subnet = Subnet::restore(nodes, links, info);
        self.names_are_stale = true;
        self.refresh_names();
        Ok(written)
    }

    /// Leaves to the agents the ports that they were reading, so that what they have kept
    /// meanwhile is applied before the sweep could make it stale.
    pub fn wait_for_replay(&mut self, now: Now) {
        let until = now.monotonic + self.policy.interval * HANDOVER_INTERVALS + RECONNECTION_TIME;
        let theirs = self.ledger.all_totals().filter(|(_, port_totals)| port_totals.reader() != Reader::Sweep);
        self.held = theirs.map(|(port, _)| (port, until)).collect();
    }
}

#[cfg(test)]
mod tests {
    use ibscope_common::counter::Counter;

    use super::*;

    #[test]
    fn samples_that_cannot_be_stored_are_added_up_and_not_dropped() {
        let (mut unsaved, mut stats) = (Unsaved::default(), IngestStats::default());
        for number in 0..2 * MAX_UNSAVED_SAMPLES {
            let increments = [(Counter::RcvErrors, 1)].into_iter().collect();
            let port = PortId::new(Guid(1), (number % 7) as u8);
            unsaved.add_sample(Sample { end: number as i64, increments, ..Sample::empty(port) }, &mut stats);
        }
        let errors: u64 = unsaved.samples.iter().filter_map(|sample| sample.increments.get(Counter::RcvErrors)).sum();
        assert!(unsaved.samples.len() <= MAX_UNSAVED_SAMPLES && errors == 2 * MAX_UNSAVED_SAMPLES as u64);
    }
}
