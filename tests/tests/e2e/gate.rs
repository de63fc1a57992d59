//! What a scheduler asks before a job: `check`, on the head node and on the host, and its topology.conf.

use std::process::Command;

use ibscope_tests::topology::{LEAF_1, LEAF_2, describe, host};
use ibscope_tests::{Finished, Ibsim, Process, Site, Slurm, agent, checkout, run, wait_until};
use serde_json::json;

use crate::jobs::slurm;

#[test]
fn each_host_that_is_asked_about_gets_a_result_and_only_one_that_was_seen_to_be_sound_passes() {
    let mut rates = ["4xHDR"; 8];
    rates[5] = "4xEDR";
    let site = Site::on(Ibsim::start(&describe(rates), &host(1), ""));
    let aggregator = site.serve_alone(&["--interval", "300ms"]);
    site.await_sweeps(2);
    site.ibsim.set(LEAF_1, 3, "PortCounters.SymbolErrorCounter", 30_000);
    site.ibsim.unlink(LEAF_2, 1);
    wait_until("both faults", || site.problems().len() >= 2);

    let asked = site.ask(&["check", "node[2-6,9]", "--rate", "200G", "--json"]);
    let checks = asked.json();
    let results = checks.as_array().unwrap().iter().map(|check| json!([check["host"], check["result"]]));
    let expected = [(2, "pass"), (3, "fail"), (4, "pass"), (5, "fail"), (6, "fail"), (9, "unknown")];
    assert!(results.eq(expected.map(|(number, result)| json!([format!("node{number}"), result]))), "{checks}");
    for (row, reason) in
        [(1, "Bit errors"), (3, "is down"), (4, "runs at 4x EDR, not 4x HDR"), (5, "not on the fabric")]
    {
        assert!(checks[row]["reasons"][0].as_str().unwrap().contains(reason), "{checks}");
    }
    assert!(asked.code == Some(1) && asked.err.contains("PCIe was not judged"), "{asked:?}");
    let check = |words: &str| {
        let asked = site.ask(&["check"].into_iter().chain(words.split(' ')).collect::<Vec<_>>());
        (asked.code.unwrap(), asked.out)
    };
    assert_eq!(check("leaf1/2 --ports 1"), (0, "node2 pass\n".to_owned()));
    assert_eq!(check("node2 --ports 2"), (1, "node2 fail: Only 1 of 2 ports are active\n".to_owned()));
    assert_eq!(check("ndoe2"), (2, "ndoe2 unknown: It is not on the fabric; the nearest name is node2\n".to_owned()));
    let with = |flags: [&str; 3]| flags.map(|flags| check(flags).0);
    assert_eq!(with(["node9 --unknown pass", "node9 --unknown fail", "node[3,9] --unknown pass"]), [0, 1, 1]);
    assert_eq!(check("node[2- --unknown pass").0, 2);
    aggregator.stop();
    assert_eq!(with(["node2", "node2 --unknown pass", "node2 --unknown fail"]), [2, 0, 1]);
}

#[test]
fn the_prolog_and_nhc_ask_through_the_agent_and_drain_a_node_for_errors_that_only_its_switch_has_counted() {
    let (site, slurm) = (Site::healthy(), slurm());
    let (aggregator, socket) = (site.serve(&[]), site.ibsim.path("check.sock"));
    let agent_folder = std::path::PathBuf::from(agent().get_program()).with_file_name("");
    let on_the_host = |program: &str, arguments: &[&str], flags: &str| -> Finished {
        let mut command = Command::new(program);
        command.args(arguments).env_clear().env("PATH", format!("{}:{}", agent_folder.display(), slurm.path()));
        command
            .env("IBSCOPE_AGENT_CONFIG", "/dev/null")
            .env("IBSCOPE_AGENT_SOCKET", &socket)
            .env("IBSCOPE_SYSFS", "/nonexistent");
        run(command
            .current_dir(checkout().join("packaging/scheduler"))
            .env("SLURMD_NODENAME", "node3")
            .env("IBSCOPE_CHECK", flags))
    };
    let check = || on_the_host("ibscope-agent", &["check", "--ports", "1"], "");
    let prolog = |flags: &str| on_the_host("sh", &["prolog"], flags).code.unwrap();
    let nhc = || on_the_host("bash", &["-c", "die() { echo \"$2\"; }; . ibscope.nhc; check_ibscope --rate HDR"], "");
    let drained = || slurm.run("sinfo", &["-h", "-t", "drain", "-o", "%N %E"]);

    assert!(check().code == Some(2) && check().out.starts_with("unknown: No agent answers"), "{:?}", check());
    let running = Process::start(site.agent_command(3).arg("--socket").arg(&socket));
    wait_until("a pass", || check().out == "pass\n");
    assert_eq!(([prolog(""), prolog("--prots 2")], nhc().code, drained()), ([0, 0], Some(0), String::new()));

    site.ibsim.set(LEAF_1, 3, "PortCounters.SymbolErrorCounter", 30_000);
    wait_until("a failure", || check().code == Some(1));
    assert!(nhc().code == Some(1) && nhc().out.starts_with("ibscope fail: Bit errors"), "{:?}", nhc());
    assert_eq!(prolog(""), 1);
    assert!(drained().starts_with("node3 ibscope fail: Bit errors") && drained().contains("leaf1/3"), "{}", drained());

    aggregator.stop();
    assert!(check().out.contains("did not answer within 3 s"), "{:?}", check());
    assert_eq!([prolog(""), prolog("--unknown fail")], [0, 1]);
    running.stop();
    assert!(!socket.exists());
}

#[test]
fn slurmctld_accepts_the_topology_and_keeps_a_job_on_one_leaf() {
    let site = Site::healthy();
    let _aggregator = site.serve(&[]);
    let topology = site.ask(&["topology", "--format", "slurm"]).success();
    let lines: Vec<&str> = topology.lines().skip(1).collect();
    assert_eq!(
        lines,
        ["SwitchName=leaf1 Nodes=node[1-4]", "SwitchName=leaf2 Nodes=node[5-8]", "SwitchName=spine Switches=leaf[1-2]"]
    );
    let slurm = Slurm::start("node[1-8]", 8, Some(&topology));
    assert!(slurm.run("scontrol", &["show", "topology", "spine"]).contains("Nodes=node[1-8]"));
    slurm.allocate(&["-w", "node[1-2]"]);
    let id = slurm.allocate(&["-N", "3"]);
    assert_eq!(slurm.run("squeue", &["-h", "-j", &id, "-o", "%N"]), "node[5-7]\n");
}
