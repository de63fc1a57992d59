//! What is cabled to what, what each node is called, and which agent reads it.

mod agents;
pub mod cabling;
pub mod hostlist;
mod links;
mod names;
mod selector;

pub use agents::{Agent, Agents, Claim, sanitize};
pub use links::{Changes, Link, RatePeriod, RatePeriods, Subnet, SubnetInfo};
pub use names::{NameMap, Names, bare_switch_name};
pub use selector::{Selection, SelectorError, lid_in};
