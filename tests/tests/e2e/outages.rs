//! A bad network, wrong clocks, and every agent coming back at once.

use std::process::Command;

use ibscope_common::counter::Counter;
use ibscope_sim::Fabric;
use ibscope_tests::topology::{LEAF_1, host, host_port};
use ibscope_tests::{Process, Site, ibscope, rig, rig_libraries, run, wait_until};

/// The agents' trees are not ibsim's counters, so the sweep must leave their ports alone.
const ONLY_SWITCHES: [&str; 2] = ["--sweep", "switch"];

fn count_errors(site: &Site, twin: &Fabric, number: u8, errors: u64) {
    twin.count(host_port(number), Counter::RcvErrors, errors);
    site.show(twin, number);
}

fn await_errors(site: &Site, number: u8, errors: u64) {
    wait_until("each error to be stored once", || site.stored(&format!("node{number}"), "rcv_errors") == errors);
    assert_eq!(site.port(&host(number), 1)["totals"]["rcv_errors"], errors);
}

/// Runs a test again in a network namespace of its own. Returns whether this is that run.
fn is_in_own_network(test: &str) -> bool {
    let is_inside = std::env::var_os("IBSCOPE_TEST_INSIDE").is_some();
    if !is_inside {
        let mut again = Command::new("unshare");
        again.args(["--map-root-user", "--net"]).arg(std::env::current_exe().unwrap()).args(["--exact", test]);
        assert!(run(again.env("IBSCOPE_TEST_INSIDE", "1")).success().contains("1 passed"));
    }
    is_inside
}

fn in_network_of(holder: &Process, inner: &Command) -> Command {
    let mut command = Command::new("/usr/bin/nsenter");
    command.env_clear().envs(inner.get_envs().filter_map(|(name, value)| Some((name, value?))));
    command.args(["--net", "--target", &holder.id().to_string()]).arg(inner.get_program()).args(inner.get_args());
    command
}

fn ip(words: &str) -> Command {
    let mut command = rig("bin/ip");
    command.args(words.split(' '));
    command
}

/// Passes datagrams between one client and `server`, and loses a fifth of them each way.
async fn lossy_relay(near: std::net::UdpSocket, server: String) {
    let (near, far) =
        (tokio::net::UdpSocket::from_std(near).unwrap(), tokio::net::UdpSocket::bind("127.0.0.1:0").await.unwrap());
    far.connect(server).await.unwrap();
    let (mut random, mut client, [mut up, mut down]) = (fastrand::Rng::with_seed(1), None, [[0; 2_048]; 2]);
    loop {
        let is_lost = random.u8(..5) == 0;
        tokio::select! {
            Ok((length, from)) = near.recv_from(&mut up) => if !is_lost {
                client = Some(from);
                let _ = far.send(&up[..length]).await;
            },
            Ok(length) = far.recv(&mut down) => if let (Some(client), false) = (client, is_lost) {
                let _ = near.send_to(&down[..length], client).await;
            },
        }
    }
}

#[test]
fn packet_loss_and_a_partition_lose_no_reading() {
    if !is_in_own_network("outages::packet_loss_and_a_partition_lose_no_reading") {
        return;
    }
    let node = Process::start(Command::new("unshare").args(["--net", "sh", "-c", "echo ready && exec cat"]));
    node.wait_for_log("ready");
    let veth = format!("link add name head type veth peer name node netns {}", node.id());
    for words in ["link set lo up", &veth, "address add 192.0.2.1/24 dev head", "link set head up"] {
        run(&mut ip(words)).success();
    }
    for words in ["address add 192.0.2.2/24 dev node", "link set node up"] {
        run(&mut in_network_of(&node, &ip(words))).success();
    }
    let (site, runtime) = (Site::healthy(), tokio::runtime::Runtime::new().unwrap());
    let (_aggregator, twin) = (site.serve(&ONLY_SWITCHES), site.twin());
    let socket = std::net::UdpSocket::bind("192.0.2.1:7473").unwrap();
    socket.set_nonblocking(true).unwrap();
    runtime.spawn(lossy_relay(socket, site.address().to_owned()));
    let agent = Process::start(&mut in_network_of(&node, &site.sysfs_agent_command(&twin, 3, "192.0.2.1")));
    await_errors(&site, 3, 0);
    count_errors(&site, &twin, 3, 5);
    await_errors(&site, 3, 5);

    let (failures, cut) = (|| agent.log().matches("not connected").count(), jiff::Timestamp::now());
    let before = failures();
    run(&mut ip("link set head down")).success();
    count_errors(&site, &twin, 3, 7);
    wait_until("the agent to give the connection up", || failures() > before);
    let mended = jiff::Timestamp::now();
    run(&mut ip("link set head up")).success();
    count_errors(&site, &twin, 3, 1);
    await_errors(&site, 3, 13);

    let (since, until) = (cut.to_string(), (mended - jiff::SignedDuration::from_secs(10)).to_string());
    let history =
        site.ask(&["history", "node3", "--since", &since, "--until", &until, "--step", "5s", "--json"]).json();
    let steps = history["links"][0]["steps"].as_array().unwrap();
    assert!(steps.iter().all(|step| step["counts"][0].is_object()), "the partition has left a gap: {steps:?}");
    assert_eq!(
        site.ask(&["counters", "node3", "--json", "--since", &since, "--until", &until]).json()[0]["increase"]["rcv_errors"],
        7
    );
}

/// Makes a program take its wall clock's error from `file`, afresh each time that it looks.
pub fn with_wrong_clock(mut command: Command, file: &std::path::Path) -> Command {
    let mut preload = command.get_envs().find(|(name, _)| *name == "LD_PRELOAD").unwrap().1.unwrap().to_owned();
    preload.extend([" ".as_ref(), rig_libraries().join("faketime/libfaketimeMT.so.1").as_os_str()]);
    command.env("LD_PRELOAD", preload).env("FAKETIME_TIMESTAMP_FILE", file);
    command.envs(
        ["FAKETIME_NO_CACHE", "FAKETIME_DONT_FAKE_MONOTONIC", "FAKETIME_DISABLE_SHM", "NO_FAKE_STAT"]
            .map(|name| (name, "1")),
    );
    command
}

pub fn set_clock(file: &std::path::Path, hours_ahead: i64) {
    std::fs::write(file.with_extension("draft"), format!("{hours_ahead:+}h\n")).unwrap();
    std::fs::rename(file.with_extension("draft"), file).unwrap();
}

#[test]
fn clocks_that_are_stepped_by_hours_either_way_change_no_count() {
    let site = Site::healthy();
    let clocks = ["head-clock", "node-clock"].map(|name| site.ibsim.path(name));
    let step = |hours: [i64; 2]| clocks.iter().zip(hours).for_each(|(file, hours)| set_clock(file, hours));
    step([0, 0]);
    let serve = || site.await_first_sweep(Process::start(&mut with_wrong_clock(site.serve_command(), &clocks[0])));
    let mut aggregator = serve();
    let _agent = Process::start(&mut with_wrong_clock(site.agent_command(3), &clocks[1]));
    wait_until("the agent", || site.port(&host(3), 1)["source"] == "agent");
    for (hours, errors) in [[5, -7], [-30, 9], [0, 0]].into_iter().zip(1..) {
        step(hours);
        for (node, port) in [(LEAF_1, 7), (&host(3), 1)] {
            site.ibsim.set(node, port, "PortCounters.PortRcvErrors", errors);
        }
        await_errors(&site, 3, errors);
        wait_until("the sweep's errors", || site.stored("leaf1/7", "rcv_errors") == errors);
        let read: jiff::Timestamp = site.port(&host(3), 1)["time"].as_str().unwrap().parse().unwrap();
        assert_eq!((read.duration_since(jiff::Timestamp::now()).as_secs_f64() / 3_600.0).round() as i64, hours[0]);
        if errors == 2 {
            aggregator.stop();
            aggregator = serve();
        }
    }
    assert_eq!((site.events("outside_reset"), site.events("host_rebooted")), (Vec::new(), Vec::new()));
    site.ask(&["store", "verify"]).success();
    aggregator.stop();
}

#[test]
fn all_agents_come_back_at_once_with_what_they_have_kept() {
    const AGENTS: u8 = 60;
    let site = Site::healthy();
    run(ibscope().args(["certs", "issue", &format!("node[9-{AGENTS}]"), "--dir"]).arg(site.certs())).success();
    let (aggregator, twin) = (site.serve(&[&ONLY_SWITCHES[..], &["--traps", "false"]].concat()), site.twin());
    let agents: Vec<Process> = (1..=AGENTS)
        .map(|number| Process::start(&mut site.sysfs_agent_command(&twin, number, site.address())))
        .collect();
    let all_are_connected = || site.status()["agents"]["connected"] == AGENTS;
    wait_until("all agents", all_are_connected);
    (1..=8).for_each(|number| await_errors(&site, number, 0));

    aggregator.stop();
    agents.iter().for_each(|agent| drop(agent.wait_for_log("not connected")));
    (1..=8).for_each(|number| count_errors(&site, &twin, number, number.into()));
    agents.iter().for_each(|agent| agent.signal("STOP"));
    let _aggregator = site.serve(&ONLY_SWITCHES);
    let ids = agents.iter().map(|agent| agent.id().to_string());
    run(Command::new("sh").args(["-c", "kill -s CONT \"$@\"", "sh"]).args(ids)).success();
    wait_until("all agents again", all_are_connected);
    (1..=8).for_each(|number| await_errors(&site, number, number.into()));
    assert_eq!(site.status()["agents"]["refused"], 0);
}
