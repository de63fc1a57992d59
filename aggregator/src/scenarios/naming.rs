use ibscope_common::PortId;
use ibscope_common::wire::Access;
use ibscope_core::monitor::Policy;
use ibscope_core::topology::NameMap;
use ibscope_sim::FatTree;

use super::rig::{Rig, TREE, host, leaf, policy, seconds};

fn named_fabric() -> Rig {
    let mut topology = TREE.topology();
    for (guid, description) in [
        (host(7).guid, &b"localhost HCA-1"[..]),
        (host(8).guid, b"localhost HCA-1"),
        (host(9).guid, b""),
        (host(10).guid, b"a,b[1]/2\x1b[2J\xff"),
        (host(12).guid, b"node011 HCA-2"),
        (FatTree::leaf(3), b"MF0;rack3:MQM8700/U1"),
    ] {
        topology.nodes.get_mut(&guid).unwrap().description = description.to_vec();
    }
    let name_map = NameMap::parse(&format!("{} login", host(4).guid)).unwrap();
    let mut rig = Rig::new(topology, Policy { name_map, ..policy() });
    rig.run(seconds(1));
    rig.start_agent("gpu4", host(4), 1, Access::Umad);
    rig.start_agent("gpu5.example", host(5), 1, Access::Umad);
    rig.run(seconds(1));
    rig
}

#[test]
fn the_map_comes_before_the_agent_before_the_description_before_the_guid() {
    let rig = named_fabric();
    let names = [4, 5, 6, 7, 9, 10].map(|number| rig.monitor.names().end(host(number)).name);
    let (twin, nameless) = (format!("localhost HCA-1 ({})", host(7).guid), host(9).guid.to_string());
    assert_eq!(names, ["login", "gpu5.example mlx5_0", "node006 HCA-1", &twin, &nameless, r"a,b[1]/2\u{1b}[2J\xff"]);
}

#[test]
fn every_kind_of_selector_finds_its_ports() {
    let rig = named_fabric();
    let selected = |typed: &str| -> Vec<PortId> {
        let selection = rig.monitor.select(&[typed.to_owned()]).unwrap();
        rig.monitor.ledger().all_totals().map(|(port, _)| port).filter(|&port| selection.contains(port)).collect()
    };
    let lid = rig.fabric.port(host(5)).unwrap().lid;
    for typed in
        ["gpu5", "GPU5.example", "node005", &format!("lid:{lid}"), &format!("192.0.2.{lid}"), &host(5).to_string()]
    {
        assert_eq!(selected(typed), [host(5)], "{typed}");
    }
    assert_eq!(selected("node[002-003,006]"), [host(2), host(3), host(6)]);
    assert_eq!(selected("node011"), [host(11), host(12)], "a host has all its adapters");
    assert_eq!(selected("leaf0?/2,rack3/1"), [leaf(1, 2), leaf(2, 2), leaf(3, 1)]);
    for number in 1..=12 {
        assert_eq!(selected(&rig.monitor.names().end(host(number)).to_string()), [host(number)], "as it is shown");
    }
    for (typed, said) in [("leaf01/41", "has no port 41"), ("lid:x", "is not a LID"), ("rakc3", "\"rack3\"")] {
        let error = rig.monitor.select(&[typed.to_owned()]).unwrap_err().to_string();
        assert!(error.contains(said), "{error}");
    }
}

#[test]
fn the_limits_on_selectors_hold_for_a_whole_query() {
    let rig = Rig::started();
    for (selector, times, cause) in [("node[001-150000]", 2, "200000 hosts"), ("lid:1", 1_001, "1000 globs, LIDs")] {
        let select = |times| rig.monitor.select(&vec![selector.to_owned(); times]);
        assert!(select(times - 1).is_ok() && select(times).unwrap_err().to_string().contains(cause), "{selector}");
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn machines_that_share_a_description_are_separate_hosts_and_their_name_selects_neither() {
        let mut topology = TREE.topology();
        let descriptions = ["QLogic Infiniband HCA", "localhost.localdomain HCA-1", "@ HCA-1", "ubuntu mlx5_0"];
        for (number, description) in (5..=12).zip(descriptions.into_iter().flat_map(|text| [text; 2])) {
            topology.nodes.get_mut(&host(number).guid).unwrap().description = description.into();
        }
        let mut rig = Rig::new(topology, policy());
        rig.run(seconds(1));
        assert!((5..=12).all(|number| rig.monitor.names().adapters_of_host(host(number).guid).len() == 1));
        let error = rig.monitor.select(&["ubuntu mlx5_0".to_owned()]).unwrap_err().to_string();
        assert!([11, 12].iter().all(|&number| error.contains(&host(number).guid.to_string())), "{error}");
    }

    #[test]
    fn a_port_is_selected_by_its_label_and_by_every_spelling_of_its_adapter() {
        let mut topology = TREE.topology();
        for number in [1, 2] {
            let switch = topology.nodes.get_mut(&FatTree::leaf(number)).unwrap();
            (switch.description, switch.device_id, switch.port_count) =
                (format!("MF0;sw{number}:MQM9700/U1").into(), 0xd2f2, 65);
        }
        let mut rig = Rig::new(topology, policy());
        rig.run(seconds(1));
        let selected = |typed: &str| -> Vec<PortId> {
            let selection = rig.monitor.select(&[typed.to_owned()]).unwrap_or_else(|error| panic!("{error}"));
            selection.named().map(|(guid, number)| PortId::new(guid, number.unwrap())).collect()
        };
        assert_eq!(rig.monitor.names().end(leaf(2, 24)).to_string(), "sw2/24 (1/12/2)");
        for typed in [
            "sw2/24",
            "SW2/12/2",
            "sw2/1/12/2",
            "sw2/24 (1/12/2)",
            "sw2:sw12p2",
            "sw2 port 24",
            "sw2/U1/P24",
            "MF0;sw2:MQM9700/U1/24",
            &format!("{}/12/2", FatTree::leaf(2)),
        ] {
            assert_eq!(selected(typed), [leaf(2, 24)], "{typed}");
        }
        for typed in ["sw[1-2]/12/2", "sw?/1/12/2", "sw1/12/2,sw2/24"] {
            assert_eq!(selected(typed), [leaf(1, 24), leaf(2, 24)], "{typed}");
        }
        assert_eq!(selected("sw1/1/1,12/2,25"), [1, 24, 25].map(|port| leaf(1, port)));
        for typed in ["node005:mlx5_0:1", "node005/U1/P1", "NODE005.example HCA-1/1"] {
            assert_eq!(selected(typed), [host(5)], "{typed}");
        }
        assert!(rig.monitor.select(&["sw2/33/1".to_owned()]).unwrap_err().to_string().contains("has no port 33/1"));
    }
}
