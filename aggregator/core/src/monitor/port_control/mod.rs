//! What operators do to the hardware, so that none of it is taken for a fault.

mod resets;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use foldhash::HashMap;
use ibscope_common::mad::port_change::PortChange;
use ibscope_common::{Guid, PortId};

use self::resets::PendingResets;
use super::request::RequestId;
use crate::diagnose::{PortChanges, RETRAINING};
use crate::format::RecordWriter;
use crate::model::{AdminDisable, LastReset, LinkId, MonotonicTime, Now};

#[derive(Clone, Default)]
pub struct PortControl {
    disabled: BTreeMap<PortId, AdminDisable>,
    /// When each port was last told to change.
    sent: HashMap<PortId, MonotonicTime>,
    /// When each port's error counters were last zeroed.
    last_resets: BTreeMap<PortId, LastReset>,
    pending_resets: BTreeMap<RequestId, PendingResets>,
    unsaved_disabled: BTreeSet<PortId>,
    unsaved_resets: BTreeSet<PortId>,
}

impl PortControl {
    pub fn new(disabled: BTreeMap<PortId, AdminDisable>, last_resets: BTreeMap<PortId, LastReset>) -> Self {
        Self { disabled, last_resets, ..Self::default() }
    }

    /// The ports that were disabled through ibscope.
    pub fn disabled(&self) -> &BTreeMap<PortId, AdminDisable> {
        &self.disabled
    }

    pub fn changes(&self) -> PortChanges<'_> {
        PortChanges { disabled: &self.disabled, sent: &self.sent }
    }

    pub fn expect_change(&mut self, port: PortId, now: MonotonicTime) {
        self.sent.insert(port, now);
    }

    pub fn note_change(&mut self, user: &str, port: PortId, change: PortChange, now: Now) {
        match change {
            PortChange::Disable => {
                self.disabled.insert(port, AdminDisable { user: user.to_owned(), since: now.time() })
            }
            PortChange::Enable => self.disabled.remove(&port),
            _ => return,
        };
        self.unsaved_disabled.insert(port);
    }

    /// A link that is up again has been enabled by something else.
    pub fn link_came_up(&mut self, link: LinkId, rescan_lag: Duration, now: MonotonicTime) {
        for end in link {
            if !self.changes().changed_within(end, rescan_lag, now) && self.disabled.remove(&end).is_some() {
                self.unsaved_disabled.insert(end);
            }
        }
    }

    pub fn expire(&mut self, now: MonotonicTime) {
        self.sent.retain(|_, &mut at| now.since(at) < RETRAINING);
    }

    pub fn remove_node(&mut self, node: Guid) {
        let ports = PortId::new(node, 0)..=PortId::new(node, u8::MAX);
        for (port, _) in self.disabled.extract_if(ports.clone(), |_, _| true) {
            self.unsaved_disabled.insert(port);
        }
        for (port, _) in self.last_resets.extract_if(ports, |_, _| true) {
            self.unsaved_resets.insert(port);
        }
    }

    pub fn has_unsaved(&self) -> bool {
        !self.unsaved_disabled.is_empty() || !self.unsaved_resets.is_empty()
    }

    pub fn save(&mut self, records: &mut RecordWriter) {
        for port in records.wanted(self.disabled.keys().copied(), &mut self.unsaved_disabled) {
            records.disabled(port, self.disabled.get(&port));
        }
        for port in records.wanted(self.last_resets.keys().copied(), &mut self.unsaved_resets) {
            records.last_reset(port, self.last_resets.get(&port));
        }
    }
}
