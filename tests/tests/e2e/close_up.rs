//! `close-up` on ibsim, and on the demo, whose links carry traffic.

use ibscope_tests::topology::LEAF_1;
use ibscope_tests::{Process, Site, http, ibscope, run, wait_until};

#[test]
fn it_measures_the_demos_hot_link_and_is_not_served_over_http() {
    let folder = tempfile::tempdir().unwrap();
    let command = |arguments: &[&str]| {
        let mut command = ibscope();
        command.env("TMPDIR", folder.path()).args(arguments).arg("--socket").arg(folder.path().join("demo.sock"));
        command
    };
    let demo = Process::start(&mut command(&["demo"]));
    let report = demo.wait_for_log("Ctrl-C stops the demo");
    let url = report.split_whitespace().find(|word| word.starts_with("http://127.0.0.1:")).unwrap();
    let busiest = || {
        let close_up = run(&mut command(&["close-up", "leaf*", "--for", "2s", "--step", "500ms", "--json"])).json();
        let directions = close_up["directions"].as_array().unwrap().iter();
        directions.filter_map(|direction| direction["utilisation"].as_f64()).fold(0.0, f64::max)
    };
    wait_until("the hot link's load", || (busiest() - 0.98).abs() < 0.01);
    let text = run(&mut command(&["close-up", "node001", "--for", "1s"])).out;
    assert!(text.contains("\nnode001 mlx5_0/1 to leaf01/1\n  Load "), "{text}");
    assert_eq!(http::get(&format!("{url}/api/v1/close-up"), &[("select", "node001")]).unwrap().0, 403);
}

#[test]
fn one_runs_at_a_time_beside_the_sweep_and_ends_with_its_client() {
    let site = Site::healthy();
    let _aggregator = site.serve(&[]);
    let short = || site.ask(&["close-up", "leaf1/7", "--for", "500ms", "--csv"]);
    let mut long = None;
    wait_until("a refusal", || {
        // The short one may have come first, and then it is the long one that was refused.
        if long.as_ref().is_none_or(|long: &Process| long.log().contains("another close-up")) {
            long = Some(Process::start(&mut site.command(&["close-up", "leaf1", "--for", "10m"])));
        }
        short().err.contains("another close-up is running")
    });
    site.await_sweeps(3);
    drop(long);
    wait_until("the next", || short().out.lines().count() > 4);

    let too_long = site.ask(&["close-up", "leaf1", "--for", "1h"]);
    assert!(too_long.code == Some(2) && too_long.err.contains("from 100ms to 10m"), "{too_long:?}");
    site.ibsim.unlink(LEAF_1, 3);
    wait_until("the dead link to be named", || {
        let done = site.ask(&["close-up", "leaf1", "--for", "200ms"]);
        done.code == Some(2) && done.out.contains("Down, and not read: ")
    });
}
