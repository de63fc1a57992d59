//! ibsim with a real OpenSM, and the infiniband-diags tools as judges.

use std::collections::BTreeMap;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::process::rig_libraries;
use crate::{Process, rig, run, wait_for, wait_until};

pub struct Ibsim {
    // Dropped in this order.
    manager: Option<Process>,
    simulator: Process,
    folder: tempfile::TempDir,
    manager_node: String,
    pub manager_options: String,
}

/// The simulator's sockets are named after `folder`.
pub(crate) fn client_of(folder: &Path, node: &str, mut command: Command) -> Command {
    let preload = rig_libraries().join("umad2sim/libumad2sim.so");
    assert!(Path::exists(&preload), "{} is missing: run the tests with tests/run", preload.display());
    command.current_dir(folder).env("LD_PRELOAD", preload).env("LD_LIBRARY_PATH", rig_libraries());
    command.env("IBSIM_SOCKNAME", folder.file_name().unwrap()).env("SIM_HOST", node);
    command
}

impl Ibsim {
    /// Starts the simulator on an `ibnetdiscover` file, and OpenSM on `manager_node`.
    pub fn start(topology: &str, manager_node: &str, manager_options: &str) -> Self {
        let folder = tempfile::Builder::new().prefix("ibsim").tempdir().unwrap();
        std::fs::write(folder.path().join("topology"), topology).unwrap();
        let mut command = rig("usr/bin/ibsim");
        command.current_dir(folder.path()).env("IBSIM_SOCKNAME", folder.path().file_name().unwrap());
        if topology.len() > 100_000 {
            command.args(["-N", "20000", "-S", "2000", "-P", "200000", "-L", "49152"]);
        }
        let simulator = Process::start(command.args(["-s", "topology"]));
        simulator.wait_for_log("sim>");
        let (manager_node, manager_options) = (manager_node.to_owned(), manager_options.to_owned());
        let mut ibsim = Self { manager: None, simulator, folder, manager_node, manager_options };
        ibsim.start_manager();
        ibsim
    }

    /// On a capture, with OpenSM on the node that it was taken from.
    pub fn of_capture(text: &str) -> Self {
        Self::start(text, &format!("H-{}", &text.split_once("Initiated from node ").unwrap().1[..16]), "")
    }

    pub fn manager_node(&self) -> &str {
        &self.manager_node
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn start_manager(&mut self) {
        let (options, log) = (self.path("opensm.conf"), self.path("opensm.log"));
        let dumps = self.folder.path().display();
        let fixed = format!("force_log_flush TRUE\nignore_other_sm TRUE\ndump_files_dir {dumps}\n");
        std::fs::write(&options, fixed + &self.manager_options).unwrap();
        let _ = std::fs::remove_file(&log);
        let mut command = self.on(&self.manager_node, rig("usr/sbin/opensm"));
        command.env("OSM_CACHE_DIR", self.folder.path()).env("OSM_TMP_DIR", self.folder.path());
        self.manager = Some(Process::start(command.arg("-F").arg(options).arg("-f").arg(&log)));
        wait_until("the subnet to come up", || {
            std::fs::read_to_string(&log).is_ok_and(|log| log.contains("SUBNET UP"))
        });
    }

    pub fn simulator(&self) -> &Process {
        &self.simulator
    }

    pub fn manager(&self) -> &Process {
        self.manager.as_ref().unwrap()
    }

    pub fn kill_manager(&mut self) {
        let manager = self.manager.take().unwrap();
        self.kill(manager);
    }

    /// Makes `command` run on a simulated node, and keeps it from the host's own devices.
    pub fn on(&self, node: &str, command: Command) -> Command {
        client_of(self.folder.path(), node, command)
    }

    /// Runs one of infiniband-diags on the manager's node.
    #[track_caller]
    pub fn tool(&self, name: &str, arguments: &[&str]) -> String {
        run(self.on(&self.manager_node, rig(&format!("usr/sbin/{name}"))).args(arguments)).success()
    }

    /// The fields that `perfquery` prints for a port.
    pub fn perfquery(&self, flags: &[&str], lid: u64, port: u8) -> BTreeMap<String, u64> {
        let printed = self.tool("perfquery", &[flags, &[&lid.to_string(), &port.to_string()]].concat());
        let fields = printed.lines().filter_map(|line| line.split_once(':'));
        fields
            .filter_map(|(name, value)| Some((name.to_owned(), value.trim_start_matches('.').parse().ok()?)))
            .collect()
    }

    /// Types a command, and returns what it printed.
    #[track_caller]
    pub fn console(&self, command: &str) -> String {
        let before = self.simulator.log().len();
        self.simulator.input().write_all(format!("{command}\n").as_bytes()).unwrap();
        let printed = wait_for("ibsim's prompt", || {
            Some(self.simulator.log()[before..].to_owned()).filter(|new| new.contains("sim>"))
        });
        assert!(!printed.contains("not found"), "{command}: {printed}");
        printed
    }

    pub fn unlink(&self, node: &str, port: u8) {
        self.console(&format!("Unlink \"{node}\"[{port}]"));
    }

    pub fn relink(&self, node: &str, port: u8) {
        self.console(&format!("ReLink \"{node}\"[{port}]"));
    }

    /// Whether the node leaves every SMP for its PortInfo unanswered.
    pub fn drop_port_info(&self, node: &str, drops: bool) {
        const PORT_INFO: u16 = 0x15;
        self.console(&format!("Error \"{node}\" {} {PORT_INFO}", if drops { 100 } else { 0 }));
    }

    /// Sets a counter, named as in `PortCounters.SymbolErrorCounter`.
    pub fn set(&self, node: &str, port: u8, counter: &str, value: u64) {
        self.console(&format!("PerformanceSet \"{node}\"[{port}] {counter}={value}"));
    }

    /// Sends SIGKILL, and frees the client's place, of which there are only ten.
    pub fn kill(&self, client: Process) {
        let pid = format!("pid {} ", client.id());
        drop(client);
        let attached = self.console("Attached");
        if let Some(line) = attached.lines().find(|line| line.contains(&pid)) {
            let number = line.split("Client ").nth(1).and_then(|rest| rest.split(':').next()).unwrap();
            self.console(&format!("X {number}"));
        }
    }
}
