//! The routes that change the hardware. They need to know who asks, so only the Unix socket can serve them.

use std::collections::BTreeSet;

use axum::http::StatusCode;
use ibscope_common::counter::CounterSet;
use ibscope_common::mad::port_change::PortChange;
use ibscope_common::{PortId, Speed};
use ibscope_core::model::{End, NodeAddress, counted};
use ibscope_core::monitor::{Monitor, Reply, Request, ResetState};
use ibscope_fabric::query::OnDemandQuery;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::affected::Hosts;
use super::parameters::{Failure, Parameters, bad_request};
use crate::daemon::Shared;

const MAX_PORTS_CHANGED: usize = 256;

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Intervention {
    pub dry_run: bool,
    pub ports: Vec<PortOutcome>,
    /// What else it does.
    pub warnings: Vec<String>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct PortOutcome {
    #[serde(flatten)]
    pub end: End,
    pub peer: Option<End>,
    /// Or would be, in a dry run.
    pub changed: bool,
    pub error: Option<String>,
}

fn outcome(monitor: &Monitor, port: PortId, result: Result<bool, String>) -> PortOutcome {
    let (end, peer) = (monitor.names().end(port), monitor.subnet().peer(port).map(|peer| monitor.names().end(peer)));
    PortOutcome { end, peer, changed: result == Ok(true), error: result.err() }
}

pub fn reset(shared: &Shared, parameters: &Parameters) -> Result<Intervention, Failure> {
    let (selectors, dry_run, sudo_user) =
        (parameters.selectors("select")?, parameters.flag("dry_run")?, parameters.all("sudo_user"));
    let (monitor, now) = (shared.monitor(), shared.clock.now());
    if !monitor.policy().clears {
        return Err(Failure(
            StatusCode::CONFLICT,
            "the aggregator has clear = \"never\", and writes no counter".to_owned(),
        ));
    }
    let selection = monitor.select(&selectors)?;
    let selected = monitor.ledger().all_totals().map(|(port, _)| port).filter(|&port| selection.contains(port));
    let (lost, ports): (Vec<PortId>, Vec<PortId>) =
        selected.partition(|&port| monitor.resettable(port, now).is_empty());
    if lost.is_empty() && ports.is_empty() {
        return Err(bad_request("no such port has been read"));
    }
    let partly = ports.iter().filter(|&&port| monitor.resettable(port, now) != CounterSet::ALL).count();
    drop(monitor);
    let results = if dry_run || ports.is_empty() {
        vec![Ok(true); ports.len()]
    } else {
        reset_all(shared, parameters.caller.name(sudo_user.first()), &ports)?
    };
    let (monitor, unreached) =
        (shared.monitor(), lost.into_iter().map(|port| (port, Err("it cannot be reached".to_owned()))));
    let mut ports: Vec<PortOutcome> =
        ports.into_iter().zip(results).chain(unreached).map(|(port, result)| outcome(&monitor, port, result)).collect();
    ports.sort_by(|one, other| one.end.order(&other.end));
    let warning = (partly > 0).then(|| {
        format!("Traffic counters stay as they are on {} that an agent reads from sysfs", counted(partly, "port"))
    });
    Ok(Intervention { dry_run, ports, warnings: warning.into_iter().collect() })
}

fn reset_all(shared: &Shared, user: String, ports: &[PortId]) -> Result<Vec<Result<bool, String>>, Failure> {
    let states = match shared.request(Request::ResetCounters { user, ports: ports.to_vec() })?? {
        Reply::CountersReset(states) => states,
        other => return Err(other.into()),
    };
    let result = |port| match states.get(port) {
        Some(ResetState::Done) => Ok(true),
        Some(ResetState::Failed) => Err("its counters did not fall; its PMA may want a key".to_owned()),
        _ => Err("it did not answer, and may not have been reset".to_owned()),
    };
    Ok(ports.iter().map(result).collect())
}

/// The change, and the words for it in an event.
fn read_change(action: &str, speed: Option<&String>) -> Result<(PortChange, String), Failure> {
    Ok(match (action, speed) {
        ("disable", None) => (PortChange::Disable, "disabled".to_owned()),
        ("enable", None) => (PortChange::Enable, "enabled".to_owned()),
        ("reset", None) => (PortChange::Reset, "reset".to_owned()),
        ("speed", Some(typed)) if typed.eq_ignore_ascii_case("auto") => {
            (PortChange::Speed(None), "enabled all speeds on".to_owned())
        }
        ("speed", Some(typed)) => {
            let speed = Speed::from_name(typed)
                .ok_or_else(|| bad_request(format!("{typed:?} is not auto, or a speed such as EDR")))?;
            (PortChange::Speed(Some(speed)), format!("enabled speeds up to {speed} on"))
        }
        _ => return Err(bad_request("`action` must be disable, enable, reset, or speed with `speed`")),
    })
}

/// An adapter stands for the switch port that it hangs on. A whole switch is too easily typed.
fn switch_ports(monitor: &Monitor, selectors: &[String]) -> Result<Vec<PortId>, Failure> {
    let (subnet, mut ports) = (monitor.subnet(), BTreeSet::new());
    for (guid, number) in monitor.select(selectors)?.named() {
        let name = monitor.names().end(PortId::new(guid, 0));
        match (subnet.is_switch(guid), number) {
            (true, Some(number @ 1..)) => drop(ports.insert(PortId::new(guid, number))),
            (true, _) => return Err(bad_request(format!("{name} is a whole switch; name a port, as in {name}/7"))),
            (false, _) => {
                let links = subnet.cabled_ports(guid).filter(|(own, _)| number.is_none_or(|number| number == own.port));
                ports.extend(links.map(|(_, far)| far).filter(|far| subnet.is_switch(far.guid)));
            }
        }
    }
    if !(1..=MAX_PORTS_CHANGED).contains(&ports.len()) {
        return Err(bad_request(format!(
            "that selects {} switch ports; name from 1 to {MAX_PORTS_CHANGED}",
            ports.len()
        )));
    }
    Ok(ports.into_iter().collect())
}

/// What is lost with these ports' links, and whether it is too much to do unforced.
fn consequences(monitor: &Monitor, apart: &[PortId]) -> (Vec<String>, bool) {
    let switches = apart.iter().filter(|lid_port| lid_port.port == 0).count();
    let grave = [
        (switches > 0).then(|| format!("split the fabric, with {} apart", counted(switches, "switch"))),
        monitor.subnet().info().origin.filter(|own| apart.contains(own)).map(|_| "cut off the aggregator".to_owned()),
        monitor
            .masters()
            .filter(|all| all.iter().any(|one| apart.contains(one)))
            .map(|_| "cut off the subnet manager".to_owned()),
    ];
    let (subnet, lost) = (monitor.subnet(), apart.iter().copied().collect::<BTreeSet<_>>());
    let keeps_a_link = |port: &PortId| {
        let mut own =
            monitor.names().adapters_of_host(port.guid).into_iter().flat_map(|adapter| subnet.cabled_ports(adapter));
        own.any(|(own, _)| subnet.is_reachable(own) && !lost.contains(&own))
    };
    let (partly, wholly): (Vec<PortId>, Vec<PortId>) = apart.iter().copied().partition(keeps_a_link);
    let hosts = [("cut off", wholly), ("take some of the links of", partly)].into_iter().filter_map(|(verb, ports)| {
        Some(Hosts::of(monitor, ports)).filter(|hosts| hosts.count > 0).map(|hosts| format!("{verb} {}", hosts.list))
    });
    let is_grave = grave.iter().any(Option::is_some);
    (grave.into_iter().flatten().chain(hosts).collect(), is_grave)
}

pub fn port(shared: &Shared, parameters: &Parameters) -> Result<Intervention, Failure> {
    let (change, what) = read_change(&parameters.all("action").concat(), parameters.all("speed").first())?;
    let (selectors, sudo_user) = (parameters.selectors("select")?, parameters.all("sudo_user"));
    let (dry_run, force) = (parameters.flag("dry_run")?, parameters.flag("force")?);
    // Two disables that are each safe need not be so together.
    let _turn = shared.changing_ports.lock();
    let monitor = shared.monitor();
    let ports = switch_ports(&monitor, &selectors)?;
    let held = monitor
        .port_control()
        .disabled()
        .keys()
        .copied()
        .filter(|port| change != PortChange::Enable || !ports.contains(port));
    let cut = monitor.subnet().without_links_at(&ports.iter().copied().chain(held).collect::<Vec<_>>());
    let (losses, is_grave) =
        if change == PortChange::Enable { Default::default() } else { consequences(&monitor, &cut.apart) };
    if change == PortChange::Disable && is_grave && !force {
        return Err(Failure(
            StatusCode::CONFLICT,
            format!("that would {}; --force does it anyway", losses.join(", and ")),
        ));
    }
    // The way to each switch avoids the links that go down, or else the farthest comes first.
    let place = |port: PortId| {
        let place = monitor.subnet().address(port)?;
        Some(NodeAddress { path: cut.paths.get(&place.lid_port).cloned().unwrap_or(place.path.clone()), ..place })
    };
    let mut places: Vec<_> = ports.iter().map(|&port| (port, place(port))).collect();
    places.sort_by_key(|(_, place)| std::cmp::Reverse(place.as_ref().map(|place| place.path.hops().len())));
    drop(monitor);

    let (user, mut outcomes) = (parameters.caller.name(sudo_user.first()), Vec::new());
    for (port, place) in places {
        if !dry_run {
            shared.request(Request::ExpectPortChange(port))??;
        }
        let result = match place {
            Some(switch) => shared.ask_fabric(|answer| OnDemandQuery::ChangePort {
                switch,
                port: port.port,
                change,
                dry_run,
                answer,
            })?,
            None => Err("its switch cannot be reached".to_owned()),
        };
        // One that was disabled already is from now on known to be meant.
        if !dry_run && (result == Ok(true) || (result.is_ok() && change == PortChange::Disable)) {
            let (user, what) = (user.clone(), what.clone());
            shared.request(Request::NotePortChange { user, port, change, what })??;
        }
        outcomes.push(outcome(&shared.monitor(), port, result));
    }
    outcomes.sort_by(|one, other| one.end.order(&other.end));
    let until = if change == PortChange::Disable { "" } else { " until the link has trained again" };
    let mut warnings: Vec<String> = losses.iter().map(|loss| format!("This will {loss}{until}")).collect();
    if warnings.is_empty() && change != PortChange::Enable {
        warnings.push("Every host stays reachable, once the subnet manager has rerouted".to_owned());
    }
    Ok(Intervention { dry_run, ports: outcomes, warnings })
}
