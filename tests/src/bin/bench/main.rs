//! Benchmarks of the real binaries. `tests/bench` builds and runs them.

mod agent;
mod cluster;
mod fleet;
mod history;
mod jobs;
mod lossy;
mod physical;
mod reaction;
mod routing;
mod scale;
mod selene;
mod viewing;

use std::time::Duration;

use ibscope_tests::Process;

const BENCHMARKS: [(&str, fn()); 13] = [
    ("reaction", reaction::run),
    ("slow-disk", reaction::run_on_a_slow_disk),
    ("selene", selene::run),
    ("selene-storage", selene::run_on_storage),
    ("every-second", selene::run_every_second),
    ("lossy", lossy::run),
    ("scale", scale::run),
    ("physical", physical::run),
    ("history", history::run),
    ("routing", routing::run),
    ("jobs", jobs::run),
    ("agent", agent::run),
    ("viewing", viewing::run),
];

fn main() {
    let (asked, names) = (std::env::args().skip(1).collect::<Vec<_>>(), BENCHMARKS.map(|(name, _)| name));
    // Parts that must be processes of their own.
    match &asked.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["--bare-loop", ports] => return selene::bare_loop(ports.as_ref()),
        ["--serve", hosts, settings] => return cluster::serve(hosts.parse().unwrap(), settings.as_ref()),
        _ => {}
    }
    if let Some(unknown) = asked.iter().find(|name| !names.contains(&name.as_str())) {
        eprintln!("there is no benchmark {unknown:?}; there are: {}", names.join(", "));
        std::process::exit(2);
    }
    for (name, run) in
        BENCHMARKS.into_iter().filter(|(name, _)| asked.is_empty() || asked.iter().any(|one| one == name))
    {
        println!("\n## {name}");
        run();
    }
}

fn median(mut times: Vec<Duration>) -> Duration {
    times.sort_unstable();
    times[times.len() / 2]
}

fn timed<T>(work: impl FnOnce() -> T) -> Duration {
    let started = std::time::Instant::now();
    work();
    started.elapsed()
}

fn this_program() -> std::process::Command {
    std::process::Command::new(std::env::current_exe().unwrap())
}

/// The number after `key` in a file under `/proc/PID`.
fn proc_number(process: &Process, file: &str, key: &str) -> u64 {
    let text = std::fs::read_to_string(format!("/proc/{}/{file}", process.id())).unwrap();
    text.lines().find_map(|line| line.strip_prefix(key)?.split_whitespace().next()?.parse().ok()).unwrap()
}

/// Of the threads that are alive, to the nanosecond.
fn thread_time(process: &Process) -> Duration {
    let threads = std::fs::read_dir(format!("/proc/{}/task", process.id())).unwrap();
    let texts = threads.filter_map(|thread| std::fs::read_to_string(thread.ok()?.path().join("schedstat")).ok());
    Duration::from_nanos(texts.map(|text| text.split(' ').next().unwrap().parse::<u64>().unwrap()).sum())
}

/// Of all threads that there have been, to a hundredth of a second.
fn processor_time(process: &Process) -> Duration {
    processor_time_of(process.id())
}

fn processor_time_of(process: u32) -> Duration {
    let text = std::fs::read_to_string(format!("/proc/{process}/stat")).unwrap();
    let ticks =
        text.rsplit_once(") ").unwrap().1.split(' ').skip(11).take(2).map(|field| field.parse::<u64>().unwrap());
    Duration::from_millis(10 * ticks.sum::<u64>())
}

fn bytes_in(folder: &std::path::Path) -> u64 {
    let size = |entry: std::fs::DirEntry| {
        if entry.path().is_dir() { bytes_in(&entry.path()) } else { entry.metadata().unwrap().len() }
    };
    folder.read_dir().unwrap().map(|entry| size(entry.unwrap())).sum()
}
