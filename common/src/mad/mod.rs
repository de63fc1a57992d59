//! Management datagrams: their layouts, the device that carries them, and a pipelined client.

mod address;
mod client;
pub mod forwarding;
mod inbox;
mod keys;
mod losses;
pub mod notice;
mod packet;
pub mod perf;
pub mod port_change;
pub mod sa;
mod scheduler;
pub mod smp;
mod split;
mod transport;
mod umad;
pub mod vendor;

pub use address::{Address, DirectedPath, Route};
pub use client::{Answer, Client};
pub use inbox::Traps;
pub use keys::{Key, KeyFiles, Keys, VendorKeys};
pub use losses::Loss;
pub use packet::{Attribute, Class, Mad, method, status};
pub use scheduler::{Limits, MadError};
pub use split::open_port;
/// The name under which 0.1.0 released it.
pub use transport::LocalPortInfo as Standing;
pub use transport::{DEFAULT_PKEY, LocalPortInfo, Membership, Received, Transport, TransportError};
#[doc(hidden)]
pub use umad::unframe;
pub use umad::{OpenError, PortChoice, Umad};
