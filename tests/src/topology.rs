//! A small fabric for ibsim, in the format of `ibnetdiscover`.
//!
//! `leaf1` and `leaf2` have hosts 1 to 4 and 5 to 8 on their ports 1 to 4, and two cables each
//! to `spine` on their ports 5 and 6. Ports 7 and 8 of `leaf1` are cabled to each other, so no
//! routed MAD moves their counters. Port 7 of `leaf2` has a router, at 4x SDR: ibsim enables
//! nothing else on a router, and a faster link would change its speed with each sweep of OpenSM.

use std::fmt::Write;

use ibscope_common::{Guid, PortId};

pub const LEAF_1: &str = "S-0000000000000100";
pub const LEAF_2: &str = "S-0000000000000200";
pub const SPINE: &str = "S-0000000000000300";
const ROUTER: &str = "R-0000000000000400";

pub fn host(number: u8) -> String {
    format!("H-{:016x}", 0x1000 * u64::from(number))
}

pub fn host_port(number: u8) -> PortId {
    PortId::new(Guid(0x1000 * u64::from(number)), 1)
}

/// The GUID in a node's id, as ibscope prints it.
pub fn guid(node: &str) -> String {
    format!("0x{}", &node[2..])
}

/// With every link but the router's at 4x HDR.
pub fn healthy() -> String {
    describe(["4xHDR"; 8])
}

/// With the given rate for each host's link.
pub fn describe(rates: [&str; 8]) -> String {
    let mut nodes = vec![(LEAF_1.to_owned(), "leaf1".to_owned()), (LEAF_2.to_owned(), "leaf2".to_owned())];
    nodes.extend([(SPINE.to_owned(), "MF0;spine:MQM8700/U1".to_owned()), (ROUTER.to_owned(), "gateway".to_owned())]);
    nodes.extend((1..=8).map(|number| (host(number), format!("node{number} HCA-1"))));
    let fixed = [(LEAF_1, 5, SPINE, 1), (LEAF_1, 6, SPINE, 2), (LEAF_2, 5, SPINE, 3), (LEAF_2, 6, SPINE, 4)];
    let fixed = fixed.into_iter().chain([(LEAF_1, 7, LEAF_1, 8)]);
    let mut links: Vec<_> =
        fixed.map(|(near, port, far, far_port)| (near.to_owned(), port, far.to_owned(), far_port, "4xHDR")).collect();
    links.push((LEAF_2.to_owned(), 7, ROUTER.to_owned(), 1, "4xSDR"));
    links.extend(
        (0..8).map(|index| {
            ([LEAF_1, LEAF_2][index / 4].to_owned(), index % 4 + 1, host(index as u8 + 1), 1, rates[index])
        }),
    );

    let mut text = String::new();
    for (id, description) in nodes {
        let (key, kind, device, ports) = match &id[..1] {
            "S" => ("switchguid", "Switch", 0xd2f0, 12),
            "R" => ("rtguid", "Rt", 0, 1),
            _ => ("caguid", "Ca", 0x101b, 1),
        };
        writeln!(
            text,
            "\nvendid=0x2c9\ndevid={device:#x}\n{key}={}\n{kind} {ports} \"{id}\" # \"{description}\"",
            guid(&id)
        )
        .unwrap();
        for (one, one_port, other, other_port, rate) in &links {
            for (near, port, far, far_port) in [(one, one_port, other, other_port), (other, other_port, one, one_port)]
            {
                if *near == id {
                    let own = if kind == "Switch" { "" } else { "lid 0 lmc 0 " };
                    writeln!(text, "[{port}] \"{far}\"[{far_port}] # {own}\"peer\" lid 0 {rate}").unwrap();
                }
            }
        }
    }
    text
}
