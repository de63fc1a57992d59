//! `port` and `reset`, judged by ibportstate and perfquery.

use std::io::Write;

use ibscope_tests::topology::{LEAF_1, LEAF_2, SPINE, host};
use ibscope_tests::{Process, Site, rig, run, wait_until};
use serde_json::json;

/// A field that ibportstate prints for a switch's port. It goes on to the peer, which fails on ibsim.
pub fn field(site: &Site, switch: &str, port: u8, name: &str) -> String {
    let lid = site.port(switch, 1)["lid"].to_string();
    let printed =
        run(site.ibsim.on(&host(1), rig("usr/sbin/ibportstate")).args([&lid, &port.to_string(), "query"])).out;
    let value = printed.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':'));
    value.unwrap_or_else(|| panic!("{printed}")).trim_start_matches('.').to_owned()
}

fn answering(site: &Site, arguments: &[&str], answer: &str) -> (Option<i32>, String) {
    let mut asking = Process::start(site.command(arguments).env("SUDO_USER", "operator"));
    asking.wait_for_log("Go on?");
    asking.input().write_all(answer.as_bytes()).unwrap();
    (asking.wait().code(), asking.log())
}

#[test]
fn a_port_is_disabled_only_when_asked_twice_and_then_raises_no_alarm() {
    let site = Site::healthy();
    let aggregator = site.serve(&[]);
    let state = || field(&site, LEAF_2, 3, "PhysLinkState");
    let would = site.ask(&["port", "disable", "node7", "--dry-run"]).success();
    assert!(would.contains("Would disable leaf2/3") && would.contains("cut off node7"), "{would}");
    assert_eq!(answering(&site, &["port", "disable", "node7"], "n\n").0, Some(2));
    assert_eq!(site.ask(&["port", "disable", "node7"]).code, Some(2), "no input is no yes");
    assert_eq!((state(), site.events("port_changed").len()), ("LinkUp".to_owned(), 0));

    assert_eq!(answering(&site, &["port", "disable", "node7"], "y\n").0, Some(0));
    assert_eq!(state(), "Disabled");
    // Only root is believed about who ran sudo.
    let user = match ibscope_common::user_id() {
        0 => "operator (as root)".to_owned(),
        id => ibscope_common::user_name(id).unwrap_or(format!("User {id}")),
    };
    assert_eq!(site.events("port_changed")[0]["summary"], format!("{user} disabled leaf2/3"));
    wait_until("the link to be down", || site.status()["fabric"]["links_down"] == 1);
    aggregator.stop();
    let _aggregator = site.serve(&[]);
    (0..3).for_each(|_| drop(site.reread(LEAF_2, 1)));
    assert_eq!((site.events("problem_opened"), &site.status()["fabric"]["disabled"][0]["port"]), (vec![], &json!(3)));

    site.ask(&["port", "enable", "leaf2/3", "--yes"]).success();
    assert_ne!(state(), "Disabled");
    assert_eq!(site.status()["fabric"]["disabled"], json!([]));
}

#[test]
fn a_disable_that_would_do_grave_harm_needs_force() {
    let site = Site::healthy();
    let _aggregator = site.serve(&[]);
    for (ports, cause) in [
        (&["leaf2/5", "leaf2/6"][..], "split the fabric"),
        (&["node2"], "cut off the aggregator"),
        (&["leaf1/1"], "cut off the subnet manager"),
        (&["leaf1"], "is a whole switch"),
    ] {
        let refused = site.ask(&[&["port", "disable", "--yes"], ports].concat());
        assert!(refused.code == Some(2) && refused.err.contains(cause), "{refused:?}");
    }
    assert_eq!(site.events("port_changed").len(), 0);
    site.ask(&["port", "disable", "--yes", "leaf2/5"]).success();
    (0..3).for_each(|_| drop(site.reread(LEAF_2, 1)));
    assert_eq!(site.events("problem_opened").len(), 0);
    assert!(site.ask(&["port", "disable", "--yes", "spine/4"]).err.contains("split the fabric"));
    site.ask(&["port", "disable", "--yes", "--force", "spine/4"]).success();
    assert_eq!(field(&site, SPINE, 4, "PhysLinkState"), "Disabled");
}

#[test]
fn the_enabled_speeds_are_changed() {
    let site = Site::healthy();
    let _aggregator = site.serve(&[]);
    site.ask(&["port", "speed", "leaf1/7", "DDR", "--yes"]).success();
    assert_eq!(field(&site, LEAF_1, 7, "LinkSpeedEnabled"), "2.5 Gbps or 5.0 Gbps");
    assert!(site.ask(&["port", "speed", "leaf1/7", "fast", "--yes"]).err.contains("a speed such as EDR"));
}

#[test]
fn a_reset_zeroes_the_hardware_and_leaves_the_totals() {
    let site = Site::healthy();
    let (_aggregator, _agent) = (site.serve(&[]), site.agent(3));
    for (node, port, selector) in [(LEAF_1.to_owned(), 7, "leaf1/7"), (host(3), 1, "node3")] {
        site.ibsim.set(&node, port, "PortCounters.VL15Dropped", 7);
        site.ibsim.set(&node, port, "PortCountersExtended.PortXmitPkts", 1_000_000);
        let before = site.reread(&node, port);
        let lid = before["lid"].as_u64().unwrap();
        site.ask(&["reset", selector, "--dry-run"]).success();
        assert_eq!(site.ibsim.perfquery(&[], lid, port)["VL15Dropped"], 7);

        site.ask(&["reset", selector, "--yes"]).success();
        assert_eq!(site.ibsim.perfquery(&[], lid, port)["VL15Dropped"], 0);
        assert!(site.ibsim.perfquery(&["-x"], lid, port)["PortXmitPkts"] < 10_000);
        site.ibsim.set(&node, port, "PortCounters.VL15Dropped", 2);
        let after = site.reread(&node, port);
        assert_eq!((&after["totals"]["vl15_dropped"], &after["last_reset"]["by_ibscope"]), (&json!(9), &json!(true)));
        assert!(after["totals"]["xmit_packets"].as_u64() >= before["totals"]["xmit_packets"].as_u64());
        assert_eq!(after["lower_bounds"], before["lower_bounds"]);
    }
    assert_eq!((site.events("counters_reset").len(), site.events("outside_reset").len()), (2, 0));
}

#[test]
fn a_disable_that_fails_does_not_mute_its_link() {
    let site = Site::healthy();
    let _aggregator = site.serve(&[]);
    site.ibsim.drop_port_info(LEAF_2, true);
    let failed = site.ask(&["port", "disable", "leaf2/3", "--yes", "--json"]);
    site.ibsim.drop_port_info(LEAF_2, false);
    assert_eq!((failed.code, &failed.json()["ports"][0]["outcome"]), (Some(2), &json!("failed")));
    assert_eq!(site.events("port_change_failed").len(), 1);

    site.ibsim.unlink(LEAF_2, 3);
    wait_until("the event", || !site.events("link_down").is_empty());
    for _ in 0..10 {
        site.reread(LEAF_1, 1);
    }
    assert_eq!(site.problem_kinds(), ["link_down"]);
}
