//! One reading of all the tables.

use std::time::Duration;

use jiff::Timestamp;

use super::finding::RoutingFinding;
use super::routes::Routes;
use super::tables::Tables;
use crate::model::{Caveat, MonotonicTime};

#[derive(Default)]
pub struct RouteReading {
    pub time: Timestamp,
    pub started: MonotonicTime,
    pub reading_time: Duration,
    pub analysis_time: Duration,
    pub tables: Tables,
    pub routes: Routes,
    pub findings: Vec<RoutingFinding>,
    pub paths: u64,
    pub broken_paths: u64,
    pub oversubscription: Option<f64>,
    /// What the findings do not cover.
    pub caveats: Vec<Caveat>,
}
