use std::time::Duration;

use super::{Address, Mad};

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
    fn pkey_index(&self, pkey: u16) -> Option<u16>;

    /// The host's uptime, or a simulation's virtual time.
    fn now(&self) -> Duration;
}

pub enum Received {
    Mad(Mad),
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
