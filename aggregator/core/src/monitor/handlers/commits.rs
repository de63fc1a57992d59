//! Making each commit, and what follows from its result. One is under way at a time.

use ibscope_common::PortId;
use ibscope_common::counter::CounterSet;
use ibscope_common::wire::Access;

use crate::format::{Commit, Progress, RecordWriter};
use crate::model::Now;
use crate::monitor::Monitor;
use crate::monitor::commit_queue::AfterCommit;
use crate::monitor::messages::{Action, Order};

impl Monitor {
    pub fn has_unsaved(&self) -> bool {
        self.inventory.has_unsaved()
            || self.counters.has_unsaved()
            || self.connections.has_unsaved()
            || self.diagnosis.has_unsaved()
            || self.event_log.has_unsaved()
            || self.port_control.has_unsaved()
            || self.observed.has_unsaved()
            || self.physical.has_unsaved()
            || self.jobs.has_unsaved()
            || self.isolation.has_unsaved()
            || self.remarks.has_unsaved()
            || self.pair.has_unsaved()
            || !self.commits.is_empty()
    }

    pub fn should_save_now(&self) -> bool {
        self.commits.is_urgent()
    }

    /// Agents that replay can outrun a sound disk, and then wait for it. While it fails they are read on,
    /// so that the monitoring goes on.
    pub fn takes_batches(&self) -> bool {
        self.connections.is_open_to_batches()
            && (!self.commits.is_behind() || self.diagnosis.store_errors().commit_error.is_some())
    }

    /// Leaves nothing waiting that the last commit should have.
    pub fn wind_up(&mut self, now: Now) {
        self.event_log.release_all_held_back(now);
        self.diagnosis.save_evidence_soon();
    }

    /// What has changed or, with `is_whole`, all that there is.
    pub fn begin_commit(&mut self, is_whole: bool, now: Now) -> Commit {
        let mut records = RecordWriter::new(is_whole);
        records.progress(Progress { boot: self.boot, now, next_event: self.event_log.last_id() + 1 });
        records.unknown(&self.unknown_records);
        self.inventory.save(&mut records);
        self.discovery.save(&mut records);
        self.counters.save(self.inventory.subnet(), &mut records);
        self.connections.save(&mut records);
        self.diagnosis.save(&mut records);
        self.event_log.save(&mut records);
        self.port_control.save(&mut records);
        self.observed.save(&mut records);
        self.jobs.save(&mut records);
        self.isolation.save(&mut records);
        self.remarks.save(&mut records);
        self.pair.save(&mut records);
        records.physical(&mut self.physical);
        self.commits.begin(records.finish(), self.event_log.unsaved().cloned().collect(), now.monotonic)
    }

    /// The next commit holds all that this one did.
    pub fn commit_failed(&mut self, commit: Commit, error: String) {
        self.commits.failed(commit);
        self.diagnosis.set_commit_error(Some(error));
    }

    /// The commit is on disk, so what was waiting for it may happen.
    pub fn committed(&mut self, now: Now) {
        let AfterCommit { acknowledgements, clears, sweep, port_request, last_event } = self.commits.succeeded();
        self.diagnosis.set_commit_error(None);
        self.event_log.stored(last_event);
        self.isolation.stored();
        if let Some(started) = sweep {
            self.counters.sweep_was_stored(started, now);
        }
        if let Some(request) = port_request {
            self.port_control.intents_stored(request);
        }
        for (connection, batch) in acknowledgements {
            self.actions.push(Action::Order(connection, Order::Acknowledge(batch)));
        }
        let may_act = self.pair.may_act();
        for (port, counters) in clears.into_iter().filter(|_| may_act) {
            self.clear(port, counters, now);
        }
    }

    fn clear(&mut self, port: PortId, counters: CounterSet, now: Now) {
        let access = self.ledger().port_totals(port).and_then(|totals| totals.reader().access());
        if access != Some(Access::Umad) || !self.connections.is_leased(port, now.monotonic) {
            // An agent that reads sysfs cannot clear, so the sweep does it for the agent.
            self.counters.clear(self.inventory.subnet(), port, counters);
        } else if let Some(connection) = self.connections.connection_of(port.guid) {
            self.actions.push(Action::Order(connection, Order::Clear(port, counters)));
        }
    }
}
