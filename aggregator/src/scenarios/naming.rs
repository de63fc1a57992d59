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
