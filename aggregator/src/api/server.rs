use std::sync::Arc;
use std::time::Duration;

use axum::extract::State;
use axum::http::{HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::routing::{delete, get, post};
use axum::{Json, Router, middleware};
use clap::ValueEnum;
use ibscope_common::settings::{duration_in, number_in};
use serde::Serialize;
use tokio::net::UnixListener;

use super::parameters::{Failure, Parameters};
use super::{PREFIX, SIMULATED_HEADER, operating};
use crate::diagnose::{Problem, ProblemKind};
use crate::engine::Shared;
use crate::event::{Event, EventKind};
use crate::store::{EventQuery, Window};
use crate::time;

const DEFAULT_EVENTS: u32 = 1_000;
const MAX_EVENTS: u32 = 1_000_000;
const LONGEST_WAIT: Duration = Duration::from_secs(300);

pub(super) type Answer = Result<Response, Failure>;

pub async fn serve(listener: UnixListener, shared: Arc<Shared>) {
    let simulated = shared.simulated;
    let mark = move |mut response: Response| async move {
        if simulated {
            response.headers_mut().insert(SIMULATED_HEADER, HeaderValue::from_static("true"));
        }
        response
    };
    let routes = Router::new()
        .route("/status", get(status))
        .route("/links", get(links))
        .route("/counters", get(counters))
        .route("/history", get(history))
        .route("/show", get(super::show::show))
        .route("/route", get(super::routes::route))
        .route("/affected", get(super::routes::affected))
        .route("/forwarding", get(super::routes::forwarding))
        .route("/topology", get(super::topology::topology))
        .route("/certify", get(super::certify::certify))
        .route("/reset", post(super::hardware::reset))
        .route("/port", post(super::hardware::port))
        .route("/store/backup", get(super::store::backup))
        .route("/store/verify", post(super::store::verify))
        .route("/events", get(events))
        .route("/problems", get(problems))
        .route("/forget", post(operating::forget))
        .route("/silences", get(operating::silences).post(operating::add_silence))
        .route("/silences/{id}", delete(operating::end_silence))
        .route("/notify/test", post(operating::test_notifiers));
    let unknown = async || {
        Failure(StatusCode::NOT_FOUND, "there is no such route; is the aggregator older than this client?".to_owned())
    };
    let app =
        Router::new().nest(PREFIX, routes).fallback(unknown).layer(middleware::map_response(mark)).with_state(shared);
    if let Err(error) =
        axum::serve(listener, app.into_make_service_with_connect_info::<super::hardware::Caller>()).await
    {
        tracing::error!("the API has stopped: {error}");
    }
}

/// Queries wait for the monitor's lock and for the disk, which tokio's workers must not.
pub(super) async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, Failure> + Send + 'static,
) -> Result<T, Failure> {
    tokio::task::spawn_blocking(work)
        .await
        .map_err(|error| Failure(StatusCode::INTERNAL_SERVER_ERROR, error.to_string()))?
}

pub(super) async fn answer<T: Serialize>(query: impl FnOnce() -> Result<T, Failure> + Send + 'static) -> Answer {
    blocking(|| Ok(Json(query()?).into_response())).await
}

async fn status(State(shared): State<Arc<Shared>>, parameters: Parameters) -> Answer {
    parameters.finish()?;
    answer(move || Ok(super::status::of(&shared))).await
}

async fn links(State(shared): State<Arc<Shared>>, mut parameters: Parameters) -> Answer {
    let (selectors, window) = (parameters.all("select"), parameters.window()?);
    let worst = parameters.one("worst", str::parse::<usize>)?;
    parameters.finish()?;
    answer(move || super::links::search(&shared, &selectors, window, worst)).await
}

async fn history(State(shared): State<Arc<Shared>>, mut parameters: Parameters) -> Answer {
    let (selectors, window) = (parameters.all("select"), parameters.window()?.unwrap_or(Window::ALL));
    let step = parameters.one("step", time::parse_step)?;
    parameters.finish()?;
    answer(move || super::history::of(&shared, &selectors, window, step)).await
}

async fn counters(State(shared): State<Arc<Shared>>, mut parameters: Parameters) -> Answer {
    let (selectors, window) = (parameters.all("select"), parameters.window()?);
    parameters.finish()?;
    answer(move || {
        let monitor = shared.monitor();
        let mut ports = super::counters::of(&monitor, &monitor.select(&selectors)?, shared.clock.now());
        drop(monitor);
        if let Some(window) = window {
            super::counters::add_increases(&mut ports, &shared.archive, window)?;
        }
        Ok(ports)
    })
    .await
}

/// The open ones, worst first, and then those that were open in the window and are resolved, latest first.
async fn problems(State(shared): State<Arc<Shared>>, mut parameters: Parameters) -> Answer {
    let (selectors, window) = (parameters.all("select"), parameters.window()?);
    let kinds = parameters.each("kind", |typed| ProblemKind::from_str(typed, true))?;
    parameters.finish()?;
    answer(move || {
        let monitor = shared.monitor();
        let selection = monitor.select(&selectors)?;
        let is_wanted = |problem: &Problem| {
            window.is_none_or(|window| problem.since.as_millisecond() <= window.until)
                && (kinds.is_empty() || kinds.contains(&problem.kind))
                && selection.concerns(problem.involved())
        };
        let mut problems: Vec<Problem> =
            monitor.problems.ranked().into_iter().filter(|problem| is_wanted(problem)).cloned().collect();
        if let Some(since) = window.map(Window::start) {
            let (unsaved, last) = (monitor.unsaved_events().to_vec(), monitor.last_event());
            drop(monitor);
            let wanted = |event: &Event| {
                event.kind == EventKind::ProblemResolved
                    && event.id <= last
                    && event.problem.as_deref().is_some_and(is_wanted)
            };
            let query = EventQuery { after: 0, since, limit: MAX_EVENTS as usize, oldest: false, wanted: &wanted };
            problems.extend(
                shared.archive.events(&query, unsaved)?.into_iter().rev().filter_map(|event| Some(*event.problem?)),
            );
        }
        Ok(problems)
    })
    .await
}

/// With `wait`, the answer is held back until there is an event or the time is up.
async fn events(State(shared): State<Arc<Shared>>, mut parameters: Parameters) -> Answer {
    let (selectors, window) = (parameters.all("select"), parameters.window()?.unwrap_or(Window::ALL));
    let kinds = parameters.each("kind", |typed| EventKind::from_str(typed, true))?;
    let first = parameters.one("after", str::parse::<u64>)?;
    let limit = parameters.one("limit", |typed| number_in(typed, 0..=MAX_EVENTS))?.unwrap_or(DEFAULT_EVENTS) as usize;
    let wait = parameters.one("wait", |typed| duration_in(typed, Duration::ZERO..=LONGEST_WAIT))?.unwrap_or_default();
    parameters.finish()?;

    let (mut newest, deadline) = (shared.last_event.subscribe(), tokio::time::Instant::now() + wait);
    let search = Arc::new(move |after| {
        let monitor = shared.monitor();
        let (selection, last) = (monitor.select(&selectors)?, monitor.last_event());
        let unsaved = monitor.unsaved_events().iter().filter(|event| event.id > after).cloned().collect();
        drop(monitor);
        let wanted = |event: &Event| {
            event.time.as_millisecond() <= window.until
                && (kinds.is_empty() || kinds.contains(&event.kind))
                && selection.concerns(event.involved())
        };
        let query = EventQuery { after, since: window.start(), limit, oldest: first.is_some(), wanted: &wanted };
        Ok((shared.archive.events(&query, unsaved)?, last))
    });
    let mut after = first.unwrap_or(0);
    loop {
        let search = search.clone();
        let (found, searched_to) = blocking(move || search(after)).await?;
        after = after.max(searched_to);
        let next = async { newest.wait_for(|&id| id > after).await.is_ok() };
        if !found.is_empty()
            || tokio::time::Instant::now() >= deadline
            || tokio::time::timeout_at(deadline, next).await != Ok(true)
        {
            return answer(|| Ok(found)).await;
        }
    }
}
