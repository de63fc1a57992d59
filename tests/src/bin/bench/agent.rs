//! An agent with eight ports beside node_exporter's InfiniBand collector, on the same sysfs tree.

use std::time::{Duration, Instant};

use ibscope_tests::topology::host_port;
use ibscope_tests::{Process, Site, http, rig, wait_for};

use crate::{proc_number, thread_time};

const SAMPLES: u32 = 10;

/// Between samples the agent watches its ports' states, which counts for less at a short interval.
pub fn run() {
    [10, 1].into_iter().for_each(measure);
}

fn measure(seconds: u64) {
    let site = Site::healthy();
    let (_aggregator, twin, root) = (
        site.serve(&["--interval", &format!("{seconds}s"), "--sweep", "switch"]),
        site.twin(),
        site.ibsim.path("sys1"),
    );
    for number in 1..=8 {
        let (device, folder) = (format!("mlx5_{}", number - 1), root.join("class/infiniband"));
        twin.write_sysfs(host_port(number).guid, &device, &root).unwrap();
        for (file, value) in
            [("board_id", "none\n"), ("ports/1/phys_state", "5: LinkUp\n"), ("ports/1/link_layer", "InfiniBand\n")]
        {
            std::fs::write(folder.join(&device).join(file), value).unwrap();
        }
    }
    let agent = Process::start(&mut site.sysfs_agent_command(&twin, 1, site.address()));
    let address = http::free_address();
    let mut command = rig("usr/bin/prometheus-node-exporter");
    command.args(["--collector.disable-defaults", "--collector.infiniband", "--web.disable-exporter-metrics"]);
    let exporter = Process::start(command.args(["--web.listen-address", &address, "--path.sysfs"]).arg(&root));
    let scrape = || http::get(&format!("http://{address}/metrics"), &[]);
    let (_, page) = wait_for("node_exporter", scrape);
    assert_eq!(page.matches("\nnode_infiniband_port_data_received_bytes_total").count(), 8, "{page}");
    wait_for("the agent", || (site.status()["agents"]["ports"] == 8).then_some(()));

    let written = || proc_number(&agent, "io", "write_bytes:");
    let (before, written_before) = ([&agent, &exporter].map(thread_time), written());
    for _ in 0..SAMPLES {
        scrape().unwrap();
        std::thread::sleep(Duration::from_secs(seconds));
    }
    let [ours, theirs] =
        [thread_time(&agent) - before[0], thread_time(&exporter) - before[1]].map(|time| time / SAMPLES);
    println!(
        "processor for each {seconds} s: {ours:.2?} against {theirs:.2?}, {:.2} of it; the target is 0.25",
        ours.div_duration_f64(theirs)
    );
    let [ours, theirs] = [&agent, &exporter].map(|process| proc_number(process, "status", "VmRSS:") as f64 * 1.024e-3);
    println!("memory: {ours:.1} MB against {theirs:.1} MB, {:.2} of it; the target is 0.5", ours / theirs);
    println!("written to disk while connected: {} bytes; the target is 0", written() - written_before);
    if seconds > 1 {
        measure_jitter(&agent);
    }
}

/// A burst is the processor time, of all threads, between two looks that find none.
fn measure_jitter(agent: &Process) {
    const LENGTH: Duration = Duration::from_secs(65);
    let wakes = || -> u64 {
        let threads = std::fs::read_dir(format!("/proc/{}/task", agent.id())).unwrap();
        let status = |thread: std::fs::DirEntry| format!("task/{}/status", thread.file_name().display());
        threads.flatten().map(|thread| proc_number(agent, &status(thread), "voluntary_ctxt_switches:")).sum()
    };
    let (wakes_before, started, mut last) = (wakes(), Instant::now(), thread_time(agent));
    let (mut burst, mut longest) = (Duration::ZERO, Duration::ZERO);
    while started.elapsed() < LENGTH {
        std::thread::sleep(Duration::from_millis(5));
        let earlier = std::mem::replace(&mut last, thread_time(agent));
        burst = if last > earlier { burst + (last - earlier) } else { Duration::ZERO };
        longest = longest.max(burst);
    }
    let rate = wakes().saturating_sub(wakes_before) as f64 / LENGTH.as_secs_f64();
    println!("{rate:.1} wake-ups a second; the longest burst takes {longest:.2?} of processor");
}
