//! What the physical layer costs at 100,000 ports: the same aggregator with it off, and then on.

use std::time::{Duration, Instant};

use ibscope::testing::Past;

use crate::cluster::{self, Cluster};
use crate::{bytes_in, history, proc_number, processor_time};

const HOSTS: u32 = 10_000;
/// Each port is read five times as often as by default, so that a run sees it change and has its baselines.
const ROUND: Duration = Duration::from_secs(60);
const DEFAULT_ROUND: Duration = Duration::from_secs(300);

struct Cost {
    resident_megabytes: f64,
    peak_megabytes: f64,
    store_megabytes: f64,
    /// The same once the hour of the run has been sealed too.
    sealed_megabytes: f64,
    mads_a_second: f64,
    cores: f64,
}

fn measure(is_on: bool) -> Cost {
    let (cluster, ports) = (Cluster::new(HOSTS), cluster::linked_ports(HOSTS));
    history::add_an_hour(&mut Past::open(&cluster.path("state")).unwrap(), &ports, 1, 0.7);
    let aggregator = cluster.start(&format!("physical_layer = {is_on}\nphysical_interval = '{}s'", ROUND.as_secs()));
    let await_sweep = |count: u64| cluster.await_status(|status| status["sweep"]["count"].as_u64() >= Some(count));
    await_sweep(9);
    cluster.await_status(|status| status["routes"].is_object());
    let (mads, processor, started) = (cluster.mads(), processor_time(&aggregator), Instant::now());
    let status = await_sweep(cluster.status()["sweep"]["count"].as_u64().unwrap() + 12);
    let (mads, processor, span) = (cluster.mads() - mads, processor_time(&aggregator) - processor, started.elapsed());
    assert!(cluster.is_sealed() && (!is_on || status["physical"]["ends_read"] == ports.len()), "{status}");
    println!(
        "{}: {} sweeps skipped; problems: {}",
        if is_on { "on" } else { "off" },
        status["sweep"]["skipped"],
        status["problems"]
    );
    let [resident_megabytes, peak_megabytes] =
        ["VmRSS:", "VmHWM:"].map(|key| proc_number(&aggregator, "status", key) as f64 * 1.024e-3);
    aggregator.stop();
    let store_megabytes = bytes_in(&cluster.path("state")) as f64 / 1e6;
    let again = cluster.start(&format!("physical_layer = {is_on}"));
    cluster.await_status(|status| status["sweep"]["count"].as_u64() > Some(0) && cluster.is_sealed());
    again.stop();
    Cost {
        resident_megabytes,
        peak_megabytes,
        store_megabytes,
        sealed_megabytes: bytes_in(&cluster.path("state")) as f64 / 1e6,
        mads_a_second: mads as f64 / span.as_secs_f64(),
        cores: processor.div_duration_f64(span),
    }
}

pub fn run() {
    let (off, on) = (measure(false), measure(true));
    let percent = |off: f64, on: f64| 100.0 * (on - off) / off;
    let by_default = ROUND.div_duration_f64(DEFAULT_ROUND);
    println!(
        "memory: {:+.0} MB resident and {:+.0} MB at most; the target is 100",
        on.resident_megabytes - off.resident_megabytes,
        on.peak_megabytes - off.peak_megabytes
    );
    println!(
        "a store with an hour of samples: {:+.1}% of {:.0} MB; the target is 15",
        percent(off.store_megabytes, on.store_megabytes),
        off.store_megabytes
    );
    println!(
        "the same after a restart, which seals the run: {:+.1}% of {:.0} MB",
        percent(off.sealed_megabytes, on.sealed_megabytes),
        off.sealed_megabytes
    );
    println!(
        "MADs, scaled to the default interval: {:+.1}% of {:.0} a second; the target is 10",
        percent(off.mads_a_second, on.mads_a_second) * by_default,
        off.mads_a_second
    );
    println!("processor, scaled the same: {:+.3} of a core, with the simulator", (on.cores - off.cores) * by_default);
}
