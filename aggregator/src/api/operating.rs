//! The routes that change something.

use std::sync::Arc;

use axum::Json;
use axum::body::Bytes;
use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::response::IntoResponse;

use super::parameters::{Failure, Parameters, bad_request};
use super::server::{Answer, answer};
use crate::engine::Shared;
use crate::notify::{self, Silence};

pub async fn forget(State(shared): State<Arc<Shared>>, mut parameters: Parameters) -> Answer {
    let selectors = parameters.selectors("select")?;
    parameters.finish()?;
    answer(move || shared.operate(move |monitor, now| Ok(monitor.forget(&monitor.select(&selectors)?, now)))?).await
}

pub async fn silences(State(shared): State<Arc<Shared>>, parameters: Parameters) -> Answer {
    parameters.finish()?;
    answer(move || Ok(shared.monitor().silences.active(shared.clock.now().wall).cloned().collect::<Vec<_>>())).await
}

pub async fn add_silence(State(shared): State<Arc<Shared>>, parameters: Parameters, body: Bytes) -> Answer {
    parameters.finish()?;
    let asked: Silence = serde_json::from_slice(&body).map_err(bad_request)?;
    answer(move || {
        shared.operate(move |monitor, now| {
            let selection = monitor.select(&asked.select)?;
            monitor.silence(asked, selection, now).map_err(bad_request)
        })?
    })
    .await
}

pub async fn end_silence(State(shared): State<Arc<Shared>>, Path(id): Path<String>) -> Answer {
    let id = id.parse().map_err(|_| bad_request(format!("{id:?} is not the number of a silence")))?;
    let unknown = |error: notify::SilenceError| Failure(StatusCode::NOT_FOUND, error.to_string());
    answer(move || shared.operate(move |monitor, now| monitor.end_silence(id, now))?.map_err(unknown)).await
}

pub async fn test_notifiers(State(shared): State<Arc<Shared>>, mut parameters: Parameters) -> Answer {
    let names = parameters.all("name");
    parameters.finish()?;
    let notifiers = super::server::blocking(move || Ok(shared.monitor().policy.notifiers.clone())).await?;
    let trials = notify::try_out(&notifiers, &names).await.map_err(|error| Failure(StatusCode::NOT_FOUND, error))?;
    Ok(Json(trials).into_response())
}
