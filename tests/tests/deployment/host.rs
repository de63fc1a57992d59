//! Hosts that run a real systemd, each in its own namespaces.

use std::path::{Path, PathBuf};
use std::process::Command;

use ibscope_tests::topology::{self, host};
use ibscope_tests::{Finished, Process, checkout, run, target, wait_until};

pub struct Host {
    name: &'static str,
    folder: PathBuf,
    booter: Process,
    first_process: String,
}

impl Host {
    pub fn boot(folder: &Path, name: &'static str) -> Self {
        let mut boot = Command::new(checkout().join("tests/machines/boot-host"));
        let booter = Process::start(boot.arg(target().join("rigs")).arg(folder.join(name)).arg(name));
        booter.wait_for_log("booting as process");
        let first_process = std::fs::read_to_string(folder.join(name).join("pid")).unwrap().trim().to_owned();
        let host = Self { name, folder: folder.to_owned(), booter, first_process };
        // Before that it still has this machine's root.
        wait_until("its systemd", || {
            std::fs::read(format!("/proc/{}/comm", host.first_process)).unwrap() == b"systemd\n"
        });
        wait_until("its boot", || host.try_to("systemctl is-active basic.target").code == Some(0));
        host
    }

    pub fn try_to(&self, script: &str) -> Finished {
        run(Command::new(checkout().join("tests/machines/enter"))
            .env("IBSCOPE_HOSTS", &self.folder)
            .args([self.name, script]))
    }

    #[track_caller]
    pub fn sh(&self, script: &str) -> String {
        self.try_to(&format!("set -e; {script}")).success().trim().to_owned()
    }

    /// A path of the host's, as it is seen from outside.
    pub fn path(&self, inside: &str) -> PathBuf {
        format!("/proc/{}/root{inside}", self.first_process).into()
    }

    pub fn copy_in(&self, folder: &Path, inside: &str) {
        run(Command::new("cp").arg("-r").arg(folder).arg(self.path(inside))).success();
    }

    /// Gives `other` a wire to this host, which it then knows as `head`.
    pub fn wire_to(&self, other: &Self, number: u8) {
        let mut add = Command::new("nsenter");
        add.args(["--net", "--target", &self.first_process, "--"]).arg(target().join("rigs/debian/bin/busybox"));
        self.sh(&format!("ip link add to{number} type veth peer name from{number}"));
        run(add.args(["ip", "link", "set", &format!("from{number}"), "netns", &other.first_process])).success();
        self.sh(&format!("ip address add 192.0.2.1 peer 192.0.2.{number} dev to{number}; ip link set to{number} up"));
        other.sh(&format!(
            "ip address add 192.0.2.{number} peer 192.0.2.1 dev from{number}; ip link set from{number} up"
        ));
        [self, other].iter().for_each(|host| drop(host.sh("echo 192.0.2.1 head >>/etc/hosts")));
    }

    /// The service then has that node's place on the host's own ibsim.
    pub fn run_on_ibsim(&self, service: &str, node: u8) {
        let settings = format!(
            "[Service]\nWorkingDirectory=/tmp\nEnvironment=SIM_HOST={} LD_PRELOAD=/usr/lib/x86_64-linux-gnu/umad2sim/libumad2sim.so\nWatchdogSec=8",
            host(node)
        );
        self.sh(&format!(
            "cd /etc/systemd/system; mkdir {service}.service.d; echo '{settings}' >{service}.service.d/ibsim.conf"
        ));
    }

    /// ibsim and OpenSM, which programs reach through `ibsim-run`.
    pub fn start_fabric(&self) {
        std::fs::write(self.path("/root/topology"), topology::healthy()).unwrap();
        self.sh("systemd-run --unit ibsim sh -c 'sleep infinity | ibsim -s /root/topology >/root/ibsim.log'");
        wait_until("ibsim", || self.try_to("grep 'sim>' /root/ibsim.log").code == Some(0));
        self.sh(&format!("systemd-run --unit sm -E SIM_HOST={} ibsim-run opensm -d2 -f /root/opensm.log", host(1)));
        wait_until("the subnet", || self.try_to("grep 'SUBNET UP' /root/opensm.log").code == Some(0));
    }
}

impl Drop for Host {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("--- {}\n{}", self.name, self.try_to("journalctl --no-pager -n 25").out);
        }
        self.booter.close_input();
    }
}
