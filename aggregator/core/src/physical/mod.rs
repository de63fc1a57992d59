//! What has been read of the physical layer: each port's module and error rates, each device, and the parts that failed.

mod baseline;
mod device;
mod likes;
mod parts;
mod plausible;
mod port;
mod rates;
mod reasons;
mod sample;

use std::collections::BTreeSet;
use std::time::Duration;

use ibscope_common::physical::{Cage, Health, Identity, Module, PortPhysical};
use ibscope_common::{Guid, PortId};

pub use baseline::Baseline;
pub use device::{Device, DeviceChange};
pub use parts::{FaultyPart, PartId, PartRole, Parts, Suspicion};
pub use port::{LinkFacts, PhysicalPort};
pub use rates::ErrorRates;
pub use reasons::StatedReason;
pub use sample::PhysicalSample;

use crate::model::{CopyOnWrite, LinkId, MonotonicTime, Now, PortMap};
use crate::topology::Subnet;

#[derive(Clone, Default)]
pub struct PhysicalLayer {
    /// A cage that has never been seen with a module takes no room.
    pub(crate) ports: PortMap<CopyOnWrite<PhysicalPort>>,
    /// At port 0.
    pub(crate) devices: PortMap<Device>,
    pub(crate) parts: Parts,
    likes: CopyOnWrite<likes::Likes>,
    /// The time from one reading of a port to the next. `None` while nothing is read.
    pub(crate) period: Option<Duration>,
    set_aside: u64,
    pub(crate) mads: u64,
    pub(crate) unsaved_ports: BTreeSet<Guid>,
    pub(crate) unsaved_devices: BTreeSet<Guid>,
}

/// A port has another module than it last had.
pub struct ModuleChange {
    pub earlier: Option<Module>,
    pub later: Module,
}

impl PhysicalLayer {
    pub fn is_on(&self) -> bool {
        self.period.is_some()
    }

    /// How long a reading stays the latest word on its port.
    pub fn freshness(&self) -> Duration {
        self.period.unwrap_or_default() * 3
    }

    pub fn port(&self, port: PortId) -> Option<&PhysicalPort> {
        self.ports.get(port).filter(|_| self.is_on()).map(|known| &**known)
    }

    pub fn was_ever_read(&self, port: PortId) -> bool {
        self.ports.get(port).is_some()
    }

    /// Only if it was read lately.
    pub fn fresh_port(&self, port: PortId, now: MonotonicTime) -> Option<&PhysicalPort> {
        self.port(port).filter(|known| self.is_fresh(known, now))
    }

    pub fn fresh_ports(&self, now: MonotonicTime) -> impl Iterator<Item = (PortId, &PhysicalPort)> {
        self.all_ports().filter(move |(_, known)| self.is_fresh(known, now))
    }

    fn is_fresh(&self, known: &PhysicalPort, now: MonotonicTime) -> bool {
        known.is_of_this_run && now.since(known.read_at) <= self.freshness()
    }

    pub fn all_ports(&self) -> impl Iterator<Item = (PortId, &PhysicalPort)> {
        self.ports.iter().filter(|_| self.is_on()).map(|(port, known)| (port, &**known))
    }

    /// The one that is in the cage, as far as is known.
    pub fn module(&self, port: PortId) -> Option<&Module> {
        self.port(port)?.module()
    }

    pub fn device(&self, node: Guid) -> Option<&Device> {
        self.devices.get(PortId::new(node, 0)).filter(|_| self.is_on())
    }

    pub fn all_devices(&self) -> impl Iterator<Item = (Guid, &Device)> {
        self.devices.iter().filter(|_| self.is_on()).map(|(whole, device)| (whole.guid, device))
    }

    pub fn parts(&self) -> &Parts {
        &self.parts
    }

    /// How many values made no sense, since the aggregator started.
    pub fn set_aside(&self) -> u64 {
        self.set_aside
    }

    /// Since the aggregator started, the agents' too.
    pub fn mads(&self) -> u64 {
        self.mads
    }

    pub(crate) fn device_to_change(&mut self, node: Guid) -> &mut Device {
        self.devices.get_or_insert_with(PortId::new(node, 0), Device::default)
    }

    pub(crate) fn take_identity(&mut self, node: Guid, identity: Identity, now: MonotonicTime) -> Vec<DeviceChange> {
        let device = self.device_to_change(node);
        let is_first = device.identity.is_none();
        let changes = device.take_identity(plausible::identity(identity), now);
        if is_first || !changes.is_empty() {
            self.unsaved_devices.insert(node);
        }
        changes
    }

    pub(crate) fn take_health(&mut self, node: Guid, mut health: Health, now: MonotonicTime) {
        self.set_aside += plausible::check_health(&mut health);
        if self.device_to_change(node).take_health(health, now) {
            self.unsaved_devices.insert(node);
        }
    }

    pub(crate) fn take_port(
        &mut self,
        port: PortId,
        mut reading: PortPhysical,
        link: LinkFacts,
        now: Now,
    ) -> Option<ModuleChange> {
        let is_unused =
            link.peer.is_none() && !matches!(reading.cage, Some(Cage::Fitted(_))) && self.ports.get(port).is_none();
        if is_unused || reading == PortPhysical::default() {
            return None;
        }
        self.set_aside += plausible::check_port(&mut reading, link.rate);
        let known = self.ports.get_or_insert_with(port, CopyOnWrite::default);
        let before = (known.last_module, known.is_empty, known.baseline);
        self.set_aside += known.take(reading, link, now.monotonic);
        if before != (known.last_module, known.is_empty, known.baseline) {
            self.unsaved_ports.insert(port.guid);
        }

        let (earlier, later) = (before.0, known.last_module?);
        if earlier.is_some_and(|earlier| port::is_same_part(&earlier, &later)) {
            return None;
        }
        if let Some(earlier) = &earlier {
            self.parts.note_taken_out(earlier, port, now.wall);
        }
        // A transmitter that had faded elsewhere is still held to what it once sent. A sound part is not: the two ports
        // of a twin module have one serial and other lasers, as the two ends of a cable do.
        let moved = self.parts.note_plugged_in(&later, port, now.wall);
        if let Some(part) = moved.filter(|part| part.has_failed(now.wall) && !later.medium.is_one_piece()) {
            known.baseline.inherit_sending(part.sent);
        }
        Some(ModuleChange { earlier, later })
    }

    /// What the port now receives, and its errors, are taken as usual. With `own_too`, so is what it sends.
    pub(crate) fn restart_baseline(&mut self, port: PortId, own_too: bool, now: MonotonicTime) {
        if let Some(known) = self.ports.get_mut(port) {
            known.baseline.restart(own_too, now);
            known.baseline.ber_of_fault.take_if(|_| own_too);
            self.unsaved_ports.insert(port.guid);
        }
    }

    pub(crate) fn restart_ber_baseline(&mut self, port: PortId) {
        if let Some(known) = self.ports.get_mut(port) {
            known.baseline.restart_ber();
            self.unsaved_ports.insert(port.guid);
        }
    }

    /// Returns whether the rise is so old that all the port's like have been read since it began.
    pub(crate) fn note_ber_rise(&mut self, port: PortId, has_risen: bool, now: MonotonicTime) -> bool {
        let Some(known) = self.ports.get_mut(port) else { return false };
        known.risen_since = has_risen.then(|| known.risen_since.unwrap_or(now));
        known.risen_since.zip(self.period).is_some_and(|(since, period)| now.since(since) >= period.mul_f64(0.9))
    }

    /// The port has got, or lost, a part that was in a link with this raw BER.
    pub(crate) fn expect_fault(&mut self, port: PortId, raw_ber: f32) {
        if let Some(known) = self.ports.get_mut(port) {
            known.baseline.ber_of_fault = Some(raw_ber);
            self.unsaved_ports.insert(port.guid);
        }
    }

    /// The median raw BER of the port's like. Making the medians takes a pass over all ports, so they may be `age` old.
    pub(crate) fn usual_raw_ber(&mut self, port: PortId, age: Duration, now: MonotonicTime) -> Option<f64> {
        if self.likes.are_older_than(age, now) {
            self.likes = likes::Likes::of(self.all_ports().map(|(_, known)| known), now).into();
        }
        self.likes.raw_ber(self.port(port)?)
    }

    /// The port's reading, if that is to be stored.
    pub(crate) fn due_sample(&mut self, port: PortId, is_suspect: bool, now: MonotonicTime) -> Option<PhysicalSample> {
        let known = self.ports.get_mut(port)?;
        let sample = known.sample();
        let is_news = known.stored_sample.is_none_or(|(stored, time)| {
            now.since(time) >= PhysicalSample::AT_LEAST_EVERY || sample.differs_from(&stored, known.levels.is_coarse)
        });
        if sample == PhysicalSample::default() || !(is_news || is_suspect) {
            return None;
        }
        known.stored_sample = Some((sample, now));
        Some(sample)
    }

    /// Why the link last went down, by the ends that have been asked since `time`.
    pub fn down_reason(&self, link: LinkId, time: MonotonicTime) -> Option<StatedReason> {
        let stated =
            |end: PortId| StatedReason::of(end, self.port(end)?.last_down.filter(|&(_, asked)| asked >= time)?.0);
        link.into_iter().filter_map(stated).min_by_key(|reason| (reason.cause, reason.is_second_hand()))
    }

    /// Whether an end that can tell why the link went down at `time` is still to be heard.
    pub fn awaits_down_reason(&self, link: LinkId, subnet: &Subnet, time: MonotonicTime, now: MonotonicTime) -> bool {
        const PATIENCE: Duration = Duration::from_secs(3);
        let is_unheard = |&end: &PortId| {
            subnet.is_reachable(end)
                && self.port(end).and_then(|known| known.last_down).is_some_and(|(_, asked)| asked < time)
        };
        now.since(time) < PATIENCE && link.iter().any(is_unheard)
    }

    pub(crate) fn dismiss_supplies(&mut self, switch: Guid) {
        if let Some(device) = self.devices.get_mut(PortId::new(switch, 0)) {
            device.dismiss_supplies();
            self.unsaved_devices.insert(switch);
        }
    }

    pub(crate) fn remove_node(&mut self, node: Guid) {
        self.ports.remove_node(node);
        self.devices.remove_node(node);
        self.unsaved_ports.insert(node);
        self.unsaved_devices.insert(node);
    }

    pub fn has_unsaved(&self) -> bool {
        !self.unsaved_ports.is_empty() || !self.unsaved_devices.is_empty() || self.parts.has_unsaved()
    }
}
