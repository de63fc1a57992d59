//! What a text may mean, if it is no selector.

use std::collections::BTreeSet;

use ibscope_common::text::nearest_first;
use ibscope_common::{Guid, PortId};
use ibscope_core::model::natural_order;
use ibscope_core::monitor::Monitor;
use ibscope_core::topology::Selection;

use super::{cables, runs};
use crate::daemon::Shared;

const NEAR_NAMES: usize = 5;
/// More are of no use in a list to choose from.
const MAX_OFFERED_NAMES: usize = 2_000;

pub struct Matches {
    /// With the text in a name, the serial or an open problem's ticket.
    pub nodes: BTreeSet<Guid>,
    /// One end of each cable with the text in a serial, a part number, its label or an open problem's ticket.
    pub cables: BTreeSet<PortId>,
    pub is_a_job: bool,
}

/// In any letter case.
pub fn matches(shared: &Shared, typed: &str) -> Matches {
    let (monitor, wanted) = (shared.monitor(), typed.to_lowercase());
    let holds = |text: &str| text.to_lowercase().contains(&wanted);
    let named = monitor.names().iter().filter(|(_, naming)| naming.all().into_iter().any(holds)).map(|(guid, _)| guid);
    let with_serial = monitor.physical().all_devices().filter_map(|(guid, device)| {
        holds(device.identity.as_ref()?.0.product.as_ref()?.serial.as_ref()?).then_some(guid)
    });
    let labelled = monitor.names().cable_labels().filter(|(_, label)| holds(label));
    let labelled = labelled.filter_map(|(port, _)| Some(port.min(monitor.subnet().peer(port)?)));
    let with_part = cables::having_part(&monitor, &Selection::default(), Some(typed)).into_iter().map(|id| id[0]);
    let problems = monitor.problems().ranked();
    let with_ticket = problems.iter().filter(|problem| problem.remarks.ticket.as_deref().is_some_and(holds));
    let (whole, cabled): (Vec<_>, Vec<_>) =
        with_ticket.filter_map(|problem| Some(problem.ends.first()?.id())).partition(|end| end.port == 0);
    Matches {
        nodes: named.chain(with_serial).chain(whole.iter().map(|end| end.guid)).collect(),
        cables: labelled.chain(with_part).chain(cabled).collect(),
        is_a_job: runs::with_id(shared, &monitor, typed).is_ok(),
    }
}

/// Those of the hosts and the switches, in order.
fn names(monitor: &Monitor, is_wanted: impl Fn(Guid) -> bool) -> Vec<String> {
    let names = monitor.names();
    let name = |guid| names.known_host(guid).map_or_else(|| names.node(guid).node_name().to_owned(), str::to_owned);
    let mut all: Vec<String> = names.iter().map(|(guid, _)| guid).filter(|&guid| is_wanted(guid)).map(name).collect();
    all.sort_unstable_by(|one, other| natural_order(one, other));
    all.dedup();
    all
}

pub fn near_names(monitor: &Monitor, typed: &str) -> Vec<String> {
    let all = names(monitor, |_| true);
    nearest_first(typed, all.iter().map(String::as_str)).take(NEAR_NAMES).map(str::to_owned).collect()
}

/// For a form to offer. Of a large fabric, only the switches.
pub fn offered_names(monitor: &Monitor) -> Vec<String> {
    let is_small = monitor.subnet().nodes().len() <= MAX_OFFERED_NAMES;
    let mut offered = names(monitor, |guid| is_small || monitor.subnet().is_switch(guid));
    offered.truncate(MAX_OFFERED_NAMES);
    offered
}
