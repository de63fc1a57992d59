//! Opening the local port. An aggregator that cannot must still start, or nobody would be told.

use std::time::Duration;

use ibscope_common::mad::{
    self, Address, LocalPortInfo, Mad, Membership, OpenError, PortChoice, Received, Transport, TransportError, Umad,
};
use ibscope_common::sysfs::Sysfs;
use ibscope_common::text::printable;
use ibscope_common::{PortId, uptime};
use ibscope_fabric::poll::LocalPort;

use super::settings::Settings;

#[derive(Clone)]
struct Wanted {
    sysfs: Sysfs,
    choice: PortChoice,
    /// The one that the fabric was last seen from.
    earlier: Option<PortId>,
}

impl Wanted {
    fn of(settings: &Settings, earlier: Option<PortId>) -> Self {
        Self {
            sysfs: Sysfs::new(&settings.sysfs),
            choice: PortChoice { device: settings.ca.clone(), port: settings.port },
            earlier,
        }
    }

    /// The earlier port even while it is down: the next active one may be on another subnet.
    fn earlier_choice(&self) -> Option<PortChoice> {
        let earlier = self.earlier.filter(|earlier| self.choice.port.is_none_or(|port| port == earlier.port))?;
        let is_allowed = |name: &str| self.choice.device.as_ref().is_none_or(|named| named == name);
        let devices = self
            .sysfs
            .devices()
            .into_iter()
            .filter(|device| device.node_guid() == Some(earlier.guid) && is_allowed(device.name()));
        devices
            .map(|device| PortChoice { device: Some(device.name().to_owned()), port: Some(earlier.port) })
            .find(|choice| choice.find(&self.sysfs).is_ok())
    }

    fn open(&self) -> Result<LocalPort, OpenError> {
        let choice = self.earlier_choice().unwrap_or_else(|| self.choice.clone());
        let (port, transport) =
            mad::open_port(&self.sysfs, &choice, |port, classes| Umad::open(&self.sysfs, port, classes))?;
        Ok(LocalPort { name: port.to_string(), transport, simulated: false })
    }
}

pub fn open(settings: &Settings) -> Result<LocalPort, OpenError> {
    Wanted::of(settings, None).open()
}

/// It fails only for what is more likely a mistake in setting ibscope up than an outage.
pub fn open_or_await(settings: &Settings, earlier: Option<PortId>) -> Result<LocalPort, OpenError> {
    let wanted = Wanted::of(settings, earlier);
    let is_an_outage = |error: &OpenError| match error {
        OpenError::Permission(_) | OpenError::NotInfiniBand(_) => false,
        OpenError::NoActivePort(_) if wanted.sysfs.ports().iter().any(|port| port.is_infiniband()) => true,
        _ => earlier.is_some(),
    };
    match wanted.open() {
        Err(error) if is_an_outage(&error) => {
            let name = settings.ca.clone().unwrap_or_else(|| "the first that is active".to_owned());
            Ok(LocalPort {
                name,
                transport: Box::new(AwaitedPort { wanted, port: Err(gone(&error)) }),
                simulated: false,
            })
        }
        opened => opened,
    }
}

fn gone(error: &OpenError) -> TransportError {
    TransportError::Gone(error.to_string())
}

struct AwaitedPort {
    wanted: Wanted,
    port: Result<Box<dyn Transport + Send>, TransportError>,
}

impl Transport for AwaitedPort {
    fn send(&mut self, to: &Address, mad: &Mad, timeout: Duration) -> Result<(), TransportError> {
        self.port.as_mut().map_err(|error| error.clone())?.send(to, mad, timeout)
    }

    fn receive(&mut self, wait: Duration) -> Result<Option<Received>, TransportError> {
        let Ok(port) = &mut self.port else {
            std::thread::sleep(wait);
            return self.port.as_ref().map(|_| None).map_err(Clone::clone);
        };
        port.receive(wait)
    }

    fn listen(&mut self) -> Result<(), TransportError> {
        self.port.as_mut().map_err(|error| error.clone())?.listen()
    }

    fn reopen(&mut self) -> Result<(), TransportError> {
        if let Ok(port) = &mut self.port {
            return port.reopen();
        }
        self.port = self.wanted.open().map(|port| port.transport).map_err(|error| gone(&error));
        self.port.as_ref().map(drop).map_err(Clone::clone)
    }

    fn membership(&self, pkey: u16) -> Option<Membership> {
        self.port.as_ref().ok()?.membership(pkey)
    }

    fn standing(&self) -> Option<LocalPortInfo> {
        self.port.as_ref().ok()?.standing()
    }

    fn now(&self) -> Duration {
        uptime()
    }
}

/// The host's other active ports, each of which may be on another subnet.
pub fn others(settings: &Settings, chosen: &LocalPort) -> Vec<String> {
    let ports = if chosen.simulated { Vec::new() } else { Sysfs::new(&settings.sysfs).active_ports() };
    ports.iter().map(|port| printable(port.to_string())).filter(|name| *name != chosen.name).collect()
}
