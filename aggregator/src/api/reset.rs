//! Clearing hardware counters. It needs to know who asks, so only the Unix socket can serve it.

use axum::http::StatusCode;
use ibscope_common::PortId;
use ibscope_common::counter::CounterSet;
use ibscope_core::model::{ChangeOutcome, counted};
use ibscope_core::monitor::{Reply, Request, ResetState};

use super::intervention::{Intervention, PortOutcome};
use super::parameters::{Failure, Parameters, bad_request};
use crate::daemon::Shared;

pub fn reset(shared: &Shared, parameters: &Parameters) -> Result<Intervention, Failure> {
    let dry_run = parameters.flag("dry_run")?;
    let (monitor, now) = (shared.monitor(), shared.clock.now());
    if !monitor.policy().clears {
        return Err(Failure(
            StatusCode::CONFLICT,
            "the aggregator has clear = \"never\", and writes no counter".to_owned(),
        ));
    }
    let selection = parameters.selection(&monitor)?;
    let selected = monitor.ledger().all_totals().map(|(port, _)| port).filter(|&port| selection.contains(port));
    let (lost, ports): (Vec<PortId>, Vec<PortId>) =
        selected.partition(|&port| monitor.resettable(port, now).is_empty());
    if lost.is_empty() && ports.is_empty() {
        return Err(bad_request("no such port has been read"));
    }
    let partly = ports.iter().filter(|&&port| monitor.resettable(port, now) != CounterSet::ALL).count();
    drop(monitor);
    let mut outcomes = if dry_run || ports.is_empty() {
        ports.into_iter().map(|port| (port, ChangeOutcome::Applied)).collect()
    } else {
        reset_all(shared, parameters.user(), ports)?
    };
    outcomes.extend(lost.into_iter().map(|port| (port, ChangeOutcome::Failed("it cannot be reached".to_owned()))));
    let warning = (partly > 0).then(|| {
        format!("Traffic counters stay as they are on {} that an agent reads from sysfs", counted(partly, "port"))
    });
    Ok(Intervention {
        dry_run,
        ports: PortOutcome::all(&shared.monitor(), outcomes),
        warnings: warning.into_iter().collect(),
    })
}

fn reset_all(shared: &Shared, user: String, ports: Vec<PortId>) -> Result<Vec<(PortId, ChangeOutcome)>, Failure> {
    let states = match shared.request(Request::ResetCounters { user, ports })?? {
        Reply::CountersReset(states) => states,
        other => return Err(other.into()),
    };
    let outcome = |state| match state {
        ResetState::Done => ChangeOutcome::Applied,
        ResetState::Failed => ChangeOutcome::Failed("its counters did not fall; its PMA may want a key".to_owned()),
        ResetState::Ordered | ResetState::Sent(_) => {
            ChangeOutcome::Unknown("it did not answer, and may not have been reset".to_owned())
        }
    };
    Ok(states.into_iter().map(|(port, state)| (port, outcome(state))).collect())
}
