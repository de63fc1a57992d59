//! The aggregator's logic. It does no I/O, and takes time as an argument.
//!
//! `docs/architecture.md` shows which layer may use which.

pub mod alerts;
pub mod counters;
pub mod diagnose;
#[cfg(test)]
mod fixtures;
pub mod format;
pub mod isolation;
pub mod jobs;
pub mod model;
pub mod monitor;
pub mod physical;
pub mod routing;
pub mod topology;
