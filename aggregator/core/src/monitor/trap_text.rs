//! What a trap says, in words.

use std::net::Ipv6Addr;

use ibscope_common::mad::notice::{Details, Trap};
use ibscope_common::{Lid, PortId};

use crate::topology::{Names, Subnet};

/// The known ports that a trap concerns, its source first, and what it says.
pub fn describe(trap: Trap, subnet: &Subnet, names: &Names) -> (Vec<PortId>, String) {
    let mut ports = Vec::new();
    let mut name = |found: Option<PortId>, otherwise: String| {
        ports.extend(found);
        found.map_or(otherwise, |port| names.joined(&[port]))
    };
    let mut at = |lid: Lid, port: Option<u8>| {
        let lid_port = subnet.lid_port_of(lid);
        let found = lid_port
            .map(|lid_port| PortId::new(lid_port.guid, port.filter(|_| lid_port.port == 0).unwrap_or(lid_port.port)));
        name(found, format!("LID {lid}"))
    };
    let what = match trap.details {
        Details::Reachability { port_guid, reachable } => {
            let port = name(subnet.port_with_guid(port_guid), format!("The port {port_guid}"));
            format!("{port} {} the subnet", if reachable { "has joined" } else { "has left" })
        }
        Details::Multicast { group, created } => {
            format!("The multicast group {} was {}", Ipv6Addr::from(group), if created { "created" } else { "deleted" })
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
            let fields =
                ["description", "enabled widths", "enabled speeds", "SM priority", "hierarchy", "further capabilities"];
            let changed: Vec<&str> =
                (0..).zip(fields).filter(|(bit, _)| changes & 1 << bit != 0).map(|(_, name)| name).collect();
            let what =
                if changed.is_empty() { format!("capabilities to {capabilities:#010x}") } else { changed.join(", ") };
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
