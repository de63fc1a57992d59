//! From an `Unlink` in ibsim to the event in `events --follow`, and to a command hook having run.
//! `slow-disk` does the same while each sync takes 2 s and one backup follows another.

use std::process::Command;
use std::time::{Duration, Instant};

use ibscope_tests::topology::{LEAF_1, LEAF_2};
use ibscope_tests::{Process, Site, SlowDisk, wait_until};

use crate::median;

const ROUNDS: usize = 21;
/// The leaves take turns, so each is quiet for longer than OpenSM needs to forget its traps.
const PAUSE: Duration = Duration::from_secs(3);

const SYNC_DELAY: Duration = Duration::from_secs(2);

pub fn run() {
    let site = Site::healthy();
    let _aggregator = site.subscribed(Process::start(&mut aggregator(&site)));
    pull_cables(&site);
}

pub fn run_on_a_slow_disk() {
    let site = Site::healthy();
    let mut command = aggregator(&site);
    let disk = SlowDisk::under(&mut command);
    let _aggregator = site.subscribed(Process::start(&mut command));
    // Until then a backup would be empty.
    wait_until("the first commit", || site.status()["sweep"]["stored_seconds"].as_f64() > Some(0.0));
    disk.delay_syncs(SYNC_DELAY);
    std::thread::scope(|scope| {
        let pulling = scope.spawn(|| pull_cables(&site));
        let mut backups = 0;
        while !pulling.is_finished() {
            site.ask(&["store", "backup", "backup"]).success();
            backups += 1;
        }
        disk.wait_for_delayed_sync();
        println!("each sync took {SYNC_DELAY:?}, and {backups} backups were made back to back");
    });
}

fn aggregator(site: &Site) -> Command {
    // The same four cables are pulled again and again.
    let settings = "[rules]\noff = ['flapping']\n[[notify]]\ncommand = ['tee', '-a', 'hook']\nper_minute = 60";
    std::fs::write(site.ibsim.path("ibscope.toml"), settings).unwrap();
    let mut command = site.listen_command();
    command.args(["--interval", "60s", "--config", "ibscope.toml"]);
    command
}

fn pull_cables(site: &Site) {
    let following = Process::start(&mut site.command(&["events", "--follow", "--kind", "link_down,link_up"]));
    let hooks = || {
        std::fs::read_to_string(site.ibsim.path("hook"))
            .unwrap_or_default()
            .matches("\"text\":\"[critical] The link")
            .count()
    };

    let (mut to_event, mut to_hook) = (Vec::new(), Vec::new());
    for round in 1..=ROUNDS {
        std::thread::sleep(PAUSE);
        let ((leaf, name), port) = ([(LEAF_1, "leaf1"), (LEAF_2, "leaf2")][round % 2], 3 + (round / 2 % 2) as u8);
        let pulled = Instant::now();
        site.ibsim.unlink(leaf, port);
        wait_until("the event", || following.log().matches("went down").count() == round);
        to_event.push(pulled.elapsed());
        wait_until("the hook", || hooks() == round);
        to_hook.push(pulled.elapsed());
        site.ibsim.relink(leaf, port);
        wait_until("the link's return", || following.log().matches("came up").count() == round);
        std::thread::sleep(PAUSE / 2);
        site.ask(&["forget", &format!("{name}/{port}")]).success();
    }
    for (what, times, target) in
        [("link_down event", to_event, "a median under 100 ms"), ("command hook", to_hook, "under 1 s")]
    {
        let slowest = times.iter().max().copied().unwrap_or_default();
        println!("{what}: median {:.0?}, slowest {slowest:.0?} of {ROUNDS}; the target is {target}", median(times));
    }
}
