//! Nothing passes on what was not seen.

use ibscope_tests::topology::{LEAF_1, LEAF_2, host};
use ibscope_tests::{Finished, Site, ibscope, run, wait_until};
use jiff::Timestamp;

#[track_caller]
fn assert_says(asked: &Finished, code: i32, parts: &[&str]) {
    let said = asked.out.clone() + &asked.err;
    assert!(asked.code == Some(code) && parts.iter().all(|part| said.contains(part)), "{asked:?}");
}

fn scan(site: &Site, arguments: &[&str]) -> Finished {
    run(site.ibsim.on(&host(3), ibscope()).arg("scan").args(arguments))
}

#[test]
fn hosts_and_ports_of_a_list_that_are_not_there_are_named_and_an_idle_link_is_called_so() {
    let site = Site::healthy();
    let _aggregator = site.serve(&[]);
    let since = Timestamp::now().to_string();
    let certify = |more: &[&str]| site.ask(&[&["certify", "--since", &since, "--observe", "1s"], more].concat());
    wait_until("a pass", || certify(&["node[7-8]"]).code == Some(0));
    assert_says(&certify(&["node[7-8]"]), 0, &["it was idle all along", "2 passed while idle"]);
    assert_eq!(certify(&["node7", "--json"]).json()["links"][0]["reasons"], serde_json::json!([]));
    assert_says(&certify(&["node[7-8]", "--min-traffic", "1GB"]), 1, &["of the 1.00 GB needed"]);
    assert_says(&certify(&["--min-traffic", "5"]), 2, &["with its unit"]);
    assert_says(
        &certify(&["node[7-10]"]),
        2,
        &["Not on the fabric: node[9-10].", "Cannot tell for all that was selected"],
    );
    assert_eq!(certify(&["leaf1/3,9", "--json"]).json()["unseen"][0], "No known link: leaf1/9");
    assert_says(&site.ask(&["problems", "node[7-9]"]), 2, &["Not on the fabric: node9.\nCannot tell"]);
    assert_says(&site.ask(&["links", "leaf1/3,4,44"]), 0, &["leaf1/3", "leaf1/4", "Not on the fabric: leaf1/44"]);
    assert_says(&site.ask(&["silence", "node[8-9]", "--reason", "a test"]), 0, &["Not on the fabric: node9"]);
    assert_says(&scan(&site, &["node[7-9]"]), 2, &["Not on the fabric: node9.", "Cannot tell"]);
}

#[test]
fn an_uplink_that_died_before_we_looked_is_found_as_ibqueryerrors_finds_it() {
    let site = Site::healthy();
    site.ibsim.unlink(LEAF_2, 6);
    wait_until("the reroute", || scan(&site, &[]).code == Some(0));
    site.ibsim.set(LEAF_2, 6, "PortCounters.LinkDownedCounter", 200);
    site.ibsim.set(LEAF_2, 6, "PortCounters.SymbolErrorCounter", 55_555);
    let theirs = run(&mut site.ibsim.on(&host(3), ibscope_tests::rig("usr/sbin/ibqueryerrors"))).out;
    assert!(theirs.contains("port 6: [SymbolErrorCounter == 55555] [LinkDownedCounter == 200]"), "{theirs}");
    let died = "leaf2/6 has no link, and has counted 200 link_downed, 55555 symbol_errors";
    assert_says(&scan(&site, &[]), 1, &[died, "1 port with no link"]);
    let _aggregator = site.serve(&[]);
    wait_until("the problem", || site.ask(&["problems"]).out.contains(died));
    assert_eq!(site.problems().len(), 1);
    assert_says(&site.ask(&["certify", "leaf2", "--since", "1h", "--observe", "1h"]), 2, &["No known link: leaf2/6"]);
    site.ask(&["forget", "leaf2/6"]).success();
    assert_says(&site.ask(&["problems"]), 0, &["No problems."]);
}

#[test]
fn a_past_window_is_answered_from_that_time_with_what_was_not_observed() {
    let site = Site::healthy();
    let aggregator = site.listen(&[]);
    let began = Timestamp::now().to_string();
    site.ibsim.set(LEAF_2, 2, "PortCounters.SymbolErrorCounter", 900);
    site.ibsim.unlink(LEAF_1, 4);
    wait_until("both problems", || site.problems().len() == 2);
    let then = Timestamp::now().to_string();
    site.ibsim.relink(LEAF_1, 4);
    site.ibsim.set(LEAF_2, 2, "PortCounters.SymbolErrorCounter", 5_000);
    wait_until("the present", || {
        site.problems().len() == 1 && site.ask(&["problems"]).out.contains("5000 symbol_errors")
    });
    let link = site.ask(&["links", "leaf1/4", "--since", &began, "--until", &then, "--json"]).json()[0].take();
    assert!(
        link["state"] == "down"
            && link["since"].as_str().unwrap().parse::<Timestamp>().unwrap() < then.parse().unwrap(),
        "{link}"
    );
    let past = site.ask(&["problems", "--since", &began, "--until", &then]);
    assert!(
        past.out.contains("900 symbol_errors") && !past.out.contains("5000 symbol") && !past.out.contains("observed"),
        "{past:?}"
    );
    assert_says(
        &site.ask(&["problems", "--since", "3h", "--until", "2h"]),
        2,
        &["None of that time was observed. Nothing is known from before", "Cannot tell"],
    );
    assert_says(&site.ask(&["problems", "node7", "--since", &began]), 0, &["No problems."]);
    aggregator.stop();
    let stopped = Timestamp::now();
    wait_until("a gap", || Timestamp::now().duration_since(stopped).as_secs() >= 3);
    let _aggregator = site.listen(&[]);
    assert_says(&site.ask(&["problems", "node7", "--since", &began]), 2, &["was observed. Not observed: "]);
}

#[test]
fn certify_counts_the_downs_that_have_no_event_of_their_own() {
    let site = Site::healthy();
    let aggregator = site.listen(&[]);
    let state = || site.ask(&["links", "leaf1/7", "--json"]).json()[0]["state"].take();
    let flap = || {
        site.ibsim.unlink(LEAF_1, 7);
        wait_until("the link to go down", || state() == "down");
        site.ibsim.relink(LEAF_1, 7);
        // OpenSM ignores a trap that keeps coming, and would leave the link waiting.
        site.ibsim.manager().signal("HUP");
        wait_until("the link to be active", || {
            site.ask(&["show", "leaf1/7", "--json"]).json()["nodes"][0]["ports"][0]["state"] == "active"
                && state() == "up"
        });
    };
    let certify =
        |since: Timestamp| site.ask(&["certify", "leaf1/7", "--since", &since.to_string(), "--observe", "1s"]);
    let began = Timestamp::now();
    (0..24).for_each(|_| flap());
    assert!(site.events("link_down").len() < 24);
    assert_says(&certify(began), 1, &["it went down 24 times"]);
    site.ask(&["forget", "leaf1/7"]).success();
    let repaired = Timestamp::now();
    wait_until("a pass", || certify(repaired).code == Some(0));
    flap();
    assert_says(&certify(repaired), 1, &["it went down 1 time"]);
    aggregator.stop();
    let _aggregator = site.serve(&[]);
    assert_says(&certify(began), 1, &["it went down 25 times"]);
}

#[test]
fn hosts_get_no_all_clear_for_their_routes_while_a_spine_is_not_read() {
    let site = Site::healthy();
    let _aggregator = site.listen(&[]);
    let ask = || site.ask(&["problems", "--routes", "node[3,5]"]);
    site.ibsim.unlink(LEAF_1, 6);
    wait_until("the trunk to be down", || site.problem_kinds() == ["link_down"]);
    site.ask(&["forget", "leaf1/6"]).success();
    wait_until("an all-clear", || ask().code == Some(0));
    site.ibsim.console(&format!("Error \"{}\" 100 18", ibscope_tests::topology::SPINE));
    wait_until("the problem", || site.problem_kinds().iter().any(|kind| kind == "unresponsive"));
    wait_until("the doubt", || ask().code == Some(2));
    assert_says(&ask(), 2, &["spine"]);
}
