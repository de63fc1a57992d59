use std::time::Duration;

use super::{Address, Mad};

/// One local port through which MAD bytes enter and leave a fabric.
pub trait Transport {
    /// Sends a request, whose answer is awaited for `timeout`.
    fn send(&mut self, to: &Address, mad: &Mad, timeout: Duration) -> Result<(), TransportError>;

    /// Waits up to `wait` for something to arrive. It may return `None` sooner.
    fn receive(&mut self, wait: Duration) -> Result<Option<Received>, TransportError>;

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
