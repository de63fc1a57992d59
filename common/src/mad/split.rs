//! Planarized adapters, whose ports take no SMPs: a separate SMI device does that for them.

use std::collections::HashMap;
use std::time::Duration;

use super::{
    Address, Class, LocalPortInfo, Mad, Membership, OpenError, PortChoice, Received, Transport, TransportError,
};
use crate::sysfs::{PortFiles, Sysfs};

/// While SMPs are in flight, this is how late another answer may be seen.
const TURN: Duration = Duration::from_millis(1);

/// Opens the chosen port for all classes. `open` does that for one device.
pub fn open_port<T: Transport + Send + 'static>(
    sysfs: &Sysfs,
    choice: &PortChoice,
    open: impl Fn(&PortFiles, &[Class]) -> Result<T, OpenError>,
) -> Result<(PortFiles, Box<dyn Transport + Send>), OpenError> {
    let port = choice.find(sysfs)?;
    if !port.leaves_smps_to_another_device() {
        return Ok((port.clone(), Box::new(open(&port, &Class::ALL)?)));
    }
    let general = open(&port, &[Class::Administration, Class::Performance])?;
    let smi = match sysfs.planes_of(&port).first() {
        Some(plane) => Ok(open(plane, &[Class::DirectedSmp, Class::LidRoutedSmp])?),
        None => Err(TransportError::Refused(format!(
            "{port} takes no SMPs and has no SMI device: make one with `rdma dev add smi0 type SMI parent {}`",
            port.device().name()
        ))),
    };
    Ok((port, Box::new(Split { general, smi, smps: HashMap::new() })))
}

struct Split<T> {
    general: T,
    smi: Result<T, TransportError>,
    /// The deadline of each that is in flight.
    smps: HashMap<u32, Duration>,
}

impl<T: Transport> Transport for Split<T> {
    fn send(&mut self, to: &Address, mad: &Mad, timeout: Duration) -> Result<(), TransportError> {
        if !mad.class().is_some_and(Class::is_smp) {
            return self.general.send(to, mad, timeout);
        }
        self.smi.as_mut().map_err(|missing| missing.clone())?.send(to, mad, timeout)?;
        self.smps.insert(mad.transaction(), self.now() + 2 * timeout);
        Ok(())
    }

    fn receive(&mut self, wait: Duration) -> Result<Option<Received>, TransportError> {
        let now = self.now();
        self.smps.retain(|_, deadline| *deadline > now);
        let Some(smi) = self.smi.as_mut().ok().filter(|_| !self.smps.is_empty()) else {
            return self.general.receive(wait);
        };
        let mut received = smi.receive(Duration::ZERO)?;
        if received.is_none() {
            if let Some(other) = self.general.receive(Duration::ZERO)? {
                return Ok(Some(other));
            }
            received = smi.receive(wait.min(TURN))?;
        }
        if let Some(Received::Mad(mad) | Received::Unanswered(mad)) = &received {
            self.smps.remove(&mad.transaction());
        }
        Ok(received)
    }

    fn listen(&mut self) -> Result<(), TransportError> {
        self.general.listen()
    }

    /// Both are closed and opened, since the driver waits for both before it removes either.
    fn reopen(&mut self) -> Result<(), TransportError> {
        let smi = self.smi.as_mut().map_or(Ok(()), Transport::reopen);
        self.general.reopen().and(smi)
    }

    fn membership(&self, pkey: u16) -> Option<Membership> {
        self.general.membership(pkey)
    }

    fn standing(&self) -> Option<LocalPortInfo> {
        self.general.standing()
    }

    fn now(&self) -> Duration {
        self.general.now()
    }
}
