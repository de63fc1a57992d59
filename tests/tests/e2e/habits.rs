//! What an administrator types on the first day, with the real programs on ibsim.

use ibscope_tests::topology::{LEAF_1, host};
use ibscope_tests::{Site, wait_until};
use serde_json::json;

#[test]
fn maintenance_is_planned_silenced_ahead_and_forgotten_after_a_dry_run() {
    let site = Site::healthy();
    let _aggregator = site.serve(&[]);
    let outage = site.ask(&["affected", "leaf2", "--json"]).json();
    assert_eq!(
        (&outage["cut_off"]["list"], &outage["cuts_off_aggregator"]),
        (&json!("gateway,node[5-8]"), &json!(false))
    );
    let told = site.ask(&["affected", "spine"]).success();
    assert!(told.contains("split into 2 parts") && !told.contains("Lose some paths  no host"), "{told}");
    assert!(told.starts_with("Without spine:\n  Lose all paths"), "{told}");

    site.ask(&["silence", "leaf1", "--from", "tomorrow 22:00", "--until", "06:00", "--reason", "firmware"]).success();
    let listed = site.command(&["silence", "--list"]).env("TZ", "XYZ-3").output().unwrap().stdout;
    assert_eq!(String::from_utf8(listed).unwrap().matches(":00 XYZ").count(), 2);
    site.ibsim.unlink(LEAF_1, 4);
    wait_until("the problem", || site.problem_kinds() == ["link_down"]);
    assert_eq!(site.ask(&["problems", "--severity", "critical", "--since", "yesterday 22:00"]).code, Some(1));

    let listed = site.ask(&["forget", "--dry-run", "node4"]).success();
    assert!(listed.starts_with("Would retire the link between leaf1/4 and node4 HCA-1/1.\nWould close: "), "{listed}");
    assert_eq!((site.problem_kinds().len(), site.events("forgotten").len()), (1, 0));
    assert!(site.ask(&["forget", "node4"]).success().starts_with("Retired the link"));
}

#[test]
fn a_large_forget_asks_first_on_a_terminal() {
    let site = Site::healthy();
    let _aggregator = site.serve(&[]);
    for (switch, port) in
        [(LEAF_1, 3), (LEAF_1, 4)].into_iter().chain((1..=4).map(|port| (ibscope_tests::topology::LEAF_2, port)))
    {
        site.ibsim.unlink(switch, port);
    }
    wait_until("the problems", || site.problems().len() == 6);
    let forget = site.command(&["forget", "*"]);
    let words: Vec<String> = [forget.get_program()]
        .into_iter()
        .chain(forget.get_args())
        .map(|word| format!("'{}'", word.display()))
        .collect();
    for (answer, left) in [("n", 6), ("y", 0)] {
        let mut terminal = std::process::Command::new("sh");
        terminal
            .args(["-c", "echo $0 | script --quiet --command \"$1\" /dev/null", answer, &words.join(" ")])
            .current_dir(site.ibsim.path("."));
        terminal.envs(forget.get_envs().filter_map(|(name, value)| Some((name, value?))));
        let asked = ibscope_tests::run(&mut terminal);
        assert!(asked.out.contains("Go on? [y/N]") && site.problems().len() == left, "{asked:?}");
    }
}

#[test]
fn an_agent_reports_its_slot_and_a_harmless_finding_is_below_a_warning() {
    let site = Site::healthy();
    let (twin, _aggregator) = (site.twin(), site.serve(&[]));
    let mut command = site.sysfs_agent_command(&twin, 3, site.address());
    let root = site.ibsim.path("sys3");
    let card = root.join("class/infiniband/mlx5_0/device");
    let slot = root.join("devices/0000:16:02.0");
    for (folder, lanes) in [(slot.clone(), 16), (slot.join("0000:17:00.0"), 32)] {
        std::fs::create_dir_all(&folder).unwrap();
        for (file, value) in
            [("current_link_speed", 16), ("current_link_width", 16), ("max_link_speed", 32), ("max_link_width", lanes)]
        {
            std::fs::write(folder.join(file), value.to_string()).unwrap();
        }
    }
    std::fs::remove_dir_all(&card).unwrap();
    std::os::unix::fs::symlink(slot.join("0000:17:00.0"), card).unwrap();
    let _agent = ibscope_tests::Process::start(&mut command);
    wait_until("the finding", || site.problem_kinds() == ["degraded"]);
    assert!(
        site.problems()[0]["summary"].as_str().unwrap().ends_with("runs at 16 GT/s x16, not 32 GT/s x16"),
        "{:?}",
        site.problems()
    );
    assert_eq!(site.port(&host(3), 1)["agent"]["pcie"]["max_lanes"], 32);
    assert_eq!(
        [&["problems"][..], &["problems", "--severity", "warning"]].map(|words| site.ask(words).code),
        [Some(1), Some(0)]
    );
}

#[test]
fn an_agent_opens_umad_afresh_for_more_readings_than_there_are_registrations() {
    let site = Site::healthy();
    let _aggregator = site.serve(&["--interval", "100ms"]);
    let agent = site.agent(3);
    site.await_sweeps(50);
    assert!(
        site.reread(&host(3), 1)["agent"]["access"] == "umad" && !agent.log().contains("reading sysfs"),
        "{}",
        agent.log()
    );
}
