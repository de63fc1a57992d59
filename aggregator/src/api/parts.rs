//! The modules by their part number, with those that have failed.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};

use ibscope_common::physical::{Label, Medium, Module};
use ibscope_core::model::{End, Now};
use ibscope_core::monitor::Monitor;
use ibscope_core::physical::{PartId, Suspicion};
use ibscope_core::topology::Selection;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::parameters::{Failure, Parameters};
use crate::daemon::Shared;

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct PartNumber {
    pub vendor: Option<String>,
    pub part: Option<String>,
    pub kind: Medium,
    /// One that serves two ports, or is both ends of a cable, counts once.
    pub fitted: usize,
    pub failed: Vec<FailedPart>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct FailedPart {
    pub serial: Option<String>,
    pub problem_kind: String,
    pub time: Timestamp,
    /// Where it failed, and where it is now.
    pub end: End,
    pub fitted_in: Option<End>,
}

/// Most failures first.
pub fn of(monitor: &Monitor, selection: &Selection, now: Now) -> Vec<PartNumber> {
    let (physical, mut groups) = (monitor.physical(), BTreeMap::<(Label, Label), PartNumber>::new());
    let new = |module: &Module| PartNumber {
        vendor: module.vendor.text(),
        part: module.part.text(),
        kind: module.medium,
        fitted: 0,
        failed: Vec::new(),
    };
    let is_selected = |port| monitor.subnet().with_peer(port).any(|end| selection.contains(end));
    let mut places = HashMap::new();
    for (port, module) in physical.all_ports().filter_map(|(port, known)| Some((port, known.module()?))) {
        let is_there = monitor.subnet().peer(port).is_some() || monitor.subnet().is_reachable(port);
        if is_there && is_selected(port) && PartId::of(module).is_none_or(|id| places.insert(id, port).is_none()) {
            groups.entry((module.vendor, module.part)).or_insert_with(|| new(module)).fitted += 1;
        }
    }
    for part in physical.parts().all().filter(|part| part.has_failed(now.wall) && is_selected(part.port)) {
        let place = PartId::of(&part.module).and_then(|id| places.get(&id));
        // One that works where it was moved to may only have needed reseating.
        if place.is_some() && part.suspicion == Suspicion::Involved {
            continue;
        }
        groups.entry((part.module.vendor, part.module.part)).or_insert_with(|| new(&part.module)).failed.push(
            FailedPart {
                serial: part.module.serial.text(),
                problem_kind: part.kind.clone(),
                time: part.time,
                end: monitor.names().end(part.port),
                fitted_in: place.map(|&port| monitor.names().end(port)),
            },
        );
    }
    let mut groups: Vec<PartNumber> = groups.into_values().collect();
    groups.sort_by_key(|group| Reverse((group.failed.len(), group.fitted)));
    groups
}

pub fn parts(shared: &Shared, parameters: &Parameters) -> Result<Vec<PartNumber>, Failure> {
    let monitor = shared.monitor();
    Ok(of(&monitor, &parameters.selection(&monitor)?, shared.clock.now()))
}
