//! A primary and its standby as two processes, each killed, cut off and restored.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use ibscope_tests::topology::{LEAF_1, LEAF_2, SPINE, host};
use ibscope_tests::{Finished, Process, Site, agent, http, ibscope, run, wait_until};
use serde_json::Value;

use crate::hardware::field;
use crate::isolation::SYMBOL_ERRORS;

/// The network from the standby to the primary. While it is cut, connections are taken and never answered.
struct Network {
    address: String,
    is_cut: Arc<AtomicBool>,
    _runtime: tokio::runtime::Runtime,
}

impl Network {
    fn to(server: String) -> Self {
        let (runtime, is_cut) = (tokio::runtime::Runtime::new().unwrap(), Arc::new(AtomicBool::new(false)));
        let (listener, flag) =
            (runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap(), is_cut.clone());
        let address = listener.local_addr().unwrap().to_string();
        let relay = async move |mut near: tokio::net::TcpStream, server: String, is_cut: Arc<AtomicBool>| {
            let mut far = tokio::net::TcpStream::connect(server).await?;
            let until_cut = async {
                while !is_cut.load(Ordering::Relaxed) {
                    tokio::time::sleep(std::time::Duration::from_millis(20)).await;
                }
            };
            tokio::select! {
                biased;
                () = until_cut => std::future::pending().await,
                copied = tokio::io::copy_bidirectional(&mut near, &mut far) => copied,
            }
        };
        runtime.spawn(async move {
            while let Ok((near, _)) = listener.accept().await {
                tokio::spawn(relay(near, server.clone(), flag.clone()));
            }
        });
        Self { address, is_cut, _runtime: runtime }
    }
}

struct Pair {
    site: Site,
    http: String,
    network: Network,
}

impl Pair {
    fn new() -> Self {
        let (site, http) = (Site::healthy(), http::free_address());
        std::fs::write(site.ibsim.path("token"), "the token of both\n").unwrap();
        for name in ["primary", "standby"] {
            let settings = format!(
                "http_token_file = 'token'\n[isolation]\nmode = 'act'\n[[notify]]\ncommand = ['sh', '-c', 'cat >>told-by-{name}']\nper_minute = 600"
            );
            std::fs::write(site.ibsim.path(&format!("{name}.toml")), settings).unwrap();
        }
        Self { network: Network::to(http.clone()), site, http }
    }

    fn primary(&self) -> Process {
        self.site.serve(&["--config", "primary.toml", "--http", &self.http])
    }

    fn standby(&self) -> Process {
        let mut command = self.site.ibsim.on(&host(4), ibscope());
        command.args("serve --config standby.toml --socket standby.sock --state-dir standby --interval 300ms --certs certs --listen 127.0.0.1:0".split(' '));
        let standby = Process::start(command.args(["--standby-of", &format!("http://{}", self.network.address)]));
        standby.wait_for_log("listening for agents");
        standby
    }

    fn ask_standby(&self, words: &str) -> Finished {
        run(ibscope().current_dir(self.site.ibsim.path("")).args(words.split(' ')).args(["--socket", "standby.sock"]))
    }

    fn status(&self) -> Value {
        self.ask_standby("status --json").json()
    }

    #[track_caller]
    fn await_role(&self, role: &str) {
        wait_until(role, || self.status()["pair"]["role"] == role);
    }

    #[track_caller]
    fn await_told(&self, text: &str) {
        wait_until(text, || self.site.written("told-by-standby").contains(text));
    }

    fn is_disabled(&self, port: u8) -> bool {
        field(&self.site, SPINE, port, "PhysLinkState") == "Disabled"
    }
}

#[test]
fn a_standby_takes_over_from_a_killed_primary_acts_once_it_is_promoted_and_hands_back() {
    let pair = Pair::new();
    let (site, primary, _standby) = (&pair.site, pair.primary(), pair.standby());
    let both = format!("{},{}", site.address(), pair.status()["agents"]["listen"].as_str().unwrap());
    let mut command = site.ibsim.on(&host(3), agent());
    let _agent = Process::start(command.args([
        "--aggregator",
        &both,
        "--certs",
        "certs/agents/node3",
        "--state-dir",
        "agent-state",
        "--socket",
        "check.sock",
    ]));
    let check = |ports: &str| {
        run(agent().current_dir(site.ibsim.path("")).args(["check", "--socket", "check.sock", "--ports", ports])).out
    };
    wait_until("the node to pass", || check("1") == "pass\n");

    site.ibsim.set(LEAF_2, 1, SYMBOL_ERRORS, 30_000);
    wait_until("the problem", || site.written("told-by-primary").contains("did not isolate"));
    site.ask(&["ack", "node5", "--ticket", "HPC-7"]).success();
    site.ask(&["silence", "node8", "--reason", "rack"]).success();
    wait_until("the standby to follow", || pair.ask_standby("silence --list").out.contains("rack"));
    assert_eq!((pair.ask_standby("problems node3").code, site.written("told-by-standby")), (Some(2), String::new()));
    assert!(pair.ask_standby("ack node5").err.contains("Do that on the primary"));

    site.ibsim.kill(primary);
    pair.await_told("The standby has taken over from the primary");
    wait_until("the node to pass by the standby", || check("1") == "pass\n");
    assert!(pair.ask_standby("problems node5").out.contains("Ticket: HPC-7"));
    site.ibsim.set(LEAF_2, 5, SYMBOL_ERRORS, 30_000);
    pair.await_told("this standby has not been promoted");
    assert!(pair.ask_standby("port disable leaf2/5 --yes").err.contains("only watches"));
    pair.ask_standby("promote --yes").success();
    pair.await_told("is isolated");

    let _primary = pair.primary();
    pair.await_told("It has left these ports disabled: spine/3");
    pair.await_role("following");
    wait_until("the primary to act", || site.status()["pair"]["acts"] == true);
    assert!(
        pair.is_disabled(3) && !site.written("told-by-standby").contains("node5"),
        "{}",
        site.written("told-by-standby")
    );
    assert!(pair.ask_standby("problems --since 1h").out.contains("was observed"));
}

#[test]
fn in_a_partition_only_the_primary_acts_and_one_that_restarts_meanwhile_waits_for_its_standby() {
    let pair = Pair::new();
    let (site, primary, standby) = (&pair.site, pair.primary(), pair.standby());
    wait_until("the primary to hear of it", || site.status()["pair"]["acts"] == true);
    assert!(pair.ask_standby("promote --yes").err.contains("only one may be active"));

    pair.network.is_cut.store(true, Ordering::Relaxed);
    pair.await_role("watching");
    site.ibsim.set(LEAF_2, 5, SYMBOL_ERRORS, 30_000);
    wait_until("the isolation", || site.events("link_isolated").len() == 1);
    assert!(pair.is_disabled(3));
    assert_eq!(pair.ask_standby("events --kind port_changed,counters_cleared --json").out, "");

    site.ibsim.kill(standby);
    primary.stop();
    let _primary = pair.primary();
    site.ibsim.set(LEAF_1, 5, SYMBOL_ERRORS, 30_000);
    wait_until("the refusal", || site.written("told-by-primary").contains("has not confirmed that it is passive"));

    pair.network.is_cut.store(false, Ordering::Relaxed);
    let _standby = pair.standby();
    wait_until("the second isolation", || pair.status()["isolation"]["isolated"] == 2);
    assert_eq!(pair.status()["pair"]["role"], "following");
}
