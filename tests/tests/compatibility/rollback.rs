//! A store, a backup and a spool, each through an upgrade, a rollback and another upgrade.

use std::collections::BTreeSet;

use ibscope::testing::later;
use ibscope_common::counter::{Counter, CounterSet};
use ibscope_tests::topology::{LEAF_1, host, host_port};
use ibscope_tests::{Build, Process, Site, wait_for, wait_until};
use serde_json::Value;

const UPGRADE_ROLLBACK_UPGRADE: [Build; 4] = [Build::Released, Build::Current, Build::Released, Build::Current];

fn names_in(site: &Site, folder: &str) -> usize {
    std::fs::read_dir(site.ibsim.path(folder)).map_or(0, Iterator::count)
}

/// As the present command line prints them.
fn all_events(site: &Site) -> BTreeSet<String> {
    site.ask(&["events", "--csv"]).success().lines().map(str::to_owned).collect()
}

fn is_later(event: &str) -> bool {
    event.contains("port_change_failed") || event.contains("door_opened")
}

/// What the aggregators have been seen to hold so far.
#[derive(Default)]
struct Kept {
    runs: u64,
    events: BTreeSet<String>,
    problem_since: Value,
}

impl Kept {
    /// Starts an aggregator on the store, checks that it has all, and gives it more.
    fn run(&mut self, site: &mut Site, build: Build) -> Process {
        site.aggregator_build = build;
        let aggregator = site.serve(&[]);
        let count = |site: &Site| site.status()["fabric"]["disabled"].as_array().unwrap().len();
        if self.runs == 0 {
            site.ibsim.unlink(LEAF_1, 4);
            self.problem_since = wait_for("the problem", || Some(site.problems().first()?["since"].clone()));
            site.ask(&["port", "disable", "leaf2/4", "--yes"]).success();
        }
        // The last run's head must be gone, or its tagged data would merely have been left lying.
        wait_until("the earlier heads to be sealed", || names_in(site, "state/heads") == 1);
        let events = all_events(site);
        let expected = self.events.iter().filter(|event| build == Build::Current || !is_later(event));
        assert_eq!(Vec::from_iter(expected.filter(|&event| !events.contains(event))), [""; 0], "{build:?}");
        let link_down = site.problems().into_iter().find(|problem| problem["kind"] == "link_down").unwrap();
        assert_eq!(link_down["since"], self.problem_since);
        assert_eq!(site.ask(&["silence", "--list", "--json"]).json().as_array().unwrap().len() as u64, self.runs);
        assert_eq!(count(site), if self.runs < 2 { 1 } else { 2 });

        self.runs += 1;
        site.ask(&["silence", "node8", "--reason", "new rack"]).success();
        site.ibsim.set(LEAF_1, 7, "PortCounters.VL15Dropped", 10 * self.runs);
        wait_until("every count to be stored once", || site.stored("leaf1/7", "vl15_dropped") == 10 * self.runs);
        assert_eq!(site.port(LEAF_1, 7)["totals"]["vl15_dropped"], 10 * self.runs);
        if build == Build::Current {
            site.ask(&["port", "disable", "leaf2/3", "--yes", "--reason", "ticket 7"]).success();
            crate::fail_to_disable_a_port(site);
        }
        self.events.extend(all_events(site));
        // The reply comes before the commit, which a later sample shows to have been made.
        site.ibsim.set(LEAF_1, 8, "PortCounters.VL15Dropped", self.runs);
        wait_until("a commit", || site.stored("leaf1/8", "vl15_dropped") == self.runs);
        site.ask(&["store", "verify"]).success();
        assert_eq!(names_in(site, "state/damaged"), 0);
        aggregator
    }
}

#[test]
fn a_store_keeps_everything_and_what_only_a_later_version_knows_too() {
    let (mut site, mut kept) = (Site::healthy(), Kept::default());
    let state = site.ibsim.path("state");
    for build in UPGRADE_ROLLBACK_UPGRADE {
        kept.run(&mut site, build).stop();
        if kept.runs == 2 {
            later::write(&state, "rack", "door_opened", "door_open", "A7").unwrap();
        }
    }
    assert_eq!(kept.events.iter().filter(|event| is_later(event)).count(), 3);
    assert_eq!(later::read(&state, "rack").unwrap().as_deref(), Some("A7"));
    let ids: BTreeSet<&str> = kept.events.iter().filter_map(|event| event.split(',').next()).collect();
    assert_eq!(ids.len(), kept.events.len(), "no id is given twice");
}

#[test]
fn a_backup_of_either_version_is_restored_whole_by_the_other() {
    let (mut site, mut kept) = (Site::healthy(), Kept::default());
    for build in UPGRADE_ROLLBACK_UPGRADE {
        if kept.runs > 0 {
            std::fs::remove_dir_all(site.ibsim.path("state")).unwrap();
            site.client_build = build;
            site.ask(&["store", "verify", "backup"]).success();
            site.ask(&["store", "restore", "backup", "--state-dir", "state"]).success();
            site.client_build = Build::Current;
        }
        let aggregator = kept.run(&mut site, build);
        site.ask(&["store", "backup", "backup"]).success();
        aggregator.stop();
    }
    assert_eq!(kept.events.iter().filter(|event| is_later(event)).count(), 2);
}

#[test]
fn a_spool_that_both_agents_have_added_to_is_delivered_whole() {
    let mut site = Site::healthy();
    let (aggregator, twin, port) = (site.serve(&["--sweep", "switch"]), site.twin(), host_port(3));
    let start = |site: &Site| Process::start(&mut site.sysfs_agent_command(&twin, 3, site.address()));
    site.agent_build = Build::Released;
    let first = start(&site);
    wait_until("the first reading", || site.port(&host(3), 1)["source"] == "agent");
    aggregator.stop();
    first.stop();

    let spooled =
        |site: &Site| std::fs::metadata(site.ibsim.path("agent-state/node3.spool")).map_or(0, |file| file.len());
    for (errors, build) in [1, 20, 300, 4_000].into_iter().zip(UPGRADE_ROLLBACK_UPGRADE) {
        site.agent_build = build;
        // Counters only add up, so without a reset a later batch would make up for a lost one.
        for count in [errors, 0] {
            twin.reset(port, CounterSet::ALL, CounterSet::ALL);
            twin.count(port, Counter::RcvErrors, count);
            let before = spooled(&site);
            let agent = start(&site);
            agent.wait_for_log("not connected");
            agent.stop();
            assert!(spooled(&site) > before);
        }
    }
    let (_aggregator, _agent) = (site.serve(&["--sweep", "switch"]), start(&site));
    wait_until("every batch", || site.stored("node3", "rcv_errors") == 4_321);
    assert_eq!(site.events("batches_dropped").len(), 0);
}
