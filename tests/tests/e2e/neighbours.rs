//! Other programs misbehave, and the monitoring goes on.

use std::io::Write;
use std::os::unix::net::UnixStream;
use std::process::Command;

use ibscope_tests::topology::LEAF_1;
use ibscope_tests::{Process, Site, ibscope, run, wait_until};

/// `script` runs the command as "$@".
fn through_shell(command: &Command, script: &str) -> Command {
    let mut shell = Command::new("sh");
    shell.env_clear().args(["-c", script, "sh", "env"]);
    shell.args(command.get_envs().filter_map(|(name, value)| Some(format!("{}={}", name.to_str()?, value?.to_str()?))));
    shell.arg(command.get_program()).args(command.get_args());
    command.get_current_dir().into_iter().for_each(|folder| _ = shell.current_dir(folder));
    shell
}

fn serve_through(site: &Site, script: &str) -> Process {
    std::fs::write(site.ibsim.path("ibscope.toml"), "[[notify]]\ncommand = ['tee', '-a', 'told']").unwrap();
    let aggregator =
        Process::start(&mut through_shell(site.serve_command().args(["--config", "ibscope.toml"]), script));
    wait_until("the all-clear", || site.ask(&["problems"]).code == Some(0));
    aggregator
}

fn assert_tells_of_a_pulled_cable(site: &Site) {
    site.ibsim.unlink(LEAF_1, 4);
    wait_until("the notification", || site.written("told").contains("node4 HCA-1/1 is down"));
    assert_eq!(site.problem_kinds(), ["link_down"]);
}

#[test]
fn a_log_that_nothing_reads_holds_up_neither_monitoring_nor_queries_nor_a_stop() {
    let site = Site::healthy();
    let fill = "dd if=/dev/zero of=log oflag=nonblock bs=4096 count=1000 2>/dev/null";
    let aggregator = serve_through(&site, &format!("mkfifo log && exec 3<>log; {fill}; exec \"$@\" 2>log"));
    assert_tells_of_a_pulled_cable(&site);
    aggregator.stop();
}

#[test]
fn a_client_that_leaks_connections_uses_up_neither_the_files_nor_the_socket() {
    let site = Site::healthy();
    // The limit is low enough that this test needs no high one of its own.
    let _aggregator = serve_through(&site, "ulimit -n 400 && exec \"$@\"");
    let requests = ["", "GET /api/v1/sta", "GET /api/v1/silences HTTP/1.1\r\nhost: a\r\n\r\n"];
    let leak = |request: &str| {
        let mut stream = UnixStream::connect(site.ibsim.path("api.sock")).unwrap();
        let _ = stream.write_all(request.as_bytes());
        stream
    };
    let _leaked: Vec<UnixStream> = requests.into_iter().cycle().take(500).map(leak).collect();
    assert_tells_of_a_pulled_cable(&site);
}

#[test]
fn a_query_of_a_stopped_aggregator_ends_and_says_why() {
    let site = Site::healthy();
    let aggregator = site.serve(&[]);
    let mut following = Process::start(&mut site.command(&["events", "--follow"]));
    site.ibsim.unlink(LEAF_1, 4);
    following.wait_for_log("went down");
    aggregator.signal("STOP");
    let asked = site.ask(&["problems"]);
    assert!(asked.code == Some(2) && asked.err.contains("it is stopped, or hangs"), "{asked:?}");
    assert_eq!(following.wait().code(), Some(2));
}

#[test]
fn each_kind_of_file_has_a_limit_that_is_refused_within_little_memory() {
    let folder = tempfile::tempdir().unwrap();
    let check = |arguments: &[&str], contents: String, said: &str| {
        std::fs::write(folder.path().join("file"), contents).unwrap();
        let checked =
            run(&mut through_shell(ibscope().current_dir(&folder).args(arguments), "ulimit -v 2000000 && exec \"$@\""));
        assert!(checked.code == Some(2) && checked.err.contains(said), "{:?}: {:.300}", checked.code, checked.err);
    };
    let array = |items: usize| format!("sweep = [{}]", "1,".repeat(items));
    check(&["config", "check", "file"], array(15_000_000), "limit of 2 MiB for settings");
    check(&["config", "check", "file"], array(1_000_000), "line 1: ");
    check(&["diff", "file", "file"], ",".repeat(100_000_000), "limit of 80 MiB");
    check(&["diff", "file", "file"], ",".repeat(70_000_000), "line 1: it is longer than the limit");
    check(&["diff", "file", "file"], ",\n".repeat(30_000_000), "more than the limit of 2000000 lines");
    check(&["diff", "file", "file"], format!("{}\"\n\"", ",".repeat(200_000)).repeat(300), "more than the limit of");
}
