use std::collections::HashSet;

use ibscope_common::mad::MadError;
use ibscope_common::{Lid, PortId};

use super::Map;
use crate::poll::Poller;

#[derive(Debug, PartialEq, Eq)]
pub struct Trace {
    /// The port that sends, and the one that receives.
    pub hops: Vec<[PortId; 2]>,
    /// With the switch or port at which it shows.
    pub fault: Option<(PortId, Fault)>,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Fault {
    Loop,
    NoRoute,
    NoLink,
    WrongPort,
    UnreadNode(MadError),
}

/// `from` and `to` are adapter ports, or switches as their port 0. `lid` is one of `to`'s.
pub async fn trace(poller: &Poller, map: &Map, from: PortId, to: PortId, lid: Lid) -> Trace {
    let (mut hops, mut at, mut visited) = (Vec::new(), from, HashSet::new());
    let fault = loop {
        let (node, is_switch) = (PortId::new(at.guid, 0), map.switches.contains_key(&at.guid));
        let exit = if at == to || (is_switch && node == to) {
            break None;
        } else if !is_switch && hops.is_empty() {
            at
        } else if !is_switch {
            break Some((at, Fault::WrongPort));
        } else if !visited.insert(at.guid) {
            break Some((node, Fault::Loop));
        } else {
            match map.exits(poller, at.guid, &[lid].into()).await.map(|exits| exits.get(&lid).copied()) {
                Ok(Some(0)) => break Some((node, Fault::WrongPort)),
                Ok(Some(port)) => PortId::new(at.guid, port),
                Ok(None) => break Some((node, Fault::NoRoute)),
                Err(error) => break Some((node, Fault::UnreadNode(error))),
            }
        };
        let Some(&next) = map.peers.get(&exit) else { break Some((exit, Fault::NoLink)) };
        hops.push([exit, next]);
        at = next;
    };
    Trace { hops, fault }
}
