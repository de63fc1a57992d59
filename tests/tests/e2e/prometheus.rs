//! `/metrics`, the alert rules and the dashboard, judged by promtool and a real Prometheus.

use std::io::Write;

use ibscope_tests::topology::{LEAF_1, host};
use ibscope_tests::{Demo, Process, Site, checkout, http, rig, run, wait_until};
use serde_json::Value;

/// Returns them.
pub fn check_metrics(url: &str) -> String {
    let (_, text) = http::get(&format!("{url}/metrics"), &[]).unwrap();
    let mut promtool = Process::start(rig("usr/bin/promtool").args(["check", "metrics"]));
    promtool.input().write_all(text.as_bytes()).unwrap();
    promtool.close_input();
    assert_eq!((promtool.wait().code(), promtool.log()), (Some(0), String::new()));
    text
}

#[test]
fn the_alert_rules_pass_their_cases() {
    run(rig("usr/bin/promtool").current_dir(checkout().join("monitoring")).args(["test", "rules", "alerts.test.yml"]))
        .success();
}

#[test]
fn counters_have_the_names_that_dashboards_use_and_a_port_that_is_not_read_has_none() {
    let site = Site::healthy();
    site.ibsim.set(LEAF_1, 7, "PortCounters.SymbolErrorCounter", 65_535);
    site.ibsim.set(&host(3), 1, "PortCounters.PortXmitDiscards", 12);
    let _aggregator = site.serve(&["--http", "127.0.0.1:0", "--clear", "never"]);
    let (url, lid) = (site.status()["http"].as_str().unwrap().to_owned(), site.reread(&host(3), 1)["lid"].take());
    let discards = r#"infiniband_hca_port_transmit_discards_total{guid="0x0000000000003001",port="1"} 12 "#;
    let lines = [
        discards,
        r#"infiniband_switch_port_symbol_error_total{guid="0x0000000000000100",port="7"} 65535 "#,
        r#"ibscope_port_saturated{guid="0x0000000000000100",port="7",counter="symbol_errors"} 1"#,
        r#"infiniband_switch_port_rate_bytes_per_second{guid="0x0000000000000100",port="3"} 25000000000"#,
        &format!(r#"infiniband_hca_info{{guid="0x0000000000003001",hca="node3 HCA-1",lid="{lid}"}} 1"#),
        &format!(
            r#"infiniband_switch_uplink_info{{guid="0x0000000000000100",port="3",switch="leaf1",uplink="node3 HCA-1",uplink_guid="0x0000000000003001",uplink_type="CA",uplink_port="1",uplink_lid="{lid}"}} 1"#
        ),
    ];
    wait_until("every line", || {
        let text = check_metrics(&url);
        lines.iter().all(|line| text.contains(&format!("\n{line}")))
            && text.matches("\ninfiniband_switch_info").count() == 3
    });
    site.ibsim.unlink(LEAF_1, 3);
    wait_until("the stale total to go", || !check_metrics(&url).contains(discards));
}

#[test]
fn every_query_of_the_dashboard_has_data_and_the_rules_fire_on_the_demo() {
    let (demo, address) = (Demo::played(), http::free_address());
    check_metrics(&demo.url);
    let (target, rules) = (&demo.url["http://".len()..], checkout().join("monitoring/alerts.yml"));
    let settings = format!(
        "global: {{scrape_interval: 1s, evaluation_interval: 1s}}\nrule_files: [{rules:?}]\n\
         scrape_configs: [{{job_name: ibscope, static_configs: [{{targets: ['{target}']}}]}}]"
    );
    std::fs::write(demo.folder.path().join("prometheus.yml"), settings).unwrap();
    let mut command = rig("usr/bin/prometheus");
    command.current_dir(demo.folder.path()).args(["--config.file=prometheus.yml", "--storage.tsdb.path=data"]);
    let prometheus = Process::start(command.args(["--web.listen-address", &address]));
    prometheus.wait_for_log("Server is ready");
    let results = |query: &str| {
        http::json(&format!("http://{address}/api/v1/query"), &[("query", query)])["data"]["result"].take()
    };

    let dashboard: Value =
        serde_json::from_slice(&std::fs::read(checkout().join("monitoring/dashboard.json")).unwrap()).unwrap();
    let targets = dashboard["panels"].as_array().unwrap().iter().flat_map(|panel| panel["targets"].as_array().unwrap());
    assert!(targets.clone().count() > 10);
    for target in targets {
        let query = target["expr"].as_str().unwrap().replace("$fabric", ".*").replace("$__rate_interval", "10s");
        wait_until(&query, || results(&query)[0].is_object());
    }
    wait_until("the alert", || {
        results(r#"ALERTS{kind="bit_errors",end="leaf02/3",alertstate="firing"}"#)[0].is_object()
    });
    let share = r#"irate(infiniband_switch_port_transmit_data_bytes_total[10s]) / infiniband_switch_port_rate_bytes_per_second"#;
    wait_until("the hot link's load", || results(&format!("abs(max({share}) - 0.98) < 0.005"))[0].is_object());
    assert!(!prometheus.log().contains("out-of-order"), "{}", prometheus.log());
}

#[test]
fn a_scrape_can_choose_its_sets_which_together_are_the_whole() {
    let site = Site::healthy();
    let _aggregator = site.serve(&["--http", "127.0.0.1:0"]);
    let url = format!("{}/metrics", site.status()["http"].as_str().unwrap());
    let families = |query: &[(&str, &str)]| -> Vec<String> {
        let (_, text) = http::get(&url, query).unwrap();
        let mut names: Vec<_> =
            text.lines().filter_map(|line| Some(line.strip_prefix("# TYPE ")?.to_owned())).collect();
        names.sort();
        names
    };
    let mut together = ["own", "physical", "info", "bytes", "packets", "wait", "errors"]
        .map(|set| families(&[("collect", set)]))
        .concat();
    together.sort();
    assert_eq!(together, families(&[("unknown", "as in 0.1.0")]));
    assert_eq!(families(&[("collect[]", "Bytes"), ("collect[]", "wait")]), families(&[("collect", "wait, bytes")]));
    assert_eq!(families(&[("collect", "bytes")]).len(), 4);
    let (status, text) = http::get(&url, &[("collect", "erors")]).unwrap();
    assert!(status == 400 && text.contains("there are own, physical"), "{text}");

    let start =
        |offer: &str| http::send(http::plain(), |client| client.get(&url).header("accept-encoding", offer)).unwrap().1;
    // The Prometheus of another test offers gzip, and reads what it gets.
    assert!(start("gzip").starts_with('\x1f') && start("gzip;q=0, br").starts_with("# HELP"));
}
