//! An installation on ibsim: certificates, a store, and the daemons as separate processes.

use std::path::PathBuf;
use std::process::Command;
use std::sync::OnceLock;

use ibscope_common::topology::Topology;
use ibscope_sim::{Fabric, Time};
use serde_json::Value;

use crate::process::Build;
use crate::topology::{self, guid, host};
use crate::{Finished, Ibsim, Process, ibscope, run, wait_for, wait_until};

/// OpenSM runs on host 1, and the aggregator on host 2.
pub struct Site {
    pub ibsim: Ibsim,
    /// What is run from now on.
    pub aggregator_build: Build,
    pub agent_build: Build,
    pub client_build: Build,
    /// The first aggregator picks a free port, and later ones take the same.
    address: OnceLock<String>,
}

impl Site {
    /// With no certificates yet.
    pub fn on(ibsim: Ibsim) -> Self {
        let build = Build::Current;
        Self { ibsim, aggregator_build: build, agent_build: build, client_build: build, address: OnceLock::new() }
    }

    pub fn healthy() -> Self {
        let site = Self::on(Ibsim::start(&topology::healthy(), &host(1), ""));
        run(ibscope().args(["certs", "init", "--name", "head", "--dir"]).arg(site.certs())).success();
        run(ibscope().args(["certs", "issue", "node[1-8]", "--dir"]).arg(site.certs())).success();
        site
    }

    pub fn certs(&self) -> PathBuf {
        self.ibsim.path("certs")
    }

    pub fn address(&self) -> &str {
        self.address.get().expect("an aggregator has been started")
    }

    pub fn serve_command(&self) -> Command {
        let mut command = self.ibsim.on(&host(2), self.aggregator_build.ibscope());
        command
            .env("IBSCOPE_INTERVAL", "300ms")
            .env("IBSCOPE_STATE_DIR", "state")
            .args(["serve", "--socket", "api.sock"]);
        command.args(["--certs", "certs", "--listen", self.address.get().map_or("127.0.0.1:0", String::as_str)]);
        command
    }

    pub fn serve(&self, arguments: &[&str]) -> Process {
        self.await_first_sweep(Process::start(self.serve_command().args(arguments)))
    }

    /// An aggregator with no agents beside OpenSM, which any topology allows.
    pub fn serve_alone(&self, arguments: &[&str]) -> Process {
        let mut command = self.ibsim.on(self.ibsim.manager_node(), self.aggregator_build.ibscope());
        command.args(["serve", "--socket", "api.sock", "--state-dir", "state"]).args(arguments);
        let aggregator = Process::start(&mut command);
        aggregator.wait_for_log("watching the fabric");
        wait_until("the first sweep", || self.status()["sweep"]["count"].as_u64() > Some(0));
        aggregator
    }

    /// An aggregator that gets its traps.
    pub fn listen(&self, arguments: &[&str]) -> Process {
        self.subscribed(Process::start(self.listen_command().args(arguments)))
    }

    /// ibsim hands Reports only to a client that poses as an SM.
    pub fn listen_command(&self) -> Command {
        let mut command = self.serve_command();
        command.env("SIM_SET_ISSM", "1");
        command
    }

    pub fn subscribed(&self, aggregator: Process) -> Process {
        let aggregator = self.await_first_sweep(aggregator);
        wait_until("the subscription", || self.status()["traps"]["subscribed"] == true);
        aggregator
    }

    pub fn await_first_sweep(&self, aggregator: Process) -> Process {
        aggregator.wait_for_log("listening for agents");
        self.address.get_or_init(|| self.status()["agents"]["listen"].as_str().unwrap().to_owned());
        wait_until("the first sweep", || self.status()["sweep"]["count"].as_u64() > Some(0));
        aggregator
    }

    pub fn agent_command(&self, number: u8) -> Command {
        let mut command = self.ibsim.on(&host(number), self.agent_build.agent());
        command.env("IBSCOPE_CERTS", format!("certs/agents/node{number}"));
        command.args(["--aggregator", self.address(), "--state-dir", "agent-state"]);
        command
    }

    /// Starts the agent of a host, and waits until it reads its port.
    pub fn agent(&self, number: u8) -> Process {
        let process = Process::start(&mut self.agent_command(number));
        process.wait_for_log("connected to");
        wait_until("the agent's first reading", || self.port(&host(number), 1)["source"] == "agent");
        process
    }

    /// The same fabric in our own simulator, which can write a host's sysfs and knows what it has counted.
    pub fn twin(&self) -> Fabric {
        Fabric::new(Topology::read(&self.ibsim.path("topology")).unwrap(), topology::host_port(1), Time::Real, 1)
    }

    /// An agent that reads only the tree that this writes from `twin`, and so needs no place on ibsim.
    pub fn sysfs_agent_command(&self, twin: &Fabric, number: u8, address: &str) -> Command {
        self.show(twin, number);
        let mut command = self.agent_build.agent();
        command
            .args(["--aggregator", address, "--counters", "sysfs", "--sysfs"])
            .arg(self.ibsim.path(&format!("sys{number}")));
        command.arg("--certs").arg(self.certs().join(format!("agents/node{number}")));
        command.arg("--state-dir").arg(self.ibsim.path("agent-state"));
        command
    }

    /// Brings a host's tree up to date.
    pub fn show(&self, twin: &Fabric, number: u8) {
        twin.write_sysfs(topology::host_port(number).guid, "mlx5_0", &self.ibsim.path(&format!("sys{number}")))
            .unwrap();
    }

    /// What all the stored samples of a port add up to.
    pub fn stored(&self, selector: &str, counter: &str) -> Value {
        self.ask(&["counters", selector, "--since", "2000-01-01", "--json"]).json()[0]["increase"][counter].clone()
    }

    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = self.client_build.ibscope();
        command.current_dir(self.ibsim.path("")).args(arguments).args(["--socket", "api.sock"]);
        command
    }

    pub fn ask(&self, arguments: &[&str]) -> Finished {
        run(&mut self.command(arguments))
    }

    pub fn status(&self) -> Value {
        self.ask(&["status", "--json"]).json()
    }

    pub fn port(&self, node: &str, port: u8) -> Value {
        self.ask(&["counters", "--json", &format!("{}/{port}", guid(node))]).json()[0].clone()
    }

    pub fn problems(&self) -> Vec<Value> {
        serde_json::from_value(self.ask(&["problems", "--json"]).json()).unwrap()
    }

    /// A file that a notifier writes to, or nothing while it is not there.
    pub fn written(&self, name: &str) -> String {
        std::fs::read_to_string(self.ibsim.path(name)).unwrap_or_default()
    }

    pub fn await_sweeps(&self, count: u64) {
        let done = || self.status()["sweep"]["count"].as_u64().unwrap();
        let wanted = done() + count;
        wait_until("more sweeps", || done() >= wanted);
    }

    pub fn problem_kinds(&self) -> Vec<Value> {
        self.problems().into_iter().map(|mut problem| problem["kind"].take()).collect()
    }

    pub fn events(&self, kind: &str) -> Vec<Value> {
        let lines = self.ask(&["events", "--json", "--kind", kind]).success();
        lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    /// Waits for two more readings of a port, so that the second began after this call.
    pub fn reread(&self, node: &str, port: u8) -> Value {
        let next = |last: Value| {
            wait_for("another reading", || Some(self.port(node, port)).filter(|now| now["time"] != last["time"]))
        };
        next(next(self.port(node, port)))
    }
}
