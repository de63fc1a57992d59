//! The thread that reads the ports: on the aggregator's interval, when one changes, and when asked.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::sync::mpsc::{Receiver, RecvTimeoutError, SyncSender};
use std::time::Duration;

use ibscope_common::physical::{PhysicalQuery, PhysicalReading, ReadFailure};
use ibscope_common::pma::Snapshot;
use ibscope_common::supervisor::Heartbeat;
use ibscope_common::topology::PortState;
use ibscope_common::wire::{Access, HostPort, PortReading};
use ibscope_common::{Lid, PortId, uptime, wire};

use crate::command::Command;
use crate::listener::Listener;
use crate::local_port::LocalPort;
use crate::outbox::SharedOutbox;
use crate::ports::Ports;
use crate::{Opener, ports};

pub const COMMAND_QUEUE: usize = 2 * wire::MAX_PORTS;
/// Until an aggregator says otherwise.
const FIRST_INTERVAL: Duration = Duration::from_secs(10);
/// Firmware, PCIe and `hw_counters` take many reads, and seldom change.
const INVENTORY_EVERY: Duration = Duration::from_secs(60);
/// The kernel has no event for a port's state that works with every driver.
const WATCH_EVERY: Duration = Duration::from_millis(800);
/// Each look at a port is a firmware command, and a host may have hundreds of virtual functions.
const MAX_WATCHED: usize = 32;
/// Between readings out of turn, however many traps come.
const SHORTEST_GAP: Duration = Duration::from_millis(200);

pub struct Sampler {
    ports: Ports,
    outbox: Arc<SharedOutbox>,
    /// As last sent. `None` when the aggregator must be told afresh.
    inventory: Option<Vec<HostPort>>,
    inventory_due: Duration,
    /// What a listener needs, if the agent is set to subscribe.
    listen: Option<(Opener, SyncSender<Command>)>,
    listeners: HashMap<PortId, Listener>,
    /// Ports that are not on the aggregator's subnet.
    ignored: HashSet<PortId>,
}

impl Sampler {
    pub fn new(ports: Ports, outbox: Arc<SharedOutbox>, listen: Option<(Opener, SyncSender<Command>)>) -> Self {
        Self {
            ports,
            outbox,
            inventory: None,
            inventory_due: Duration::ZERO,
            listen,
            listeners: HashMap::new(),
            ignored: HashSet::new(),
        }
    }

    pub fn run(mut self, commands: &Receiver<Command>, heartbeat: &Heartbeat) {
        let (mut interval, mut due, mut next_watch) = (FIRST_INTERVAL, uptime(), uptime());
        let (mut is_asked, mut next_out_of_turn) = (false, uptime());
        loop {
            heartbeat.beat();
            if uptime() >= next_watch {
                is_asked |= self.watched().any(LocalPort::has_changed);
                next_watch = uptime() + WATCH_EVERY;
            }
            if uptime() >= due {
                self.sample();
                is_asked = false;
                due = Some(due + interval).filter(|&next| next > uptime()).unwrap_or_else(|| uptime() + interval);
            } else if is_asked && uptime() >= next_out_of_turn {
                self.sample();
                (is_asked, next_out_of_turn) = (false, uptime() + SHORTEST_GAP);
            }
            let wake = due.min(next_watch).min(if is_asked { next_out_of_turn } else { due });
            match commands.recv_timeout(wake.saturating_sub(uptime())) {
                Err(RecvTimeoutError::Timeout) => {}
                Ok(Command::Read { trap }) => {
                    tracing::debug!(
                        "reading now, because of {}",
                        trap.map_or("a link".to_owned(), |n| format!("trap {n}"))
                    );
                    is_asked = true;
                }
                Ok(Command::Connected { interval: given }) => {
                    (interval, due, self.inventory) = (given, uptime(), None);
                    self.ignored.clear();
                }
                Ok(Command::Ignore(ports)) => {
                    is_asked |= !self.ignored.is_subset(&ports);
                    self.ignored = ports;
                    self.update_listeners();
                }
                Ok(Command::Clear { port, counters }) => self.clear(port, |found| found.clear(counters)),
                Ok(Command::Reset { port }) => self.clear(port, LocalPort::reset),
                Ok(Command::ReadPhysical { port, query }) => self.read_physical(port, &query),
                // A reboot may follow, and zero what has been counted since the last sample.
                Ok(Command::Stop) | Err(RecvTimeoutError::Disconnected) => return self.sample(),
            }
        }
    }

    fn watched(&self) -> impl Iterator<Item = &LocalPort> {
        self.ports.all().iter().filter(|port| port.id().is_some_and(|id| !self.ignored.contains(&id))).take(MAX_WATCHED)
    }

    /// A listener renews its subscription by itself, so it is ended only when its device has gone.
    fn update_listeners(&mut self) {
        let Some((open, commands)) = &self.listen else { return };
        let mut running = std::mem::take(&mut self.listeners);
        let listeners = self.watched().filter_map(|port| {
            let is_active = port.state == Some(PortState::Active);
            let start = || is_active.then(|| Listener::start(port.files.clone(), open.clone(), commands.clone()));
            Some((port.id()?, running.remove(&port.id()?).or_else(start)?))
        });
        self.listeners = listeners.collect();
    }

    fn sample(&mut self) {
        self.ports.refresh();
        let read = self
            .ports
            .read(|port| port.id().is_some_and(|id| !self.ignored.contains(&id)))
            .into_iter()
            .take(wire::MAX_PORTS);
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
        self.update_listeners();
    }

    fn changed_inventory(&mut self) -> Option<Vec<HostPort>> {
        let reported = || self.ports.all().iter().filter(|port| port.id().is_some()).take(wire::MAX_PORTS);
        let now = reported().map(|port: &LocalPort| (port.id(), port.state, port.lid));
        let brief = |port: &HostPort| -> (_, Option<PortState>, Option<Lid>) { (Some(port.id), port.state, port.lid) };
        if uptime() < self.inventory_due && self.inventory.as_ref().is_some_and(|sent| sent.iter().map(brief).eq(now)) {
            return None;
        }
        self.inventory_due = uptime() + INVENTORY_EVERY;
        self.outbox.set_pcie_paths(self.ports.pcie_paths());
        let addresses = self.ports.addresses();
        let inventory = Some(reported().map(|port| ports::describe(port, &addresses)).collect());
        if inventory == self.inventory {
            return None;
        }
        self.inventory.clone_from(&inventory);
        inventory
    }

    fn read_physical(&mut self, port: PortId, query: &PhysicalQuery) {
        let reading = self.ports.find(port).map(|found| found.read_physical(query));
        self.outbox.answer(port, reading.unwrap_or_else(|| PhysicalReading::failed(ReadFailure::LocalPort)));
    }

    fn clear(&mut self, port: PortId, how: impl FnOnce(&mut LocalPort) -> Vec<Snapshot>) {
        let snapshots = self.ports.find(port).map(how).unwrap_or_default();
        let readings = snapshots.into_iter().map(|snapshot| PortReading { port, access: Access::Umad, snapshot });
        self.outbox.push(None, readings.collect());
    }
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc;

    use ibscope_common::mad::notice::Notice;
    use ibscope_common::wire::{Batch, BootId};
    use ibscope_sim::{Fabric, FatTree, Time};

    use super::*;
    use crate::settings::Settings;
    use crate::spool::Spool;

    /// A regular reading is a day away, so each batch here has another cause.
    #[tokio::test]
    async fn it_reads_at_once_when_asked_when_its_port_changes_and_on_its_own_trap() {
        let (root, own) = (tempfile::tempdir().unwrap(), FatTree::host(1));
        let fabric = Fabric::new(
            FatTree { spines: 1, leaves: 1, hosts_per_leaf: 2 }.topology(),
            FatTree::host(2),
            Time::Real,
            1,
        );
        let show = || fabric.write_sysfs(own.guid, "mlx5_0", root.path()).unwrap();
        let attached = fabric.clone();
        let open: Opener = Arc::new(move |_, _| Ok(Box::new(attached.attach(own))));
        let outbox = Arc::new(SharedOutbox::open(Spool::new(root.path().join("spool")), BootId(1), 1 << 20).unwrap());
        let (commands, received) = mpsc::sync_channel(8);
        show();
        commands.send(Command::Connected { interval: Duration::from_secs(86_400) }).unwrap();
        let (settings, filled, own_commands) =
            (Settings { sysfs: root.path().to_owned(), ..Settings::default() }, outbox.clone(), commands.clone());
        let sampler = std::thread::spawn(move || {
            Sampler::new(Ports::new(&settings, open.clone()), filled, Some((open, own_commands)))
                .run(&received, &Heartbeat::default());
        });
        let batch = async |place| -> Batch {
            tokio::time::timeout(Duration::from_secs(120), outbox.next(place)).await.unwrap().1
        };

        batch(1).await;
        commands.send(Command::Read { trap: Some(128) }).unwrap();
        assert_eq!(batch(2).await.readings.len(), 1);
        while fabric.subscribers().is_empty() {
            assert!(!sampler.is_finished());
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
        fabric.trap(&Notice::new(144, fabric.port(own).unwrap().lid, &[]));
        assert_eq!(batch(3).await.readings.len(), 1);
        fabric.set_lid(own, Lid(99));
        show();
        commands.send(Command::Read { trap: None }).unwrap();
        assert_eq!(batch(4).await.inventory.unwrap()[0].lid, Some(Lid(99)));
        fabric.set_link(own, PortState::Down);
        show();
        assert_eq!(batch(5).await.inventory.unwrap()[0].state, Some(PortState::Down));

        fabric.set_link(own, PortState::Active);
        commands.send(Command::Stop).unwrap();
        sampler.join().unwrap();
        assert_eq!(fabric.subscribers(), []);
    }
}
