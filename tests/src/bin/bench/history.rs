//! The size of sealed samples, and the time that queries take at 100,000 ports.

use std::time::Duration;

use ibscope::testing::Past;
use ibscope_common::PortId;
use ibscope_common::counter::{Counter, Values};
use jiff::{SignedDuration, Timestamp};

use crate::cluster::{self, Cluster};
use crate::{median, timed};

const HOSTS: u32 = 10_000;
const INTERVAL: Duration = Duration::from_secs(10);
const HOUR: Duration = Duration::from_secs(3_600);

pub fn hour_start(hours_ago: i64) -> Timestamp {
    Timestamp::from_second((Timestamp::now().as_second() / 3_600 - hours_ago) * 3_600).unwrap()
}

/// A busy port's load is drawn afresh for each sample and direction, from nothing to all of HDR.
/// One port in a hundred counts errors now and then.
pub fn counted(index: usize, span: Duration, busy_share: f64, random: &mut fastrand::Rng) -> Values {
    let mut counts: Values = Counter::all().map(|counter| (counter, 0)).collect();
    if (index % 100) as f64 >= busy_share * 100.0 {
        return counts;
    }
    for [data, packets, unicast] in [
        [Counter::XmitData, Counter::XmitPackets, Counter::UnicastXmitPackets],
        [Counter::RcvData, Counter::RcvPackets, Counter::UnicastRcvPackets],
    ] {
        let words = random.u64(..6_250_000_000 * span.as_secs());
        counts.set(data, words);
        counts.set(packets, words / random.u64(64..1_024));
        counts.set(unicast, counts.get(packets).unwrap());
    }
    counts.set(Counter::XmitWait, random.u64(..100_000_000 * span.as_secs()));
    counts.set(
        Counter::SymbolErrors,
        if index.is_multiple_of(100) { random.u64(..span.as_secs()).saturating_sub(8) } else { 0 },
    );
    counts
}

pub fn add_an_hour(past: &mut Past, ports: &[PortId], hours_ago: i64, busy_share: f64) {
    let (start, mut random) = (hour_start(hours_ago), fastrand::Rng::with_seed(hours_ago as u64));
    let mut last_delays = vec![0; ports.len()];
    for sweep in 0..360 {
        let time = start + INTERVAL * sweep;
        let samples = ports.iter().zip(&mut last_delays).enumerate().map(|(index, (&port, last_delay))| {
            let delay = random.u64(1..50);
            let span =
                INTERVAL + Duration::from_millis(delay) - Duration::from_millis(std::mem::replace(last_delay, delay));
            (port, time + Duration::from_millis(delay), span, counted(index, INTERVAL, busy_share, &mut random))
        });
        past.commit(time, true, samples).unwrap();
    }
}

fn measure_size(what: &str, busy_share: f64, target: u32) {
    const HOURS: i64 = 3;
    let (cluster, ports) = (Cluster::new(1_000), cluster::linked_ports(1_000));
    let mut past = Past::open(&cluster.path("state")).unwrap();
    let mut sealing = Duration::ZERO;
    for hours_ago in (1..=HOURS).rev() {
        add_an_hour(&mut past, &ports, hours_ago, busy_share);
        past.commit(hour_start(hours_ago - 1), true, std::iter::empty()).unwrap();
        sealing += timed(|| past.seal(Timestamp::now()).unwrap());
    }
    drop(past);
    let _aggregator = cluster.start("");
    let (tiers, samples) = (cluster.status()["store"]["tiers"].take(), (ports.len() as i64 * 360 * HOURS) as f64);
    let bytes: Vec<f64> =
        tiers.as_array().unwrap().iter().map(|tier| tier["bytes"].as_f64().unwrap() / samples).collect();
    let (all, each) = (bytes.iter().sum::<f64>(), sealing.div_f64(samples));
    println!(
        "{what}: {:.1} bytes a sample, {all:.1} with the other tiers; the target is {target}. Sealing takes {each:?} a sample",
        bytes[0]
    );
}

/// The whole command: its first run, and the median of the next seven. Also returns what it printed.
pub fn time_query(cluster: &Cluster, arguments: &[&str]) -> (String, String) {
    let times: Vec<Duration> = (0..8).map(|_| timed(|| assert_ne!(cluster.ask(arguments).code, Some(2)))).collect();
    (format!("{:.0?} ({:.0?} the first time)", median(times[1..].to_vec()), times[0]), cluster.ask(arguments).out)
}

/// Every port has a sample for each of 30 days, and for each of the last 24 hours. One link has them all.
fn add_a_month(cluster: &Cluster, ports: &[PortId], link: [PortId; 2]) {
    let (mut past, mut random) = (Past::open(&cluster.path("state")).unwrap(), fastrand::Rng::with_seed(1));
    for hours_ago in (2..=30).rev().map(|days| 24 * days).chain((1..=24).rev()) {
        let (time, span) = (hour_start(hours_ago), if hours_ago > 24 { 24 * HOUR } else { HOUR });
        let others = ports
            .iter()
            .enumerate()
            .filter(|(_, port)| !link.contains(port))
            .map(|(index, &port)| (index, port, time + INTERVAL, span));
        let own = (1..=360).flat_map(|sweep| link.map(|port| (0, port, time + INTERVAL * sweep, INTERVAL)));
        let samples =
            others.chain(own).map(|(index, port, end, span)| (port, end, span, counted(index, span, 0.7, &mut random)));
        past.commit(time, hours_ago == 1, samples).unwrap();
        past.seal(time + SignedDuration::from_hours(1)).unwrap();
    }
}

pub fn run() {
    measure_size("70% of ports busy", 0.7, 25);
    measure_size("idle", 0.0, 4);

    let (cluster, adapter) = (Cluster::new(HOSTS), cluster::adapters(7)[0]);
    let link = [adapter, cluster::topology(HOSTS).port(adapter).unwrap().peer.unwrap()];
    add_a_month(&cluster, &cluster::linked_ports(HOSTS), link);
    let _aggregator = cluster.start("");
    cluster.await_status(|status| status["sweep"]["count"].as_u64() > Some(2) && cluster.is_sealed());
    let port = adapter.to_string();
    for (what, arguments, lines, target) in [
        ("a day of one link", &["history", &port, "--since", "24h"][..], 48, "100 ms"),
        ("the same in steps of a minute", &["history", &port, "--since", "24h", "--step", "1m"], 1_000, "100 ms"),
        ("the worst links of 30 days", &["links", "--since", "30d", "--worst"], 21, "1 s"),
    ] {
        let (time, printed) = time_query(&cluster, arguments);
        assert!(printed.lines().count() >= lines, "{printed}");
        println!("{what}: {time}; the target is {target}");
    }
}
