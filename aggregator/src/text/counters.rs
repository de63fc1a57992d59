use ibscope_common::counter::Counter;
use jiff::Timestamp;

use crate::api::counters::PortView;
use crate::units::rough_duration;

pub fn value(port: &PortView, counter: Counter) -> Option<u64> {
    port.increase.as_ref().unwrap_or(&port.totals).get(&counter).copied()
}

pub fn marked(port: &PortView, counter: Counter, show: impl Fn(u64) -> String) -> String {
    let before = if port.increase.is_none() && port.lower_bounds.contains(&counter) { "≥" } else { "" };
    let after = if port.saturated.contains(&counter) { " (saturated)" } else { "" };
    value(port, counter).map_or("-".to_owned(), |value| format!("{before}{}{after}", show(value)))
}

pub fn exact(port: &PortView, counter: Counter) -> String {
    marked(port, counter, |value| value.to_string())
}

pub fn age(port: &PortView) -> String {
    rough_duration(Timestamp::now().duration_since(port.time).try_into().unwrap_or_default()) + " ago"
}
