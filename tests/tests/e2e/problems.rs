use ibscope_tests::topology::{self, LEAF_1, LEAF_2, SPINE, host};
use ibscope_tests::{Ibsim, Site, ibscope, run, wait_for, wait_until};
use serde_json::{Value, json};

const SYMBOL_ERRORS: &str = "PortCounters.SymbolErrorCounter";

#[test]
fn a_problem_survives_a_restart_can_be_silenced_and_forgotten_and_keeps_its_history() {
    let site = Site::healthy();
    let aggregator = site.serve(&[]);
    assert_eq!(site.ask(&["problems"]).success(), "No problems.\n");
    site.ibsim.set(LEAF_2, 2, SYMBOL_ERRORS, 500);
    let problem = wait_for("the problem", || site.problems().pop());
    assert_eq!(
        [&problem["kind"], &problem["ends"][0]["name"], &problem["ends"][1]["name"]],
        ["bit_errors", "leaf2", "node6 HCA-1"]
    );
    aggregator.wait_for_log("critical bit_errors: Bit errors from node6 HCA-1/1 to leaf2/2");
    assert_eq!((site.ask(&["problems", "node6"]).code, site.ask(&["problems", "node5"]).code), (Some(1), Some(0)));
    site.ask(&["silence", "leaf2/2", "--for", "1h", "--reason", "ticket 12"]).success();
    aggregator.stop();

    let _aggregator = site.serve(&[]);
    site.reread(LEAF_2, 2);
    assert_eq!((&site.problems()[0]["since"], site.events("problem_opened").len()), (&problem["since"], 1));
    assert!(site.ask(&["problems"]).success().contains("Silenced: ticket 12"));
    assert!(site.ask(&["silence", "--list"]).success().contains("everything on leaf2/2"));
    assert!(site.ask(&["silence", "--kind", "bit_eror", "--reason", "x"]).err.contains("the nearest is bit_errors"));
    site.ask(&["silence", "--end", "1"]).success();
    assert_eq!(site.ask(&["problems"]).code, Some(1));

    assert!(site.ask(&["forget", "node6"]).success().contains("Closed 1 problem"));
    site.reread(LEAF_2, 2);
    let history = site.ask(&["problems", "--since", "1h", "--json"]).json();
    assert!(
        site.problems().is_empty() && history[0]["id"] == problem["id"] && history[0]["resolved"].is_string(),
        "{history}"
    );
}

#[test]
fn a_dead_switch_is_one_problem_until_it_is_forgotten() {
    let site = Site::healthy();
    let _aggregator = site.listen(&[]);
    site.ibsim.console(&format!("Unlink \"{LEAF_2}\""));
    wait_until("the one problem", || site.problem_kinds() == ["switch_down"]);
    assert_eq!(site.ask(&["problems", "node7", "--json"]).json()[0]["summary"], "The switch leaf2 is down");
    assert!(site.ask(&["problems"]).out.contains("node[5-8]"));
    assert_eq!(site.ask(&["forget", "leaf2", "--json"]).json()["retired_links"].as_array().unwrap().len(), 7);
    site.reread(SPINE, 1);
    assert_eq!((site.problems(), &site.status()["fabric"]["links_down"]), (vec![], &json!(0)));
}

#[test]
fn sighup_reloads_names_and_rules_and_a_bad_file_changes_nothing() {
    let site = Site::healthy();
    let write = |name: &str, text: &str| std::fs::write(site.ibsim.path(name), text).unwrap();
    write("ibscope.toml", "");
    write("names", "");
    let aggregator = site.serve(&["--config", "ibscope.toml", "--node-name-map", "names"]);
    write("names", "0x100 \"rack one\"");
    write("ibscope.toml", "[thresholds]\nrcv_switch_relay_errors = 5");
    aggregator.signal("HUP");
    aggregator.wait_for_log("reloaded");
    write("ibscope.toml", "[rules]\nhot_precent = 5");
    aggregator.signal("HUP");
    aggregator.wait_for_log("line 2: unknown setting `hot_precent`; the nearest valid key is `hot_percent`");
    assert!(site.ask(&["status"]).success().contains("running on the old settings"));

    site.ibsim.set(LEAF_1, 3, "PortCounters.PortRcvSwitchRelayErrors", 6);
    let summary = wait_for("the problem", || site.problems().pop())["summary"].take();
    assert!(summary.as_str().unwrap().starts_with("rack one/3 has counted 6 rcv_switch_relay_errors"), "{summary}");
}

#[test]
fn scan_reports_all_that_one_pass_can_show() {
    let mut ibsim = Ibsim::start(&topology::healthy(), &host(1), "");
    ibsim.set(LEAF_2, 1, "PortCounters.VL15Dropped", 101);
    ibsim.set(LEAF_2, 2, "PortCounters.VL15Dropped", 100);
    ibsim.set(LEAF_2, 3, "PortCounters.LinkDownedCounter", 255);
    std::fs::write(ibsim.path("error_thresholds"), "#SymbolErrorCounter=10\nVL15Dropped=100\n").unwrap();
    let found = |ibsim: &Ibsim| {
        let scan =
            run(ibsim.on(&host(2), ibscope()).args(["scan", "--json", "--error-thresholds", "error_thresholds"]))
                .json();
        let brief = |problem: &Value| {
            format!("{} {}/{}", problem["kind"], problem["ends"][0]["name"], problem["ends"][0]["port"])
                .replace('"', "")
        };
        scan["problems"].as_array().unwrap().iter().map(brief).collect::<Vec<_>>()
    };
    assert_eq!(found(&ibsim), ["threshold leaf2/1", "saturated leaf2/3"]);
    ibsim.kill_manager();
    assert_eq!(found(&ibsim)[0], "no_master_sm null/null");
}

#[test]
fn links_that_train_at_all_that_ibsim_has_enabled_are_not_degraded() {
    let ibsim = Ibsim::start(
        &topology::describe(["4xHDR", "2xHDR", "1xSDR", "8xDDR", "12xQDR", "4xFDR10", "4xFDR", "4xEDR"]),
        &host(1),
        "",
    );
    let scan = || run(ibsim.on(&host(2), ibscope()).args(["scan", "--json"])).json();
    let healthy = scan();
    assert_eq!(healthy["problems"], json!([]));
    // ibsim takes no rate from the file for a router, and FDR10 is in no standard mask.
    for link in healthy["links"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|link| link["speed"] != "FDR10" && link["ends"][1]["name"] != "gateway")
    {
        assert_eq!(link["possible"], json!({"width": link["width"], "speed": link["speed"]}));
    }
}
