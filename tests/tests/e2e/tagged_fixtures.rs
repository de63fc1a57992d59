//! What 0.2.0 wrote in tagged form, and sent in version 2 of the wire protocol. Every later version must read it.

use std::path::Path;
use std::process::Command;
use std::sync::Arc;
use std::time::Duration;

use ibscope_certs::Credentials;
use ibscope_common::counter::Counter;
use ibscope_common::wire::{AggregatorMessage, Framing, Protocol, ToAgent};
use ibscope_tests::topology::{host, host_port};
use ibscope_tests::{Demo, Finished, Process, Site, fake_agent, ibscope, run, wait_until};
use quinn::crypto::rustls::QuicServerConfig;
use serde_json::{Value, json};

use crate::fixtures::{KEEP_ALL, fixture, holds};

fn ask(folder: &Path, words: &str) -> Finished {
    run(ibscope().current_dir(folder).args(words.split(' ')).args(["--socket", "api.sock"]))
}

/// With no fabric, so that all that it says comes from the store in `folder`.
fn serve_blind(folder: &Path) -> Process {
    let flags = ["serve", "--state-dir", "state", "--socket", "api.sock", "--sysfs", "."];
    let aggregator = Process::start(ibscope().current_dir(folder).args(flags).args(KEEP_ALL));
    wait_until("the aggregator", || ask(folder, "status").code == Some(0));
    aggregator
}

fn answers(folder: &Path, since: &str, until: &str) -> Value {
    let (json, time) =
        (|words: &str| ask(folder, &format!("{words} --json")).json(), format!("--since {since} --until {until}"));
    let picked = |list: Value, names: &[&str]| {
        let pick = |item: &Value| Value::from_iter(names.iter().map(|&name| (name, item[name].clone())));
        Value::from_iter(list.as_array().unwrap().iter().map(pick))
    };
    let events = ask(folder, &format!("events {time} --json")).out;
    let events = Value::from_iter(events.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()));
    json!({
        "since": since,
        "until": until,
        "levels": json(&format!("history leaf02/3 {time}"))["links"][0]["levels"],
        "events": picked(events, &["id", "time", "kind", "summary"]),
        "problems": picked(json("problems --kind weak_transmitter --kind bit_errors"), &["id", "since", "remarks"]),
        "modules": picked(json("cables leaf02/3")[0]["modules"].take(), &["vendor", "part", "serial"]),
        "devices": picked(json("inventory spine01"), &["serial", "firmware"]),
        "jobs": picked(json(&format!("jobs {time}")), &["id", "user", "name", "host_list", "start"]),
        "pause": json("isolation")["pause"],
        "route": picked(json(&format!("route node001 node024 --at {until}"))["hops"].take(), &["from", "to"]),
    })
}

#[test]
fn a_store_and_a_backup_give_the_answers_that_they_gave_then() {
    let expected: Value = serde_json::from_slice(&std::fs::read(fixture("answers-2.json")).unwrap()).unwrap();
    for is_backup in [false, true] {
        let folder = tempfile::tempdir().unwrap();
        if is_backup {
            ask(folder.path(), &format!("store restore {} --state-dir state", fixture("backup-2").display())).success();
        } else {
            run(Command::new("tar").arg("-xf").arg(fixture("store-2.tar.gz")).arg("-C").arg(folder.path())).success();
        }
        ask(folder.path(), "store verify --state-dir state").success();
        let _aggregator = serve_blind(folder.path());
        let found = answers(folder.path(), expected["since"].as_str().unwrap(), expected["until"].as_str().unwrap());
        assert!(holds(&found, &expected), "{found:#}");
    }
}

#[tokio::test]
async fn a_stream_from_an_agent_is_counted() {
    let site = Site::healthy();
    let _aggregator = site.serve(&["--sweep", "switch"]);
    let config = fake_agent::config_offering(&site.certs().join("agents/node3"), Protocol::alpn_names());
    let endpoint = fake_agent::endpoint();
    let (mut send, _answers) = fake_agent::open(&endpoint, config, site.address().parse().unwrap()).await.unwrap();
    send.write_all(&std::fs::read(fixture("agent-stream-2")).unwrap()).await.unwrap();
    let site = tokio::task::spawn_blocking(move || {
        wait_until("its goodbye", || !site.events("agent_stopped").is_empty());
        site
    });
    let port = site.await.unwrap().port(&host(3), 1);
    assert_eq!([&port["totals"]["rcv_errors"], &port["agent"]["pcie_path"][0]["trained"]["lanes"]], [9, 16]);
}

#[test]
#[ignore = "writes the fixtures, which must not change once they are released"]
fn record_the_store() {
    let (since, demo, folder) = (jiff::Timestamp::now().to_string(), Demo::played(), tempfile::tempdir().unwrap());
    let (tell, folder) = (|words: &str| demo.ask(&words.split(' ').collect::<Vec<_>>()).success(), folder.path());
    ["ack leaf02/3 --ticket T-1 --note ordered", "isolation pause --reason test", "post-job 81235 --end"]
        .iter()
        .for_each(|words| drop(tell(words)));
    let until = jiff::Timestamp::now().to_string();
    tell(&format!("store backup {}", fixture("backup-2").display()));
    ask(folder, &format!("store restore {} --state-dir state", fixture("backup-2").display())).success();
    let aggregator = serve_blind(folder);
    std::fs::write(fixture("answers-2.json"), format!("{}\n", answers(folder, &since, &until))).unwrap();
    aggregator.stop();
    let mut tar = Command::new("tar");
    tar.args(["--exclude=ballast", "--exclude=cap", "--numeric-owner", "-czf"]).arg(fixture("store-2.tar.gz"));
    run(tar.arg("-C").arg(folder).arg("state")).success();
}

#[tokio::test]
#[ignore = "writes the fixtures, which must not change once they are released"]
async fn record_the_agent_stream() {
    let site = Site::healthy();
    let mut tls = Credentials::load(&site.certs()).unwrap().server_config().unwrap().0;
    tls.alpn_protocols = Protocol::alpn_names();
    let config = quinn::ServerConfig::with_crypto(Arc::new(QuicServerConfig::try_from(tls).unwrap()));
    let (endpoint, twin) = (quinn::Endpoint::server(config, "127.0.0.1:0".parse().unwrap()).unwrap(), site.twin());
    let inner = site.sysfs_agent_command(&twin, 3, &endpoint.local_addr().unwrap().to_string());
    // The recording machine's own name is not to be in it.
    let mut command = Command::new("unshare");
    command.args(["--map-root-user", "--uts", "sh", "-c", "hostname node3 && exec \"$@\"", "sh"]);
    let agent = Process::start(
        command.arg(inner.get_program()).args(inner.get_args()).env("IBSCOPE_AGENT_CONFIG", "/dev/null"),
    );
    let (mut send, mut receive) = endpoint.accept().await.unwrap().await.unwrap().accept_bi().await.unwrap();
    let welcome = ToAgent::V1(AggregatorMessage::Welcome { interval: Duration::from_millis(300), clock: 0 });
    send.write_all(&Framing::new(Protocol::V2).frame(&welcome)).await.unwrap();
    let mut stream = Vec::new();
    for number in 0.. {
        stream.extend(receive.read_chunk(usize::MAX, true).await.unwrap().unwrap().bytes);
        if stream.ends_with(b"goodbye\0") {
            break;
        } else if number == 3 {
            twin.count(host_port(3), Counter::RcvErrors, 9);
            site.show(&twin, 3);
        } else if number == 6 {
            agent.signal("TERM");
        }
    }
    std::fs::write(fixture("agent-stream-2"), stream).unwrap();
}
