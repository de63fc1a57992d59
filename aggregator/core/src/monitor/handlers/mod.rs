//! Passing each input to the parts that it concerns, and what one part returns to the others.

mod agents;
mod commits;
mod forget;
mod isolation;
mod jobs;
mod pair;
mod parts;
mod ports;
mod problems;
mod readings;
mod registers;
mod remarks;
mod replacements;
mod requests;
mod topology;

use std::mem;

use ibscope_common::PortId;

use super::Monitor;
use super::messages::{Action, Input};
use crate::model::{Event, EventKind, Job, Now, Report};

impl Monitor {
    pub fn handle(&mut self, input: Input, now: Now) {
        match input {
            Input::Fabric(report) => self.reported(*report, now),
            Input::Connected(connection, greeting) => self.connected(connection, &greeting, now),
            Input::Delivered(connection, delivery) => self.delivered(connection, *delivery, now),
            Input::PciePaths(connection, paths) => self.connections.set_pcie_paths(connection, paths),
            Input::Physical(connection, port, reading) => self.registers_read(port, *reading, Some(connection), now),
            Input::Goodbye(connection) => self.said_goodbye(connection, now),
            Input::Disconnected(connection) => self.connections.disconnect(connection),
            Input::Notified(notifier, result) => self.event_log.notified(&notifier, result, now),
            Input::Neighbours(found) => self.inventory.add_neighbours(found),
            Input::Certificates(own) => self.diagnosis.set_certificates(own),
            Input::Archive { error, damaged } => self.diagnosis.set_archive_state(error, damaged),
            Input::Slurm(report) => self.slurm_reported(report, now),
            Input::SlurmOrdered(outcome) => self.node_order_ended(outcome, now),
            Input::Primary(answer) => self.primary_answered(answer.map(|handover| *handover), now),
            Input::Routes(reading, changes) => self.routes_read(reading, changes),
            Input::Reload(policy) => self.reload(*policy, now),
            Input::Request(id, request) => self.requested(id, request, now),
        }
    }

    fn reported(&mut self, report: Report, now: Now) {
        match report {
            Report::Discovered(result) => self.discovered(result, now),
            Report::Rescanned(target, found) => self.rescanned(&target, found, now),
            Report::Read(readings) => self.node_read(readings, now),
            Report::Swept(summary) => self.swept(summary, now),
            Report::CounterOpsDone => self.counters.job_ended(),
            Report::FecRead(readings) => self.fec_read(readings, now),
            Report::FecDone => self.counters.fec_job_ended(),
            Report::UnlinkedRead(snapshots) => {
                self.counters.unlinked_read(snapshots, self.inventory.subnet(), &self.policy, now)
            }
            Report::Probed(probes) => self.counters.probed(probes, now.monotonic),
            Report::Managers(others) => self.discovery.managers_answered(others),
            Report::SaCapabilities(names) => self.discovery.sa_answered(names),
            Report::Subscribed(result) => self.discovery.subscribed(result),
            Report::Trapped(traps) => self.trapped(traps, now),
            Report::RegistersRead(lid_port, reading) => self.registers_read(lid_port, reading, None, now),
            Report::PortChanged(port, outcome) => self.port_changed(port, &outcome, now),
        }
    }

    /// Starts whatever has come due, and returns all that is to be done.
    pub fn act(&mut self, now: Now) -> Vec<Action> {
        self.update_reach();
        if self.inventory.take_naming_turn(now.monotonic) {
            self.refresh_names();
        }
        self.advance_pair(now);
        self.reread_trap_sources(now);
        self.advance_port_changes(now);
        let jobs = self.discovery.due_jobs(self.inventory.subnet(), &self.policy, now.monotonic);
        self.poll(jobs);
        self.open_to_batches(now);
        self.start_counter_job(now);
        self.start_register_reads(now);
        for (connection, order) in self.connections.due_read_orders(now.monotonic) {
            self.actions.push(Action::Order(connection, order));
        }
        self.reply_to_ended_resets(now);
        self.diagnose(now);
        let firing = || if self.pair.is_following() { Vec::new() } else { self.diagnosis.firing(now) };
        let groups = self.event_log.due_notifications(firing, now.monotonic);
        self.actions.extend(groups.into_iter().map(Action::Notify));
        mem::take(&mut self.actions)
    }

    pub(super) fn refresh_names(&mut self) {
        if self.inventory.refresh_names(self.connections.agents(), &self.policy.name_map) {
            // A selector may be a LID, which goes by the paths.
            self.update_reach();
            self.event_log.resolve_selectors(
                self.inventory.subnet(),
                self.inventory.names(),
                self.connections.agents(),
            );
            self.exposure.names_changed();
            self.find_powered_down_adapters();
        }
    }

    fn poll(&mut self, jobs: impl IntoIterator<Item = Job>) {
        self.actions.extend(jobs.into_iter().map(Action::Poll));
    }

    fn record_event(&mut self, kind: EventKind, ports: &[PortId], summary: String, now: Now) {
        let event = Event::new(kind, now.time(), self.names().ends(ports), summary);
        self.event_log.record(event, now);
    }
}
