use std::fs::File;
use std::io::Read;
use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;

use ibscope_tests::topology::{LEAF_1, LEAF_2, host};
use ibscope_tests::{Process, Site, SlowDisk, ibscope, run, wait_until};

const RCV_ERRORS: &str = "PortCounters.PortRcvErrors";

/// A small tmpfs in a mount namespace of its own, which needs no root.
struct SmallDisk {
    _holder: Process,
    path: PathBuf,
}

impl SmallDisk {
    fn new(site: &Site) -> Self {
        let point = site.ibsim.path("disk");
        std::fs::create_dir(&point).unwrap();
        let script = "mount -t tmpfs -o size=64m small \"$0\" && echo mounted && exec cat";
        let holder = Process::start(
            Command::new("unshare").args(["--map-root-user", "--mount", "sh", "-c", script]).arg(&point),
        );
        let said = holder.wait_for_log("\n");
        assert_eq!(said, "mounted\n", "this test needs user namespaces, or root");
        Self { path: format!("/proc/{}/root{}", holder.id(), point.display()).into(), _holder: holder }
    }

    fn fill(&self) {
        let mut filler = File::options().create(true).append(true).open(self.path.join("filler")).unwrap();
        assert!(std::io::copy(&mut std::io::repeat(1).take(1 << 30), &mut filler).is_err());
    }
}

#[test]
fn a_full_disk_stops_storing_but_not_monitoring_and_mends_by_itself() {
    let site = Site::healthy();
    let disk = SmallDisk::new(&site);
    let state = disk.path.join("state");
    std::fs::write(site.ibsim.path("ibscope.toml"), "[[notify]]\ncommand = ['tee', '-a', 'told']").unwrap();
    let serve = || site.serve(&["--state-dir", state.to_str().unwrap(), "--config", "ibscope.toml"]);
    let was_told = |text| std::fs::read_to_string(site.ibsim.path("told")).is_ok_and(|told| told.contains(text));
    let aggregator = serve();
    let agent = site.agent(3);
    let set = |value| [(LEAF_1, 7), (&host(3), 1)].map(|(node, port)| site.ibsim.set(node, port, RCV_ERRORS, value));
    let is_storing = || site.status()["store"]["error"].is_null();

    disk.fill();
    wait_until("the store to fail", || !is_storing());
    set(20);
    assert_eq!(site.reread(LEAF_1, 7)["totals"]["rcv_errors"], 20);
    assert!(site.ask(&["status"]).success().contains("No space left on device"));
    assert!(site.problem_kinds().contains(&"store".into()));
    site.ibsim.unlink(LEAF_1, 4);
    wait_until("both notifications", || was_told("Nothing is being stored") && was_told("node4 HCA-1/1 is down"));
    agent.stop();
    assert!(site.ibsim.path("agent-state/node3.spool").exists(), "nothing unsaved was acknowledged");

    std::fs::remove_file(disk.path.join("filler")).unwrap();
    wait_until("the store to recover", is_storing);
    let _agent = site.agent(3);
    set(25);
    let stored = |selector| site.stored(selector, "rcv_errors");
    wait_until("each error to be stored once", || stored("leaf1/7") == 25 && stored("node3") == 25);
    wait_until("its problem to be resolved", || !site.problem_kinds().contains(&"store".into()));

    aggregator.stop();
    disk.fill();
    let aggregator = serve();
    assert_eq!(stored("leaf1/7"), 25, "a store on a full disk still opens");

    // The room that was held back for that is gone by now.
    aggregator.stop();
    disk.fill();
    let _aggregator = serve();
    site.ibsim.unlink(LEAF_2, 1);
    wait_until("the notification", || was_told("node5 HCA-1/1 is down"));
    assert!(!is_storing());
    set(30);
    assert_eq!(site.reread(LEAF_1, 7)["totals"]["rcv_errors"], 30);
    std::fs::remove_file(disk.path.join("filler")).unwrap();
    wait_until("each error to be stored once", || is_storing() && stored("leaf1/7") == 30);
    site.ask(&["store", "verify"]).success();
}

#[test]
fn a_second_aggregator_is_refused_and_harms_nothing() {
    let site = Site::healthy();
    let _first = site.serve(&[]);
    let second = run(&mut site.serve_command());
    assert!(second.code == Some(2) && second.err.contains("another ibscope is using"), "{second:?}");
    assert_eq!(site.reread(LEAF_1, 7)["source"], "sweep");
}

/// Makes errors on `leaf1/7`, and restarts the aggregator so that they are sealed.
fn with_sealed_errors(site: &Site) -> Process {
    let first = site.serve(&[]);
    site.ibsim.set(LEAF_1, 7, RCV_ERRORS, 20);
    site.reread(LEAF_1, 7);
    first.stop();
    let aggregator = site.serve(&[]);
    wait_until("the seal", || !site.ibsim.path("state/heads/0000000001").exists());
    aggregator
}

#[test]
fn a_backup_of_a_running_aggregator_restores_its_totals_and_history() {
    let site = Site::healthy();
    let aggregator = with_sealed_errors(&site);
    site.ibsim.set(LEAF_1, 7, RCV_ERRORS, 23);
    wait_until("more errors, in the head", || site.stored("leaf1/7", "rcv_errors") == 23);
    let [backup, state, copy] =
        ["backup", "state", "copy"].map(|name| site.ibsim.path(name).to_str().unwrap().to_owned());
    std::fs::write(&backup, "settings").unwrap();
    assert!(site.ask(&["store", "backup", &backup]).err.contains("exists and is not a backup"));
    std::fs::write(&backup, "").unwrap();
    (0..2).for_each(|_| drop(site.ask(&["store", "backup", &backup]).success()));
    assert!(site.ask(&["store", "verify", "--state-dir", &state]).success().starts_with("Sound"));
    assert!(site.ask(&["store", "verify", &backup]).success().starts_with("Sound"));
    aggregator.stop();

    let refused = site.ask(&["store", "restore", &backup, "--state-dir", &state]);
    assert!(refused.code == Some(2) && refused.err.contains("holds a store already"), "{refused:?}");
    let missing = site.ask(&["store", "backup", &backup, "--state-dir", &copy]);
    assert!(missing.code == Some(2) && missing.err.contains("there is no store"), "{missing:?}");
    run(ibscope().args(["store", "restore", &backup, "--state-dir", &copy])).success();
    let _restored = site.serve(&["--state-dir", &copy]);
    assert_eq!(site.reread(LEAF_1, 7)["totals"]["rcv_errors"], 23);
    assert_eq!(site.stored("leaf1/7", "rcv_errors"), 23);
}

#[test]
fn a_damaged_day_is_named_and_the_rest_answers() {
    let site = Site::healthy();
    with_sealed_errors(&site).stop();
    let day = site.ibsim.path("state/samples").read_dir().unwrap().next().unwrap().unwrap();
    std::fs::write(day.path().join("db"), [0x5a; 4_096]).unwrap();

    let _aggregator = site.serve(&[]);
    let (verified, name) = (site.ask(&["store", "verify"]), format!("damaged/samples-{}", day.file_name().display()));
    assert!(verified.code == Some(2) && verified.err.contains(&name), "{verified:?}");
    assert_eq!(site.stored("leaf1/7", "rcv_errors"), 20);
    wait_until("the problem", || site.ask(&["problems", "--kind", "store"]).out.contains(&name));
    assert!(site.ask(&["status"]).success().contains(&name));
    std::fs::remove_dir_all(site.ibsim.path("state").join(name)).unwrap();
    wait_until("its end", || site.ask(&["problems", "--kind", "store"]).code == Some(0));
}

#[test]
fn a_disk_that_hangs_delays_no_event_problem_or_notification_and_is_reported() {
    let site = Site::healthy();
    std::fs::write(site.ibsim.path("ibscope.toml"), "[[notify]]\ncommand = ['tee', '-a', 'hook']").unwrap();
    let mut command = site.serve_command();
    let disk = SlowDisk::under(command.args(["--config", "ibscope.toml"]));
    let aggregator = site.await_first_sweep(Process::start(&mut command));
    let following = Process::start(&mut site.command(&["events", "--follow"]));
    disk.delay_syncs(Duration::from_secs(3_600));
    disk.wait_for_delayed_sync();
    let mut backup = Process::start(&mut site.command(&["store", "backup", "backup"]));

    site.ibsim.unlink(LEAF_1, 4);
    following.wait_for_log("leaf1/4 and node4 HCA-1/1 went down");
    let hook = || std::fs::read_to_string(site.ibsim.path("hook")).unwrap_or_default();
    wait_until("the link's notification", || hook().contains("node4 HCA-1/1 is down"));
    wait_until("the disk's notification", || hook().contains("Nothing is being stored: the disk has not finished"));

    disk.recover();
    assert!(backup.wait().success());
    wait_until("the store to recover", || site.problem_kinds() == ["link_down"]);
    aggregator.stop();
    let _aggregator = site.serve(&[]);
    assert_eq!(site.events("link_down").len(), 1);
}

#[test]
fn a_folder_that_is_deleted_in_use_is_a_problem_and_storing_goes_on() {
    let site = Site::healthy();
    let aggregator = with_sealed_errors(&site);
    wait_until("the deletion", || std::fs::remove_dir_all(site.ibsim.path("state")).is_ok());
    wait_until("the problem", || {
        site.ask(&["problems"]).out.contains("The store was deleted while it was in use, and has been begun afresh")
    });
    assert_eq!(site.ask(&["store", "verify"]).code, Some(2));
    site.ibsim.set(LEAF_1, 7, RCV_ERRORS, 23);
    wait_until("the new errors", || site.stored("leaf1/7", "rcv_errors") == 3);
    aggregator.stop();
    let _aggregator = site.serve(&[]);
    assert_eq!(site.stored("leaf1/7", "rcv_errors"), 3);
}

#[test]
fn an_id_that_a_follower_has_seen_names_no_other_event_after_a_kill() {
    let site = Site::healthy();
    site.serve(&[]).stop();
    let mut command = site.serve_command();
    let disk = SlowDisk::under(&mut command);
    let aggregator = site.await_first_sweep(Process::start(&mut command));
    disk.delay_syncs(Duration::from_secs(3_600));
    disk.wait_for_delayed_sync();
    site.ibsim.unlink(LEAF_1, 4);
    wait_until("the problem", || site.problem_kinds().contains(&"link_down".into()));
    let seen = site.status()["last_event"].as_u64().unwrap();
    site.ibsim.kill(aggregator);
    let aggregator = site.serve(&[]);
    wait_until("the problem again", || site.problem_kinds() == ["link_down"]);
    assert!(site.events("problem_opened")[0]["id"].as_u64().unwrap() > seen);
    let last = site.status()["last_event"].as_u64().unwrap();
    aggregator.stop();
    let _aggregator = site.serve(&[]);
    assert!(site.status()["last_event"].as_u64().unwrap() < last + 10, "a clean stop passes over none");
}
