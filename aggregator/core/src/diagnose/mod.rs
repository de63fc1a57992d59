//! What is wrong with the fabric, as one entry for each cause. `docs/problems.md` gives the rules.
//!
//! Samples become [`Evidence`]. Each pass examines that and the subnet as it is now, and makes
//! findings. The [`Tracker`] opens a problem for a finding that lasts, and resolves it when the
//! finding has gone. Nothing here does I/O, and time is an argument.

mod answers;
mod availability;
mod bit_errors;
mod certificates;
mod downs;
mod evidence;
mod findings;
mod identity;
mod load;
mod plan;
mod presence;

mod rates;
mod rules;
mod series;
mod storage;
mod thresholds;
mod tracker;

pub use bit_errors::allowed_errors;
pub use certificates::OwnCertificates;
pub use downs::{DownSource, Downs, judge as judge_downs};
pub use evidence::{Evidence, PHYSICAL, Signal};
use findings::Findings;
pub use findings::Pass;
pub use load::PortLoad;
pub use presence::{RebootGrace, is_rebooting};
pub use rules::{Rules, Threshold, Thresholds};
pub use series::Counted;
pub use storage::StoreErrors;
pub use tracker::{Change, Open, Tracker};

use crate::model::Now;
use crate::monitor::Monitor;

/// Causes come before what they explain.
pub fn examine(monitor: &Monitor, now: Now) -> Pass {
    let mut findings = Findings::new(monitor, now);
    downs::examine(&mut findings);
    availability::examine(&mut findings);
    answers::examine(&mut findings);
    identity::examine(&mut findings);
    bit_errors::examine(&mut findings);
    rates::examine(&mut findings);
    plan::examine(&mut findings);
    load::examine(&mut findings);
    thresholds::examine(&mut findings);
    certificates::examine(&mut findings);
    storage::examine(&mut findings);
    findings.finish()
}

/// What can be told while the fabric cannot be seen.
pub fn examine_self(monitor: &Monitor, now: Now) -> Pass {
    let mut findings = Findings::new(monitor, now);
    certificates::examine(&mut findings);
    storage::examine(&mut findings);
    findings.finish()
}
