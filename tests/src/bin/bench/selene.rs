//! The sweep and `scan` beside their peers, on the corpus's largest fabric under ibsim.

use std::path::Path;
use std::time::{Duration, Instant};

use ibscope_common::Lid;
use ibscope_common::counter::{CounterSet, Values};
use ibscope_common::mad::perf::{PortCounters, PortCountersExtended};
use ibscope_common::mad::{Address, Class, Mad, PortChoice, Received, Route, Transport, Umad, method};
use ibscope_common::sysfs::Sysfs;
use ibscope_tests::{Ibsim, Process, corpus, ibscope, rig, run as run_command, wait_for};
use serde_json::Value;

use crate::{median, proc_number, this_program, timed};

const ROUNDS: usize = 7;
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

pub fn run() {
    let text = std::fs::read_to_string(corpus("topologies/selene-compute.topo")).unwrap();
    let node = format!("H-{}", &text.split_once("Initiated from node ").unwrap().1[..16]);
    let mut ibsim = Ibsim::start(&text, &node, &[PERFMGR, NO_LIGHT_SWEEPS].concat());
    let bursts = std::iter::repeat_with(|| perfmgr_sweep(&ibsim)).filter(|&(_, mads)| mads > 10_000);
    let (perfmgr, perfmgr_mads): (Vec<_>, Vec<_>) = bursts.skip(1).take(ROUNDS).unzip();
    ibsim.kill_manager();
    ibsim.manager_options = NO_LIGHT_SWEEPS.to_owned();
    ibsim.start_manager();

    let scan = run_command(ibsim.on(&node, ibscope()).args(["scan", "--json"])).json();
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

    let aggregator =
        Process::start(ibsim.on(&node, ibscope()).args(["serve", "--socket", "api.sock", "--state-dir", "state"]));
    aggregator.wait_for_log("watching the fabric");
    let status = || run_command(ibscope().args(["status", "--json", "--socket"]).arg(ibsim.path("api.sock"))).json();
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
        bare.push(seconds(&run_command(ibsim.on(&node, this_program()).args(["--bare-loop", "ports"])).json()));
    }
    // Selene lacks some uplinks, and minhop gives it a credit loop.
    let problems = run_command(ibscope().args(["problems", "--json", "--socket"]).arg(ibsim.path("api.sock"))).json();
    let is_of_the_routing = |problem: &Value| problem["kind"] == "few_uplinks" || problem["kind"] == "credit_loop";
    assert!(problems.as_array().unwrap().iter().all(is_of_the_routing), "sound links have no problem: {problems}");

    let [perfmgr, scan, query, stored, read, bare] =
        [perfmgr, scans, queries, stored, read, bare].map(|times| median(times).as_secs_f64());
    println!("sweep: read in {read:.2} s, stored and diagnosed in {stored:.2} s");
    println!("PerfMgr: {perfmgr:.2} s, so ours is {:.2} times as fast; the target is 1.7", perfmgr / stored);
    println!("bare loop: {bare:.2} s, so ours takes {:.2} times as long; the target is 1.2", stored / bare);
    println!(
        "scan: {scan:.2} s against {query:.2} s for ibqueryerrors twice, {:.2} times as fast; the target is 3",
        query / scan
    );
    let [ours, theirs] =
        [sweep["mads"].as_f64().unwrap(), perfmgr_mads[ROUNDS - 1] as f64].map(|mads| mads / ports.len() as f64);
    println!("MADs for each linked port: {ours:.2} against PerfMgr's {theirs:.2}; the target is 2.2");
}
