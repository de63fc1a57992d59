//! Reading the vendor registers, and what follows from each reading.

use std::time::Duration;

use ibscope_common::physical::{PhysicalReading, PortPhysical, ReadFailure};
use ibscope_common::{Guid, PortId};

use crate::diagnose::{Judge, LastingRise};
use crate::format::Gauge;
use crate::model::{EventKind, Job, LinkId, Now, RegisterTarget, rough_duration};
use crate::monitor::Monitor;
use crate::monitor::messages::{Action, Connection, Order};
use crate::monitor::register_schedule::Readers;
use crate::physical::{DeviceChange, LinkFacts};
use crate::topology::sanitize;

/// What has shown once is read again after this share of the interval.
const RECHECKS_IN_AN_INTERVAL: u32 = 10;
/// After each sweep. The others wait for their turn.
const MAX_ERRING_PORTS: usize = 256;

impl Monitor {
    pub(super) fn start_register_reads(&mut self, now: Now) {
        let Some(interval) = self.policy.physical_interval else { return };
        self.explain_downs(now);
        // The first sweep goes first, and no key is sent to a LID that may have moved.
        if self.observed.last_in_this_run().is_none()
            || self.pair.is_following()
            || (self.discovery.are_lids_suspect() && !self.policy.one_pass)
            || self.discovery.status().fabric_error.is_some()
        {
            return;
        }
        let (subnet, policy, physical) = (self.inventory.subnet(), &self.policy, &self.physical);
        self.registers.advance_round(subnet, if policy.one_pass { Duration::MAX } else { interval }, now.monotonic);
        let readers = |lid_port: PortId| Readers {
            agent: self.connections.register_reader_of(lid_port.guid).filter(|_| !policy.has_vendor_keys),
            aggregator: policy.is_swept(subnet, lid_port),
        };
        let read_at = |port| physical.port(port).filter(|known| known.is_of_this_run).map(|known| known.read_at);
        for visit in self.registers.start(subnet, readers, read_at, now.monotonic) {
            let query = visit.query.clone();
            self.actions.extend(match visit.agent {
                Some(agent) => Some(Action::Order(agent, Order::ReadPhysical(visit.lid_port, query))),
                None => subnet
                    .target(visit.lid_port, Vec::new())
                    .map(|target| Action::Poll(Job::ReadRegisters(RegisterTarget { target, query }))),
            });
        }
    }

    fn recheck_time(&self) -> Duration {
        self.policy.physical_interval.unwrap_or_default() / RECHECKS_IN_AN_INTERVAL
    }

    pub(super) fn read_changed_link(&mut self, link: LinkId, went_down: bool, now: Now) {
        match (self.physical.is_on(), went_down) {
            (false, _) => {}
            (true, false) => self.registers.link_changed(self.inventory.subnet(), link, now.monotonic),
            (true, true) => self.registers.link_went_down(self.inventory.subnet(), link, now.monotonic),
        }
    }

    /// The cause of their errors is then known soon.
    pub(super) fn read_erring_links(&mut self, now: Now) {
        let (subnet, since) = (self.inventory.subnet(), now.monotonic - self.counters.sweep_period(&self.policy) * 2);
        let recheck = self.recheck_time();
        for end in self.diagnosis.erring_ports(since).take(MAX_ERRING_PORTS).flat_map(|port| subnet.with_peer(port)) {
            if self.physical.port(end).is_some_and(|known| now.monotonic.since(known.read_at) >= recheck)
                && !self.policy.one_pass
            {
                self.registers.want(subnet, end, now.monotonic);
            }
        }
    }

    fn explain_downs(&mut self, now: Now) {
        let is_ready =
            |link, time| !self.physical.awaits_down_reason(link, self.inventory.subnet(), time, now.monotonic);
        for (link, time) in self.registers.take_downs(is_ready) {
            if let Some(reason) = self.physical.down_reason(link, time) {
                self.record_link_event(
                    EventKind::DownReason,
                    link,
                    &format!("went down {}", reason.clause(self.names())),
                    now,
                );
            }
        }
    }

    /// `agent` is `None` for the aggregator's own reading.
    pub(super) fn registers_read(
        &mut self,
        lid_port: PortId,
        reading: PhysicalReading,
        agent: Option<Connection>,
        now: Now,
    ) {
        let (Some(visit), Some(interval)) = (self.registers.end(lid_port, agent), self.policy.physical_interval) else {
            return;
        };
        let PhysicalReading { identity, health, ports, unserved, failure, mads } = reading;
        self.physical.mads += u64::from(mads.min(u16::MAX.into()));
        if agent.is_some() && failure.is_some_and(|failure| failure != ReadFailure::Busy) {
            return self.registers.take_from_agent(&visit, now.monotonic);
        }
        let has_answered = identity.is_some() || !ports.is_empty();
        self.registers.note_outcome(&visit, failure, ports.len(), has_answered, interval, now.monotonic);
        self.physical.period = Some(self.registers.period(interval));

        let node = lid_port.guid;
        let device = self.physical.device_to_change(node);
        device.failure = failure;
        device.unserved =
            unserved.iter().take(ibscope_common::registers::Register::COUNT).map(|name| sanitize(name)).collect();
        for change in
            identity.map(|identity| self.physical.take_identity(node, identity, now.monotonic)).unwrap_or_default()
        {
            self.device_changed(node, change, now);
        }
        if let Some(health) = health.filter(|_| visit.query.is_switch) {
            self.physical.take_health(node, health, now.monotonic);
            self.physical
                .device(node)
                .into_iter()
                .for_each(|device| self.diagnosis.note_health(node, device, now.monotonic));
            self.recheck_if_new(lid_port, now);
        }
        // The ports come in the order of the query, so an agent can report no other.
        let asked = visit.query.ports.iter().zip(visit.rates.iter().copied());
        for ((query, rate), (_, reading)) in
            asked.zip(ports).filter(|((query, _), (number, _))| query.number == *number)
        {
            let port = PortId::new(node, query.number);
            let link = LinkFacts {
                peer: self.subnet().peer(port),
                rate,
                asked_after_change: query.has_changed.then_some(visit.started),
            };
            self.port_read(port, reading, link, now);
        }
    }

    fn port_read(&mut self, port: PortId, reading: PortPhysical, link: LinkFacts, now: Now) {
        if let Some(change) = self.physical.take_port(port, reading, link, now) {
            self.module_changed(port, &change, now);
        }
        let Some(known) = self.physical.port(port).filter(|known| known.read_at == now.monotonic) else { return };
        if link.asked_after_change.is_some() && self.diagnosis.suspects().get(port).is_some() {
            self.diagnosis.forget_strain(port);
        }
        let has_risen = Judge { rules: &self.policy.rules, is_lasting: false }.has_ber_risen(known);
        let recheck = self.recheck_time();
        let has_lasted = self.physical.note_ber_rise(port, has_risen, now.monotonic);
        let rise = has_lasted.then(|| LastingRise { like: self.physical.usual_raw_ber(port, recheck, now.monotonic) });
        // The loss of a fibre is known only once its second end has been read.
        let unjudged_peer =
            link.peer.filter(|&peer| self.policy.one_pass && self.diagnosis.suspects().get(peer).is_none());
        for end in [port].into_iter().chain(unjudged_peer) {
            let [known, peer] =
                [Some(end), self.subnet().peer(end)].map(|end| self.physical.fresh_port(end?, now.monotonic));
            known
                .into_iter()
                .for_each(|known| self.diagnosis.note_physical(end, known, peer, rise, &self.policy.rules));
        }

        let is_suspect = |end| self.diagnosis.suspects().get(end).is_some();
        let (is_own_suspect, is_link_suspect) = (is_suspect(port), self.subnet().with_peer(port).any(is_suspect));
        if let Some(sample) = self.physical.due_sample(port, is_link_suspect, now.monotonic) {
            self.commits.add_gauge(Gauge { port, time: now.time().as_millisecond(), reading: sample.envelope() });
        }
        if self.policy.one_pass {
            return;
        }
        self.recheck_if_new(port, now);
        // A problem that is open waits for the first rate after a change, which shows whether a repair has worked.
        if link.asked_after_change.is_some() && link.rate.is_some() && self.has_module_problem(port) {
            self.registers.want(self.inventory.subnet(), port, now.monotonic + recheck);
        }
        // Two ends are compared only as they were at about the same time.
        let is_old = |&peer: &PortId| {
            self.physical.port(peer).is_some_and(|known| now.monotonic.since(known.read_at) >= recheck / 2)
        };
        if let Some(peer) = link.peer.filter(|peer| is_own_suspect && is_old(peer)) {
            self.registers.want(self.inventory.subnet(), peer, now.monotonic);
        }
    }

    fn has_module_problem(&self, port: PortId) -> bool {
        self.problems()
            .all()
            .values()
            .any(|open| open.problem.kind.is_of_a_module() && open.problem.ends.iter().any(|end| end.id() == port))
    }

    fn recheck_if_new(&mut self, port: PortId, now: Now) {
        if self.diagnosis.suspects().is_new(port, now.monotonic) && !self.policy.one_pass {
            let due = now.monotonic + self.recheck_time();
            let subnet = self.inventory.subnet();
            subnet.with_peer(port).for_each(|end| self.registers.want(subnet, end, due));
        }
    }

    fn device_changed(&mut self, node: Guid, change: DeviceChange, now: Now) {
        let whole = PortId::new(node, 0);
        let name = self.names().end(whole);
        match change {
            DeviceChange::Rebooted { uptime } if self.subnet().is_switch(node) => {
                self.record_event(
                    EventKind::SwitchRebooted,
                    &[whole],
                    format!("The switch {name} has rebooted, and has been up for {}", rough_duration(uptime)),
                    now,
                );
            }
            DeviceChange::Rebooted { .. } => {}
            DeviceChange::Firmware { earlier, later } => {
                self.record_event(
                    EventKind::FirmwareChanged,
                    &[whole],
                    format!("The firmware of {name} was {earlier}, and is now {later}"),
                    now,
                );
                // Firmware tunes the signal, at both ends of each link.
                for end in self.inventory.subnet().cabled_ports(node).flat_map(<[PortId; 2]>::from) {
                    self.physical.restart_ber_baseline(end);
                }
            }
        }
    }
}
