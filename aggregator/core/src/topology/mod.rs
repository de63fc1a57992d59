//! What is cabled to what, what each node is called, and which agent reads it.

mod agents;
pub mod cabling;
mod db_csv;
mod expectation;
pub mod hostlist;
mod links;
mod names;
mod pcie;
mod selector;

pub use agents::{Agent, Agents, Claim, sanitize};
pub use db_csv::{Dump, DumpedManager};
pub use expectation::Expectation;
pub use links::{
    Annotations, Changes, ExpectedRate, Link, RatePeriod, RatePeriods, Replacement, Subnet, SubnetInfo, SwitchTiers,
};
pub use names::{NameMap, Names};
pub use pcie::HostPcie;
pub use selector::{Selection, SelectorError, lid_in};
