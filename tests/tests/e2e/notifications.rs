use std::cell::Cell;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream, UdpSocket};
use std::path::Path;
use std::time::{Duration, Instant};

use ibscope_tests::topology::{LEAF_1, LEAF_2};
use ibscope_tests::{Process, Site, ibscope, rig, rig_with_its_files, run, wait_for, wait_until};
use serde_json::Value;

const PULLED: &str = "The link between leaf1/4 and node4 HCA-1/1 is down";

pub fn serve_with(site: &Site, settings: &str) -> Process {
    std::fs::write(site.ibsim.path("ibscope.toml"), settings).unwrap();
    site.listen(&["--config", "ibscope.toml"])
}

fn lines(path: &Path) -> Vec<Value> {
    let text = std::fs::read_to_string(path).unwrap_or_default();
    text.split_inclusive('\n')
        .filter(|line| line.ends_with('\n'))
        .map(|line| serde_json::from_str(line).unwrap())
        .collect()
}

#[test]
fn a_command_gets_the_event_with_no_shell_and_one_that_hangs_is_killed_with_its_children() {
    let site = Site::healthy();
    let settings = r#"
        [[notify]]
        name = "stuck"
        command = ["sh", "-c", "sleep 1000 & echo $! >> children; wait"]
        timeout = "300ms"
        [[notify]]
        name = "tee"
        command = ["tee", "-a", "$HOME; log"]
        events = ["link_up"]
    "#;
    let _aggregator = serve_with(&site, settings);
    site.ibsim.unlink(LEAF_1, 4);
    let log = site.ibsim.path("$HOME; log");
    let message = wait_for("the hook", || lines(&log).pop());
    assert_eq!(
        [&message["kind"], &message["problem"]["kind"], &message["summary"]],
        ["problem_opened", "link_down", PULLED]
    );
    site.ibsim.relink(LEAF_1, 4);
    let kinds = || {
        lines(&log)
            .iter()
            .flat_map(|message| message["group"].as_array().unwrap().clone())
            .map(|mut event| event["kind"].take())
            .collect::<Vec<_>>()
    };
    wait_until("the rest", || kinds() == ["problem_opened", "link_up", "problem_resolved"]);

    wait_until("the time limit", || {
        site.ask(&["status"]).success().contains("stuck is failing, with 2 waiting: it did not finish within 300ms")
    });
    let first_child = std::fs::read_to_string(site.ibsim.path("children")).unwrap().lines().next().unwrap().to_owned();
    wait_until("its child to be killed", || {
        std::fs::read(format!("/proc/{first_child}/cmdline")).unwrap_or_default().is_empty()
    });

    let tried = site.ask(&["notify", "test"]);
    assert!(tried.code == Some(2) && tried.out.contains("FAILED") && tried.err.contains("1 of 2"), "{tried:?}");
    assert_eq!(kinds().last().unwrap(), "test");
}

/// Takes one request, answers it with `status`, and returns its head and body.
pub fn receive(listener: &TcpListener, status: &str) -> (String, Value) {
    receive_by_size(listener, |_| status)
}

fn receive_by_size<'a>(listener: &TcpListener, status: impl Fn(usize) -> &'a str) -> (String, Value) {
    let (stream, _) = wait_for("a request", || listener.accept().ok());
    let (mut reader, mut head) = (BufReader::new(&stream), String::new());
    while !head.ends_with("\r\n\r\n") {
        assert!(reader.read_line(&mut head).unwrap() > 0);
    }
    let length = head.lines().find_map(|line| line.strip_prefix("content-length: ")).unwrap().parse().unwrap();
    let mut body = vec![0; length];
    reader.read_exact(&mut body).unwrap();
    let status = status(length);
    write!(&stream, "HTTP/1.1 {status}\r\ncontent-length: 0\r\nconnection: close\r\n\r\n").unwrap();
    (head, serde_json::from_slice(&body).unwrap())
}

#[test]
fn a_webhook_is_retried_from_a_queue_that_survives_a_restart_and_its_address_is_never_logged() {
    let (site, listener) = (Site::healthy(), TcpListener::bind("127.0.0.1:0").unwrap());
    listener.set_nonblocking(true).unwrap();
    std::fs::write(site.ibsim.path("token"), "sesame\n").unwrap();
    let settings =
        format!("[[notify]]\nwebhook = 'http://{}/secret'\ntoken_file = 'token'", listener.local_addr().unwrap());
    let aggregator = serve_with(&site, &settings);
    site.ibsim.unlink(LEAF_1, 4);
    let (head, first) = receive(&listener, "503 Busy");
    assert!(head.starts_with("POST /secret ") && head.contains("authorization: Bearer sesame\r\n"), "{head}");
    assert_eq!(first["text"].as_str().unwrap().lines().next().unwrap(), format!("[critical] {PULLED}"));
    let log = aggregator.wait_for_log("the receiver answered 503");
    assert!(!log.contains("secret") && !log.contains("sesame"));
    aggregator.stop();
    while listener.accept().is_ok() {}

    let _aggregator = serve_with(&site, &settings);
    assert_eq!(receive(&listener, "200 OK").1, first);
    wait_until("the queue to empty", || site.status()["notifiers"][0]["waiting"] == 0);
}

#[test]
fn a_message_that_is_too_large_is_split_and_no_part_is_sent_again_after_a_wait_that_was_asked_for() {
    let (site, listener) = (Site::healthy(), TcpListener::bind("127.0.0.1:0").unwrap());
    listener.set_nonblocking(true).unwrap();
    let _aggregator = serve_with(
        &site,
        &format!("[[notify]]\nwebhook = 'http://{}/'\ngroup_wait = '4s'", listener.local_addr().unwrap()),
    );
    [(LEAF_1, 3), (LEAF_1, 4), (LEAF_2, 1), (LEAF_2, 2), (LEAF_2, 3), (LEAF_2, 4)]
        .into_iter()
        .for_each(|(leaf, port)| site.ibsim.unlink(leaf, port));
    let (mut told, refusals) = (Vec::new(), Cell::new(0));
    let mut take_part = || loop {
        let before = refusals.get();
        let (_, message) = receive_by_size(&listener, |bytes| {
            if bytes > 3_000 {
                refusals.set(before + 1);
                "413 Too Large"
            } else {
                "200 OK"
            }
        });
        if refusals.get() == before {
            told.extend(message["group"].as_array().unwrap().iter().map(|event| event["id"].as_u64().unwrap()));
            return told.clone();
        }
    };
    take_part();
    let asked = Instant::now();
    receive(&listener, "429 Busy\r\nretry-after: 4");
    let mut told = take_part();
    assert!(asked.elapsed() >= Duration::from_secs(4));
    while told.len() < 6 {
        told = take_part();
    }
    assert!(told.len() == 6 && told.is_sorted_by(|one, other| one < other) && refusals.get() > 0, "{told:?}");
    wait_until("the tally", || site.status()["notifiers"][0]["sent"] == 6);
}

fn active_alerts(address: &str) -> Vec<Value> {
    let (mut stream, mut answer) = (TcpStream::connect(address).unwrap(), String::new());
    write!(stream, "GET /api/v2/alerts HTTP/1.0\r\n\r\n").and_then(|()| stream.read_to_string(&mut answer)).unwrap();
    serde_json::from_str(answer.split_once("\r\n\r\n").unwrap().1).unwrap()
}

#[test]
fn a_real_alertmanager_gets_a_problem_its_worsening_and_its_end() {
    let site = Site::healthy();
    std::fs::write(site.ibsim.path("alertmanager.yml"), "route: {receiver: nobody}\nreceivers: [{name: nobody}]")
        .unwrap();
    let mut command = rig_with_its_files("usr/bin/prometheus-alertmanager");
    command.current_dir(site.ibsim.path("")).args(["--config.file=alertmanager.yml", "--storage.path=alerts"]);
    let alertmanager = Process::start(command.args(["--web.listen-address=127.0.0.1:0", "--cluster.listen-address="]));
    let log = alertmanager.wait_for_log("TLS is disabled");
    let address = log.split_once("address=").unwrap().1.split_whitespace().next().unwrap();
    let aggregator = serve_with(&site, &format!("[[notify]]\nalertmanager = 'http://{address}'\nper_minute = 600"));

    let only_alert = |severity: &str| {
        wait_for("the alert", || {
            Some(active_alerts(address)).filter(|all| all.len() == 1 && all[0]["labels"]["severity"] == severity)
        })
        .remove(0)
    };
    site.ibsim.set(LEAF_2, 2, "PortCounters.SymbolErrorCounter", 10);
    assert_eq!(only_alert("warning")["labels"]["alertname"], "ibscope_bit_errors");
    assert_eq!(
        only_alert("warning")["labels"]["fabric"],
        site.ask(&["show", "node2", "--json"]).json()["nodes"][0]["ports"][0]["port_guid"]
    );
    site.ask(&["ack", "leaf2/2"]).success();
    wait_until("the silence", || only_alert("warning")["status"]["state"] == "suppressed");
    site.ibsim.set(LEAF_2, 2, "PortCounters.SymbolErrorCounter", 900);
    assert_eq!(only_alert("critical")["status"]["silencedBy"], serde_json::json!([]), "it has got worse");
    site.ask(&["ack", "bit_errors"]).success();
    wait_until("the second silence", || only_alert("critical")["status"]["state"] == "suppressed");
    let notes = only_alert("critical")["annotations"].take();
    assert_eq!([&notes["end"], &notes["other_end"]], ["leaf2/2", "node6 HCA-1/1"]);
    site.ask(&["forget", "leaf2/2"]).success();
    wait_until("the alert to end", || active_alerts(address).is_empty());
    site.ask(&["notify", "test"]).success();
    assert_eq!(only_alert("info")["labels"]["alertname"], "ibscope_event_test");
    std::fs::write(
        site.ibsim.path("ibscope.toml"),
        format!("[heartbeat]\nalertmanager = 'http://{address}'\nevery = '1s'"),
    )
    .unwrap();
    aggregator.signal("HUP");
    let has_watchdog = || active_alerts(address).iter().any(|alert| alert["labels"]["alertname"] == "ibscope_watchdog");
    wait_until("the watchdog", has_watchdog);
    site.ibsim.kill(aggregator);
    wait_until("the watchdog to end", || !has_watchdog());
}

#[test]
fn a_real_snmptrapd_reads_the_traps_with_our_mib() {
    let site = Site::healthy();
    let address = UdpSocket::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let settings = format!("[[notify]]\nsnmp = '{address}'\ncommunity = 'fabric'");
    let _aggregator = serve_with(&site, &settings);
    assert!(site.ask(&["notify", "test"]).out.contains("Connection refused"));

    std::fs::create_dir(site.ibsim.path("mibs")).unwrap();
    std::fs::write(site.ibsim.path("mibs/IBSCOPE-MIB.txt"), run(ibscope().args(["notify", "mib"])).success()).unwrap();
    std::fs::write(site.ibsim.path("snmptrapd.conf"), "[snmp] persistentDir .\n[snmptrapd] authCommunity log fabric\n")
        .unwrap();
    let mut command = rig("usr/sbin/snmptrapd");
    command.current_dir(site.ibsim.path("")).env("SNMP_PERSISTENT_DIR", site.ibsim.path("snmp"));
    command.args(["-f", "-n", "-X", "-Lo", "-C", "-c", "snmptrapd.conf", "-M", "mibs", "-m", "IBSCOPE-MIB"]);
    let snmptrapd = Process::start(command.arg(format!("udp:{address}")));
    snmptrapd.wait_for_log("NET-SNMP version");

    site.ibsim.unlink(LEAF_1, 4);
    let log = snmptrapd.wait_for_log("ibscopeOtherEnd");
    for part in [
        "OID: IBSCOPE-MIB::ibscopeProblemOpened",
        "ibscopeSeverity.0 = INTEGER: critical(3)",
        &format!("ibscopeSummary.0 = STRING: \"{PULLED}\""),
    ] {
        assert!(log.contains(part), "{log}");
    }
    site.ibsim.relink(LEAF_1, 4);
    snmptrapd.wait_for_log("ibscopeProblemResolved");
}

#[test]
fn a_notifier_can_be_tried_without_an_aggregator_and_its_mistakes_name_their_line() {
    let folder = tempfile::tempdir().unwrap();
    let with = |settings: &str, arguments: &[&str]| {
        std::fs::write(folder.path().join("file"), settings).unwrap();
        run(ibscope().current_dir(&folder).args(arguments).args(["--config", "file", "--socket", "none"]))
    };
    with("[[notify]]\ncommand = ['tee', 'got']", &["notify", "test"]).success();
    assert_eq!(lines(&folder.path().join("got"))[0]["kind"], "test");
    assert!(
        with("[[notify]]\ncommand = ['sh', '-c', 'echo no pager >&2; exit 3']", &["notify", "test"])
            .out
            .contains("exit status: 3: no pager")
    );
    let checked = with("[[notify]]\ncommand = ['no-pager']\n[heartbeat]\ncommand = ['true']", &["config", "check"]);
    assert_eq!(checked.code, Some(0));
    assert_eq!(checked.err.trim(), "The program \"no-pager\" is not installed here, or may not be run.");
    for (table, said) in [
        ("name = 'a'", "line 2: a notifier needs exactly one of"),
        ("webhook = 'chat/secret'", "line 2: `webhook` is not a URL"),
        ("command = 'page --now'", "line 3: this setting is a list"),
        ("snmp = 'a'\nproblems = ['flaping']", "line 4: unknown variant `flaping`"),
        ("snmp = 'a'\n[[notify]]\nsnmp = 'b'", "two notifiers are called \"snmp\""),
    ] {
        let checked = with(&format!("\n[[notify]]\n{table}"), &["config", "check"]);
        assert!(checked.code == Some(2) && checked.err.contains(said), "{checked:?}");
    }
}
