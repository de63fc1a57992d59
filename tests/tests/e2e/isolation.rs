//! Automatic isolation on ibsim, with OpenSM rerouting and a real slurmctld.

use ibscope_tests::topology::{LEAF_1, LEAF_2, SPINE, host};
use ibscope_tests::{Process, Site, rig, run, wait_for, wait_until};
use serde_json::{Value, json};

use crate::hardware::field;

pub const SYMBOL_ERRORS: &str = "PortCounters.SymbolErrorCounter";
const ACT: &str = "[isolation]\nmode = 'act'\nprobation = '2s'\n[[notify]]\ncommand = ['sh', '-c', 'cat >>told']\n";

fn serve(site: &Site, settings: &str, path: &str) -> Process {
    std::fs::write(site.ibsim.path("ibscope.toml"), settings).unwrap();
    site.await_first_sweep(Process::start(site.serve_command().args(["--config", "ibscope.toml"]).env("PATH", path)))
}

#[track_caller]
fn await_stages(site: &Site, stages: &[&str]) -> Vec<Value> {
    wait_for(&format!("the stages {stages:?}"), || {
        let mut links: Vec<Value> =
            serde_json::from_value(site.ask(&["isolation", "--json"]).json()["links"].take()).unwrap();
        links.sort_by_key(|link| link["stage"].to_string());
        links.iter().map(|link| &link["stage"]).eq(stages).then_some(links)
    })
}

#[test]
fn one_of_two_bad_uplinks_is_disabled_opensm_routes_around_it_and_it_comes_back_after_a_repair() {
    let site = Site::healthy();
    let aggregator = serve(&site, ACT, "/usr/bin:/bin");
    let disabled = || [3, 4].map(|port| field(&site, SPINE, port, "PhysLinkState") == "Disabled");
    [5, 6].into_iter().for_each(|port| site.ibsim.set(LEAF_2, port, SYMBOL_ERRORS, 30_000));
    let links = await_stages(&site, &["isolated", "refused"]);
    assert_eq!((disabled(), &links[0]["ends"][0]["port"]), ([true, false], &json!(3)));
    wait_until("the refusal to be told", || site.written("told").contains("it is the last path between"));

    let lids: Vec<String> = (1..=8).map(|number| site.port(&host(number), 1)["lid"].to_string()).collect();
    let is_routed_around = |number: usize| {
        let mut trace = site.ibsim.on(&host(1), rig("usr/sbin/ibtracert"));
        let traced = run(trace.args([&lids[2], &lids[number - 1]]));
        traced.code == Some(0) && traced.out.contains("[4] -> switch port {0x0000000000000200}[6]")
    };
    // ibsim only records that a port is disabled, where a switch takes the link down. Unlinking it undoes that record.
    site.ibsim.kill(aggregator);
    site.ibsim.unlink(SPINE, 3);
    run(site.ibsim.on(&host(1), rig("usr/sbin/ibportstate")).args(["-D", "0,1,5", "3", "disable"]));
    wait_until("OpenSM to reroute", || (5..=8).all(is_routed_around));

    let _aggregator = serve(&site, ACT, "/usr/bin:/bin");
    let listed = site.ask(&["isolation"]).success();
    assert!(listed.contains("ISOLATED  spine/3 and leaf2/5") && listed.contains("30000 symbol_errors"), "{listed}");
    site.ask(&["isolation", "pause", "--reason", "recabling"]).success();
    assert!(
        site.ask(&["isolation", "repaired", "leaf2/5", "--dry-run"]).success().starts_with("Would start the probation")
    );
    assert!(site.ask(&["isolation", "repaired", "leaf2/5"]).err.contains("--yes"));
    assert_eq!(site.ask(&["isolation", "--json"]).json()["links"][0]["stage"], "isolated");
    site.ask(&["isolation", "repaired", "leaf2/5", "--yes"]).success();
    assert_eq!(disabled(), [false, false]);
    site.ibsim.relink(SPINE, 3);
    await_stages(&site, &["refused"]);
    assert_eq!(site.events("probation_passed").len(), 1);

    site.ask(&["isolation", "resume"]).success();
    await_stages(&site, &["isolated"]);
    assert_eq!(disabled(), [false, true]);
    site.ask(&["isolation", "undo", "spine/4", "--for", "1h", "--yes"]).success();
    await_stages(&site, &["exempt"]);
    assert_eq!(disabled(), [false, false]);
}

#[test]
fn a_host_is_drained_under_its_job_and_only_a_reason_that_is_still_ours_is_taken_away() {
    let (site, slurm) = (Site::healthy(), crate::jobs::slurm());
    let _aggregator = serve(&site, &format!("[slurm]\nenabled = true\ninterval = '300ms'\n{ACT}"), &slurm.path());
    let drain = |node: &str, reason: &str| {
        slurm.run("scontrol", &["update", &format!("nodename={node}"), "state=drain", &format!("reason={reason}")])
    };
    let reasons = || slurm.run("sinfo", &["-h", "-N", "-n", "node[3-5]", "-o", "%E"]);
    let job = slurm.allocate(&["-w", "node3"]);
    drain("node5", "bad DIMM");
    [(LEAF_1, 3), (LEAF_1, 4), (LEAF_2, 1)]
        .into_iter()
        .for_each(|(leaf, port)| site.ibsim.set(leaf, port, SYMBOL_ERRORS, 30_000));
    let links = await_stages(&site, &["drained", "drained", "refused"]);
    assert_eq!(
        reasons(),
        "ibscope: bit_errors on the link to leaf1/3\nibscope: bit_errors on the link to leaf1/4\nbad DIMM\n"
    );
    assert!(links[2]["refusal"].as_str().unwrap().contains("not ours (bad DIMM)"));
    assert_eq!(
        (slurm.run("squeue", &["-h", "-j", &job, "-o", "%T"]), field(&site, LEAF_1, 3, "PhysLinkState")),
        ("RUNNING\n".to_owned(), "LinkUp".to_owned())
    );

    drain("node4", "fan");
    site.ask(&["isolation", "repaired", "node[3-5]", "--yes"]).success();
    await_stages(&site, &[]);
    assert_eq!((reasons(), site.events("node_resumed").len()), ("none\nfan\nbad DIMM\n".to_owned(), 1));
    assert!(slurm.run("sinfo", &["-h", "-n", "node3", "-o", "%T"]).starts_with("allocated"));
}

#[test]
fn mistakes_in_isolating_acknowledging_and_promoting_are_named() {
    let site = Site::healthy();
    let _aggregator = site.serve(&[]);
    for (words, cause) in [
        ("isolation undo leaf1/5", "none of those links is isolated"),
        ("isolation undo laef1/5", "leaf1"),
        ("isolation pause --for soon", "not a duration"),
        ("ack leaf1/5", "has no such open problem"),
        ("ack flapping", "has no such open problem"),
        ("note leaf1/5", "required"),
        ("promote --yes", "not part of a pair"),
    ] {
        let refused = site.ask(&words.split(' ').collect::<Vec<_>>());
        assert!(refused.code == Some(2) && refused.err.contains(cause), "{words}: {refused:?}");
    }
}
