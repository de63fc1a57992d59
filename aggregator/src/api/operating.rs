//! The routes that change the aggregator's own state.

use std::sync::Arc;

use axum::Json;
use axum::http::StatusCode;
use axum::response::IntoResponse;
use ibscope_core::alerts::Silence;
use ibscope_core::monitor::{Forgotten, Reply, Request};
use serde_json::{Value, json};

use super::{Answer, Budget, Failure, Parameters, bad_request, caveats, runs};
use crate::daemon::{Shared, notify};

pub fn forget(shared: &Shared, parameters: &Parameters) -> Result<Forgotten, Failure> {
    parameters.selection(&shared.monitor())?;
    if parameters.flag("dry_run")? {
        return Ok(shared.monitor().preview_forget(&parameters.selectors("select")?, shared.clock.now())?);
    }
    match shared.request(Request::Forget(parameters.selectors("select")?))?? {
        Reply::Forgotten(forgotten) => Ok(forgotten),
        other => Err(other.into()),
    }
}

pub fn silences(shared: &Shared, _: &Parameters) -> Result<Vec<Silence>, Failure> {
    Ok(shared.monitor().event_log().silences().active(shared.clock.now().wall).cloned().collect())
}

pub fn add_silence(shared: &Shared, parameters: &Parameters) -> Result<Silence, Failure> {
    let asked: Value = serde_json::from_slice(&parameters.body).map_err(bad_request)?;
    // A client takes any field from a later aggregator, but one that is sent here may be a typo.
    let known = json!(Silence::default());
    if let Some(name) =
        asked.as_object().into_iter().flat_map(|fields| fields.keys()).find(|name| known.get(name).is_none())
    {
        return Err(bad_request(format!(
            "unknown field {name:?}; a silence has select, kinds, reason, since and until"
        )));
    }
    let mut silence: Silence = serde_json::from_value(asked).map_err(bad_request)?;
    runs::resolve_selectors(shared, silence.select.iter_mut().collect(), |_| {})?;
    parameters.caveats.add(caveats::of_unmatched(shared.monitor().select_with_unmatched(&silence.select)?.1));
    change_silences(shared, Request::AddSilence(silence))
}

pub fn end_silence(shared: &Shared, parameters: &Parameters) -> Result<Silence, Failure> {
    change_silences(shared, Request::EndSilence(parameters.one("id", str::parse)?.unwrap_or_default()))
}

fn change_silences(shared: &Shared, request: Request) -> Result<Silence, Failure> {
    match shared.request(request)?? {
        Reply::Silence(silence) => Ok(silence),
        other => Err(other.into()),
    }
}

pub async fn test_notifiers(shared: Arc<Shared>, parameters: Parameters, _: Budget) -> Answer {
    let notifiers = shared.notifiers.borrow().clone();
    let trials = notify::try_out(&notifiers, &shared.sender(), &parameters.all("name")).await;
    Ok(Json(trials.map_err(|error| Failure(StatusCode::NOT_FOUND, error))?).into_response())
}
