//! The playbook takes a running cluster of 0.1.0 to this version and back.

use ibscope_common::counter::Counter;
use ibscope_common::topology::Topology;
use ibscope_sim::{Fabric, Time};
use ibscope_tests::topology::{self, host_port};
use ibscope_tests::{checkout, run, target, wait_until};
use serde_json::Value;

use crate::ansible::play;
use crate::host::Host;

const OLD: &str = "0.1.0";
const NEW: &str = env!("CARGO_PKG_VERSION");
const INVENTORY: &str = "
all:
  vars: {ansible_become: false, ansible_ssh_transfer_method: piped}
ibscope_aggregators:
  hosts: {head: }
  vars:
    ibscope_aggregator_settings: {interval: 1s, traps: false, sweep: [switch]}
ibscope_agents:
  hosts: {node3: }
  vars:
    ibscope_agent_settings: {counters: sysfs, sysfs: /opt/sys}
";

#[test]
#[ignore = "builds the packages of 0.1.0 too, which takes long"]
fn either_side_first_and_back_with_nothing_lost() {
    let (_turn, folder) = (crate::turn_as_root(), tempfile::tempdir().unwrap());
    let (folder, released) = (folder.path(), target().join("released").join(OLD));
    let [old, new] = [OLD, NEW].map(|version| folder.join(version));
    crate::build_packages(&new, 1);
    let mut build = crate::package_builder(&released.join("source"));
    run(build.env("CARGO_TARGET_DIR", target()).env("IBSCOPE_RELEASE", "1").arg(&old)).success();
    std::fs::write(folder.join("inventory.yml"), INVENTORY).unwrap();
    let [head, node] = ["head", "node3"].map(|name| Host::boot(folder, name));
    head.wire_to(&node, 3);
    head.start_fabric();
    head.run_on_ibsim("ibscope", 2);
    let twin = Fabric::new(Topology::parse(&topology::healthy()).unwrap(), host_port(1), Time::Real, 1);
    let count = |errors| {
        twin.count(host_port(3), Counter::RcvSwitchRelayErrors, errors);
        twin.write_sysfs(host_port(3).guid, "mlx5_0", &node.path("/opt/sys")).unwrap();
    };
    let ask = |words: &str| {
        serde_json::from_str::<Value>(&head.try_to(&format!("ibscope {words} --json")).out).unwrap_or_default()
    };
    count(0);
    play(&released.join("source"), folder, &old, "deploy.yml").success();
    wait_until("the first reading", || ask("counters node3")[0]["source"] == "agent");
    head.sh("ibscope silence leaf2 --for 1d --reason kept");
    let first_events = head.sh("ibscope events --kind silence_changed --csv | cut -d, -f1-3");

    let back = "-e ibscope_daemon_allow_downgrade=true";
    for (packages, flags, versions) in [
        (&new, "--limit head", [NEW, OLD]),
        (&new, "--limit node3", [NEW, NEW]),
        (&old, back, [OLD, OLD]),
        (&new, "--limit node3", [OLD, NEW]),
        (&new, "--limit head", [NEW, NEW]),
    ] {
        // Errors are counted all the while, so some fall into each restart.
        std::thread::scope(|scope| {
            let playing = scope.spawn(|| play(checkout(), folder, packages, &format!("deploy.yml {flags}")).success());
            while !playing.is_finished() {
                count(1);
                std::thread::sleep(std::time::Duration::from_millis(200));
            }
        });
        let truth = twin.truth(host_port(3), Counter::RcvSwitchRelayErrors);
        wait_until("every error, once, in the total and in the history", || {
            let port = ask("counters node3 --since 2000-01-01")[0].take();
            [&port["totals"], &port["increase"]].iter().all(|counts| counts["rcv_switch_relay_errors"] == truth)
        });
        let status = ask("status");
        assert_eq!([&status["version"], &ask("counters node3")[0]["agent"]["version"]], versions, "{flags}");
        assert_eq!(ask("silence --list")[0]["reason"], "kept");
        assert_eq!(head.sh("ibscope events --kind silence_changed --csv | cut -d, -f1-3"), first_events);
        assert_eq!(
            head.sh("ibscope events --kind batches_dropped --json; find /var/lib/ibscope -path '*/damaged/*'"),
            ""
        );
    }
    head.sh("test -L /etc/systemd/system/openibd.service.wants/ibscope.service");
    assert_ne!(play(checkout(), folder, &old, "deploy.yml --limit head").code, Some(0), "going back must be asked for");
}
