//! Whether each of some hosts is fit for a job.

use std::collections::BTreeSet;

use ibscope_common::check::{HostCheck, RailReport};
use ibscope_common::text::printable;
use ibscope_common::{Guid, StatedRate};
use ibscope_core::model::{Caveat, natural_order};
use ibscope_core::monitor::Monitor;
use ibscope_core::topology::{SelectorError, hostlist};

use super::{Failure, Parameters};
use crate::daemon::Shared;

/// The first adapter of each host. A switch, or a port of one, stands for the hosts that are on it.
type Hosts = BTreeSet<Guid>;

/// With each name that fits no host, and why.
fn hosts_of(monitor: &Monitor, selector: &String) -> Result<(Hosts, Vec<(String, String)>), Failure> {
    let (subnet, absent) = (monitor.subnet(), |name: String| (name, "It is not on the fabric".to_owned()));
    let (selection, unmatched) = match monitor.select_with_unmatched(std::slice::from_ref(selector)) {
        Ok(found) => found,
        Err(SelectorError::NoMatch { typed, nearest }) => {
            let names = hostlist::expand(&typed).ok().filter(|names| !names.is_empty()).unwrap_or(vec![typed]);
            let hint = nearest
                .filter(|_| names.len() == 1)
                .map(|name| format!("; the nearest name is {name}"))
                .unwrap_or_default();
            return Ok((Hosts::new(), names.into_iter().map(absent).map(|(name, why)| (name, why + &hint)).collect()));
        }
        Err(error) => return Err(error.into()),
    };
    let adapters = selection.named().flat_map(|(node, number)| {
        let cabled = subnet.cabled_ports(node).filter(move |&(own, peer)| {
            number.is_none_or(|number| [0, own.port].contains(&number)) && !subnet.is_internal([own, peer])
        });
        let on_a_switch = cabled.filter(move |_| subnet.is_switch(node)).map(|(_, peer)| peer.guid);
        on_a_switch.chain([node]).filter(|&node| !subnet.is_switch(node))
    });
    let hosts: Hosts = adapters.map(|adapter| monitor.names().adapters_of_host(adapter)[0]).collect();
    let no_host =
        (hosts.is_empty() && unmatched.is_empty()).then(|| (selector.clone(), "No host is cabled to it".to_owned()));
    Ok((hosts, unmatched.into_iter().map(absent).chain(no_host).collect()))
}

/// By name.
pub fn check(shared: &Shared, parameters: &Parameters) -> Result<Vec<HostCheck>, Failure> {
    let (ports, rate) =
        (parameters.one("ports", str::parse::<u32>)?, parameters.one("rate", str::parse::<StatedRate>)?);
    let (monitor, now) = (shared.monitor(), shared.clock.now());
    let (mut hosts, mut absent) = (Hosts::new(), BTreeSet::new());
    for selector in parameters.selectors("select")? {
        let (found, unmatched) = hosts_of(&monitor, &selector)?;
        hosts.extend(found);
        absent.extend(unmatched);
    }
    let (mut checks, mut without_agent) = (Vec::new(), Vec::new());
    for first in hosts {
        let (adapters, host) = (monitor.names().adapters_of_host(first), monitor.names().host(first));
        without_agent.extend((!monitor.knows_pcie_of(&adapters)).then(|| host.clone()));
        checks.push(monitor.check_rails(&adapters, rate, now).judge(host, ports));
    }
    checks.extend(absent.into_iter().map(|(name, why)| RailReport::of_doubt(why).judge(printable(name), ports)));
    checks.sort_by(|one, other| natural_order(&one.host, &other.host));
    let unjudged = hostlist::compress(without_agent);
    parameters.caveats.add(
        (!unjudged.is_empty()).then(|| Caveat::note(format!("PCIe was not judged, since no agent runs on {unjudged}"))),
    );
    Ok(checks)
}
