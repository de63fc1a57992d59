//! Writing the records of a commit. A record that is given no value is deleted.

use std::collections::BTreeSet;
use std::mem;

use ibscope_common::topology::Node;
use ibscope_common::{Guid, PortId, codec};
use jiff::Timestamp;
use serde::Serialize;

use super::commit::Record;
use super::key::Key;
use super::state::Progress;
use crate::alerts::Silences;
use crate::counters::PortTotals;
use crate::diagnose::{Open, PortEvidence};
use crate::model::{AdminDisable, Event, LastReset, LinkId};
use crate::topology::{Agent, Link, SubnetInfo};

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

    pub fn progress(&mut self, progress: Progress) {
        self.put(&Key::Progress, Some(progress));
    }

    pub fn subnet_info(&mut self, info: &SubnetInfo) {
        self.put(&Key::SubnetInfo, Some(info));
    }

    pub fn began(&mut self, time: Option<Timestamp>) {
        self.put(&Key::Began, time.map(Timestamp::as_millisecond));
    }

    pub fn node(&mut self, guid: Guid, node: Option<&Node>) {
        self.put(&Key::Node(guid), node);
    }

    pub fn link(&mut self, id: LinkId, link: Option<&Link>) {
        self.put(&Key::Link(id), link);
    }

    pub fn totals(&mut self, node: Guid, ports: &[(u8, &PortTotals)]) {
        self.put(&Key::Accounts(node), (!ports.is_empty()).then_some(ports));
    }

    pub fn agent(&mut self, name: &str, agent: Option<&Agent>) {
        self.put(&Key::Agent(name.to_owned()), agent);
    }

    pub fn problem(&mut self, id: &str, open: Option<&Open>) {
        self.put(&Key::Problem(id.to_owned()), open);
    }

    pub fn evidence(&mut self, port: PortId, evidence: Option<&PortEvidence>) {
        self.put(&Key::Evidence(port), evidence);
    }

    pub fn silences(&mut self, silences: &Silences) {
        self.put(&Key::Silences, Some(silences));
    }

    pub fn notification(&mut self, notifier: &str, number: u64, event: Option<&Event>) {
        self.put(&Key::Notification(notifier.to_owned(), number), event);
    }

    pub fn disabled(&mut self, port: PortId, disable: Option<&AdminDisable>) {
        self.put(&Key::AdminDisable(port), disable);
    }

    pub fn last_reset(&mut self, port: PortId, reset: Option<&LastReset>) {
        self.put(&Key::Reset(port), reset);
    }

    fn put(&mut self, key: &Key, value: Option<impl Serialize>) {
        self.records.push(Record { key: codec::encode(key), value: value.map(|value| codec::encode(&value)) });
    }
}
