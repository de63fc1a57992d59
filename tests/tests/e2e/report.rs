//! The review.

use ibscope_tests::topology::{LEAF_1, LEAF_2};
use ibscope_tests::{Demo, Site, run, wait_until};
use jiff::Timestamp;
use serde_json::{Value, json};

use crate::isolation::SYMBOL_ERRORS;

#[test]
fn it_adds_up_the_time_down_and_names_repairs_offenders_rising_errors_and_what_it_did_not_see() {
    let site = Site::healthy();
    let _aggregator = site.serve(&[]);
    for round in 1..=2 {
        site.ibsim.unlink(LEAF_2, 2);
        wait_until("the problem", || site.problem_kinds() == ["link_down"]);
        site.ask(&["note", "node6", "reseating", "--ticket", "HPC-7"]).success();
        site.await_sweeps(3);
        site.ibsim.relink(LEAF_2, 2);
        wait_until("its end", || site.events("problem_resolved").len() == round);
    }
    site.ibsim.set(LEAF_1, 5, SYMBOL_ERRORS, 30_000);
    wait_until("the errors to be stored", || {
        site.stored("leaf1/5", "symbol_errors") == 30_000 && !site.problems().is_empty()
    });

    let report = site.ask(&["report", "--since", "7d", "--json"]).json();
    let seconds = |kind| {
        site.events(kind)
            .iter()
            .map(|event| event["time"].as_str().unwrap().parse::<Timestamp>().unwrap().as_millisecond())
            .sum::<i64>() as f64
            / 1e3
    };
    let (hosts, trunks) = (&report["links_of_hosts"], &report["links_between_switches"]);
    assert!(
        (hosts["down_seconds"].as_f64().unwrap() - (seconds("link_up") - seconds("link_down"))).abs() < 0.01,
        "{hosts}"
    );
    assert_eq!(
        [&hosts["links"], &hosts["links_that_were_down"], &trunks["links"], &trunks["links_that_were_down"]],
        [9, 1, 5, 0]
    );
    let each = |list: &str, field: &str| {
        Value::from_iter(report[list].as_array().unwrap().iter().map(|one| one.pointer(field).unwrap().clone()))
    };
    assert_eq!(
        [
            each("faults", "/open"),
            each("repeat_offenders", "/problems"),
            each("worsening", "/ends/0/port"),
            each("parts_to_order", "/at_fault")
        ],
        [json!([true, false, false]), json!([2]), json!([5]), json!([false])]
    );

    let text = site.ask(&["report"]).success();
    for part in [
        "of 7 days was observed",
        "| Between switches | 5 | 100% |",
        "2 faults of hardware ended",
        "| it went away | HPC-7 |",
        "28 cable ends",
    ] {
        assert!(text.contains(part), "{part}: {text}");
    }
    let before = site.ask(&["report", "--since", "9d", "--until", "2d"]).success();
    assert!(before.contains("Cannot tell: none of that time was observed") && !before.contains("100%"), "{before}");
}

#[test]
fn that_of_the_demo_is_one_html_file_with_its_hurt_job_and_its_failed_part() {
    let demo = Demo::played();
    let page = run(&mut demo.command(&["report", "--html"])).success();
    assert!(
        ["The fabric is simulated", "<td>81234</td>", "<td>It is at fault</td>"].iter().all(|part| page.contains(part)),
        "{page}"
    );
    assert!(!page.contains("81235") && !page.contains("src=") && !page.contains("href="));
}
