//! The verdict on a large job, `check` under load, and the disk that jobs take.

use std::io::{Read, Write};
use std::os::unix::net::UnixStream;
use std::sync::Barrier;
use std::time::Duration;

use ibscope::testing::Past;

use crate::cluster::{self, Cluster};
use crate::history::{counted, hour_start};
use crate::{bytes_in, median, timed};

const HOSTS: u32 = 2_048;
const ROLLUP: Duration = Duration::from_secs(300);
const CHECKS_AT_ONCE: u32 = 2_000;
const JOBS_AN_HOUR: i64 = 400;

fn small_jobs(hours_ago: i64) -> impl Iterator<Item = (String, String)> {
    (0..JOBS_AN_HOUR).map(move |number| {
        let first = 1_024 + 2 * number;
        ((9_000_000 - hours_ago * JOBS_AN_HOUR + number).to_string(), format!("node[{first:05}-{:05}]", first + 1))
    })
}

/// A long job is read from the rollups, so its samples are made at their pace.
fn add_a_day(cluster: &Cluster) {
    let (mut past, ports) = (Past::open(&cluster.path("state")).unwrap(), cluster::linked_ports(HOSTS));
    let mut random = fastrand::Rng::with_seed(1);
    for hours_ago in (1..=25).rev() {
        for step in 0..12 {
            let time = hour_start(hours_ago) + ROLLUP * step;
            let samples = ports
                .iter()
                .enumerate()
                .map(|(index, &port)| (port, time, ROLLUP, counted(index, ROLLUP, 0.7, &mut random)));
            past.commit(time, true, samples).unwrap();
        }
        past.add_jobs(hour_start(hours_ago) + ROLLUP * 11, small_jobs(hours_ago)).unwrap();
    }
}

fn check_at_once(cluster: &Cluster) -> usize {
    let all_ready = Barrier::new(CHECKS_AT_ONCE as usize);
    let check = |host: u32| {
        all_ready.wait();
        let (mut stream, mut answer) = (UnixStream::connect(cluster.path("api.sock")).unwrap(), String::new());
        write!(stream, "GET /api/v1/check?select={}&ports=2 HTTP/1.0\r\n\r\n", cluster::host_name(host)).unwrap();
        stream.read_to_string(&mut answer).unwrap();
        answer.contains("\"pass\"")
    };
    std::thread::scope(|scope| {
        let threads: Vec<_> = (0..CHECKS_AT_ONCE).map(|host| scope.spawn(move || check(host))).collect();
        threads.into_iter().filter_map(|thread| thread.join().ok()).filter(|&has_passed| has_passed).count()
    })
}

fn measure_disk() {
    const HOURS: i64 = 72;
    let cluster = Cluster::new(1);
    let mut past = Past::open(&cluster.path("state")).unwrap();
    for hours_ago in (0..=HOURS).rev() {
        past.add_jobs(hour_start(hours_ago), small_jobs(hours_ago)).unwrap();
        past.seal(hour_start(hours_ago)).unwrap();
    }
    drop(past);
    println!("on disk: {} bytes a job", bytes_in(&cluster.path("state/events")) as i64 / (HOURS * JOBS_AN_HOUR));
}

pub fn run() {
    let cluster = Cluster::new(HOSTS);
    let start = || {
        let aggregator = cluster.start("");
        cluster.await_status(|status| status["routes"].is_object() && cluster.is_sealed());
        aggregator
    };
    start().stop();
    add_a_day(&cluster);
    let _aggregator = start();
    cluster.ask(&["post-job", "1", "--hosts", "node[00000-01023]", "--start", "24h"]).success();
    let job = || cluster.ask(&["job", "1", "--json"]).json();
    let (first, usual) = (timed(job), median((0..5).map(|_| timed(job)).collect()));
    let traffic = job()["runs"][0]["traffic"].take();
    assert!(traffic["sent_bytes"].as_f64() > Some(1e15) && traffic["busiest"][0].is_object(), "{traffic}");
    println!(
        "job of 1,024 hosts and {} links between switches, for 24 h: {usual:.2?}, and {first:.2?} the first time; the target is 1 s",
        traffic["links_between_switches"]
    );

    let one =
        median((0..21).map(|_| timed(|| cluster.ask(&["check", "node00007", "--ports", "2"]).success())).collect());
    println!("check of one host: {one:.1?}; the target is 20 ms");
    let (first_sweep, mut rounds) = (cluster.status()["sweep"]["count"].as_u64().unwrap(), Vec::new());
    while cluster.status()["sweep"]["count"].as_u64() < Some(first_sweep + 3) {
        rounds.push(timed(|| assert_eq!(check_at_once(&cluster), CHECKS_AT_ONCE as usize)));
    }
    println!(
        "{} rounds of {CHECKS_AT_ONCE} checks at once: {:.2?} each; {} sweeps skipped",
        rounds.len(),
        median(rounds.clone()),
        cluster.status()["sweep"]["skipped"]
    );
    measure_disk();
}
