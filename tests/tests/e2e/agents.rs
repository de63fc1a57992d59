use ibscope_tests::topology::{LEAF_1, host};
use ibscope_tests::{Site, wait_until};
use serde_json::json;

const RCV_ERRORS: &str = "PortCounters.PortRcvErrors";

#[test]
fn agents_read_their_own_ports_and_the_sweep_takes_over_from_a_dead_one() {
    let site = Site::healthy();
    site.ibsim.set(&host(6), 1, RCV_ERRORS, 100);
    // Each port then takes the same number of MADs.
    std::fs::write(site.ibsim.path("ibscope.toml"), "port_sums = false").unwrap();
    let aggregator = site.serve(&["--config", "ibscope.toml"]);
    let mut agents: Vec<_> = (3..=6).map(|number| site.agent(number)).collect();

    let ports = site.ask(&["counters", "--json"]).json();
    let named = |source| {
        ports.as_array().unwrap().iter().filter(move |port| port["source"] == source).map(|port| &port["name"])
    };
    assert_eq!(named("agent").collect::<Vec<_>>(), ["node3 ibsim0", "node4 ibsim0", "node5 ibsim0", "node6 ibsim0"]);
    assert_eq!(named("sweep").count(), 24);
    wait_until("a sweep of only the other ports", || {
        let status = site.status();
        (&status["agents"]["connected"], &status["sweep"]["ports_read"], &status["sweep"]["mads"])
            == (&json!(4), &json!(24), &json!(50))
    });

    site.ibsim.set(&host(6), 1, RCV_ERRORS, 130);
    assert_eq!(site.reread(&host(6), 1)["totals"]["rcv_errors"], 130);
    site.ibsim.kill(agents.pop().unwrap());
    site.ibsim.set(&host(6), 1, RCV_ERRORS, 137);
    wait_until("the sweep to take over", || site.port(&host(6), 1)["source"] == "sweep");
    assert_eq!(site.reread(&host(6), 1)["totals"]["rcv_errors"], 137);

    site.ibsim.set(&host(6), 1, RCV_ERRORS, 140);
    agents.push(site.agent(6));
    let port = site.reread(&host(6), 1);
    assert_eq!(port["totals"]["rcv_errors"], 140);
    assert!(!port["lower_bounds"].as_array().unwrap().contains(&json!("rcv_errors")));
    assert_eq!((&port["agent"]["access"], &port["agent"]["device"]), (&json!("umad"), &json!("ibsim0")));
    assert_eq!(site.events("outside_reset").len(), 0);
    wait_until("the samples to be stored", || {
        site.ask(&["counters", "node6", "--since", "1h", "--json"]).json()[0]["increase"]["rcv_errors"] == 40
    });

    agents.into_iter().for_each(|agent| agent.stop());
    assert!(!site.ibsim.path("agent-state").exists(), "a connected agent writes nothing");
    aggregator.stop();
    assert!(!site.ibsim.path("api.sock").exists());
}

#[test]
fn what_an_agent_saw_while_cut_off_is_replayed_before_the_sweep_can_miss_it() {
    let site = Site::healthy();
    let aggregator = site.serve(&[]);
    let agent = site.agent(3);
    let lid = site.port(&host(3), 1)["lid"].as_u64().unwrap();
    aggregator.stop();

    // Only the agent sees these errors, since a reset wipes them before the aggregator is back.
    agent.wait_for_log("not connected");
    site.ibsim.set(&host(3), 1, RCV_ERRORS, 55);
    agent.stop();
    site.ibsim.perfquery(&["-R"], lid, 1);
    site.ibsim.set(&host(3), 1, RCV_ERRORS, 2);
    assert!(site.ibsim.path("agent-state/node3.spool").exists());

    let _aggregator = site.serve(&["--interval", "2s"]);
    let _agent = site.agent(3);
    wait_until("the replay", || site.port(&host(3), 1)["totals"]["rcv_errors"] == 57);
    wait_until("the spool to go", || !site.ibsim.path("agent-state/node3.spool").exists());
}

#[test]
fn polling_finds_a_pulled_cable_and_its_return() {
    let site = Site::healthy();
    let _aggregator = site.serve(&[]);
    let following = ibscope_tests::Process::start(&mut site.command(&["events", "--follow", "node4"]));
    site.ibsim.unlink(LEAF_1, 4);
    following.wait_for_log("The link between leaf1/4 and node4 HCA-1/1 went down");
    assert_eq!(site.ask(&["links", "node4", "--json"]).json()[0]["state"], "down");

    site.ibsim.relink(LEAF_1, 4);
    following.wait_for_log("The link between leaf1/4 and node4 HCA-1/1 came up");
    assert_eq!(site.reread(&host(4), 1)["source"], "sweep");
    assert_eq!(site.events("link_down").len(), 1);
}
