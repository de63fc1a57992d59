//! Benchmarks of the real binaries. `tests/bench` builds and runs them.

mod reaction;

use std::time::Duration;

const BENCHMARKS: [(&str, fn()); 1] = [("reaction", reaction::run)];

fn main() -> std::process::ExitCode {
    let (asked, names) = (std::env::args().skip(1).collect::<Vec<_>>(), BENCHMARKS.map(|(name, _)| name));
    if let Some(unknown) = asked.iter().find(|name| !names.contains(&name.as_str())) {
        eprintln!("there is no benchmark {unknown:?}; there are: {}", names.join(", "));
        return 2.into();
    }
    for (name, run) in
        BENCHMARKS.into_iter().filter(|(name, _)| asked.is_empty() || asked.iter().any(|one| one == name))
    {
        println!("\n## {name}");
        run();
    }
    0.into()
}

fn median(mut times: Vec<Duration>) -> Duration {
    times.sort_unstable();
    times[times.len() / 2]
}
