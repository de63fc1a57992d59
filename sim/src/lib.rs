//! A simulated InfiniBand subnet that answers real MAD bytes and knows its own ground truth.
//!
//! It shares its layouts with the product, so it proves behaviour, never that an offset is right.

mod cables;
mod counters;
mod devices;
mod fabric;
mod fat_tree;
mod forwarding;
mod hardware;
mod links;
mod locks;
mod models;
mod pma;
mod port;
mod records;
mod registers;
mod sa;
mod shortest_paths;
mod signal;
mod sma;
mod subnet;
mod sysfs;

pub use fabric::{Fabric, Time};
pub use fat_tree::FatTree;
pub use hardware::{SimDevice, SimEnd, SimModule};
pub use models::{PmaModel, SaModel, SumModel};
pub use port::SimPort;
pub use subnet::{Statistics, VendorStatistics};
