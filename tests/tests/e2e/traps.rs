use ibscope_tests::topology::{LEAF_1, LEAF_2, guid, host};
use ibscope_tests::{Process, Site, wait_for, wait_until};
use serde_json::{Value, json};

/// No second sweep comes within a test's patience, so only a trap can bring the news.
const NO_POLLING: [&str; 4] = ["--interval", "10m", "--discover-every", "1h"];

fn ends(of: &Value) -> Vec<(String, u64)> {
    let ends = of["ends"].as_array().unwrap().iter();
    ends.map(|end| (end["guid"].as_str().unwrap().to_owned(), end["port"].as_u64().unwrap())).collect()
}

fn cable(leaf: &str, port: u64, number: u8) -> Vec<(String, u64)> {
    vec![(guid(leaf), port), (guid(&host(number)), 1)]
}

fn subscriptions(site: &Site) -> usize {
    site.ibsim.tool("saquery", &["--smkey", "1", "IIR"]).matches("InformInfoRecord dump").count()
}

#[test]
fn a_pulled_cable_is_named_from_its_trap_also_after_opensm_has_restarted() {
    let mut site = Site::healthy();
    let aggregator = site.listen(&NO_POLLING);
    site.ibsim.unlink(LEAF_1, 4);
    let event = wait_for("the event", || site.events("link_down").pop());
    assert_eq!(ends(&event), cable(LEAF_1, 4, 4));
    let problem = wait_for("the problem", || site.problems().pop());
    assert_eq!(
        (&problem["kind"], ends(&problem), site.ask(&["problems"]).code),
        (&json!("link_down"), cable(LEAF_1, 4, 4), Some(1))
    );
    let said = |text: &str| site.events("trap").iter().any(|trap| trap["summary"] == text);
    wait_until("OpenSM's own trap", || said("node4 HCA-1/1 has left the subnet (trap 65)"));
    assert!(said("leaf1 reports that one of its links has changed state (trap 128)"));
    site.ibsim.relink(LEAF_1, 4);
    wait_until("the port's return", || said("node4 HCA-1/1 has joined the subnet (trap 64)"));
    assert_eq!(site.events("link_up").len(), 1);

    site.ibsim.kill_manager();
    site.ibsim.start_manager();
    wait_until("a new subscription", || subscriptions(&site) == 1);
    site.ibsim.unlink(LEAF_2, 2);
    let event = wait_for("the second event", || site.events("link_down").get(1).cloned());
    assert_eq!((ends(&event), &site.status()["sweep"]["count"]), (cable(LEAF_2, 2, 6), &json!(1)));

    aggregator.stop();
    assert_eq!(subscriptions(&site), 0);
    let log = std::fs::read_to_string(site.ibsim.path("opensm.log")).unwrap();
    assert!(!log.contains("ERR 43") && !log.contains("ERR 1A"), "the SA was disturbed:\n{log}");
}

#[test]
fn with_no_subnet_manager_status_says_so_and_polling_finds_the_cable() {
    let mut site = Site::healthy();
    let _aggregator = site.listen(&[]);
    site.ibsim.kill_manager();
    site.ibsim.unlink(LEAF_2, 2);
    assert_eq!(ends(&wait_for("the event", || site.events("link_down").pop())), cable(LEAF_2, 2, 6));
    wait_until("both problems", || site.problem_kinds() == ["no_master_sm", "link_down"]);
    wait_until("the subscription to lapse", || site.status()["traps"]["subscribed"] == false);
    assert!(site.ask(&["status"]).success().contains("not subscribed, so changes are found by polling"));
}

#[test]
fn two_flapping_cables_of_one_switch_are_both_named_and_hold_up_no_other() {
    let site = Site::healthy();
    let _aggregator = site.listen(&NO_POLLING);
    for flaps in 1..=240 {
        for port in [3, 4] {
            site.ibsim.unlink(LEAF_1, port);
            // ibsim does not count it.
            site.ibsim.set(LEAF_1, port, "PortCounters.LinkDownedCounter", flaps);
            site.ibsim.relink(LEAF_1, port);
        }
        if flaps == 120 {
            site.ibsim.unlink(LEAF_2, 1);
            wait_until("the other cable", || {
                site.events("link_down").iter().any(|event| ends(event) == cable(LEAF_2, 1, 5))
            });
        }
    }
    wait_until("all three problems", || site.problem_kinds() == ["flapping", "flapping", "link_down"]);
    let mut named: Vec<_> = site.problems().iter().map(ends).collect();
    named.sort();
    assert_eq!(named, [cable(LEAF_1, 3, 3), cable(LEAF_1, 4, 4), cable(LEAF_2, 1, 5)]);
    assert!(site.ask(&["events", "--json"]).success().lines().count() < 200);
}

#[test]
fn an_agent_tells_a_pulled_cable_from_a_reboot() {
    let site = Site::healthy();
    let _aggregator = site.listen(&NO_POLLING);
    let (_staying, leaving) = (site.agent(3), site.agent(4));
    leaving.stop();
    assert_eq!(site.events("agent_stopped")[0]["summary"], "The agent of node4 was stopped");
    site.ibsim.unlink(LEAF_1, 4);
    wait_for("the first event", || site.events("link_down").pop());
    site.ibsim.unlink(LEAF_1, 3);
    let problems = wait_for("a problem", || Some(site.problems()).filter(|problems| !problems.is_empty()));
    assert_eq!(problems.iter().map(ends).collect::<Vec<_>>(), [cable(LEAF_1, 3, 3)]);
    assert_eq!(problems[0]["evidence"], json!(["node3 is up: its agent has answered since"]));
}

#[test]
fn an_agent_that_is_set_to_subscribes_for_its_own_lid_and_unsubscribes() {
    let site = Site::healthy();
    let _aggregator = site.serve(&["--traps", "false"]);
    let agent = Process::start(site.agent_command(3).arg("--subscribe"));
    agent.wait_for_log("subscribed to its traps");
    let (record, lid) = (site.ibsim.tool("saquery", &["--smkey", "1", "IIR"]), &site.port(&host(3), 1)["lid"]);
    let field = |name: &str| {
        record.lines().find_map(|line| line.trim().strip_prefix(name)).unwrap().trim_start_matches('.').to_owned()
    };
    assert_eq!([field("lid_range_begin"), field("lid_range_end")], [lid.to_string(), lid.to_string()], "{record}");
    agent.stop();
    assert_eq!(subscriptions(&site), 0);
}
