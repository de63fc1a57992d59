use std::sync::Arc;
use std::time::Duration;

use axum::Json;
use axum::response::IntoResponse;
use clap::ValueEnum;
use ibscope_common::settings::duration_in;
use ibscope_core::model::{Event, EventKind};
use ibscope_core::monitor::Monitor;
use ibscope_store::{EventQuery, Window};
use tokio::time::{Instant, timeout_at};

use super::{Answer, Budget, Failure, Parameters, bad_request};
use crate::daemon::Shared;

const USUAL_EVENTS: u32 = 1_000;
const MAX_EVENTS: u32 = 1_000_000;
const LONGEST_WAIT: Duration = Duration::from_secs(300);

pub fn events(shared: &Shared, parameters: &Parameters) -> Result<Vec<Event>, Failure> {
    let after = parameters.one("after", str::parse::<u64>)?;
    let kinds = parameters.each("kind", |typed| EventKind::from_str(typed, true))?;
    let monitor = shared.monitor();
    let window = parameters.observed_window(shared, &monitor)?.map_or(Window::ALL, |window| up_to_now(shared, window));
    // Of a commit that lands during the search, a later event could be found without an earlier one.
    let before = parameters.one("before", str::parse)?.unwrap_or(u64::MAX).min(monitor.event_log().last_id() + 1);
    let selection = parameters.selection(&monitor)?.with_predecessors(monitor.subnet());
    let wanted = |event: &Event| {
        event.id < before
            && parameters.known_kinds.can_read(event)
            && event.time.as_millisecond() <= window.until
            && (kinds.is_empty() || kinds.contains(&event.kind))
            && selection.concerns(event.involved())
    };
    let (limit, oldest) = (parameters.limit(USUAL_EVENTS, MAX_EVENTS)?, after.is_some());
    let query = EventQuery { after: after.unwrap_or(0), since: window.start(), limit, oldest, wanted: &wanted };
    let found = match monitor.event_log().all_after(query.after) {
        Some(recent) => query.among(recent),
        None => shared.archive.events(&query, monitor.event_log().unsaved().cloned().collect())?,
    };
    Ok(parameters.known_kinds.show_events(found))
}

/// An event that is dated later than now was recorded under a wrong clock, and counts for no window.
pub(super) fn up_to_now(shared: &Shared, window: Window) -> Window {
    const SMALL_STEP_MILLISECONDS: i64 = 60_000;
    Window { until: window.until.min(shared.clock.now().wall.as_millisecond() + SMALL_STEP_MILLISECONDS), ..window }
}

/// All stored and unsaved events in a window that are `wanted`, oldest first.
pub(super) fn in_window(
    shared: &Shared,
    monitor: &Monitor,
    window: Window,
    wanted: impl Fn(&Event) -> bool,
) -> Result<Vec<Event>, Failure> {
    let (window, last, limit) = (up_to_now(shared, window), monitor.event_log().last_id(), MAX_EVENTS as usize);
    let wanted = |event: &Event| event.id <= last && event.time.as_millisecond() <= window.until && wanted(event);
    let query = EventQuery { after: 0, since: window.start(), limit, oldest: true, wanted: &wanted };
    let found = shared.archive.events(&query, monitor.event_log().unsaved().cloned().collect())?;
    if found.len() < limit {
        Ok(found)
    } else {
        Err(bad_request(format!("that time has more than the limit of {limit} events; ask about a shorter one")))
    }
}

/// With `wait`, the answer is held back until there is an event or the time is up.
pub(super) async fn await_events(shared: Arc<Shared>, mut parameters: Parameters, budget: Budget) -> Answer {
    let wait = parameters.one("wait", |typed| duration_in(typed, Duration::ZERO..=LONGEST_WAIT))?.unwrap_or_default();
    let (mut newest, deadline) = (shared.last_event.subscribe(), Instant::now() + wait);
    loop {
        let searched_to = parameters.one("after", str::parse)?.unwrap_or(0).max(*newest.borrow());
        let (shared, asked) = (shared.clone(), parameters.clone());
        let search = move || {
            // Only what holds at the end of the wait is told.
            asked.caveats.take();
            events(&shared, &asked.prepared(&shared)?).map(|found| (found.is_empty(), Json(found).into_response()))
        };
        let (is_empty, answer) = budget.spend(search).await?;
        let next = async { newest.wait_for(|&id| id > searched_to).await.is_ok() };
        if !is_empty || Instant::now() >= deadline || timeout_at(deadline, next).await != Ok(true) {
            return Ok(answer);
        }
        parameters = parameters.with("after", searched_to);
    }
}
