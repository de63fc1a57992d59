//! What is wrong with the routes, and with the shape of the fabric.

use std::collections::BTreeMap;

use axum::http::StatusCode;
use ibscope_core::model::{Caveat, End, ProblemKind, Severity};
use ibscope_core::routing::RoutingFinding;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Failure, Parameters};
use crate::daemon::{Shared, routes};

const MAX_FINDINGS_OF_A_KIND: usize = 1_000;
const ASSUMPTIONS: &str = "Only the unicast routes between hosts were checked. The check assumes that routes with one service level share a virtual \
    lane, and that routes with different ones do not.";

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Routing {
    /// Worst first.
    pub findings: Vec<FindingView>,
    /// How many more there are.
    pub unlisted: usize,
    /// When the reading of the tables began.
    pub time: Timestamp,
    pub switches: usize,
    /// From each port of a host to each LID of another port.
    pub paths: u64,
    pub broken_paths: u64,
    /// The most that the hosts of one leaf can send, against what its uplinks can carry.
    pub oversubscription: Option<f64>,
    pub reading_seconds: f64,
    pub analysis_seconds: f64,
    pub assumptions: String,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct FindingView {
    /// The kind of the problem that it becomes if it lasts.
    pub kind: String,
    pub severity: Severity,
    pub summary: String,
    pub ends: Vec<End>,
    pub action: String,
}

pub fn routing(shared: &Shared, parameters: &Parameters) -> Result<Routing, Failure> {
    if shared.monitor().staleness(shared.clock.now()).is_some() {
        return Err(Failure(StatusCode::SERVICE_UNAVAILABLE, "the tables cannot be read now".to_owned()));
    }
    let (reading, monitor) = (routes::read(shared)?, shared.monitor());
    parameters.caveats.add(reading.caveats.clone());
    parameters.caveats.add((!monitor.routes().was_settled_at(reading.started)).then(|| {
        Caveat::note("Links or the subnet manager have only just changed, so it may still be rerouting".to_owned())
    }));
    let mut counts: BTreeMap<ProblemKind, usize> = BTreeMap::new();
    let has_room = |finding: &&RoutingFinding| {
        *counts.entry(finding.kind).and_modify(|count| *count += 1).or_insert(1) <= MAX_FINDINGS_OF_A_KIND
    };
    let view = |finding: &RoutingFinding| FindingView {
        kind: finding.kind.name().to_owned(),
        severity: finding.severity(),
        summary: finding.summary.clone(),
        ends: monitor.names().ends(&finding.ends),
        action: finding.action().to_owned(),
    };
    let findings: Vec<FindingView> = reading.findings.iter().filter(has_room).map(view).collect();
    let adaptive = if reading.routes.is_adaptive() {
        " The other paths that adaptive routing may take were not judged."
    } else {
        ""
    };
    Ok(Routing {
        unlisted: reading.findings.len() - findings.len(),
        findings,
        time: reading.time,
        switches: reading.routes.switch_count(),
        paths: reading.paths,
        broken_paths: reading.broken_paths,
        oversubscription: reading.oversubscription.map(|ratio| (ratio * 100.0).round() / 100.0),
        reading_seconds: reading.reading_time.as_secs_f64(),
        analysis_seconds: reading.analysis_time.as_secs_f64(),
        assumptions: format!("{ASSUMPTIONS}{adaptive}"),
    })
}
