//! The switches' forwarding tables as a whole: where they lead, what is wrong with them, and how they change.
//! `docs/routing.md` gives the rules.

mod balance;
mod changes;
mod credit_loops;
mod finding;
mod flows;
mod rails;
mod reach;
mod reading;
mod routes;
mod tables;
mod uplinks;

pub use changes::TableChange;
pub use credit_loops::CreditLoop;
pub use finding::RoutingFinding;
pub use flows::Flow;
pub use reach::Reach;
pub use reading::RouteReading;
pub use routes::{Destination, Next, Routes};
pub use tables::{SwitchLinks, SwitchTable, Tables};

use crate::topology::{Names, Subnet};

/// What is found in one reading of the tables.
#[derive(Clone, Debug, Default)]
pub struct Analysis {
    pub findings: Vec<RoutingFinding>,
    /// From each port of a host to each LID of another port.
    pub paths: u64,
    pub broken_paths: u64,
    /// It is a finding only if its routes share a service level, which the tables do not tell.
    pub credit_loop: Option<CreditLoop>,
    /// The most that the hosts of one leaf can send, against what its uplinks can carry.
    pub oversubscription: Option<f64>,
}

pub fn analyse(routes: &Routes, subnet: &Subnet, names: &Names) -> Analysis {
    let reach = Reach::of(routes);
    let leaves = uplinks::leaves(subnet);
    let findings = [
        reach.findings(routes, names),
        balance::findings(routes, &reach, names),
        uplinks::findings(&leaves, names),
        rails::findings(subnet, names),
    ];
    Analysis {
        findings: findings.concat(),
        paths: reach.paths,
        broken_paths: reach.broken_paths(),
        credit_loop: CreditLoop::find(routes, &reach),
        oversubscription: leaves.iter().filter_map(uplinks::Leaf::oversubscription).reduce(f64::max),
    }
}

#[cfg(test)]
mod tests;
