//! The sweep and `scan` beside their peers, on real clusters' topologies under ibsim.

use std::path::Path;
use std::time::{Duration, Instant};

use ibscope_common::Lid;
use ibscope_common::counter::{CounterSet, Values};
use ibscope_common::mad::perf::{PortCounters, PortCountersExtended};
use ibscope_common::mad::{Address, Class, Mad, PortChoice, Received, Route, Transport, Umad, method};
use ibscope_common::sysfs::Sysfs;
use ibscope_tests::{Ibsim, Process, corpus, ibscope, rig, run as run_command, wait_for};
use serde_json::Value;

use crate::{median, proc_number, processor_time, this_program, timed};

const ROUNDS: usize = 7;
const BARE_LOOPS_IN_A_ROUND: usize = 5;
const PERFMGR: &str = "perfmgr TRUE\nperfmgr_sweep_time_s 4\nperfmgr_max_outstanding_queries 64\n";
const NO_LIGHT_SWEEPS: &str = "sweep_interval 0\n";

/// Both counter attributes of each port in the file, 64 in flight, and nothing done with the answers.
pub fn bare_loop(ports: &Path) {
    let ports: Vec<(u16, u8)> = serde_json::from_slice(&std::fs::read(ports).unwrap()).unwrap();
    let sysfs = Sysfs::new("/sys");
    let mut umad = Umad::open(&sysfs, &PortChoice::default().find(&sysfs).unwrap(), &[Class::Performance]).unwrap();
    let requests = ports.iter().flat_map(|&(lid, port)| {
        let to = Address::new(Route::Lid(Lid(lid)), 0);
        let narrow = Mad::request(method::GET, &to, 0, &PortCounters::selecting(port, CounterSet::NONE));
        let wide = Mad::request(method::GET, &to, 0, &PortCountersExtended::holding(port, &Values::default()));
        [(to.clone(), narrow), (to, wide)]
    });
    let (mut requests, mut sent, mut answered, started) = (requests, 0, 0, Instant::now());
    while answered < 2 * ports.len() {
        for (to, mut mad) in requests.by_ref().take(64 - (sent - answered)) {
            sent += 1;
            mad.set_transaction(sent as u32);
            umad.send(&to, &mad, Duration::from_millis(200)).unwrap();
        }
        assert!(matches!(umad.receive(Duration::from_secs(60)), Ok(Some(Received::Mad(_)))));
        answered += 1;
    }
    println!("{}", started.elapsed().as_secs_f64());
}

/// PerfMgr does not time itself, so a sweep is a burst of ibsim's writes, one for each MAD.
fn perfmgr_sweep(ibsim: &Ibsim) -> (Duration, u64) {
    const QUIET: Duration = Duration::from_millis(500);
    let writes = || proc_number(ibsim.simulator(), "io", "syscw:");
    let (mut seen, mut changed, mut start) = (writes(), Instant::now(), None);
    loop {
        std::thread::sleep(Duration::from_millis(5));
        let (now, is_quiet) = (writes(), changed.elapsed() > QUIET);
        match start {
            Some((started, before)) if is_quiet => return (changed - started, seen - before),
            None if is_quiet && now != seen => start = Some((Instant::now(), seen)),
            _ => {}
        }
        if std::mem::replace(&mut seen, now) != now {
            changed = Instant::now();
        }
    }
}

/// With the node that the capture was made from, on which OpenSM runs.
fn simulate(topology: &str, manager_options: &str) -> (Ibsim, String) {
    let text = std::fs::read_to_string(corpus(&format!("topologies/{topology}.topo"))).unwrap();
    let node = format!("H-{}", &text.split_once("Initiated from node ").unwrap().1[..16]);
    (Ibsim::start(&text, &node, manager_options), node)
}

fn serve(ibsim: &Ibsim, node: &str, interval: &str) -> (Process, impl Fn() -> Value) {
    let flags = ["serve", "--socket", "api.sock", "--state-dir", "state", "--interval", interval];
    let (aggregator, socket) = (Process::start(ibsim.on(node, ibscope()).args(flags)), ibsim.path("api.sock"));
    aggregator.wait_for_log("watching the fabric");
    (aggregator, move || run_command(ibscope().args(["status", "--json", "--socket"]).arg(&socket)).json())
}

pub fn run_every_second() {
    const LENGTH: Duration = Duration::from_secs(600);
    let (ibsim, node) = simulate("selene-compute", "");
    let (aggregator, status) = serve(&ibsim, &node, "1s");
    wait_for("the second sweep", || (status()["sweep"]["count"].as_u64() >= Some(2)).then_some(()));
    let (before, processor) = (status()["sweep"].take(), processor_time(&aggregator));
    std::thread::sleep(LENGTH);
    let (after, cores) = (status()["sweep"].take(), (processor_time(&aggregator) - processor).div_duration_f64(LENGTH));
    let [swept, skipped] = ["count", "skipped"].map(|key| after[key].as_u64().unwrap() - before[key].as_u64().unwrap());
    println!("{swept} sweeps in {LENGTH:?} with {cores:.2} of a core, and {skipped} skipped; the target is 0");
}

pub fn run() {
    compare("selene-compute");
}

/// A second fabric, so that nothing is fitted to one.
pub fn run_on_storage() {
    if corpus("topologies/selene-storage.topo").exists() {
        compare("selene-storage");
    } else {
        println!("not run: the corpus has no topologies/selene-storage.topo");
    }
}

fn compare(topology: &str) {
    let (mut ibsim, node) = simulate(topology, &[PERFMGR, NO_LIGHT_SWEEPS].concat());
    let bursts = std::iter::repeat_with(|| perfmgr_sweep(&ibsim)).filter(|&(_, mads)| mads > 2_000);
    let (perfmgr, perfmgr_mads): (Vec<_>, Vec<_>) = bursts.skip(1).take(ROUNDS).unzip();
    ibsim.kill_manager();
    ibsim.manager_options = NO_LIGHT_SWEEPS.to_owned();
    ibsim.start_manager();

    let answers = || proc_number(ibsim.simulator(), "io", "syscw:");
    let before_scan = answers();
    let scan = run_command(ibsim.on(&node, ibscope()).args(["scan", "--json"])).json();
    let scan_mads = answers() - before_scan;
    let ports: Vec<_> = scan["counters"].as_array().unwrap().iter().map(|port| [&port["lid"], &port["port"]]).collect();
    std::fs::write(ibsim.path("ports"), serde_json::to_vec(&ports).unwrap()).unwrap();
    let (mut scans, mut queries) = (Vec::new(), Vec::new());
    for _ in 0..ROUNDS {
        scans.push(timed(|| run_command(ibsim.on(&node, ibscope()).arg("scan")).success()));
        let query = |flags: &[&str], sign: &str| {
            let done = run_command(ibsim.on(&node, rig("usr/sbin/ibqueryerrors")).args(flags));
            assert!(done.out.contains(sign), "ibqueryerrors {flags:?} ended with {:?}: {}", done.code, done.err);
        };
        queries.push(timed(|| (query(&[], "ports checked"), query(&["--counters"], "PortXmitData"))));
    }

    let (_aggregator, status) = serve(&ibsim, &node, "10s");
    let seconds = |value: &Value| Duration::from_secs_f64(value.as_f64().unwrap());
    let (mut stored, mut read, mut bare) = (Vec::new(), Vec::new(), Vec::new());
    wait_for("the second sweep", || (status()["sweep"]["count"] == 2).then_some(()));
    let (beat, mut sweep) = (Instant::now(), Value::Null);
    // The bare loop runs between two sweeps, and nothing asks for the status during either.
    for round in 1..=ROUNDS as u32 {
        std::thread::sleep(
            (beat + Duration::from_secs(10) * round + Duration::from_secs(3)).duration_since(Instant::now()),
        );
        sweep = status()["sweep"].take();
        stored.push(seconds(&sweep["stored_seconds"]));
        read.push(seconds(&sweep["seconds"]));
        // Its time depends on how the two programs happen to be scheduled, so each round gives its quickest.
        let bare_loop =
            |_| seconds(&run_command(ibsim.on(&node, this_program()).args(["--bare-loop", "ports"])).json());
        bare.extend((0..BARE_LOOPS_IN_A_ROUND).map(bare_loop).min());
    }
    // These fabrics are uneven, and minhop gives Selene a credit loop.
    let problems = run_command(ibscope().args(["problems", "--json", "--socket"]).arg(ibsim.path("api.sock"))).json();
    let is_of_the_routing = |problem: &Value| {
        ["few_uplinks", "credit_loop", "odd_rails", "imbalance"].iter().any(|kind| problem["kind"] == *kind)
    };
    assert!(problems.as_array().unwrap().iter().all(is_of_the_routing), "sound links have no problem: {problems}");

    println!("the rounds of the bare loop: {bare:.3?}");
    let [perfmgr, scan, query, stored, read, bare] =
        [perfmgr, scans, queries, stored, read, bare].map(|times| median(times).as_secs_f64());
    println!("sweep: read in {read:.3} s, stored and diagnosed in {stored:.3} s");
    println!("PerfMgr: {perfmgr:.3} s, so ours is {:.2} times as fast; the target is 1.7", perfmgr / stored);
    println!("bare loop: {bare:.3} s, so ours takes {:.2} times as long; the target is 1.2", stored / bare);
    println!(
        "scan: {scan:.2} s against {query:.2} s for ibqueryerrors twice, {:.2} times as fast; the target is 8",
        query / scan
    );
    let floor = bare * scan_mads as f64 / (2 * ports.len()) as f64;
    println!("its {scan_mads} MADs would take the bare loop {floor:.2} s, which is {:.2} times as fast", query / floor);
    let [ours, theirs] =
        [sweep["mads"].as_f64().unwrap(), perfmgr_mads[ROUNDS - 1] as f64].map(|mads| mads / ports.len() as f64);
    println!("MADs for each linked port: {ours:.2} against PerfMgr's {theirs:.2}; the target is 2.2");
    let mut lids: Vec<_> = ports.iter().map(|[lid, _]| lid.as_u64()).collect();
    lids.sort_unstable();
    let of_adapters = lids.chunk_by(Option::eq).filter(|ports| ports.len() == 1).count() as f64;
    let of_a_switch_port = (sweep["mads"].as_f64().unwrap() - 2.0 * of_adapters) / (ports.len() as f64 - of_adapters);
    println!("MADs for each quiet switch port: {of_a_switch_port:.2}; the target is 1.2");
}
