//! What a change of ports would cut off, and the order in which its Sets can still get through.

use std::cmp::Reverse;
use std::collections::VecDeque;

use ibscope_common::PortId;
use ibscope_common::mad::port_change::PortChange;

use crate::model::{NodeAddress, PortOrder};
use crate::monitor::request::{Impact, PortRequest, Refusal, Requester};
use crate::topology::Subnet;

/// Each port, with its order unless its switch cannot be reached.
pub type Orders = VecDeque<(PortId, Option<PortOrder>)>;

/// `already_down` are the ports whose links count as down, whatever the last rescan showed.
pub fn plan(
    request: &PortRequest,
    already_down: impl Iterator<Item = PortId>,
    subnet: &Subnet,
    masters: Option<&[PortId]>,
) -> Result<(Impact, Orders), Refusal> {
    let avoided: Vec<PortId> = request.ports.iter().copied().chain(already_down).collect();
    let cut = subnet.without_links_at(&avoided);
    let impact = if request.change == PortChange::Enable {
        Impact::default()
    } else {
        Impact {
            cuts_off_aggregator: subnet.info().origin.is_some_and(|own| cut.apart.contains(&own)),
            cuts_off_manager: masters.is_some_and(|all| all.iter().any(|master| cut.apart.contains(master))),
            apart: cut.apart,
        }
    };
    let may_harm = match request.requester {
        // Any other change ends when the link has trained again.
        Requester::Operator { force, .. } => force || request.change != PortChange::Disable,
        Requester::Automatic if request.change == PortChange::Enable => true,
        Requester::Automatic if masters.is_none_or(|all| all.len() != 1) => return Err(Refusal::NoMaster),
        Requester::Automatic if !impact.apart.is_empty() => return Err(Refusal::Harmful(impact)),
        Requester::Automatic => false,
    };
    if impact.is_grave() && !may_harm {
        return Err(Refusal::Harmful(impact));
    }
    // The way to each switch avoids the links that go down, or else the farthest comes first.
    let address = |port| {
        let address = subnet.address(port)?;
        Some(NodeAddress { path: cut.paths.get(&address.lid_port).unwrap_or(&address.path).clone(), ..address })
    };
    let order = |port: PortId| {
        let switch = address(port)?;
        let entered_from = subnet.exits_along(&switch.path).pop().filter(|&exit| subnet.peer(exit) == Some(port));
        let upstream = entered_from.and_then(|exit| Some((address(exit)?, exit.port)));
        Some(PortOrder { switch, port, change: request.change, dry_run: request.dry_run, upstream })
    };
    let mut orders: Vec<_> = request.ports.iter().map(|&port| (port, order(port))).collect();
    orders.sort_by_key(|(_, order)| {
        Reverse(order.as_ref().map(|order| (order.switch.path.hops().len(), order.upstream.is_none())))
    });
    Ok((impact, orders.into()))
}
