//! Running Ansible against the hosts of a test.

use std::path::Path;
use std::process::Command;

use ibscope_tests::{Finished, checkout, run, target};

pub fn ansible(program: &str, folder: &Path) -> Command {
    let (tools, mut command) = (target().join("rigs/ansible"), Command::new("python3"));
    command.arg(tools.join("bin").join(program)).current_dir(checkout().join("ansible"));
    command.env("PYTHONPATH", &tools).env("ANSIBLE_HOME", folder.join("ansible")).env("XDG_CACHE_HOME", folder);
    command.env("PATH", format!("{}:{}", tools.join("bin").display(), std::env::var("PATH").unwrap()));
    command.env("LC_ALL", "C.UTF-8").env("ANSIBLE_PYTHON_INTERPRETER", "auto_silent");
    command
}

/// A playbook of the checkout `source`, with the inventory and the hosts in `folder`.
pub fn play(source: &Path, folder: &Path, packages: &Path, words: &str) -> Finished {
    let mut play = ansible("ansible-playbook", folder);
    play.current_dir(source.join("ansible"));
    play.env("ANSIBLE_SSH_EXECUTABLE", checkout().join("tests/machines/enter")).env("IBSCOPE_HOSTS", folder);
    play.env("ANSIBLE_PIPELINING", "1").arg("-i").arg(folder.join("inventory.yml"));
    run(play.arg("-e").arg(format!("ibscope_daemon_packages={}", packages.display())).args(words.split(' ')))
}
