use ibscope_common::counter::Counter;
use ibscope_core::model::rough_duration;
use jiff::Timestamp;

use crate::api::counters::PortView;

pub fn value(port: &PortView, counter: Counter) -> Option<u64> {
    port.increase.as_ref().unwrap_or(&port.totals).get(&counter).copied()
}

/// Of the figures that `value` gives.
pub fn lower_bounds(port: &PortView) -> &[Counter] {
    port.increase_lower_bounds.as_ref().unwrap_or(&port.lower_bounds)
}

pub fn bound_sign(is_lower_bound: bool) -> &'static str {
    if is_lower_bound { "≥" } else { "" }
}

/// As in `link_downed ≥255, rcv_errors 3`.
pub fn errors<'a>(counts: impl IntoIterator<Item = (&'a Counter, &'a u64)>, lower_bounds: &[Counter]) -> String {
    let errors = counts.into_iter().filter(|(counter, _)| counter.is_error());
    let describe = |(counter, count)| format!("{counter} {}{count}", bound_sign(lower_bounds.contains(counter)));
    errors.map(describe).collect::<Vec<_>>().join(", ")
}

/// For one cell of a CSV file.
pub fn names(counters: &[Counter]) -> String {
    counters.iter().map(|counter| counter.name()).collect::<Vec<_>>().join(" ")
}

pub fn marked(port: &PortView, counter: Counter, show: impl Fn(u64) -> String) -> String {
    let before = bound_sign(lower_bounds(port).contains(&counter));
    let after = if port.saturated.contains(&counter) { " (saturated)" } else { "" };
    value(port, counter).map_or("-".to_owned(), |value| format!("{before}{}{after}", show(value)))
}

pub fn exact(port: &PortView, counter: Counter) -> String {
    marked(port, counter, |value| value.to_string())
}

pub fn age(port: &PortView) -> String {
    rough_duration(Timestamp::now().duration_since(port.time).try_into().unwrap_or_default()) + " ago"
}
