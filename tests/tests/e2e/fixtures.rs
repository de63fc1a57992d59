//! What version 1 wrote, which every later version must read.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;
use std::time::Duration;

use ibscope_certs::Credentials;
use ibscope_common::counter::Counter;
use ibscope_common::wire;
use ibscope_common::wire::{AgentMessage, AggregatorMessage};
use ibscope_tests::topology::{LEAF_1, host, host_port};
use ibscope_tests::{Process, Site, fake_agent, run, wait_until};
use quinn::crypto::rustls::QuicServerConfig;
use serde_json::Value;

/// The fixtures grow old, and must not be deleted for that.
pub const KEEP_ALL: [&str; 6] = ["--keep-samples", "50y", "--keep-rollups", "50y", "--keep-events", "50y"];

pub fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("fixtures").join(name)
}

/// Later versions may add fields.
pub fn holds(found: &Value, expected: &Value) -> bool {
    match (found, expected) {
        (_, Value::Object(fields)) => {
            found.is_object() && fields.iter().all(|(name, value)| holds(&found[name], value))
        }
        (Value::Array(found), Value::Array(items)) => {
            found.len() == items.len() && found.iter().zip(items).all(|(found, item)| holds(found, item))
        }
        _ => found == expected,
    }
}

fn answers(site: &Site, since: &str, until: &str) -> Value {
    let ask = |words: &str| {
        site.ask(&[&words.split(' ').collect::<Vec<_>>()[..], &["--json", "--since", since, "--until", until]].concat())
    };
    let events: Vec<Value> = ask("events").success().lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    serde_json::json!({
        "since": since,
        "until": until,
        "history": ask("history leaf1/7 --step 1s").json(),
        "increase": ask("counters node3").json()[0]["increase"],
        "events": events,
        "problems": Value::from_iter(ask("problems --kind link_down").json().as_array().unwrap().iter().map(|problem| problem["since"].clone())),
    })
}

#[test]
fn a_store_and_a_backup_of_version_1_give_the_answers_that_they_gave_then() {
    let expected: Value = serde_json::from_slice(&std::fs::read(fixture("answers-1.json")).unwrap()).unwrap();
    for is_backup in [false, true] {
        let site = Site::healthy();
        let state = site.ibsim.path("state");
        if is_backup {
            run(site.command(&["store", "restore"]).arg(fixture("backup-1")).arg("--state-dir").arg(&state)).success();
        } else {
            run(Command::new("tar").arg("-xf").arg(fixture("store-1.tar.gz")).arg("-C").arg(site.ibsim.path("")))
                .success();
        }
        run(site.command(&["store", "verify"]).arg("--state-dir").arg(&state)).success();
        let _aggregator = site.serve(&KEEP_ALL);
        let found = answers(&site, expected["since"].as_str().unwrap(), expected["until"].as_str().unwrap());
        assert!(holds(&found, &expected), "{found:#}");
        assert!(site.port(LEAF_1, 7)["totals"]["rcv_errors"].as_u64() >= Some(23));
    }
}

#[tokio::test]
async fn a_stream_from_an_agent_of_version_1_is_counted() {
    let site = Site::healthy();
    let _aggregator = site.serve(&["--sweep", "switch"]);
    let (endpoint, config) = (fake_agent::endpoint(), fake_agent::config(&site.certs().join("agents/node3")));
    let (mut send, mut receive) = fake_agent::open(&endpoint, config, site.address().parse().unwrap()).await.unwrap();
    send.write_all(&std::fs::read(fixture("agent-stream-1")).unwrap()).await.unwrap();
    while site.events("agent_stopped").is_empty() {
        tokio::time::timeout(Duration::from_secs(120), fake_agent::acknowledged(&mut receive)).await.unwrap().unwrap();
    }
    let port = site.port(&host(3), 1);
    assert_eq!([&port["totals"]["rcv_errors"], &port["totals"]["xmit_bytes"]], [9, 4_000]);
    assert_eq!([&port["name"], &port["agent"]["firmware"]], ["node3 mlx5_0", "20.39.1002"]);
}

#[test]
#[ignore = "writes the fixtures, which must not change once they are released"]
fn record_the_store() {
    let whole_second = || jiff::Timestamp::from_second(jiff::Timestamp::now().as_second()).unwrap().to_string();
    let (site, since) = (Site::healthy(), whole_second());
    let first = site.serve(&[]);
    let agent = site.agent(3);
    let set = |errors| {
        for (node, port) in [(LEAF_1, 7), (&host(3), 1)] {
            site.ibsim.set(node, port, "PortCounters.PortRcvErrors", errors);
            site.reread(node, port);
        }
    };
    set(20);
    site.ibsim.unlink(LEAF_1, 4);
    wait_until("the problem", || site.problem_kinds().contains(&"link_down".into()));
    first.stop();
    let second = site.serve(&[]);
    set(23);
    agent.stop();
    // The aggregator must be heard of again after the window, or the next reading would reach into it.
    let next_second =
        |last: String| ibscope_tests::wait_for("a second", || Some(whole_second()).filter(|now| *now != last));
    let until = next_second(whole_second());
    next_second(next_second(until.clone()));
    std::fs::write(fixture("answers-1.json"), format!("{}\n", answers(&site, &since, &until))).unwrap();
    run(site.command(&["store", "backup"]).arg(fixture("backup-1"))).success();
    second.stop();
    let mut tar = Command::new("tar");
    tar.args(["--exclude=ballast", "--exclude=cap", "--numeric-owner", "-czf"]).arg(fixture("store-1.tar.gz"));
    run(tar.arg("-C").arg(site.ibsim.path("")).arg("state")).success();
}

#[tokio::test]
#[ignore = "writes the fixtures, which must not change once they are released"]
async fn record_the_agent_stream() {
    let site = Site::healthy();
    let tls = QuicServerConfig::try_from(Credentials::load(&site.certs()).unwrap().server_config().unwrap().0).unwrap();
    let endpoint =
        quinn::Endpoint::server(quinn::ServerConfig::with_crypto(Arc::new(tls)), "127.0.0.1:0".parse().unwrap())
            .unwrap();
    let (twin, inner) =
        (site.twin(), site.sysfs_agent_command(&site.twin(), 3, &endpoint.local_addr().unwrap().to_string()));
    // The recording machine's own name is not to be in it.
    let mut command = Command::new("unshare");
    command.args(["--map-root-user", "--uts", "sh", "-c", "hostname node3 && exec \"$@\"", "sh"]);
    let agent = Process::start(
        command.arg(inner.get_program()).args(inner.get_args()).env("IBSCOPE_AGENT_CONFIG", "/dev/null"),
    );
    let (mut send, mut receive) = endpoint.accept().await.unwrap().await.unwrap().accept_bi().await.unwrap();
    let mut stream = wire::read_version(&mut receive).await.unwrap().to_be_bytes().to_vec();
    send.write_all(&wire::frame(&AggregatorMessage::Welcome { interval: Duration::from_millis(300), clock: 0 }))
        .await
        .unwrap();
    for number in 0.. {
        let message: AgentMessage = wire::read_message(&mut receive).await.unwrap();
        stream.extend(wire::frame(&message));
        if message == AgentMessage::Goodbye {
            break;
        } else if number == 2 {
            twin.count(host_port(3), Counter::RcvErrors, 9);
            twin.count(host_port(3), Counter::XmitData, 1_000);
            site.show(&twin, 3);
        } else if number == 5 {
            agent.signal("TERM");
        }
    }
    std::fs::write(fixture("agent-stream-1"), stream).unwrap();
}
