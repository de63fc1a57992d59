//! Whether a node is there, and whether a reboot accounts for what its links do.

use std::collections::HashMap;
use std::time::Duration;

use ibscope_common::Guid;

use super::view::FabricView;
use crate::model::MonotonicTime;

/// An agent may start before its port is active.
const SETTLING_AFTER_BOOT: Duration = Duration::from_secs(60);
/// A switch's ports train and are configured soon after it answers.
const SWITCH_RETURN: Duration = Duration::from_secs(60);
/// A host's link comes and goes through its firmware and the loading of its driver.
const HOST_RETURN: Duration = Duration::from_secs(300);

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

pub fn of(fabric: &FabricView, adapter: Guid, now: MonotonicTime) -> Presence {
    let Some((_, agent)) = fabric.agents.owner(adapter) else { return Presence::NoAgent };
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
