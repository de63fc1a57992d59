//! A simulated InfiniBand subnet that answers real MAD bytes and knows its own ground truth.
//!
//! It shares its layouts with the product, so it proves behaviour, never that an offset is right.

mod counters;
mod fabric;
mod fat_tree;
mod forwarding;
mod links;
mod locks;
mod pma;
mod port;
mod records;
mod sa;
mod sma;
mod subnet;
mod sysfs;

pub use fabric::{Fabric, Time};
pub use fat_tree::FatTree;
pub use pma::PmaModel;
pub use port::SimPort;
pub use sa::SaModel;
pub use subnet::Statistics;
