//! Management datagrams: their layouts, the device that carries them, and a pipelined client.

mod address;
mod client;
mod inbox;
mod losses;
pub mod notice;
mod packet;
pub mod perf;
mod scheduler;
pub mod smp;
mod transport;
mod umad;

pub use address::{Address, DirectedPath, MKey, Route};
pub use client::{Answer, Client};
pub use inbox::Traps;
pub use losses::Loss;
pub use packet::{Attribute, Class, Mad, method, status};
pub use scheduler::{Limits, MadError};
pub use transport::{Received, Transport, TransportError};
pub use umad::{OpenError, PortChoice, Umad};
