//! Traps: an event for each, and a fresh look at what sent it.

use std::net::Ipv6Addr;

use ibscope_common::mad::Traps;
use ibscope_common::mad::notice::{Details, Trap};
use ibscope_common::subscription::SubscribeError;
use ibscope_common::{Lid, PortId};

use super::Monitor;
use crate::model::{EventKind, Now};

#[derive(Clone, Debug, Default)]
pub struct TrapStatus {
    /// `None` before the first try, and when traps are off.
    pub subscription: Option<Result<(), SubscribeError>>,
    pub received: u64,
    pub dropped: u64,
}

impl Monitor {
    pub(super) fn subscribed(&mut self, result: Result<(), SubscribeError>) {
        match &result {
            Ok(()) => tracing::info!("subscribed to traps"),
            Err(error) => tracing::warn!("not subscribed to traps, so changes are found by polling: {error}"),
        }
        self.traps.subscription = Some(result);
    }

    pub(super) fn trapped(&mut self, traps: Traps, now: Now) {
        self.traps.dropped += traps.dropped;
        for (trap, times) in traps.counted {
            self.traps.received += times;
            let (ports, what) = self.describe_trap(trap);
            let mut event = self.event(EventKind::Trap, now.time(), &ports, format!("{what} (trap {})", trap.number));
            event.trap = Some(trap.number);
            self.record_repeats(event, times, now);
            ports.iter().for_each(|&port| self.ask_agent(port, Some(trap.number)));
            match (ports.first(), trap.details) {
                (
                    _,
                    Details::Multicast { .. }
                    | Details::BadKey { .. }
                    | Details::BadManagementKey { .. }
                    | Details::Other,
                ) => {}
                (Some(&port), _) => self.storms.trapped(self.subnet.lid_port(port), times, now.monotonic),
                // What is new is found from the switch that it hangs on, which traps too.
                (None, Details::Reachability { .. }) => {}
                (None, _) => self.schedule.suspect_lids(),
            }
        }
    }

    pub fn watched_sources(&self, now: Now) -> impl Iterator<Item = PortId> {
        self.storms.watched(now.monotonic)
    }

    pub(super) fn reread_sources(&mut self, now: Now) {
        for lid_port in self.storms.take_due(now.monotonic) {
            if lid_port.port != 0 {
                self.rescan_link(lid_port, true);
            } else if !self.subnet.is_reachable(lid_port) {
                self.rescan_around(lid_port);
            } else {
                for number in 1..=self.subnet.node(lid_port.guid).map_or(0, |switch| switch.port_count.min(254)) {
                    // A probe that is not answered would hold up the news of the other ports.
                    let port = PortId::new(lid_port.guid, number);
                    let is_known = self.subnet.link_at(port).is_some_and(|link| link.up)
                        || self.subnet.silent_peers().contains(&port);
                    self.rescan_port(port, !is_known);
                }
            }
            // Only the counters show a link that is already up again.
            if self.is_swept(lid_port) && !self.is_held_by_agent(lid_port, now) {
                self.subnet
                    .counted_ports(lid_port)
                    .into_iter()
                    .for_each(|port| self.schedule.read_again(lid_port, port));
            }
        }
    }

    /// The known ports that a trap concerns, its source first, and what it says.
    fn describe_trap(&self, trap: Trap) -> (Vec<PortId>, String) {
        let mut ports = Vec::new();
        let mut name = |found: Option<PortId>, otherwise: String| {
            ports.extend(found);
            found.map_or(otherwise, |port| self.named(&[port]))
        };
        let mut at = |lid: Lid, port: Option<u8>| {
            let lid_port = self.subnet.lid_port_of(lid);
            let found = lid_port.map(|lid_port| {
                PortId::new(lid_port.guid, port.filter(|_| lid_port.port == 0).unwrap_or(lid_port.port))
            });
            name(found, format!("LID {lid}"))
        };
        let what = match trap.details {
            Details::Reachability { port_guid, reachable } => {
                let port = name(self.subnet.port_with_guid(port_guid), format!("The port {port_guid}"));
                format!("{port} {} the subnet", if reachable { "has joined" } else { "has left" })
            }
            Details::Multicast { group, created } => {
                format!(
                    "The multicast group {} was {}",
                    Ipv6Addr::from(group),
                    if created { "created" } else { "deleted" }
                )
            }
            Details::LinkChanged { switch } => {
                format!("{} reports that one of its links has changed state", at(switch, None))
            }
            Details::PortErrors { lid, port } => {
                let what = match trap.number {
                    129 => "too many link integrity errors",
                    130 => "too many buffer overruns",
                    _ => "no flow control update in time",
                };
                format!("{} reports {what}", at(lid, Some(port)))
            }
            Details::LocalChange { lid, capabilities, changes } => {
                let names = [
                    "description",
                    "enabled widths",
                    "enabled speeds",
                    "SM priority",
                    "hierarchy",
                    "further capabilities",
                ];
                let changed: Vec<&str> =
                    (0..).zip(names).filter(|(bit, _)| changes & 1 << bit != 0).map(|(_, name)| name).collect();
                let what = if changed.is_empty() {
                    format!("capabilities to {capabilities:#010x}")
                } else {
                    changed.join(", ")
                };
                format!("{} has changed its {what}", at(lid, None))
            }
            Details::SystemImage { lid, guid } => {
                format!("{} has changed its system image GUID to {guid}", at(lid, None))
            }
            Details::BadManagementKey { sender, method, attribute } => {
                let issuer = at(trap.issuer, None);
                let sender = if sender.is_unicast() { at(sender, None) } else { "a directed route".to_owned() };
                format!(
                    "{issuer} refused an SMP with a wrong M_Key from {sender}: method {method:#04x}, attribute {attribute:#06x}"
                )
            }
            Details::BadKey { sender, receiver, key, seen_at } => {
                let issuer = seen_at.map_or((trap.issuer, None), |(lid, port)| (lid, Some(port)));
                let mut what = format!("{} dropped a packet with a wrong ", at(issuer.0, issuer.1));
                // A Q_Key is a secret of sorts, and a P_Key names a partition.
                what += &match key.filter(|_| trap.number != 258) {
                    Some(key) => format!("P_Key {:#06x}", key as u16),
                    None => if trap.number == 258 { "Q_Key" } else { "P_Key" }.to_owned(),
                };
                for (word, lid) in [("from", sender), ("to", receiver)] {
                    what.extend(lid.map(|lid| format!(" {word} {}", at(lid, None))));
                }
                what
            }
            Details::Other => format!("{} has sent a trap", at(trap.issuer, None)),
        };
        let mut seen = std::collections::BTreeSet::new();
        ports.retain(|&port| seen.insert(port));
        (ports, what)
    }
}
