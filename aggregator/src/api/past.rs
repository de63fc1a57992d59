//! What the events say of the links at some time.

use ibscope_core::model::{Caveat, End, Event, EventKind, some_of};
use ibscope_core::monitor::Monitor;
use ibscope_core::topology::Selection;
use ibscope_store::Window;
use jiff::Timestamp;

use super::{Failure, events};
use crate::daemon::Shared;

/// The links that have gone down or come up since `time`, oldest first.
pub fn link_changes(shared: &Shared, monitor: &Monitor, time: Timestamp) -> Result<Vec<Event>, Failure> {
    let is_a_change =
        |event: &Event| event.time > time && matches!(event.kind, EventKind::LinkDown | EventKind::LinkUp);
    events::in_window(shared, monitor, Window::new(Some(time), None), is_a_change)
}

/// The links that were flapping too fast at `time` for each change to have its event.
pub fn uncertain_states(monitor: &Monitor, selection: &Selection, time: Timestamp) -> Option<Caveat> {
    // A summed event is released each minute.
    let is_near = |down: &Timestamp| down.duration_since(time).as_secs().abs() <= 60;
    let folded = monitor
        .event_log()
        .folded_downs()
        .all()
        .filter(|(link, downs, _)| downs.iter().any(is_near) && link.iter().any(|&end| selection.contains(end)));
    let ends: Vec<End> = folded.map(|(link, ..)| monitor.names().end(monitor.switch_first(link)[0])).collect();
    (!ends.is_empty())
        .then(|| Caveat::unseen(format!("Flapping too fast for the state at that time to be known: {}", some_of(ends))))
}
