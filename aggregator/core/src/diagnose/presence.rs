//! Whether a node is there, and whether a reboot accounts for what its links do.

use std::collections::HashMap;
use std::time::Duration;

use ibscope_common::Guid;

use super::view::FabricView;
use crate::model::{LinkId, MonotonicTime, link_id};
use crate::topology::Agent;

/// An agent may start before its port is active.
const SETTLING_AFTER_BOOT: Duration = Duration::from_secs(60);
/// A switch's ports train and are configured soon after it answers.
const SWITCH_RETURN: Duration = Duration::from_secs(60);
/// A host's link comes and goes through its firmware and the loading of its driver.
const HOST_RETURN: Duration = Duration::from_secs(300);
/// After its siblings are back.
const SWEEPS_FOR_THE_LAST_RAIL: u32 = 6;

/// What a host's agent shows of it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Presence {
    NoAgent,
    /// It has said goodbye lately, or has just come back with a new boot id.
    Rebooting,
    /// It said goodbye then, too long ago for a reboot.
    Left(MonotonicTime),
    /// It has not said goodbye, and was last heard then.
    Heard(MonotonicTime),
}

/// An agent speaks for its whole host, even if it reads only some of the adapters.
fn agent_of_host<'a>(fabric: &FabricView<'a>, adapter: Guid) -> Option<&'a Agent> {
    let of_sibling = || fabric.names.adapters_of_host(adapter).into_iter().find_map(|other| fabric.agents.owner(other));
    fabric.agents.owner(adapter).or_else(of_sibling).map(|(_, agent)| agent)
}

pub fn of(fabric: &FabricView, adapter: Guid, now: MonotonicTime) -> Presence {
    let Some(agent) = agent_of_host(fabric, adapter) else { return Presence::NoAgent };
    match (agent.left, agent.booted) {
        (Some(left), _) if now.since(left) > fabric.rules.reboot_grace => Presence::Left(left),
        (Some(_), _) => Presence::Rebooting,
        (None, Some(booted)) if now.since(booted) < SETTLING_AFTER_BOOT + fabric.sweep_period => Presence::Rebooting,
        (None, _) => Presence::Heard(agent.heard),
    }
}

/// When each node that may still be starting was last seen to be down, or to have restarted.
#[derive(Clone, Default)]
pub struct RebootGrace(HashMap<Guid, MonotonicTime>);

impl RebootGrace {
    pub fn note_down(&mut self, nodes: impl IntoIterator<Item = Guid>, now: MonotonicTime) {
        self.0.extend(nodes.into_iter().map(|node| (node, now)));
    }

    pub fn is_starting(&self, fabric: &FabricView, node: Guid, now: MonotonicTime) -> bool {
        let since_down = self.0.get(&node).map(|&down| (down, now.since(down)));
        match of(fabric, node, now) {
            Presence::Rebooting => true,
            // An agent that has been heard since knows better.
            Presence::Heard(heard) => since_down.is_some_and(|(down, since)| heard < down && since < HOST_RETURN),
            _ if fabric.subnet.is_switch(node) => since_down.is_some_and(|(_, since)| since < SWITCH_RETURN),
            _ => since_down.is_some_and(|(_, since)| since < HOST_RETURN),
        }
    }

    pub fn expire(&mut self, now: MonotonicTime) {
        self.0.retain(|_, &mut down| now.since(down) < HOST_RETURN);
    }
}

pub fn is_rebooting(fabric: &FabricView, adapter: Guid, now: MonotonicTime) -> bool {
    of(fabric, adapter, now) == Presence::Rebooting
}

/// Whether a host has had half of its links back for long enough that the rest should be too. One alone
/// may be its firmware's, booting over that rail, unless its agent is back as well.
pub fn has_returned(fabric: &FabricView, adapter: Guid, now: MonotonicTime) -> bool {
    let subnet = fabric.subnet;
    if subnet.is_switch(adapter) {
        return false;
    }
    let agent = agent_of_host(fabric, adapter);
    let left = agent.and_then(|agent| agent.left);
    let adapters = fabric.names.adapters_of_host(adapter);
    let links: Vec<_> = adapters
        .iter()
        .flat_map(|&adapter| subnet.cabled_ports(adapter))
        .map(|(own, peer)| link_id(own, peer))
        .collect();
    let is_back = |id: &&LinkId| {
        subnet.links().get(*id).is_some_and(|link| {
            subnet.is_settled(**id, link)
                && Some(link.changed) > left
                && now.since(link.changed) >= fabric.sweep_period * SWEEPS_FOR_THE_LAST_RAIL
        })
    };
    let back = links.iter().filter(is_back).count();
    let has_booted =
        agent.is_some_and(|agent| left.is_none() && agent.booted.is_some_and(|booted| now.since(booted) < HOST_RETURN));
    links.len() > 1 && 2 * back >= links.len() && (back > 1 || has_booted)
}
