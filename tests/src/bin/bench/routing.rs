//! The analysis of Selene's tables beside ibdmchk, and the disk that their history takes.

use std::time::Duration;

use ibscope_tests::{Ibsim, Site, corpus, ibdmchk, wait_for};
use serde_json::Value;

use crate::{bytes_in, median, timed};

const ROUNDS: usize = 3;

/// An answer may be of the reading before.
fn next_reading(site: &Site, last: &Value) -> Value {
    wait_for("a new reading", || {
        Some(site.ask(&["routing", "--json"]).json()).filter(|new| new["time"] != last["time"])
    })
}

pub fn run() {
    let text = std::fs::read_to_string(corpus("topologies/selene-compute.topo")).unwrap();
    let node = format!("H-{}", &text.split_once("Initiated from node ").unwrap().1[..16]);
    let site = Site::on(Ibsim::start(&text, &node, &[ibdmchk::MANAGER_OPTIONS, "sweep_interval 0\n"].concat()));
    let mut judgement = None;
    let theirs = timed(|| judgement = Some(ibdmchk::judge(&site.ibsim))).as_secs_f64();

    let aggregator = site.serve_alone(&[]);
    let readings =
        std::iter::successors(Some(next_reading(&site, &Value::Null)), |last| Some(next_reading(&site, last)));
    let readings: Vec<Value> = readings.take(ROUNDS).collect();
    let [read, analysed] = ["reading_seconds", "analysis_seconds"].map(|name| {
        median(readings.iter().map(|one| Duration::from_secs_f64(one[name].as_f64().unwrap())).collect()).as_secs_f64()
    });
    let has_credit_loop =
        readings[0]["findings"].as_array().unwrap().iter().any(|finding| finding["kind"] == "credit_loop");
    println!(
        "ibscope: {} paths, {} broken, credit loop: {has_credit_loop}; ibdmchk: {judgement:?}",
        readings[0]["paths"], readings[0]["broken_paths"]
    );
    println!("reading the tables: {read:.2} s");
    println!(
        "analysis: {analysed:.3} s; the target is 2. ibdmchk: {theirs:.1} s, so {:.0} times as fast; the target is 10",
        theirs / analysed
    );
    aggregator.stop();
    let whole = bytes_in(&site.ibsim.path("state/events"));
    println!("all tables on disk: {:.2} MB", whole as f64 / 1e6);

    std::fs::remove_dir_all(site.ibsim.path("state")).unwrap();
    let aggregator = site.serve_alone(&["--discover-every", "5s"]);
    let mut last = next_reading(&site, &Value::Null);
    let links = site.ask(&["links", "LG01-01", "--json"]).json();
    let uplink = links
        .as_array()
        .unwrap()
        .iter()
        .find(|link| link["ends"][1]["name"].as_str().unwrap().contains("SPINE"))
        .unwrap();
    site.ibsim.unlink(
        &format!("S-{}", &uplink["ends"][0]["guid"].as_str().unwrap()[2..]),
        uplink["ends"][0]["port"].as_u64().unwrap() as u8,
    );
    while last["broken_paths"] != 0 || !last.to_string().contains("up and 1 down") {
        last = next_reading(&site, &last);
    }
    aggregator.stop();
    println!(
        "a reroute around one uplink adds {:.2} MB",
        (bytes_in(&site.ibsim.path("state/events")) as f64 - whole as f64) / 1e6
    );
}
