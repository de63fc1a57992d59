//! Many agents in one process. Each has its own certificate and QUIC connection, and made-up readings.

use std::net::SocketAddr;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use ibscope_common::counter::{Counter, Reading};
use ibscope_common::uptime;
use ibscope_tests::fake_agent;
use ibscope_tests::fake_agent::Failure;

use crate::cluster;

const INTERVAL: Duration = Duration::from_secs(10);
const AGENTS_ON_A_SOCKET: usize = 50;

#[derive(Default)]
pub struct Tally {
    pub acknowledged: AtomicU64,
    /// Batches that were not acknowledged within an interval.
    pub late: AtomicU64,
    pub lost_connections: AtomicU64,
}

fn reading(host: u32, time: Duration) -> Reading {
    let words = if host % 10 < 7 { time.as_micros() as u64 * u64::from(500 + host % 3_000) } else { 0 };
    let value = |counter| match counter {
        Counter::XmitData | Counter::RcvData => words,
        Counter::XmitPackets | Counter::RcvPackets | Counter::UnicastXmitPackets | Counter::UnicastRcvPackets => {
            words / 512
        }
        _ => 0,
    };
    let narrow =
        Counter::all().filter_map(|counter| Some((counter, value(counter).min(counter.narrow_max()?)))).collect();
    Reading { narrow, wide: Counter::all().map(|counter| (counter, value(counter))).collect(), lacks_extended: false }
}

async fn converse(host: u32, streams: (quinn::SendStream, quinn::RecvStream), tally: &Tally) -> Result<(), Failure> {
    let (mut sender, mut answers) = fake_agent::greet(streams, uptime).await?;
    loop {
        let taken = uptime();
        let readings = cluster::adapters(host).map(|port| (port, reading(host, taken)));
        sender.send(taken.as_millis() as u64, taken, readings.into()).await?;
        fake_agent::acknowledged(&mut answers).await?;
        tally.acknowledged.fetch_add(1, Relaxed);
        tally.late.fetch_add((uptime() - taken > INTERVAL).into(), Relaxed);
        tokio::time::sleep((taken + INTERVAL).saturating_sub(uptime())).await;
    }
}

/// All connect at once, and back off as real agents do. They stop with the runtime.
pub fn start(hosts: u32, certs: &Path, address: SocketAddr) -> (tokio::runtime::Runtime, Arc<Tally>) {
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
    let (tally, inside) = (Arc::new(Tally::default()), runtime.enter());
    let configs: Vec<_> = (0..hosts)
        .map(|host| (host, fake_agent::config(&certs.join("agents").join(cluster::host_name(host)))))
        .collect();
    for sharing in configs.chunks(AGENTS_ON_A_SOCKET) {
        let endpoint = fake_agent::endpoint();
        for (host, config) in sharing.iter().cloned() {
            let (endpoint, tally) = (endpoint.clone(), tally.clone());
            runtime.spawn(async move {
                for failures in 1.. {
                    if let Ok(streams) = fake_agent::open(&endpoint, config.clone(), address).await {
                        let _ended = converse(host, streams, &tally).await;
                        tally.lost_connections.fetch_add(1, Relaxed);
                    }
                    let backoff = (Duration::from_millis(250) * (1 << failures.min(6))).min(INTERVAL);
                    tokio::time::sleep(backoff.mul_f64(0.2 + 0.8 * fastrand::f64())).await;
                }
            });
        }
    }
    drop(inside);
    (runtime, tally)
}
