//! What is wrong with the fabric, as one entry for each cause. `docs/problems.md` gives the rules.
//!
//! Samples become [`Evidence`]. Each pass examines that and the subnet as it is now, and makes
//! findings. The [`Tracker`] opens a problem for a finding that lasts, and resolves it when the
//! finding has gone. Nothing here does I/O, and time is an argument.

mod answers;
mod availability;
mod bit_errors;
mod cables;
mod certificates;
mod chassis;
mod downs;
mod evidence;
mod findings;
mod flapping;
mod identity;
mod isolated;
mod load;
mod local_port;
mod own_health;
mod partner;
mod pass;
mod pcie;
mod plan;
mod presence;

mod rates;
mod routing;
mod rules;
mod series;
mod storage;
mod suspects;
mod thresholds;
mod throughput;
mod tracker;
mod unlinked;
mod unrouted;
mod view;

pub use bit_errors::allowed_errors;
pub use cables::{Judge, LastingRise, is_unseen};
pub use chassis::has_symptom as has_chassis_symptom;
pub use downs::{DownSource, Downs, Involuntary, judge as judge_downs};
pub use evidence::{Evidence, PHYSICAL, PortEvidence, Signal};
use findings::Findings;
pub use findings::PriorState;
pub use own_health::{OwnCertificates, StoreErrors};
pub use pass::{PartNote, PartVerdict, Pass};
pub use pcie::problem_id as pcie_problem_id;
pub use presence::{RebootGrace, is_rebooting};
pub use rules::{Rules, Threshold, Thresholds};
pub use series::{Counted, Series};
pub use suspects::Suspects;
pub use throughput::Throughput;
pub use tracker::{Change, Open, Tracker};
pub use unlinked::fatal_errors;
pub use unrouted::REROUTING;
pub use view::{FabricView, LastingFinding, PortChanges, PowerSaving, RETRAINING, UnlinkedPort};

use crate::model::Now;

/// Causes come before what they explain.
pub fn examine(fabric: &FabricView, prior: PriorState, now: Now) -> Pass {
    let mut findings = Findings::new(fabric, prior, now);
    local_port::examine(&mut findings);
    flapping::examine(&mut findings);
    availability::examine(&mut findings);
    unlinked::examine(&mut findings);
    let unrouted = answers::examine(&mut findings);
    identity::examine(&mut findings);
    unrouted::examine(&mut findings, &unrouted);
    bit_errors::examine(&mut findings);
    rates::examine(&mut findings);
    pcie::examine(&mut findings);
    cables::examine(&mut findings);
    chassis::examine(&mut findings);
    isolated::examine(&mut findings);
    plan::examine(&mut findings);
    routing::examine(&mut findings);
    load::examine(&mut findings);
    thresholds::examine(&mut findings);
    certificates::examine(&mut findings);
    storage::examine(&mut findings);
    partner::examine(&mut findings);
    findings.finish()
}

/// What can be told while the fabric cannot be seen.
pub fn examine_self(fabric: &FabricView, prior: PriorState, now: Now) -> Pass {
    let mut findings = Findings::new(fabric, prior, now);
    local_port::examine(&mut findings);
    certificates::examine(&mut findings);
    storage::examine(&mut findings);
    partner::examine(&mut findings);
    findings.finish()
}
