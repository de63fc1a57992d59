use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::path::Path;
use std::time::{Duration, Instant};

use ibscope_tests::topology::LEAF_1;
use ibscope_tests::{Process, Site, http, rig, wait_until};
use jiff::Timestamp;
use serde_json::Value;

use crate::outages::{set_clock, with_wrong_clock};

fn writing(site: &Site, address: &str, fabric: &str) -> Process {
    let settings = format!(
        "[[remote_write]]\nurl = 'http://{address}/api/v1/write'\nfabric = '{fabric}'\nheaders = {{ X-Scope-OrgID = 'hpc' }}"
    );
    std::fs::write(site.ibsim.path("ibscope.toml"), settings).unwrap();
    site.serve(&["--config", "ibscope.toml"])
}

pub fn victoria_metrics(folder: &Path, address: &str) -> Process {
    let server = Process::start(
        rig("usr/bin/victoria-metrics").args(["-httpListenAddr", address, "-storageDataPath"]).arg(folder),
    );
    wait_until("VictoriaMetrics", || http::get(&format!("http://{address}/health"), &[]).is_some());
    server
}

pub fn points(address: &str, series: &str) -> BTreeMap<i64, u64> {
    http::get(&format!("http://{address}/internal/force_flush"), &[]);
    let (_, lines) = http::get(&format!("http://{address}/api/v1/export"), &[("match[]", series)]).unwrap();
    let blocks = lines.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    let pairs = blocks.flat_map(|block| {
        let [times, values] = ["timestamps", "values"].map(|key| block[key].as_array().unwrap().clone());
        times
            .into_iter()
            .zip(values)
            .map(|(time, value)| (time.as_i64().unwrap(), value.as_f64().unwrap_or(0.0) as u64))
    });
    pairs.collect()
}

#[test]
fn two_fabrics_reach_victoria_metrics_with_no_gap_and_equal_their_history() {
    let (folder, address, sites) =
        (tempfile::tempdir().unwrap(), http::free_address(), [Site::healthy(), Site::healthy()]);
    let server = victoria_metrics(folder.path(), &address);
    let [first, second] = [0, 1].map(|at| writing(&sites[at], &address, ["compute", "storage"][at]));
    let series = |name: &str, fabric: &str| {
        format!(r#"infiniband_switch_{name}{{fabric="{fabric}",guid="0x0000000000000100",port="2"}}"#)
    };
    let count = |errors: u64| {
        for (site, factor) in sites.iter().zip([1, 2]) {
            site.ibsim.set(LEAF_1, 2, "PortCounters.PortRcvErrors", errors * factor);
            site.reread(LEAF_1, 2);
        }
    };
    let arrives = |errors: u64| {
        let total =
            |fabric| points(&address, &series("port_receive_errors_total", fabric)).pop_last().map(|(_, total)| total);
        wait_until("both totals", || [total("compute"), total("storage")] == [Some(errors), Some(2 * errors)]);
    };
    count(5);
    arrives(5);
    // A receiver that is stopped may lose what it has only just taken, so nothing may be on its way.
    [&first, &second].iter().for_each(|aggregator| aggregator.signal("STOP"));
    http::get(&format!("http://{address}/internal/force_flush"), &[]);
    server.stop();
    [&first, &second].iter().for_each(|aggregator| aggregator.signal("CONT"));

    count(50);
    wait_until("the failure to be told", || {
        sites[0].ask(&["status"]).success().contains("remote write to compute is failing")
    });
    first.stop();
    sites[1].ibsim.kill(second);
    let _aggregators = [0, 1].map(|at| writing(&sites[at], &address, ["compute", "storage"][at]));
    wait_until("the old heads to be sealed", || {
        sites.iter().all(|site| site.ibsim.path("state/heads").read_dir().unwrap().count() == 1)
    });
    [200, 300, 400, 500].into_iter().for_each(count);
    let _server = victoria_metrics(folder.path(), &address);
    count(600);
    arrives(600);

    for (site, fabric) in sites.iter().zip(["compute", "storage"]) {
        for (name, counter) in [("receive_errors", "rcv_errors"), ("receive_data_bytes", "rcv_bytes")] {
            let points = points(&address, &series(&format!("port_{name}_total"), fabric));
            let history = site.ask(&["history", "leaf1/2", "--since", "10m", "--step", "300ms", "--json"]).json();
            let (mut total, mut compared) = (0, 0);
            for step in history["links"][0]["steps"].as_array().unwrap() {
                let end = step["time"].as_str().unwrap().parse::<Timestamp>().unwrap().as_millisecond() + 300;
                total += step["counts"][0][counter].as_u64().unwrap_or(0);
                if let (Some((_, &theirs)), Some(_)) = (points.range(..=end).next_back(), points.range(end..).next()) {
                    assert_eq!(theirs, total, "{fabric} {counter} at {end}");
                    compared += 1;
                }
            }
            assert!(compared > 15 && total > 0, "{compared}");
        }
        assert!(!points(&address, &series("uplink_info", fabric)).is_empty());
        wait_until("its own series", || {
            !points(&address, &format!(r#"ibscope_healthy{{fabric="{fabric}"}}"#)).is_empty()
        });
    }
}

/// Returns the request's head in lower case, and its body.
fn answer(listener: &TcpListener, status: u16) -> (String, Vec<u8>) {
    let mut stream = BufReader::new(listener.accept().unwrap().0);
    let head = stream
        .by_ref()
        .lines()
        .map(Result::unwrap)
        .take_while(|line| !line.is_empty())
        .collect::<Vec<_>>()
        .join("\n")
        .to_lowercase();
    let mut body =
        vec![0; head.lines().find_map(|line| line.strip_prefix("content-length: ")).unwrap().parse().unwrap()];
    stream.read_exact(&mut body).unwrap();
    let wait = if status == 429 { "retry-after: 3\r\n" } else { "" };
    write!(stream.get_mut(), "HTTP/1.1 {status} X\r\n{wait}connection: close\r\ncontent-length: 3\r\n\r\nwhy").unwrap();
    (head, body)
}

#[test]
fn a_request_is_repeated_after_5xx_and_429_and_after_no_other_refusal() {
    let (site, listener) = (Site::healthy(), TcpListener::bind("127.0.0.1:0").unwrap());
    let _aggregator = writing(&site, &listener.local_addr().unwrap().to_string(), "compute");
    let (first, before_429) = (answer(&listener, 503), Instant::now());
    let [second, third] = [429, 400].map(|status| answer(&listener, status));
    assert!(before_429.elapsed() >= Duration::from_secs(3), "the wait that was asked for");
    assert!(first == second && second == third);
    for header in [
        "content-encoding: snappy",
        "content-type: application/x-protobuf",
        "x-prometheus-remote-write-version: 0.1.0",
        "user-agent: ibscope/",
        "x-scope-orgid: hpc",
    ] {
        assert!(first.0.contains(header), "{}", first.0);
    }
    wait_until("the refusal to be told", || site.ask(&["status"]).success().contains("400 Bad Request: why"));
    wait_until("the tally", || {
        assert_ne!(answer(&listener, 204).1, first.1);
        let writer = site.status()["remote_write"][0].take();
        writer["sent"].as_u64() > Some(0) && writer["refused"].as_u64() > Some(0) && writer["error"].is_null()
    });
}

#[test]
fn a_request_that_is_too_large_is_sent_in_halves() {
    let (site, listener) = (Site::healthy(), TcpListener::bind("127.0.0.1:0").unwrap());
    let _aggregator = writing(&site, &listener.local_addr().unwrap().to_string(), "compute");
    let [whole, first, second] = [413, 204, 204].map(|status| answer(&listener, status).1.len());
    assert!(first < whole && second < whole);
    wait_until("the tally", || site.status()["remote_write"][0]["sent"].as_u64() > Some(0));
    assert_eq!(site.status()["remote_write"][0]["refused"], 0);
}

#[test]
fn a_clock_that_is_a_year_ahead_for_a_while_stops_no_sending_and_taints_no_later_window() {
    let (folder, address, site) = (tempfile::tempdir().unwrap(), http::free_address(), Site::healthy());
    let (_server, clock) = (victoria_metrics(folder.path(), &address), site.ibsim.path("clock"));
    std::fs::write(
        site.ibsim.path("ibscope.toml"),
        format!("[[remote_write]]\nurl = 'http://{address}/api/v1/write'\nfabric = 'compute'"),
    )
    .unwrap();
    let serve = || {
        site.await_first_sweep(Process::start(
            with_wrong_clock(site.serve_command(), &clock).args(["--config", "ibscope.toml"]),
        ))
    };
    let sent_until =
        || site.status()["remote_write"][0]["sent_until"].as_str().map(|time| time.parse::<Timestamp>().unwrap());
    set_clock(&clock, 0);
    let mut aggregator = serve();
    // A running aggregator keeps its own time, and one that starts meanwhile cannot.
    for restarts in [false, true] {
        set_clock(&clock, 8_760);
        if restarts {
            aggregator.stop();
            aggregator = serve();
            wait_until("a wrong time to be sent", || {
                sent_until() > Some(Timestamp::now() + Duration::from_secs(86_400))
            });
        } else {
            wait_until("the warning", || site.ask(&["status"]).out.contains("has jumped 36"));
        }
        let downs = site.events("link_up").len();
        site.ibsim.unlink(LEAF_1, 4);
        wait_until("the problem", || site.problem_kinds() == ["link_down"]);
        site.ibsim.relink(LEAF_1, 4);
        wait_until("its end", || site.events("link_up").len() > downs && site.problems().is_empty());
        set_clock(&clock, 0);
        site.await_sweeps(2);
        let put_right = Timestamp::now();
        let since = put_right.to_string();
        for _ in 0..2 {
            let started = Timestamp::now();
            wait_until("samples of the right time", || {
                sent_until().is_some_and(|until| started < until && until < Timestamp::now())
            });
            assert_eq!(site.ask(&["events", "--since", &since, "--kind", "link_down"]).success(), "No events.\n");
            wait_until("a pass", || {
                site.ask(&["certify", "leaf1/4", "--since", &since, "--observe", "1s"]).code == Some(0)
            });
            aggregator.stop();
            aggregator = serve();
        }
    }
    assert_eq!(site.events("link_down").len(), 2);
}
