//! Every pairing of agent, aggregator and command line.

use ibscope_tests::topology::{LEAF_1, host};
use ibscope_tests::{Build, Site, wait_until};

/// Each with its exit code while one link is down.
const QUERIES: [(&str, i32); 13] = [
    ("status", 0),
    ("problems --since 1h", 1),
    ("links", 0),
    ("counters node3", 0),
    ("history leaf2/2 --since 1h", 0),
    ("history leaf1/4 --since 1h", 0),
    ("events", 0),
    ("top --once", 0),
    ("show leaf1/4", 0),
    ("route node3 node5", 0),
    ("affected leaf1/5", 0),
    ("topology", 0),
    ("silence --list", 0),
];

#[track_caller]
fn ask_everything(site: &Site) {
    for (query, code) in QUERIES {
        let words: Vec<&str> = query.split(' ').collect();
        for answer in [site.ask(&words), site.ask(&[&words[..], &["--json"]].concat())] {
            assert!(
                answer.code == Some(code) && !answer.out.is_empty(),
                "{query}, by {:?}: {answer:?}",
                site.client_build
            );
        }
    }
}

#[test]
fn either_agent_is_counted_by_either_aggregator_and_obeys_it() {
    for aggregator_build in Build::BOTH {
        let mut site = Site::healthy();
        site.aggregator_build = aggregator_build;
        let _aggregator = site.serve(&["--sweep", "switch"]);
        for (number, agent_build) in (3..).zip(Build::BOTH) {
            site.agent_build = agent_build;
            let (agent, node) = (site.agent(number), host(number));
            if agent_build == Build::Current {
                agent.wait_for_log(if aggregator_build == Build::Current {
                    "protocol version 2"
                } else {
                    "protocol version 1"
                });
            }
            // A counter that is this full brings an order to clear it.
            site.ibsim.set(&node, 1, "PortCounters.VL15Dropped", 60_000);
            let lid = site.reread(&node, 1)["lid"].as_u64().unwrap();
            wait_until("the clear", || site.ibsim.perfquery(&[], lid, 1)["VL15Dropped"] == 0);
            site.reread(&node, 1);
            site.ibsim.set(&node, 1, "PortCounters.VL15Dropped", 7);
            site.ask(&["reset", &format!("node{number}"), "--yes"]).success();
            assert_eq!(site.ibsim.perfquery(&[], lid, 1)["VL15Dropped"], 0);
            wait_until("the samples", || site.stored(&format!("node{number}"), "vl15_dropped") == 60_007);
            agent.stop();
        }
        assert_eq!((site.events("agent_stopped").len(), site.events("outside_reset").len()), (2, 0));
    }
}

#[test]
fn either_command_line_asks_and_operates_either_aggregator() {
    for aggregator_build in Build::BOTH {
        let mut site = Site::healthy();
        site.aggregator_build = aggregator_build;
        let (_aggregator, _agent) = (site.serve(&[]), site.agent(3));
        if aggregator_build == Build::Current {
            crate::fail_to_disable_a_port(&site);
        }
        site.ibsim.unlink(LEAF_1, 4);
        wait_until("the problem", || site.problem_kinds().contains(&"link_down".into()));
        for (number, client_build) in (1..).zip(Build::BOTH) {
            site.client_build = client_build;
            site.ask(&["silence", "node8", "--reason", "new rack"]).success();
            site.ask(&["port", "disable", &format!("leaf2/{}", number + 2), "--yes"]).success();
            assert!(site.ask(&["port", "disable", "node2", "--yes"]).err.contains("cut off the aggregator"));
            ask_everything(&site);
            site.ask(&["silence", "--end", &number.to_string()]).success();
            site.ask(&["store", "backup", "backup"]).success();
            site.ask(&["store", "verify", "backup"]).success();
            assert_eq!(site.status()["fabric"]["disabled"].as_array().unwrap().len(), number);
        }
    }
}

#[test]
fn later_kinds_are_text_to_the_present_command_line_and_do_not_stop_the_released_one() {
    let mut site = Site::healthy();
    let aggregator = site.serve(&[]);
    site.ibsim.unlink(LEAF_1, 4);
    wait_until("the problem", || site.problem_kinds() == ["link_down"]);
    aggregator.stop();
    ibscope::testing::later::write(&site.ibsim.path("state"), "rack", "door_opened", "door_open", "A7").unwrap();
    // No rule finds that problem, and it is to stay open meanwhile.
    std::fs::write(site.ibsim.path("ibscope.toml"), "[rules]\nhold_intervals = 1000").unwrap();
    let _aggregator = site.serve(&["--config", "ibscope.toml"]);

    for (client_build, kind, has_event) in [(Build::Current, "door_open", true), (Build::Released, "threshold", false)]
    {
        site.client_build = client_build;
        assert_eq!(site.problem_kinds(), ["link_down", kind]);
        assert_eq!(site.ask(&["events", "--csv"]).success().contains("door_opened"), has_event);
        ask_everything(&site);
    }
}
