//! The thread that reads the ports: on the aggregator's interval, and when it asks.

use std::sync::Arc;
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::Duration;

use ibscope_common::counter::CounterSet;
use ibscope_common::topology::PortState;
use ibscope_common::wire::{self, Access, HostPort, PortReading};
use ibscope_common::{Lid, PortId, uptime};

use crate::local_port::LocalPort;
use crate::outbox::SharedOutbox;
use crate::ports::{self, Ports};

pub const COMMAND_QUEUE: usize = 2 * wire::MAX_PORTS;
/// Until an aggregator says otherwise.
const FIRST_INTERVAL: Duration = Duration::from_secs(10);
/// Firmware, PCIe and `hw_counters` take many reads, and seldom change.
const INVENTORY_EVERY: Duration = Duration::from_secs(60);

pub enum Command {
    Connected { interval: Duration },
    Clear { port: PortId, counters: CounterSet },
    Stop,
}

pub struct Sampler {
    ports: Ports,
    outbox: Arc<SharedOutbox>,
    /// As last sent. `None` when the aggregator must be told afresh.
    inventory: Option<Vec<HostPort>>,
    inventory_due: Duration,
}

impl Sampler {
    pub fn new(ports: Ports, outbox: Arc<SharedOutbox>) -> Self {
        Self { ports, outbox, inventory: None, inventory_due: Duration::ZERO }
    }

    pub fn run(mut self, commands: &Receiver<Command>) {
        let (mut interval, mut due) = (FIRST_INTERVAL, uptime());
        loop {
            if uptime() >= due {
                self.sample();
                due = Some(due + interval).filter(|&next| next > uptime()).unwrap_or_else(|| uptime() + interval);
            }
            match commands.recv_timeout(due.saturating_sub(uptime())) {
                Err(RecvTimeoutError::Timeout) => {}
                Ok(Command::Connected { interval: given }) => {
                    (interval, due, self.inventory) = (given, uptime(), None);
                }
                Ok(Command::Clear { port, counters }) => self.clear(port, counters),
                // A reboot may follow, and zero what has been counted since the last sample.
                Ok(Command::Stop) | Err(RecvTimeoutError::Disconnected) => return self.sample(),
            }
        }
    }

    fn sample(&mut self) {
        self.ports.refresh();
        let read = self.ports.read(|port| port.id().is_some()).into_iter().take(wire::MAX_PORTS);
        let read = read.filter(|(.., snapshot)| !snapshot.reading.present().is_empty());
        let mut readings: Vec<PortReading> = read
            .filter_map(|(port, access, snapshot)| Some(PortReading { port: port.id()?, access, snapshot }))
            .collect();
        let overflow = readings.split_off(readings.len().min(wire::MAX_READINGS));
        let inventory = self.changed_inventory();
        self.outbox.push(inventory, readings);
        if !overflow.is_empty() {
            self.outbox.push(None, overflow);
        }
    }

    fn changed_inventory(&mut self) -> Option<Vec<HostPort>> {
        let reported = || self.ports.all().iter().filter(|port| port.id().is_some()).take(wire::MAX_PORTS);
        let now = reported().map(|port: &LocalPort| (port.id(), port.state, port.lid));
        let brief = |port: &HostPort| -> (_, Option<PortState>, Option<Lid>) { (Some(port.id), port.state, port.lid) };
        if uptime() < self.inventory_due && self.inventory.as_ref().is_some_and(|sent| sent.iter().map(brief).eq(now)) {
            return None;
        }
        self.inventory_due = uptime() + INVENTORY_EVERY;
        let addresses = self.ports.addresses();
        let inventory = Some(reported().map(|port| ports::describe(port, &addresses)).collect());
        if inventory == self.inventory {
            return None;
        }
        self.inventory.clone_from(&inventory);
        inventory
    }

    fn clear(&mut self, port: PortId, counters: CounterSet) {
        let snapshots = self.ports.find(port).map(|found| found.clear(counters)).unwrap_or_default();
        let readings = snapshots.into_iter().map(|snapshot| PortReading { port, access: Access::Umad, snapshot });
        self.outbox.push(None, readings.collect());
    }
}
