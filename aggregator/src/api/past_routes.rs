//! The forwarding tables as they were.

use ibscope_core::diagnose::REROUTING;
use ibscope_core::format::{JournalEntry, StoredRoutes};
use ibscope_core::model::{Caveat, Event, EventKind, time};
use ibscope_core::monitor::Monitor;
use ibscope_core::routing::Tables;
use ibscope_store::Window;
use jiff::Timestamp;

use super::{Failure, Parameters, bad_request, caveats, events};
use crate::daemon::{Shared, WHOLE_EVERY};

/// A time in which the tables did not change.
pub struct Period {
    pub since: Timestamp,
    pub until: Timestamp,
    /// `None` if they are not known.
    pub tables: Option<Tables>,
}

fn earlier(time: Timestamp, by: std::time::Duration) -> Timestamp {
    time.checked_sub(by).unwrap_or(Timestamp::MIN)
}

fn last_whole_before(shared: &Shared, time: Timestamp) -> Result<Option<Timestamp>, Failure> {
    // The second look is for a time in which the aggregator did not run.
    for since in [earlier(time, 2 * WHOLE_EVERY), Timestamp::MIN] {
        if let Some(last) = shared.archive.journal(&JournalEntry::whole_routes(since, time), since)?.last() {
            return Ok(last.time_of_whole_routes()?);
        }
    }
    Ok(None)
}

/// Passes on, in order, periods that cover the time. The first may have begun before it.
pub fn each_period(
    shared: &Shared,
    monitor: &Monitor,
    (since, until): (Timestamp, Timestamp),
    mut take: impl FnMut(Period),
) -> Result<(), Failure> {
    let latest = monitor.routes().latest().filter(|latest| latest.time <= until);
    if let Some(latest) = latest.filter(|latest| latest.time <= since) {
        take(Period { since: latest.time, until, tables: Some(latest.tables.clone()) });
        return Ok(());
    }
    let first = last_whole_before(shared, since)?.unwrap_or(since);
    let (mut began, mut tables) = (Timestamp::MIN, None::<Tables>);
    let mut end_period = |began, tables: &Option<Tables>, ended: Timestamp| {
        if ended > since {
            take(Period { since: began, until: ended.min(until), tables: tables.clone() });
        }
    };
    for entry in shared.archive.journal(&JournalEntry::route_changes(first, until), first)? {
        let Some(StoredRoutes { time, previous, change }) = entry.routes()? else { continue };
        end_period(began, &tables, time);
        // After a change that was lost, nothing is known until the next whole.
        tables = previous.map_or(Some(Tables::new()), |previous| tables.take().filter(|_| previous == began));
        if let Some(tables) = &mut tables {
            change.apply_to(tables);
        }
        began = time;
    }
    // It may not be stored yet.
    if let Some(latest) = latest.filter(|latest| latest.time > began && tables.as_ref() != Some(&latest.tables)) {
        end_period(began, &tables, latest.time);
        (began, tables) = (latest.time, Some(latest.tables.clone()));
    }
    end_period(began, &tables, Timestamp::MAX);
    Ok(())
}

/// With when they were read. What casts doubt on them becomes a caveat.
pub fn at(
    shared: &Shared,
    monitor: &Monitor,
    parameters: &Parameters,
    time: Timestamp,
) -> Result<(Timestamp, Tables), Failure> {
    if time > shared.clock.now().wall {
        return Err(bad_request(format!("{} has not come yet", time::show(time))));
    }
    let mut found = None;
    each_period(shared, monitor, (time, time), |period| found = period.tables.map(|tables| (period.since, tables)))?;
    let (read, tables) = found.ok_or_else(|| {
        bad_request(format!("the routes at {} are not known: no tables are stored from then", time::show(time)))
    })?;
    let just_before = earlier(time, std::time::Duration::from_millis(1));
    parameters.caveats.add(caveats::of_window(shared, monitor, Window::new(Some(just_before), Some(time))));
    parameters.caveats.add(monitor.policy().routing_interval.is_none().then(|| {
        Caveat::unseen("The forwarding tables are not monitored, and may have changed since they were read".to_owned())
    }));
    let is_a_reroute = |event: &Event| {
        let is_of_a_trunk =
            event.link().is_some_and(|link| link.iter().all(|end| monitor.subnet().is_switch(end.guid)));
        event.kind == EventKind::SmChanged
            || (is_of_a_trunk && matches!(event.kind, EventKind::LinkDown | EventKind::LinkUp))
    };
    let lately = Window::new(Some(read.max(earlier(time, REROUTING))), Some(time));
    parameters.caveats.add(events::in_window(shared, monitor, lately, is_a_reroute)?.last().map(|event| {
        Caveat::note(format!("The subnet manager may have been rerouting since {}", time::show(event.time)))
    }));
    Ok((read, tables))
}
