use std::time::Duration;

use super::{Address, Mad};
use crate::{Guid, Lid};

pub const DEFAULT_PKEY: u16 = 0xFFFF;

/// One local port through which MAD bytes enter and leave a fabric.
pub trait Transport {
    /// Sends a request, whose answer is awaited for `timeout`, or with no timeout a response.
    fn send(&mut self, to: &Address, mad: &Mad, timeout: Duration) -> Result<(), TransportError>;

    /// Waits up to `wait` for something to arrive. It may return `None` sooner.
    fn receive(&mut self, wait: Duration) -> Result<Option<Received>, TransportError>;

    /// Claims the SA's Reports to this port, unless that is done. Only one program can have them.
    fn listen(&mut self) -> Result<(), TransportError>;

    /// Tries to reach the same port again after it was `Gone`.
    fn reopen(&mut self) -> Result<(), TransportError>;

    /// Where the port's P_Key table holds `pkey`, as a full member if it can. The subnet manager
    /// may rewrite the table at any time.
    fn membership(&self, pkey: u16) -> Option<Membership>;

    /// What the driver says of the port, which takes no SMP. `None` unless it is active.
    fn standing(&self) -> Option<LocalPortInfo>;

    /// The host's uptime, or a simulation's virtual time.
    fn now(&self) -> Duration;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Membership {
    pub index: u16,
    /// Two limited members cannot talk to each other.
    pub is_full: bool,
}

impl Membership {
    pub fn find(pkey: u16, table: impl Iterator<Item = u16>) -> Option<Self> {
        const FULL: u16 = 0x8000;
        let mut limited = None;
        for (index, entry) in (0..=u16::MAX).zip(table).filter(|(_, entry)| entry & !FULL != 0) {
            if entry == pkey | FULL {
                return Some(Self { index, is_full: true });
            }
            limited = limited.or((entry == pkey & !FULL).then_some(Self { index, is_full: false }));
        }
        limited
    }
}

#[derive(Clone, Copy, Debug)]
pub struct LocalPortInfo {
    pub port_guid: Guid,
    pub lid: Lid,
    pub manager: Lid,
    /// At which the manager is reached.
    pub service_level: u8,
}

pub enum Received {
    Mad(Mad),
    /// The start of the subnet administrator's answer, and all that follows its header.
    Table(Mad, Vec<u8>),
    /// From the subnet administrator, which wants it answered at this address.
    Report(Address, Mad),
    /// A request of ours, handed back because nothing answered it.
    Unanswered(Mad),
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum TransportError {
    /// The device was removed or reset, and nothing works until it is reopened.
    #[error("{0}")]
    Gone(String),
    /// Only this MAD failed.
    #[error("{0}")]
    Refused(String),
}
