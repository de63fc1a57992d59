//! Changing a switch's port. It needs to know who asks, so only the Unix socket can serve it.

use std::collections::BTreeSet;

use axum::http::StatusCode;
use ibscope_common::mad::port_change::PortChange;
use ibscope_common::{PortId, Rate, Speed, StatedRate};
use ibscope_core::model::{ChangeOutcome, counted, read_reason};
use ibscope_core::monitor::{Impact, Monitor, PortRequest, PortsChanged, Refusal, Reply, Request, Requester};
use ibscope_core::topology::Selection;

use super::hosts::Hosts;
use super::intervention::{Intervention, PortOutcome};
use super::parameters::{Failure, Parameters, bad_request};
use crate::daemon::Shared;

const MAX_PORTS_CHANGED: usize = 256;

pub fn port(shared: &Shared, parameters: &Parameters) -> Result<Intervention, Failure> {
    let dry_run = parameters.flag("dry_run")?;
    let monitor = shared.monitor();
    let ports = switch_ports(&monitor, &parameters.selection(&monitor)?)?;
    let rates: Vec<Rate> = ports.iter().filter_map(|&port| monitor.subnet().link_at(port)?.rate).collect();
    let change = read_change(&parameters.all("action").concat(), parameters.all("speed").first(), &rates)?;
    let request = PortRequest {
        ports,
        change,
        requester: Requester::Operator { user: parameters.user(), force: parameters.flag("force")? },
        reason: parameters.one("reason", read_reason)?,
        dry_run,
    };
    let reply = shared.request(Request::ChangePorts(request))?;
    let PortsChanged { impact, outcomes, skipped_store } = match reply {
        Ok(Reply::PortsChanged(changed)) => changed,
        Ok(other) => return Err(other.into()),
        Err(Refusal::Harmful(impact)) => {
            let losses = losses(&monitor, &impact).join(", and ");
            return Err(Failure(StatusCode::CONFLICT, format!("that would {losses}; --force does it anyway")));
        }
        Err(refusal) => return Err(refusal.into()),
    };
    let mut warnings = Vec::new();
    let may_change = |outcome: &ChangeOutcome| !matches!(outcome, ChangeOutcome::Failed(_));
    if change != PortChange::Enable && outcomes.values().any(may_change) {
        let until = if change == PortChange::Disable { "" } else { " until the link has trained again" };
        warnings.extend(losses(&monitor, &impact).iter().map(|loss| format!("This will {loss}{until}")));
        if warnings.is_empty() {
            warnings.push("No host loses its connection, once the subnet manager has rerouted".to_owned());
        }
    }
    if skipped_store {
        warnings.push(
            "The store did not take this in time, so a restart may forget it. See why with: ibscope status".to_owned(),
        );
    }
    Ok(Intervention { dry_run, ports: PortOutcome::all(&monitor, outcomes), warnings })
}

fn read_change(action: &str, speed: Option<&String>, rates: &[Rate]) -> Result<PortChange, Failure> {
    Ok(match (action, speed) {
        ("disable", None) => PortChange::Disable,
        ("enable", None) => PortChange::Enable,
        ("reset", None) => PortChange::Reset,
        ("speed", Some(typed)) if typed.eq_ignore_ascii_case("auto") => PortChange::Speed(None),
        ("speed", Some(typed)) => PortChange::Speed(Some(read_speed(typed, rates).map_err(bad_request)?)),
        _ => return Err(bad_request("`action` must be disable, enable, reset, or speed with `speed`")),
    })
}

/// A width cannot be set, so each link must reach the rate with the one that it has.
fn read_speed(typed: &str, rates: &[Rate]) -> Result<Speed, String> {
    let stated: StatedRate = typed.parse().map_err(|_| format!("{typed:?} is not auto, or a speed such as EDR"))?;
    let speed = stated.speed.or(rates.first().map(|&rate| stated.completed_by(rate).speed));
    let is_reached = |&speed: &Speed| rates.iter().all(|rate| stated.allows(Rate::new(rate.width, speed)));
    speed
        .filter(is_reached)
        .ok_or_else(|| format!("{typed:?} takes another width, which cannot be set; write a speed such as EDR"))
}

/// An adapter stands for the switch port that it hangs on. A whole switch is too easily typed.
fn switch_ports(monitor: &Monitor, selection: &Selection) -> Result<Vec<PortId>, Failure> {
    let (subnet, mut ports) = (monitor.subnet(), BTreeSet::new());
    for (guid, number) in selection.named() {
        let name = monitor.names().node(guid);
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

/// Each in words that follow "would".
fn losses(monitor: &Monitor, impact: &Impact) -> Vec<String> {
    let mut losses = Vec::new();
    if impact.switches_apart() > 0 {
        losses.push(format!("split the fabric, with {} apart", counted(impact.switches_apart(), "switch")));
    }
    if impact.cuts_off_aggregator {
        losses.push("cut off the aggregator".to_owned());
    }
    if impact.cuts_off_manager {
        losses.push("cut off the subnet manager".to_owned());
    }
    let (subnet, lost) = (monitor.subnet(), impact.apart.iter().copied().collect::<BTreeSet<_>>());
    let keeps_a_link = |port: &PortId| {
        let mut own =
            monitor.names().adapters_of_host(port.guid).into_iter().flat_map(|adapter| subnet.cabled_ports(adapter));
        own.any(|(own, _)| subnet.is_reachable(own) && !lost.contains(&own))
    };
    let (partly, wholly): (Vec<PortId>, Vec<PortId>) = impact.apart.iter().copied().partition(keeps_a_link);
    for (verb, ports) in [("cut off", wholly), ("take some of the links of", partly)] {
        let hosts = Hosts::of(monitor, ports);
        if hosts.count > 0 {
            losses.push(format!("{verb} {}", hosts.list));
        }
    }
    losses
}
