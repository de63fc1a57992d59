//! The routes that change the aggregator's own state.

use std::sync::Arc;

use axum::Json;
use axum::http::StatusCode;
use axum::response::IntoResponse;
use ibscope_core::alerts::{Silence, SilenceError};
use ibscope_core::monitor::Forgotten;

use super::{Answer, Budget, Failure, Parameters, bad_request};
use crate::daemon::{Shared, notify};

pub fn forget(shared: &Shared, parameters: &Parameters) -> Result<Forgotten, Failure> {
    let selectors = parameters.selectors("select")?;
    shared.operate(move |monitor, now| Ok(monitor.forget(&monitor.select(&selectors)?, now)))?
}

pub fn silences(shared: &Shared, _: &Parameters) -> Result<Vec<Silence>, Failure> {
    Ok(shared.monitor().silences.active(shared.clock.now().wall).cloned().collect())
}

pub fn add_silence(shared: &Shared, parameters: &Parameters) -> Result<Silence, Failure> {
    let asked: Silence = serde_json::from_slice(&parameters.body).map_err(bad_request)?;
    shared.operate(move |monitor, now| {
        let selection = monitor.select(&asked.select)?;
        monitor.silence(asked, selection, now).map_err(bad_request)
    })?
}

pub fn end_silence(shared: &Shared, parameters: &Parameters) -> Result<Silence, Failure> {
    let id = parameters.one("id", str::parse)?.unwrap_or_default();
    let unknown = |error: SilenceError| Failure(StatusCode::NOT_FOUND, error.to_string());
    shared.operate(move |monitor, now| monitor.end_silence(id, now))?.map_err(unknown)
}

pub async fn test_notifiers(shared: Arc<Shared>, parameters: Parameters, _: Budget) -> Answer {
    let notifiers = shared.notifiers.borrow().clone();
    let trials = notify::try_out(&notifiers, &parameters.all("name")).await;
    Ok(Json(trials.map_err(|error| Failure(StatusCode::NOT_FOUND, error))?).into_response())
}
