//! A real slurmctld with no slurmd. It listens on every address, so it gets a network namespace of its own.
//! It sets its groups, which only the real root may.

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::process::isolated;
use crate::{Finished, Process, rig_libraries, rig_root, run, target, wait_until};

/// Slurm looks its addresses up, which fails where there is none but loopback's.
const ADDRESS: &str = "192.0.2.1";
const COMMANDS: [&str; 7] = ["sacct", "salloc", "sbatch", "scancel", "scontrol", "sinfo", "squeue"];

pub struct Slurm {
    pub controller: Process,
    folder: tempfile::TempDir,
}

impl Slurm {
    /// `nodes` is a host list. `topology` is the text of a topology.conf.
    pub fn start(nodes: &str, count: usize, topology: Option<&str>) -> Self {
        let (folder, root) = (tempfile::tempdir().unwrap(), target().join("rigs/slurm/usr"));
        let (here, libraries) =
            (folder.path().display(), root.join(format!("lib/{}-linux-gnu", std::env::consts::ARCH)));
        let plugins = libraries.join("slurm-wlm");
        let mut settings = format!(
            "ClusterName=test\nSlurmctldHost=head({ADDRESS})\nSlurmUser=root\nAuthType=auth/none\nCredType=cred/none\n\
             SlurmdTimeout=0\nSelectType=select/linear\nPluginDir={}\nStateSaveLocation={here}\nSlurmctldPidFile={here}/pid\n\
             MailProg=/bin/true\nSuspendProgram=/bin/true\nResumeProgram=/bin/true\nSuspendTime=100000\n\
             SchedulerParameters=sched_interval=1,bf_interval=1,batch_sched_delay=0\n\
             NodeName={nodes} NodeAddr=127.0.1.[1-{count}] CPUs=1 State=IDLE\nPartitionName=all Nodes=ALL Default=YES State=UP\n",
            plugins.display()
        );
        if let Some(topology) = topology {
            settings += "TopologyPlugin=topology/tree\n";
            std::fs::write(folder.path().join("topology.conf"), topology).unwrap();
        }
        std::fs::write(folder.path().join("slurm.conf"), settings).unwrap();
        let search = [&libraries, &plugins, &rig_libraries()].map(|path| path.display().to_string()).join(":");
        let variables = format!("SLURM_CONF={here}/slurm.conf LD_LIBRARY_PATH={search}");
        let ip = rig_root().join("bin/ip");
        let script = format!(
            "export {variables}; hostname head && {0} link set lo up && {0} address add {ADDRESS} dev lo && exec {1}/sbin/slurmctld-wlm -D",
            ip.display(),
            root.display()
        );
        let controller =
            Process::start(isolated(Path::new("/usr/bin/unshare")).args(["--net", "--uts", "sh", "-c", &script]));
        let slurm = Self { controller, folder };
        let enter = format!("nsenter --target {} --net --uts", slurm.controller.id());
        for name in COMMANDS {
            slurm.set_command(
                name,
                &format!("unset LD_PRELOAD; {variables} exec {enter} {}/bin/{name} \"$@\"", root.display()),
            );
        }
        wait_until("the controller", || slurm.try_to("scontrol", &["ping"]).out.contains("UP"));
        slurm
    }

    /// A search path that has its commands.
    pub fn path(&self) -> String {
        format!("{}:/usr/bin:/bin", self.folder.path().display())
    }

    fn command(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// Puts a shell script in the place of a command, and returns the one that was there.
    pub fn set_command(&self, name: &str, script: &str) -> String {
        let (earlier, draft) = (std::fs::read_to_string(self.command(name)).unwrap_or_default(), self.command("draft"));
        // A file that one of our threads has had open while another started a program may be too busy to run.
        run(Command::new("sh").args(["-c", "printf '#!/bin/sh\\n%s\\n' \"$1\" >\"$0\""]).arg(&draft).arg(script))
            .success();
        std::fs::set_permissions(&draft, std::fs::Permissions::from_mode(0o755)).unwrap();
        std::fs::rename(draft, self.command(name)).unwrap();
        earlier
    }

    pub fn try_to(&self, name: &str, arguments: &[&str]) -> Finished {
        run(isolated(&self.command(name)).current_dir(&self.folder).args(arguments))
    }

    #[track_caller]
    pub fn run(&self, name: &str, arguments: &[&str]) -> String {
        self.try_to(name, arguments).success()
    }

    /// Returns the id of a job that runs until it is cancelled.
    #[track_caller]
    pub fn allocate(&self, arguments: &[&str]) -> String {
        let said = self.try_to("salloc", &[&["--no-shell"], arguments].concat()).err;
        let (_, rest) = said.split_once("Granted job allocation ").unwrap_or_else(|| panic!("{said}"));
        rest.split_whitespace().next().unwrap().to_owned()
    }
}
