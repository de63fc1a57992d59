use ibscope_common::counter::Counter;
use ibscope_tests::topology::{LEAF_1, LEAF_2, host, host_port};
use ibscope_tests::{Process, Site, wait_for, wait_until};
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

const RCV_ERRORS: &str = "PortCounters.PortRcvErrors";

fn set_errors(site: &Site, node: &str, name: &str, port: u8, errors: u64) {
    site.ibsim.set(node, port, RCV_ERRORS, errors);
    wait_until("the errors", || site.stored(&format!("{name}/{port}"), "rcv_errors") == errors);
}

#[test]
fn a_moved_cable_keeps_its_own_past_and_an_outage_is_a_gap() {
    let (site, began) = (Site::healthy(), Timestamp::now().to_string());
    let arguments = ["--discover-every", "1s"];
    let aggregator = site.serve(&arguments);
    set_errors(&site, LEAF_1, "leaf1", 4, 30);
    set_errors(&site, LEAF_2, "leaf2", 1, 100);
    site.ibsim.unlink(LEAF_1, 4);
    site.ibsim.unlink(LEAF_2, 4);
    wait_until("both to be down", || site.problem_kinds().iter().filter(|&kind| kind == "link_down").count() == 2);
    site.ibsim.console(&format!("Link \"{LEAF_1}\"[4] \"{}\"[1]", host(8)));
    wait_until("the new link", || site.events("link_up").len() == 1);
    let moved = Timestamp::now().to_string();
    set_errors(&site, LEAF_1, "leaf1", 4, 32);

    aggregator.stop();
    let stopped = Timestamp::now();
    wait_until("time for a gap", || Timestamp::now().duration_since(stopped) > SignedDuration::from_secs(3));
    let _aggregator = site.serve(&arguments);
    site.reread(LEAF_1, 4);

    let history = site.ask(&["history", "leaf1/4", "--since", &began, "--step", "1s", "--json"]).json();
    let brief =
        |link: &Value| json!([link["ends"][1]["name"], link["retired"], link["whole"]["counts"][0]["rcv_errors"]]);
    let links = history["links"].as_array().unwrap();
    assert_eq!(
        Value::from_iter(links.iter().map(brief)),
        json!([["node8 HCA-1", false, 2], ["node4 HCA-1", true, 30]])
    );
    let read: String = links[0]["steps"]
        .as_array()
        .unwrap()
        .iter()
        .map(|step| if step["counts"][0].is_null() { '.' } else { 'x' })
        .collect();
    assert!(read.trim_matches('.').contains("x.."), "{read}");
    assert!(links[1]["events"].as_array().unwrap().iter().any(|event| event["kind"] == "link_down"));
    let shown = site.ask(&["history", "node4", "--since", &began, "--step", "1s"]).success();
    assert!(
        ["now gone", "B errors", "rcv_errors 30", "▲ link_down", "no readings"].iter().all(|text| shown.contains(text)),
        "{shown}"
    );

    let errors_of = |arguments: &[&str]| {
        let links = site.ask(&[&["links", "--json"], arguments].concat()).json();
        Value::from_iter(
            links
                .as_array()
                .unwrap()
                .iter()
                .map(|link| json!([link["ends"][1]["name"], link["errors"][0]["rcv_errors"]])),
        )
    };
    assert_eq!(
        errors_of(&["--since", &began, "--worst", "-n", "2"]),
        json!([["node5 HCA-1", 100], ["node4 HCA-1", 30]])
    );
    assert_eq!(errors_of(&["leaf1/4", "--since", &moved]), json!([["node8 HCA-1", 2]]));
    assert_eq!(site.ask(&["counters", "leaf1/4", "--until", &moved, "--json"]).json()[0]["increase"]["rcv_errors"], 30);
    let too_early = site.ask(&["problems", "--until", &began]);
    assert!(too_early.code == Some(2) && too_early.out.starts_with("None of that time was observed"), "{too_early:?}");
    assert!(site.ask(&["problems", "node4", "--since", &began, "--until", &moved]).out.contains("link_down"));
    let backwards = site.ask(&["links", "--since", &moved, "--until", &began]);
    assert!(backwards.code == Some(2) && backwards.err.contains("is not before until"), "{backwards:?}");
    let too_fine = site.ask(&["history", "*", "--since", "1y", "--step", "1s"]);
    assert!(too_fine.code == Some(2) && too_fine.err.contains("past the limit"), "{too_fine:?}");
}

#[test]
fn steps_add_up_to_the_totals_before_and_after_a_seal() {
    let site = Site::healthy();
    let arguments = ["--sweep", "switch"];
    let (aggregator, twin) = (site.serve(&arguments), site.twin());
    let _agent = Process::start(&mut site.sysfs_agent_command(&twin, 3, site.address()));
    let words = (0..4).map(|round| {
        twin.count(host_port(3), Counter::XmitData, 1_000 * round);
        site.show(&twin, 3);
        let bytes = 4 * twin.truth(host_port(3), Counter::XmitData);
        wait_for("the traffic", || (site.stored("node3", "xmit_bytes") == bytes).then_some(bytes))
    });
    let bytes = words.max().unwrap();
    let sum = |step| {
        let csv = site.ask(&["history", "node3", "--since", "20m", "--step", step, "--csv"]).success();
        let column = csv.lines().next().unwrap().split(',').position(|name| name == "xmit_bytes").unwrap();
        let own = csv.lines().map(|line| line.split(',').collect::<Vec<_>>()).filter(|row| row[1].starts_with("node3"));
        own.filter_map(|row| row[column].parse::<u64>().ok()).sum::<u64>()
    };
    assert_eq!(["1s", "5m", "1d"].map(sum), [bytes; 3]);
    aggregator.stop();
    let _aggregator = site.serve(&arguments);
    wait_until("the seal", || site.ibsim.path("state/heads").read_dir().unwrap().count() == 1);
    assert_eq!(["1s", "5m", "1d"].map(sum), [bytes; 3]);
}

#[test]
fn a_counter_that_filled_up_is_a_lower_bound_in_every_view() {
    let (site, began) = (Site::healthy(), Timestamp::now().to_string());
    let _aggregator = site.serve(&["--clear", "never"]);
    set_errors(&site, LEAF_1, "leaf1", 4, 65_535);
    set_errors(&site, LEAF_2, "leaf2", 4, 60_000);
    wait_until("the problems", || site.problem_kinds().iter().filter(|&kind| kind == "bit_errors").count() == 2);
    for (words, full, other) in [
        (&["history", "leaf[1-2]/4", "--since", &began][..], "rcv_errors ≥65535", "rcv_errors 60000"),
        (&["links", "leaf[1-2]/4", "--since", &began], "rcv_errors ≥65535", "rcv_errors 60000"),
        (&["counters", "leaf[1-2]/4", "--since", &began], "≥65535", " 60000"),
        (&["problems"], "counted at least 65535 rcv_errors", "counted 60000 rcv_errors"),
        (&["top", "--once"], "≥65.5", " 60.0"),
    ] {
        let shown = site.ask(words).out;
        assert!(shown.contains(full) && shown.contains(other), "{words:?}: {shown}");
    }
    let csv = site.ask(&["history", "leaf[1-2]/4", "--since", &began, "--csv"]).success();
    let bounded: Vec<&str> = csv.lines().filter(|row| row.ends_with(",rcv_errors")).collect();
    assert!(matches!(bounded[..], [row] if row.contains(",leaf1,") && row.contains(",65535,")), "{csv}");
}
