//! 100,000 ports and 10,000 agents, and a tenth of that, through the seal of a whole hour.

use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use ibscope::testing::Past;
use ibscope_tests::{ibscope, run as run_command};

use crate::cluster::{self, Cluster};
use crate::{fleet, history, proc_number, processor_time, processor_time_of, timed};

const STEADY_FOR: Duration = Duration::from_secs(60);

/// The share of a core, and megabytes.
fn measure(hosts: u32) -> [f64; 2] {
    let (cluster, ports) = (Cluster::new(hosts), cluster::linked_ports(hosts));
    let names = format!("node[00000-{:05}]", hosts - 1);
    run_command(ibscope().args(["certs", "init", "--name", "head", "--dir"]).arg(cluster.path("certs"))).success();
    run_command(ibscope().args(["certs", "issue", &names, "--dir"]).arg(cluster.path("certs"))).success();
    // The aggregator seals what it finds when it starts, which is also when all agents connect.
    history::add_an_hour(&mut Past::open(&cluster.path("state")).unwrap(), &ports, 1, 0.7);

    let aggregator = cluster.start("certs = 'certs'\nlisten = '127.0.0.1:0'");
    let simulator: f64 = aggregator.log().split_whitespace().nth(3).unwrap().parse().unwrap();
    let status = cluster.await_status(|status| status["sweep"]["count"].as_u64() > Some(0));
    let own_time = || processor_time_of(std::process::id());
    let before_connecting = [processor_time(&aggregator), own_time()];
    let (_agents, tally) =
        fleet::start(hosts, &cluster.path("certs"), status["agents"]["listen"].as_str().unwrap().parse().unwrap());
    let connecting = timed(|| cluster.await_status(|status| status["agents"]["connected"] == hosts));
    let connecting_cost = [processor_time(&aggregator) - before_connecting[0], own_time() - before_connecting[1]];
    cluster.await_status(|_| cluster.is_sealed());
    let settled = cluster.status()["sweep"]["count"].as_u64().unwrap() + 2;
    cluster.await_status(|status| status["sweep"]["count"] == settled);

    let written = || proc_number(&aggregator, "io", "write_bytes:");
    let (before, written_before, started) = (processor_time(&aggregator), written(), Instant::now());
    std::thread::sleep(STEADY_FOR);
    let cores = (processor_time(&aggregator) - before).div_duration_f64(started.elapsed());
    let megabytes =
        ["VmRSS:", "VmHWM:"].map(|key| (proc_number(&aggregator, "status", key) as f64 - simulator) * 1.024e-3);
    let (status, rate) = (cluster.status(), (written() - written_before) as f64 / 1e6 / STEADY_FOR.as_secs_f64());
    let sweep = &status["sweep"];
    println!("{} ports and {hosts} agents, which all connected in {connecting:.0?}:", ports.len());
    println!("  meanwhile the aggregator and the stand-in agents took {connecting_cost:.0?} of processor");
    println!(
        "  {cores:.3} of a core with the simulator; {:.0} MB, and {:.0} MB at most; {rate:.1} MB/s written",
        megabytes[0], megabytes[1]
    );
    println!(
        "  {} of {} sweeps skipped; the last read {} ports with {} MADs, and was stored after {:.2} s",
        sweep["skipped"],
        sweep["count"],
        sweep["ports_read"],
        sweep["mads"],
        sweep["stored_seconds"].as_f64().unwrap()
    );
    let [all, late, lost] =
        [&tally.acknowledged, &tally.late, &tally.lost_connections].map(|count| count.load(Relaxed));
    println!(
        "  {late} of {all} batches acknowledged after more than an interval; {lost} connections lost; problems: {}",
        status["problems"]
    );
    println!("  problems answers in {}; the target is 50 ms", history::time_query(&cluster, &["problems"]).0);
    aggregator.stop();
    [cores, megabytes[1]]
}

pub fn run() {
    let (tenth, whole) = (measure(1_000), measure(10_000));
    println!(
        "ten times the size takes {:.1} times the processor and {:.1} times the memory",
        whole[0] / tenth[0],
        whole[1] / tenth[1]
    );
    println!(
        "the targets are no skipped sweep, 0.6 of the processor of 0.1.0, 700 MB, 2 MB/s, 20 s to connect and 10 times"
    );
}
