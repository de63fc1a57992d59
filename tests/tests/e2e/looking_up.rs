//! `show`, `certify`, and the layouts of PerfMgr.

use std::io::Write;
use std::os::unix::fs::PermissionsExt;

use ibscope_tests::topology::{self, LEAF_1, LEAF_2, host};
use ibscope_tests::{Ibsim, Process, Site, wait_until};
use jiff::Timestamp;
use regex_lite::Regex;
use serde_json::json;

#[test]
fn an_address_leads_to_its_switch_port_and_all_about_it() {
    let site = Site::healthy();
    let entry = "192.0.2.6 dev ib0 lladdr 00:00:10:87:fe:80:00:00:00:00:00:00:00:00:00:00:00:00:60:01 STALE";
    std::fs::write(site.ibsim.path("ip"), format!("#!/bin/sh\necho {entry}\n")).unwrap();
    std::fs::set_permissions(site.ibsim.path("ip"), std::fs::Permissions::from_mode(0o755)).unwrap();
    let _aggregator = site.await_first_sweep(Process::start(site.serve_command().env("PATH", site.ibsim.path(""))));
    site.ibsim.set(LEAF_2, 2, "PortRcvErrorDetails.PortMalformedPacketErrors", 11);
    site.ibsim.set(LEAF_2, 2, "PortXmitDiscardDetails.PortSwHOQLifetimeLimitDiscards", 12);

    let shown = site.ask(&["show", "192.0.2.6", "--json"]).json();
    let port = &shown["nodes"][0]["ports"][0];
    assert_eq!([&port["name"], &port["peer"]["name"]], ["node6 HCA-1", "leaf2"]);
    assert_eq!((&port["addresses"], &port["partitions"]), (&json!(["192.0.2.6"]), &json!(["0xffff"])));
    assert!(site.ibsim.tool("smpquery", &["pkeys", &port["lid"].to_string()]).contains("0: 0xffff 0x0000"));
    let text = site.ask(&["show", "leaf2/2"]).success();
    assert!(text.contains("malformed_packet 11") && text.contains("head_of_queue_lifetime 12"), "{text}");
    assert!(site.ask(&["show", "nod6"]).err.contains("node6"));
    assert!(site.ask(&["show", "leaf1/99"]).err.contains("has no port 99"));
    assert!(!site.ask(&["show", "192.0.2.99"]).err.contains("nearest"));

    let update = site.ask(&["show", "leaf1/2", "--watch", "--count", "1", "--json"]).json();
    assert!(update[0]["per_second"]["rcv_packets"].as_f64() > Some(0.0), "the sweep's own MADs pass there: {update}");
}

#[test]
fn links_pass_fail_or_are_not_observed_long_enough() {
    let site = Site::healthy();
    let _aggregator = site.serve(&[]);
    let since = Timestamp::now().to_string();
    let certify = |more: &[&str]| site.ask(&[&["certify", "--json", "--since", &since], more].concat());
    site.reread(LEAF_2, 1);
    site.ibsim.set(LEAF_2, 1, "PortCounters.SymbolErrorCounter", 500);
    site.ibsim.set(LEAF_2, 2, "PortCounters.LinkErrorRecoveryCounter", 1);
    let results = |more: &[&str]| -> Vec<_> {
        certify(more).json()["links"].as_array().unwrap().iter().map(|link| link["result"].clone()).collect()
    };
    wait_until("the results", || results(&["node[5-7]", "--observe", "1s"]) == ["fail", "fail", "pass"]);
    assert_eq!(results(&["node[5-7]"]), ["fail", "fail", "not_observed_long_enough"]);
    assert_eq!((certify(&["node7"]).code, certify(&["node7", "--observe", "1s"]).code), (Some(1), Some(0)));
    assert!(certify(&["node2", "--observe", "1s"]).json()["links"][0]["bytes"][1].as_f64() > Some(0.0));

    let twin = site.twin();
    let agents = [3, 4, 5].map(|number| {
        let mut command = site.sysfs_agent_command(&twin, number, site.address());
        let firmware = if number == 4 { "20.31.1014\n" } else { "20.39.2048\n" };
        std::fs::write(site.ibsim.path(&format!("sys{number}/class/infiniband/mlx5_0/fw_ver")), firmware).unwrap();
        Process::start(&mut command)
    });
    wait_until("the agents", || site.status()["agents"]["ports"] == agents.len());
    let odd = certify(&[]).json()["firmware"].take();
    assert_eq!(
        [&odd[0]["firmware"], &odd[0]["usual"], &odd[1]],
        [&json!("20.31.1014"), &json!("20.39.2048"), &json!(null)]
    );
}

#[test]
fn the_perfmgr_layouts_are_those_of_opensm() {
    let options = "perfmgr TRUE\nperfmgr_sweep_time_s 1\nconsole local\nevent_db_dump_file dump\n";
    let site = Site::on(Ibsim::start(&topology::healthy(), &host(1), options));
    site.ibsim.set(LEAF_1, 7, "PortCounters.PortRcvErrors", 21);
    site.ibsim.set(LEAF_1, 7, "PortCounters.PortXmitWait", 22);
    site.ibsim.set(LEAF_1, 7, "PortCountersExtended.PortXmitData", 5_000_000);
    site.ibsim.set(LEAF_1, 7, "PortCountersExtended.PortRcvPkts", 70_000);
    let _aggregator = site.serve_alone(&["--interval", "300ms"]);
    let time = Regex::new(r"\w{3} \w{3} [ \d]\d \d\d:\d\d:\d\d \d{4}").unwrap();
    for (layout, word) in [("perfmgr", ""), ("perfmgr-mach", "mach")] {
        // Each discovery moves that port's counters, and both must have read it since the last.
        wait_until("the two dumps to agree", || {
            site.ibsim.manager().input().write_all(format!("perfmgr dump_counters {word}\n").as_bytes()).unwrap();
            let ours = site.ask(&["counters", "leaf1/7", "--format", layout]).success();
            let theirs = std::fs::read_to_string(site.ibsim.path("dump")).unwrap_or_default();
            let [ours, theirs] = [&ours, &theirs].map(|dump| time.replace_all(dump, "TIME"));
            let parts: Vec<&str> = if word.is_empty() { vec![&ours] } else { ours.split_inclusive('\n').collect() };
            ours.contains("5000") && parts.iter().all(|part| theirs.contains(part))
        });
    }
}
