//! An aggregator that cannot see the fabric says so, and gives no all-clear.

use ibscope_tests::topology::host;
use ibscope_tests::{Process, Site, run, wait_until};

const SETTINGS: &str =
    "[[notify]]\ncommand = ['tee', '-a', 'told']\n[heartbeat]\ncommand = ['tee', '-a', 'beats']\nevery = '1s'";

fn site() -> Site {
    let site = Site::healthy();
    std::fs::write(site.ibsim.path("ibscope.toml"), SETTINGS).unwrap();
    site
}

#[test]
fn an_adapter_that_stops_answering_is_told_and_ends_the_heartbeat_until_it_is_back() {
    let site = site();
    let _aggregator = site.serve(&["--config", "ibscope.toml"]);
    let beats = || site.written("beats").lines().count();
    wait_until("two heartbeats", || beats() >= 2);
    site.ibsim.console(&format!("Error \"{}\" 100", host(2)));
    wait_until("the notification", || {
        site.written("told").contains("cannot see the fabric through its own port, node2 HCA-1/1")
    });
    let before = beats();
    for (arguments, code) in [
        ("problems", 1),
        ("problems node5", 2),
        ("problems --kind link_down", 2),
        ("certify --since 5s --observe 1s", 2),
        ("diff --since 3s", 2),
        ("links", 0),
        ("counters", 0),
        ("events", 0),
        ("show node5", 0),
        ("top --once", 0),
        ("topology", 0),
        ("history node5", 0),
    ] {
        let asked = site.ask(&arguments.split(' ').collect::<Vec<_>>());
        assert!(
            asked.code == Some(code)
                && (asked.out.clone() + &asked.err).contains("This answer is from")
                && !asked.out.contains("No problems"),
            "{arguments}: {asked:?}"
        );
    }
    site.await_sweeps(2);
    assert_eq!((beats(), site.problem_kinds()), (before, vec!["fabric_unreachable".into()]));
    site.ibsim.console(&format!("Error \"{}\" 0", host(2)));
    wait_until("its end", || site.written("told").contains("Resolved: ibscope cannot see") && beats() > before);
    // ibsim has counted each packet that it dropped as a receive error of our port.
    wait_until("those errors", || site.problem_kinds() == ["bit_errors"]);
    site.ask(&["forget", "node2"]).success();
    wait_until("the all-clear", || site.ask(&["problems"]).code == Some(0));
    assert!(site.events("problem_opened").iter().all(|event| event["ends"][0]["name"] == "node2 HCA-1"));
}

#[test]
fn a_start_with_the_port_down_is_told_with_a_store_and_without() {
    for has_store in [true, false] {
        let site = site();
        if has_store {
            site.serve(&[]).stop();
        }
        site.ibsim.unlink(&host(2), 1);
        let _aggregator = Process::start(site.serve_command().args(["--config", "ibscope.toml"]));
        wait_until("the notification", || site.written("told").contains("fabric_unreachable"));
        assert_eq!((site.problem_kinds(), site.written("beats")), (vec!["fabric_unreachable".into()], String::new()));
        let scanned = run(site.ibsim.on(&host(2), ibscope_tests::ibscope()).arg("scan"));
        assert!(scanned.code == Some(2) && scanned.out.is_empty(), "{scanned:?}");
        if has_store {
            site.ibsim.relink(&host(2), 1);
            wait_until("the all-clear", || site.ask(&["problems"]).code == Some(0));
            assert_eq!(site.events("problem_opened").len(), 1);
        }
    }
}
