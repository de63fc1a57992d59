//! `/healthz`: whether the aggregator does its job, whatever it finds in the fabric.

use std::sync::Arc;
use std::time::Duration;

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use axum::routing::{MethodRouter, get};
use ibscope_core::model::{Now, rough_duration};
use ibscope_core::monitor::{Monitor, Request};
use serde_json::json;

use super::{Budget, Failure};
use crate::daemon::Shared;

/// A sweep may have to wait for a discovery.
const GRACE: Duration = Duration::from_secs(60);

pub(super) fn faults(monitor: &Monitor, now: Now) -> Vec<String> {
    let idle =
        monitor.counters().sweeps().last.as_ref().map(|last| now.uptime.saturating_sub(last.started + last.duration));
    let faults = [
        monitor.blindness().map(|error| format!("cannot reach the fabric: {error}")),
        monitor
            .diagnosis()
            .store_errors()
            .commit_error
            .as_ref()
            .map(|error| format!("cannot write the store: {error}")),
        idle.map_or(Some("the first sweep has not finished".to_owned()), |idle| {
            (idle > monitor.freshness() + GRACE && !monitor.pair().is_following())
                .then(|| format!("no sweep has finished for {}", rough_duration(idle)))
        }),
    ];
    faults.into_iter().flatten().collect()
}

/// It has a budget of its own, so that slow queries cannot make it fail.
pub(super) fn route() -> MethodRouter<Arc<Shared>> {
    let budget = Budget::new(2, Duration::from_secs(10));
    get(async move |State(shared): State<Arc<Shared>>| {
        let check = move || {
            // Only an engine that is still running can reply.
            shared.request(Request::Ping)??;
            Ok(faults(&shared.monitor(), shared.clock.now()))
        };
        let found = budget.spend(check).await;
        let faults = found.unwrap_or_else(|Failure(_, cause)| vec![cause]);
        let status = if faults.is_empty() { StatusCode::OK } else { StatusCode::SERVICE_UNAVAILABLE };
        (status, Json(json!({"healthy": faults.is_empty(), "faults": faults})))
    })
}
