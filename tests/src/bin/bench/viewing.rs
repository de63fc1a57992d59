//! Scrapes and pages at 100,000 ports, one after another while the sweep reads every port.

use std::io::Write;
use std::net::TcpStream;
use std::time::{Duration, Instant};

use crate::cluster::{self, Cluster};
use crate::{median, timed};

const SWEEPS: u64 = 4;

fn download(address: &str, path: &str, encoding: &str) -> u64 {
    let (mut stream, mut status) = (TcpStream::connect(address).unwrap(), [0; 12]);
    write!(
        stream,
        "GET {path} HTTP/1.1\r\nHost: localhost\r\nAccept-Encoding: {encoding}\r\nConnection: close\r\n\r\n"
    )
    .unwrap();
    std::io::Read::read_exact(&mut stream, &mut status).unwrap();
    assert_eq!(&status, b"HTTP/1.1 200", "{path}");
    std::io::copy(&mut std::io::BufReader::with_capacity(1 << 20, stream), &mut std::io::sink()).unwrap()
}

/// Calls `meanwhile` until some sweeps are over, and returns the median time until each was stored.
fn sweeps(cluster: &Cluster, mut meanwhile: impl FnMut()) -> Duration {
    let (mut times, mut count) = (Vec::new(), cluster.status()["sweep"]["count"].take());
    while (times.len() as u64) < SWEEPS {
        let next = Instant::now() + Duration::from_secs(3);
        meanwhile();
        std::thread::sleep(next.duration_since(Instant::now()));
        let mut sweep = cluster.status()["sweep"].take();
        if std::mem::replace(&mut count, sweep["count"].take()) != count {
            times.push(Duration::from_secs_f64(sweep["stored_seconds"].as_f64().unwrap()));
        }
    }
    median(times)
}

pub fn run() {
    let cluster = Cluster::new(10_000);
    let _aggregator = cluster.start("http = '127.0.0.1:0'");
    let status = cluster.await_status(|status| status["sweep"]["count"].as_u64() > Some(2));
    let (address, skipped) = (&status["http"].as_str().unwrap()["http://".len()..], &status["sweep"]["skipped"]);
    let link = format!("/link?select={}", cluster::adapters(7)[0]);
    let paths = [
        "/metrics",
        "/",
        "/map",
        "/map?by=load",
        "/node?select=leaf007",
        &link,
        "/events",
        "/cables",
        "/inventory",
        "/search?select=node*",
    ];
    let (alone, mut results) = (sweeps(&cluster, || ()), paths.map(|_| (0, Vec::new())));
    let viewed = sweeps(&cluster, || {
        for (path, (bytes, times)) in paths.iter().zip(&mut results) {
            times.push(timed(|| *bytes = download(address, path, "identity")));
        }
    });
    for (path, (bytes, times)) in paths.iter().zip(results) {
        let (slowest, count) = (times.iter().max().copied().unwrap_or_default().as_millis(), times.len());
        println!(
            "{path}: {} kB in a median of {} ms, the slowest of {count} in {slowest} ms",
            bytes / 1_000,
            median(times).as_millis()
        );
    }
    println!("the targets are 1 s for /metrics and 300 ms for a page");
    let skipped = cluster.status()["sweep"]["skipped"].as_u64().unwrap() - skipped.as_u64().unwrap();
    println!(
        "a sweep is stored after {viewed:.2?}, and alone after {alone:.2?}: {:.2} times; {skipped} skipped",
        viewed.div_duration_f64(alone)
    );
    for path in ["/metrics", "/metrics?collect=own,errors", "/metrics?collect=own,bytes", "/metrics?collect=own"] {
        let mut bytes = 0;
        let time = median((0..5).map(|_| timed(|| bytes = download(address, path, "gzip"))).collect());
        println!("{path} with gzip: {} kB in {time:.0?}", bytes / 1_000);
    }
}
