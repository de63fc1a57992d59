use std::fs::File;
use std::io::Read;
use std::path::PathBuf;
use std::process::Command;

use ibscope_tests::topology::{LEAF_1, host};
use ibscope_tests::{Process, Site, run, wait_until};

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
        let script = "mount -t tmpfs -o size=48m small \"$0\" && echo mounted && exec cat";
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
    let serve = || site.serve(&["--state-dir", state.to_str().unwrap()]);
    let aggregator = serve();
    let agent = site.agent(3);
    let set = |value| [(LEAF_1, 7), (&host(3), 1)].map(|(node, port)| site.ibsim.set(node, port, RCV_ERRORS, value));
    let is_storing = || site.status()["store"]["error"].is_null();

    disk.fill();
    wait_until("the store to fail", || !is_storing());
    set(20);
    assert_eq!(site.reread(LEAF_1, 7)["totals"]["rcv_errors"], 20);
    assert!(site.ask(&["status"]).success().contains("No space left on device"));
    agent.stop();
    assert!(site.ibsim.path("agent-state/node3.spool").exists(), "nothing unsaved was acknowledged");

    std::fs::remove_file(disk.path.join("filler")).unwrap();
    wait_until("the store to recover", is_storing);
    let _agent = site.agent(3);
    set(25);
    let stored = |selector| {
        site.ask(&["counters", selector, "--since", "1h", "--json"]).json()[0]["increase"]["rcv_errors"].take()
    };
    wait_until("each error to be stored once", || stored("leaf1/7") == 25 && stored("node3") == 25);

    aggregator.stop();
    disk.fill();
    let _aggregator = serve();
    assert_eq!(stored("leaf1/7"), 25, "a store on a full disk still opens");
}

#[test]
fn a_second_aggregator_is_refused_and_harms_nothing() {
    let site = Site::healthy();
    let _first = site.serve(&[]);
    let second = run(&mut site.serve_command());
    assert!(second.code == Some(2) && second.err.contains("another ibscope is using"), "{second:?}");
    assert_eq!(site.reread(LEAF_1, 7)["source"], "sweep");
}
