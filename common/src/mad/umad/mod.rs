//! The kernel's `/dev/infiniband/umadN`.

mod abi;
mod choice;

use std::io;
use std::path::PathBuf;
use std::time::Duration;

use abi::Registration;
pub use abi::unframe;
pub use choice::PortChoice;

use super::{Address, Class, LocalPortInfo, Mad, Membership, Received, Transport, TransportError};
use crate::Guid;
use crate::sys::{Descriptor, Readiness};
use crate::sysfs::{PortFiles, Sysfs};
use crate::topology::PortState;

#[derive(Debug, thiserror::Error)]
pub enum OpenError {
    #[error("no InfiniBand device under {}: check the adapter with `lspci`, and load its driver (such as `modprobe mlx5_ib`)", .0.display())]
    NoDevice(PathBuf),
    #[error("no port matches --ca and --port; this host has {0}")]
    NoSuchPort(String),
    #[error(
        "no active InfiniBand port; this host has {0}. Check the cable and the subnet manager, or name a port with --ca and --port"
    )]
    NoActivePort(String),
    #[error("{0} is not an InfiniBand port; choose another with --ca and --port")]
    NotInfiniBand(String),
    #[error("{0} has no umad device: load the module with `modprobe ib_umad`")]
    NoModule(String),
    #[error("{} does not exist: have udev create it, or pass it into this container", .0.display())]
    NoDeviceFile(PathBuf),
    #[error("no permission to open {}: run as root, or as a member of the group that the udev rule names, ibscope-umad", .0.display())]
    Permission(PathBuf),
    #[error("cannot use {}: {cause}", path.display())]
    Other { path: PathBuf, cause: io::Error },
}

pub struct Umad {
    sysfs: Sysfs,
    port: PortFiles,
    /// A device may come back under another name, and another card may take this one's.
    node_guid: Option<Guid>,
    /// An adapter and its SMI device have the same GUID.
    is_planarized: bool,
    classes: Vec<Class>,
    open: Option<(Descriptor, Registration)>,
}

impl Umad {
    /// Opens a port for requests of `classes`.
    pub fn open(sysfs: &Sysfs, port: &PortFiles, classes: &[Class]) -> Result<Self, OpenError> {
        Ok(Self {
            open: Some(open_device(sysfs, port, classes)?),
            sysfs: sysfs.clone(),
            port: port.clone(),
            node_guid: port.device().node_guid(),
            is_planarized: port.leaves_smps_to_another_device(),
            classes: classes.to_vec(),
        })
    }

    /// Closes the descriptor, which the driver waits for before it can finish a removal.
    fn lose(&mut self) -> TransportError {
        self.open = None;
        TransportError::Gone(format!("{} was removed or reset", self.port))
    }

    fn fail(&mut self, error: &io::Error) -> TransportError {
        match error.raw_os_error() {
            Some(libc::EIO | libc::ENODEV | libc::ENXIO | libc::EPIPE | libc::EBADF) => self.lose(),
            // Older kernels have no error of their own for a device that was removed.
            Some(libc::EINVAL) if self.open.as_ref().is_some_and(|(descriptor, _)| descriptor.is_unlinked()) => {
                self.lose()
            }
            Some(libc::EINVAL) => TransportError::Refused(format!(
                "{} refused a MAD as invalid; a port that requires a GRH, as a virtual function may, refuses every MAD",
                self.port
            )),
            Some(libc::EPERM) => TransportError::Refused(format!(
                "{} may not send this MAD, as a virtual function may not; choose another port with --ca and --port",
                self.port
            )),
            _ => TransportError::Refused(format!("{} refused a MAD: {error}", self.port)),
        }
    }
}

impl Drop for Umad {
    fn drop(&mut self) {
        if let Some((descriptor, registration)) = self.open.take() {
            registration.unregister(&descriptor);
        }
    }
}

fn open_device(sysfs: &Sysfs, port: &PortFiles, classes: &[Class]) -> Result<(Descriptor, Registration), OpenError> {
    let name = sysfs.umad_name(port).ok_or_else(|| OpenError::NoModule(port.to_string()))?;
    let path = PathBuf::from("/dev/infiniband").join(name);
    let explain = |cause: io::Error| match cause.kind() {
        io::ErrorKind::NotFound => OpenError::NoDeviceFile(path.clone()),
        io::ErrorKind::PermissionDenied => OpenError::Permission(path.clone()),
        _ => OpenError::Other { path: path.clone(), cause },
    };
    let descriptor = Descriptor::open_device(&path).map_err(explain)?;
    let registration = Registration::new(&descriptor, classes).map_err(explain)?;
    Ok((descriptor, registration))
}

impl Transport for Umad {
    fn send(&mut self, to: &Address, mad: &Mad, timeout: Duration) -> Result<(), TransportError> {
        let Some((descriptor, registration)) = &mut self.open else {
            return Err(self.lose());
        };
        let registered = if mad.is_vendors() { registration.allow_vendor_class(descriptor) } else { Ok(()) };
        let written =
            registered.and_then(|()| registration.frame(to, mad, timeout)).and_then(|frame| descriptor.write(&frame));
        written.map(drop).map_err(|error| self.fail(&error))
    }

    fn receive(&mut self, wait: Duration) -> Result<Option<Received>, TransportError> {
        let Some((descriptor, registration)) = &self.open else {
            std::thread::sleep(wait);
            return Ok(None);
        };
        match descriptor.wait_readable(wait) {
            Readiness::NotYet => return Ok(None),
            Readiness::Broken => return Err(self.lose()),
            Readiness::Readable => {}
        }
        let mut usual = [0; abi::USUAL_FRAME];
        let read = |frame: &mut [u8]| {
            descriptor.read(frame).map(|length| registration.unframe(&frame[..length.min(frame.len())]))
        };
        let received = read(&mut usual).or_else(|error| match (error.raw_os_error(), abi::room_for(&usual)) {
            (Some(libc::ENOSPC), Some(room)) => read(&mut vec![0; room]),
            _ => Err(error),
        });
        match received {
            Ok(received) => Ok(received),
            Err(error) if matches!(error.kind(), io::ErrorKind::WouldBlock | io::ErrorKind::Interrupted) => Ok(None),
            // Whatever could not be read would stay first in the queue for ever.
            Err(_) => Err(self.lose()),
        }
    }

    fn listen(&mut self) -> Result<(), TransportError> {
        let Some((descriptor, registration)) = &mut self.open else {
            return Err(self.lose());
        };
        registration.listen(descriptor).map_err(|error| match error.raw_os_error() {
            Some(libc::EINVAL) => {
                TransportError::Refused(format!("another program is receiving the SA's reports on {}", self.port))
            }
            _ => self.fail(&error),
        })
    }

    fn reopen(&mut self) -> Result<(), TransportError> {
        self.open = None;
        let mut devices = self.sysfs.devices().into_iter();
        let same = devices.find(|device| match self.node_guid {
            Some(guid) => {
                device.node_guid() == Some(guid)
                    && device.port(self.port.number()).leaves_smps_to_another_device() == self.is_planarized
                    && device.port_numbers().is_ok_and(|ports| ports.contains(&self.port.number()))
            }
            None => device.name() == self.port.device().name(),
        });
        let Some(device) = same else { return Err(self.lose()) };
        self.port = device.port(self.port.number());
        let open = open_device(&self.sysfs, &self.port, &self.classes);
        self.open = Some(open.map_err(|error| TransportError::Gone(error.to_string()))?);
        Ok(())
    }

    fn membership(&self, pkey: u16) -> Option<Membership> {
        Membership::find(pkey, self.port.pkeys())
    }

    fn standing(&self) -> Option<LocalPortInfo> {
        let (manager, service_level) = self.port.manager().filter(|_| self.port.state() == Some(PortState::Active))?;
        Some(LocalPortInfo { port_guid: self.port.guid()?, lid: self.port.lid()?, manager, service_level })
    }

    fn now(&self) -> Duration {
        crate::uptime()
    }
}
