//! The cables, with what is plugged in at each end.

use ibscope_core::model::{End, LinkId, Now};
use ibscope_core::monitor::Monitor;
use ibscope_core::topology::Selection;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::links::{self, LinkState};
use super::parameters::{Failure, Parameters};
use super::physical::{self, ModuleView, SignalView};
use crate::daemon::Shared;

/// Each pair is in the order of `ends`.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct CableView {
    pub ends: [End; 2],
    pub state: LinkState,
    pub modules: [Option<ModuleView>; 2],
    pub signals: [Option<SignalView>; 2],
    /// Why an end has no module, or none that was read lately.
    pub unread: [Option<String>; 2],
}

fn present(monitor: &Monitor, selection: &Selection) -> Vec<LinkId> {
    let mut selected = links::selected(monitor, selection);
    selected.retain(|&id| !monitor.subnet().links()[&id].retired && !monitor.subnet().is_internal(id));
    selected
}

fn views(monitor: &Monitor, cables: Vec<LinkId>, selection: &Selection, now: Now) -> Vec<CableView> {
    let view = |id: LinkId| {
        let ends = links::shown_ends(monitor, id, selection);
        CableView {
            ends: ends.map(|end| monitor.names().end(end)),
            state: links::state(monitor, id, &monitor.subnet().links()[&id]),
            modules: ends.map(|end| physical::module(monitor, end, now)),
            signals: ends.map(|end| physical::signal(monitor, end, now)),
            unread: ends.map(|end| physical::why_unread(monitor, end, now)),
        }
    };
    let mut views: Vec<CableView> = cables.into_iter().map(view).collect();
    views.sort_by(|one, other| one.ends[0].order(&other.ends[0]));
    views
}

pub fn of(monitor: &Monitor, selection: &Selection, now: Now) -> Vec<CableView> {
    views(monitor, present(monitor, selection), selection, now)
}

/// Those with a module whose serial or part number holds `part`, in any letter case.
pub fn with_part(monitor: &Monitor, selection: &Selection, part: Option<&str>, now: Now) -> Vec<CableView> {
    views(monitor, having_part(monitor, selection, part), selection, now)
}

pub(super) fn having_part(monitor: &Monitor, selection: &Selection, part: Option<&str>) -> Vec<LinkId> {
    let mut cables = present(monitor, selection);
    if let Some(wanted) = part.map(|typed| typed.trim().to_uppercase()) {
        let labels = |id: &LinkId| {
            id.map(|end| monitor.physical().module(end))
                .into_iter()
                .flatten()
                .flat_map(|module| [module.serial, module.part])
        };
        cables
            .retain(|id| labels(id).filter_map(|label| label.text()).any(|text| text.to_uppercase().contains(&wanted)));
    }
    cables
}

/// The first `limit` of what `cables` gives, and how many that gives.
pub fn first(shared: &Shared, parameters: &Parameters, limit: usize) -> Result<(Vec<CableView>, usize), Failure> {
    let monitor = shared.monitor();
    let selection = parameters.selection(&monitor)?;
    let all = having_part(&monitor, &selection, parameters.all("find").last().map(String::as_str));
    let mut named: Vec<_> =
        all.iter().map(|&id| (monitor.names().end(links::shown_ends(&monitor, id, &selection)[0]), id)).collect();
    if named.len() > limit {
        named.select_nth_unstable_by(limit, |one, other| one.0.order(&other.0));
    }
    let first = named.into_iter().take(limit).map(|(_, id)| id).collect();
    Ok((views(&monitor, first, &selection, shared.clock.now()), all.len()))
}

pub fn cables(shared: &Shared, parameters: &Parameters) -> Result<Vec<CableView>, Failure> {
    let monitor = shared.monitor();
    Ok(with_part(
        &monitor,
        &parameters.selection(&monitor)?,
        parameters.all("find").last().map(String::as_str),
        shared.clock.now(),
    ))
}
