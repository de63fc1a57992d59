use std::process::Command;

use ibscope_tests::{Demo, Process, http, ibscope, run, topology, wait_until};

/// A command of a user whose runtime and temporary folder is `home`.
fn user(home: &tempfile::TempDir, arguments: &[&str]) -> Command {
    let mut command = ibscope();
    command.env("XDG_RUNTIME_DIR", home.path()).env("TMPDIR", home.path()).args(arguments);
    command
}

#[test]
fn the_demo_says_that_it_is_simulated_and_what_it_suggests_works() {
    let home = tempfile::tempdir().unwrap();
    let demo = Process::start(&mut user(&home, &["demo"]));
    let report = demo.wait_for_log("Ctrl-C stops the demo");
    assert!(report.starts_with("This fabric is simulated"), "{report}");

    let suggested =
        report.lines().filter(|line| line.starts_with("  /") && !line.contains("--follow") && !line.contains(" top"));
    assert!(suggested.clone().count() >= 3, "{report}");
    for line in suggested {
        let mut shell = Command::new("sh");
        let ran = run(shell.args(["-c", line]).env("XDG_RUNTIME_DIR", home.path()).env("IBSCOPE_CONFIG", "/dev/null"));
        assert!(matches!(ran.code, Some(0 | 1)) && (ran.out + &ran.err).contains("simulated"), "{line}");
    }

    let socket = home.path().join("ibscope/demo.sock");
    let ask = |arguments: &[&str]| run(user(&home, arguments).arg("--socket").arg(&socket));
    wait_until("all agents", || ask(&["status", "--json"]).json()["agents"]["ports"] == 18);
    wait_until("traffic", || ask(&["links", "node001", "--json"]).json()[0]["utilisation"][0].as_f64() > Some(0.04));
    assert_eq!(ask(&["links", "node[001-004]", "--csv"]).success().lines().count(), 5);
    let typo = ask(&["links", "laef01"]);
    assert!(typo.code == Some(2) && typo.err.contains("the nearest name is \"leaf01\""), "{typo:?}");

    let kinds = || {
        ask(&["problems", "--json"])
            .json()
            .as_array()
            .unwrap()
            .iter()
            .map(|problem| problem["kind"].clone())
            .collect::<Vec<_>>()
    };
    wait_until("the whole story", || {
        kinds() == ["flapping", "bit_errors", "weak_transmitter", "degraded", "congestion"]
    });
    demo.wait_for_log("node002 has rebooted");
    assert!(
        !ask(&["events", "--kind", "problem_opened", "node002"]).success().contains("node002"),
        "a reboot is no problem"
    );

    demo.stop();
    assert_eq!(std::fs::read_dir(home.path()).unwrap().count(), 1, "only the socket's folder is left");
}

#[test]
fn the_demo_takes_a_topology_and_a_duration() {
    let home = tempfile::tempdir().unwrap();
    let file = home.path().join("fabric");
    std::fs::write(&file, topology::healthy().replace("leaf2", "leaf\x1b[2J")).unwrap();
    let report = run(user(&home, &["demo", "--duration", "1s", "--topology"]).arg(file)).success();
    assert!(report.contains("3 switches, 8 adapters, 1 router") && !report.contains('\x1b'), "{report}");
}

#[test]
fn the_fading_optic_is_named_by_its_serial_in_every_view() {
    let demo = Demo::played();
    let problems = run(&mut demo.command(&["problems", "--json"])).json();
    let fading = problems.as_array().unwrap().iter().find(|problem| problem["kind"] == "weak_transmitter").unwrap();
    let port = format!("{}/{}", fading["ends"][0]["guid"].as_str().unwrap(), fading["ends"][0]["port"]);
    let cable = run(&mut demo.command(&["cables", &port, "--json"])).json()[0].take();
    let serials = [0, 1].map(|end| cable["modules"][end]["serial"].as_str().unwrap());
    assert!(fading.to_string().contains(serials[0]), "{fading}");
    for command in ["cables", "ticket", "show", "problems"] {
        let printed = run(&mut demo.command(&[command, &port])).out;
        assert!(printed.contains(serials[0]), "{command}: {printed}");
    }
    let ticket = run(&mut demo.command(&["ticket", &port])).out;
    assert!(ticket.contains(serials[1]) && ticket.contains("27.2012.1068"), "{ticket}");
    for (page, wanted) in [("cables", serials[0]), ("inventory", "SIM-SWITCH"), ("metrics", serials[0])] {
        let (status, text) = http::get(&format!("{}/{page}", demo.url), &[]).unwrap();
        assert!(status == 200 && text.contains(wanted), "{page}: {text}");
    }
}
