//! What is cabled to what, what each node is called, and which agent reads it.

mod agents;
pub mod cabling;
pub mod hostlist;
mod links;
mod names;
mod selector;

pub use agents::{Agents, Claim, sanitize};
pub use links::{Link, RatePeriods, Subnet, SubnetInfo};
pub use names::{NameMap, Names};
pub use selector::{Selection, SelectorError, lid_in};

pub use self::agents::Agent;
pub use self::links::{Changes, RatePeriod};
pub use self::names::bare_switch_name;
