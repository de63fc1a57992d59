//! Writing the records of a commit. A record that is given no value is deleted.

use std::collections::BTreeSet;
use std::mem;

use ibscope_common::envelope::Envelope;
use ibscope_common::topology::Node;
use ibscope_common::{Guid, PortId, codec};
use jiff::Timestamp;
use serde::Serialize;

use super::commit::{Format, Record};
use super::state::Progress;
use super::v1::Key;
use super::{physical, tagged, v1};
use crate::alerts::Silences;
use crate::counters::PortTotals;
use crate::diagnose::{Open, PortEvidence, UnlinkedPort};
use crate::jobs::{JobRun, RunKey, SlurmProgress};
use crate::model::IsolationControl;
use crate::model::IsolationRecord;
use crate::model::KeptRemarks;
use crate::model::PairRecord;
use crate::model::{AdminDisable, Event, LastReset, LinkId, Now, PortIntent, SavedMap};
use crate::physical::PhysicalLayer;
use crate::topology::{Agent, Annotations, HostPcie, Link, SubnetInfo};

pub struct RecordWriter {
    is_whole: bool,
    records: Vec<Record>,
}

impl RecordWriter {
    /// With `is_whole` it wants all that there is, and not only what has changed.
    pub fn new(is_whole: bool) -> Self {
        Self { is_whole, records: Vec::new() }
    }

    pub fn finish(self) -> Vec<Record> {
        self.records
    }

    /// Whether a record that stands alone is to be written. It is no longer unsaved then.
    pub fn wants(&self, is_unsaved: &mut bool) -> bool {
        mem::take(is_unsaved) || self.is_whole
    }

    /// The keys that are to be written. They are no longer unsaved then.
    pub fn wanted<K: Ord>(&self, all: impl Iterator<Item = K>, unsaved: &mut BTreeSet<K>) -> BTreeSet<K> {
        // Even the whole state needs its deletions: the head may hold an earlier try, whose sync failed.
        let mut keys = mem::take(unsaved);
        if self.is_whole {
            keys.extend(all);
        }
        keys
    }

    /// Passes on what this version cannot read, whenever the whole state is written.
    pub fn unknown(&mut self, records: &[Record]) {
        if self.is_whole {
            self.records.extend_from_slice(records);
        }
    }

    pub fn progress(&mut self, Progress { boot, now, next_event }: Progress) {
        let Now { uptime, monotonic, wall } = now;
        self.put(&Key::Progress, Some(v1::Progress { boot, uptime, monotonic, wall, next_event }));
    }

    pub fn subnet_info(&mut self, info: &SubnetInfo) {
        self.put(&Key::Outline, Some(v1::Outline::from(info)));
    }

    pub fn began(&mut self, time: Option<Timestamp>) {
        self.put(&Key::Began, time.map(Timestamp::as_millisecond));
    }

    pub fn node(&mut self, guid: Guid, node: Option<&Node>) {
        self.put(&Key::Node(guid), node.map(v1::Node::from));
    }

    pub fn link(&mut self, id: LinkId, link: Option<&Link>) {
        self.put(&Key::Link(id), link.map(v1::Link::from));
    }

    pub fn totals(&mut self, node: Guid, ports: &[(u8, &PortTotals)]) {
        self.put(&Key::Accounts(node), (!ports.is_empty()).then_some(ports));
    }

    pub fn agent(&mut self, name: &str, agent: Option<&Agent>) {
        self.put(&Key::Agent(name.to_owned()), agent.map(v1::Agent::from));
    }

    pub fn problem(&mut self, id: &str, open: Option<&Open>) {
        let numbered = open.and_then(|open| v1::Open::<u32>::of(open).ok());
        let named = open.filter(|_| numbered.is_none()).and_then(|open| v1::Open::<String>::of(open).ok());
        self.put(&Key::Problem(id.to_owned()), numbered);
        self.put_tagged(tagged::PROBLEM, &id, named);
    }

    pub fn evidence(&mut self, port: PortId, evidence: Option<&PortEvidence>) {
        self.put(&Key::Evidence(port), evidence.map(v1::Evidence::from));
    }

    pub fn silences(&mut self, silences: &Silences) {
        self.put(&Key::Silences, Some(v1::Silences::from(silences)));
    }

    pub fn notification(&mut self, notifier: &str, number: u64, event: Option<&Event>) {
        let numbered = event.and_then(|event| v1::Event::<u32>::of(event).ok());
        let named = event.filter(|_| numbered.is_none()).and_then(|event| v1::Event::<String>::of(event).ok());
        self.put(&Key::Notification(notifier.to_owned(), number), numbered);
        self.put_tagged(tagged::NOTIFICATION, &(notifier, number), named);
    }

    pub fn disabled(&mut self, port: PortId, disable: Option<&AdminDisable>) {
        self.put(
            &Key::Hold(port),
            disable.map(|disable| v1::Hold { user: disable.user.clone(), since: disable.since }),
        );
        let reason = disable.and_then(|disable| Some((disable.since, disable.reason.as_ref()?)));
        self.put_tagged(tagged::DISABLE_REASON, &port, reason);
    }

    pub fn port_intent(&mut self, port: PortId, intent: Option<&PortIntent>) {
        self.put_tagged(tagged::PORT_INTENT, &port, intent.map(tagged::Intent::of));
    }

    pub fn last_reset(&mut self, port: PortId, reset: Option<&LastReset>) {
        self.put(&Key::Reset(port), reset.map(|&LastReset { time, by_ibscope }| v1::Reset { time, by_ibscope }));
    }

    pub fn observed(&mut self, times: Option<(Timestamp, Timestamp)>) {
        self.put_tagged(tagged::OBSERVED, &(), times);
    }

    pub fn gap(&mut self, since: Timestamp, until: Option<&Timestamp>) {
        self.put_tagged(tagged::GAP, &since, until);
    }

    pub fn unlinked_port(&mut self, port: PortId, known: Option<&UnlinkedPort>) {
        self.put_tagged(tagged::UNLINKED_PORT, &port, known.map(|known| known.is_dismissed));
    }

    pub fn folded_downs(&mut self, link: LinkId, times: Option<&Vec<Timestamp>>) {
        self.put_tagged(tagged::FOLDED_DOWNS, &link, times);
    }

    pub fn annotations(&mut self, annotations: &mut Annotations) {
        self.put_map(tagged::ACCEPTED_RATE, &mut annotations.accepted_rates);
        self.put_map(tagged::SUCCESSOR, &mut annotations.successors);
    }

    pub fn pcie(&mut self, pcie: &mut HostPcie) {
        self.put_map(tagged::PCIE_PATHS, &mut pcie.paths);
        self.put_map(tagged::ACCEPTED_PCIE, &mut pcie.accepted);
    }

    pub fn physical(&mut self, layer: &mut PhysicalLayer) {
        for node in self.wanted(layer.ports.nodes(), &mut layer.unsaved_ports) {
            self.put_tagged(tagged::MODULES, &node, physical::stored_ports(layer, node));
        }
        let identified =
            layer.devices.iter().filter(|(_, device)| device.identity.is_some()).map(|(whole, _)| whole.guid);
        for node in self.wanted(identified, &mut layer.unsaved_devices) {
            self.put_tagged(tagged::DEVICE, &node, physical::stored_device(layer, node));
        }
        self.put_map(tagged::FAULTY_PART, &mut layer.parts.faulty);
        self.put_map(tagged::TAKEN_OUT, &mut layer.parts.taken_out);
    }

    pub fn running_jobs(&mut self, runs: &mut SavedMap<RunKey, JobRun>) {
        self.put_map(tagged::JOB, runs);
    }

    pub fn slurm(&mut self, progress: &SlurmProgress) {
        self.put_tagged(tagged::SLURM, &(), Some(progress).filter(|&progress| *progress != SlurmProgress::default()));
    }

    pub fn isolation(&mut self, records: &mut SavedMap<LinkId, IsolationRecord>) {
        self.put_map(tagged::ISOLATION, records);
    }

    pub fn isolation_control(&mut self, control: &IsolationControl) {
        self.put_tagged(
            tagged::ISOLATION_CONTROL,
            &(),
            Some(control).filter(|&control| *control != IsolationControl::default()),
        );
    }

    pub fn remarks(&mut self, remarks: &mut SavedMap<String, KeptRemarks>) {
        self.put_map(tagged::REMARKS, remarks);
    }

    pub fn pair(&mut self, pair: &PairRecord) {
        self.put_tagged(tagged::PAIR, &(), Some(pair).filter(|&pair| *pair != PairRecord::default()));
    }

    fn put_map<K: Clone + Ord + Serialize, V: Serialize>(&mut self, tag: &str, map: &mut SavedMap<K, V>) {
        let mut unsaved = mem::take(&mut map.unsaved);
        for key in self.wanted(map.keys().cloned(), &mut unsaved) {
            self.put_tagged(tag, &key, map.get(&key));
        }
    }

    fn put(&mut self, key: &Key, value: Option<impl Serialize>) {
        let value = value.map(|value| codec::encode(&value));
        self.records.push(Record { format: Format::V1, key: codec::encode(key), value });
    }

    fn put_tagged(&mut self, tag: &str, key: &impl Serialize, fields: Option<impl Serialize>) {
        self.records.push(match fields {
            Some(fields) => Record::tagged(key, &Envelope::new(tag, &fields)),
            None => Record::deletion_of_tagged(tag, key),
        });
    }
}
