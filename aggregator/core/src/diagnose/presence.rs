//! Whether a node is there, and whether it has an excuse for what its links do.

use std::collections::HashMap;
use std::time::Duration;

use ibscope_common::{Guid, PortId};

use super::findings::Findings;
use crate::model::MonotonicTime;
use crate::monitor::Monitor;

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

pub fn of(monitor: &Monitor, adapter: Guid, now: MonotonicTime) -> Presence {
    let Some((_, agent)) = monitor.agents.owner(adapter) else { return Presence::NoAgent };
    match (agent.left, agent.booted) {
        (Some(left), _) if now.since(left) > monitor.policy.rules.reboot_grace => Presence::Left(left),
        (Some(_), _) => Presence::Rebooting,
        (None, Some(booted)) if now.since(booted) < SETTLING_AFTER_BOOT + monitor.sweep_period() => Presence::Rebooting,
        (None, _) => Presence::Heard(agent.heard),
    }
}

/// When each node that may still be starting was last seen to be down, or to have restarted.
#[derive(Default)]
pub struct RebootGrace(HashMap<Guid, MonotonicTime>);

impl RebootGrace {
    pub fn note_down(&mut self, nodes: impl IntoIterator<Item = Guid>, now: MonotonicTime) {
        self.0.extend(nodes.into_iter().map(|node| (node, now)));
    }

    pub fn expire(&mut self, now: MonotonicTime) {
        self.0.retain(|_, &mut down| now.since(down) < HOST_RETURN);
    }
}

pub fn is_starting(monitor: &Monitor, node: Guid, now: MonotonicTime) -> bool {
    let since_down = monitor.reboot_grace.0.get(&node).map(|&down| (down, now.since(down)));
    match of(monitor, node, now) {
        Presence::Rebooting => true,
        // An agent that has been heard since knows better.
        Presence::Heard(heard) => since_down.is_some_and(|(down, since)| heard < down && since < HOST_RETURN),
        _ if monitor.subnet.is_switch(node) => since_down.is_some_and(|(_, since)| since < SWITCH_RETURN),
        _ => since_down.is_some_and(|(_, since)| since < HOST_RETURN),
    }
}

impl Findings<'_> {
    /// While one of the ends is starting, a finding keeps a problem open but opens none.
    pub fn unless_starting(&self, ends: &[PortId], patience: Duration) -> Duration {
        let is_excused = ends.iter().any(|end| is_starting(self.monitor, end.guid, self.now.monotonic));
        if is_excused { Duration::MAX } else { patience }
    }
}

pub fn is_rebooting(monitor: &Monitor, adapter: Guid, now: MonotonicTime) -> bool {
    of(monitor, adapter, now) == Presence::Rebooting
}
