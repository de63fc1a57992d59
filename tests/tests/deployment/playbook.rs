//! The playbook, for real, on three hosts. The head node runs both daemons.

use std::process::Command;

use ibscope_tests::{checkout, run, wait_until};
use serde_json::{Value, json};

use crate::ansible::{ansible, play};
use crate::host::Host;

const INVENTORY: &str = r#"
all:
  vars:
    ansible_become: false
    ansible_ssh_transfer_method: piped
ibscope_aggregators:
  hosts:
    head:
  vars:
    ibscope_aggregator_secrets:
      m_key: "0xfeedbeef"
    ibscope_aggregator_settings:
      interval: 1s
      traps: false
      m_key_file: /etc/ibscope/secrets/m_key
      rules: {off: [hot_link]}
      routing: {adaptive: true}
      slurm: {enabled: false}
      isolation: {mode: advise}
      thresholds: {xmit_discards: off, rcv_errors: 5}
      http: 127.0.0.1:7473
      remote_write:
        - {url: "http://127.0.0.1:7473/nowhere", fabric: compute, headers: {X-Scope-OrgID: 7}}
      notify:
        - command: [echo, "a \"quoted\" wörd"]
ibscope_agents:
  hosts:
    head:
    node[3:4]:
  vars:
    ibscope_agent_prolog: /etc/slurm/prolog.d/50-ibscope
    ibscope_agent_prolog_flags: --ports 1 --unknown fail
    ibscope_agent_nhc_scripts: /etc/nhc/scripts
"#;

/// What is added to that for a standby.
const PAIR: &str = r#"
ibscope_aggregators:
  hosts:
    head:
    node4:
      ibscope_aggregator_standby_of: http://head:7473
  vars:
    ibscope_aggregator_secrets:
      http_token: the token of both
    ibscope_aggregator_settings:
      interval: 1s
      traps: false
      http: 0.0.0.0:7473
      http_token_file: /etc/ibscope/secrets/http_token
"#;

#[test]
fn ansible_lint_finds_nothing_and_the_example_inventory_is_valid() {
    let (_turn, folder) = (crate::turn(), tempfile::tempdir().unwrap());
    let copy = folder.path().join("copy");
    run(Command::new("cp").arg("-r").arg(checkout().join("ansible")).arg(&copy)).success();
    run(ansible("ansible-lint", folder.path()).current_dir(copy).args(["--offline", "--strict"])).success();
    let listed =
        run(ansible("ansible-inventory", folder.path()).args(["--list", "-i", "inventory.example.yml"])).json();
    assert_eq!(listed["ibscope_agents"]["hosts"].as_array().unwrap().len(), 17);
}

#[test]
fn it_deploys_changes_nothing_the_second_time_and_then_renews_upgrades_and_removes() {
    let (_turn, folder) = (crate::turn_as_root(), tempfile::tempdir().unwrap());
    let (folder, packages) = (folder.path(), folder.path().join("packages"));
    crate::build_packages(&packages, 1);
    std::fs::write(folder.join("inventory.yml"), INVENTORY).unwrap();
    let hosts = ["head", "node3", "node4"].map(|name| Host::boot(folder, name));
    let [head, node3, node4] = &hosts;
    head.wire_to(node3, 3);
    head.start_fabric();
    head.run_on_ibsim("ibscope", 2);
    head.run_on_ibsim("ibscope-agent", 5);
    let play = |words: &str| play(checkout(), folder, &packages, words);
    let status = || serde_json::from_str::<Value>(&head.sh("ibscope status --json")).unwrap();
    let processes = || hosts.each_ref().map(|host| host.sh("systemctl show -P MainPID ibscope ibscope-agent"));

    // One host has no wire yet.
    let first = play("deploy.yml -v -e ibscope_agent_connect_seconds=10");
    assert!(
        first.out.contains("node4 has not connected to head") && first.out.matches("failed=0").count() == 2,
        "{}",
        first.out
    );
    assert!(
        !first.out.contains("feedbeef")
            && !first.out.contains("PRIVATE KEY")
            && !first.out.contains("LS0tLS1CRUdJTiBQ")
    );
    head.wire_to(node4, 4);
    let before = processes();
    let second = play("deploy.yml").success();
    assert_eq!(second.matches("changed=0").count(), 3, "{second}");
    assert_eq!(status()["agents"]["names"], json!(["head", "node3", "node4"]));
    wait_until("the head node's own port", || status()["agents"]["ports"] == 1);

    assert!(head.sh("ibscope status --url http://127.0.0.1:7473").contains("Remote    compute"));
    wait_until("the head node to pass", || head.try_to("ibscope-agent check").out == "pass\n");
    head.sh("env -i SLURMD_NODENAME=head /etc/slurm/prolog.d/50-ibscope; test -f /etc/nhc/scripts/ibscope.nhc");
    head.sh("echo 'IBSCOPE_CHECK=\"--ports 8' >/etc/ibscope/check.conf; env -i SLURMD_NODENAME=head /etc/slurm/prolog.d/50-ibscope");
    assert_eq!(
        node3.try_to("env -i SLURMD_NODENAME=node3 /etc/slurm/prolog.d/50-ibscope").code,
        Some(1),
        "it has no port"
    );

    let ca_key = head.sh("sed -n 3p /etc/ibscope/ca/ca.key");
    for node in [node3, node4] {
        assert_eq!(
            node.try_to(&format!("grep -rlF -e '{ca_key}' /etc /root /tmp /var/cache /var/lib /var/tmp")).out,
            ""
        );
        assert_eq!(node.sh("stat -c '%U %a' /etc/ibscope/agent-certs/node.key"), "ibscope-agent 600");
        assert_eq!(
            node.sh("ps -C ibscope-agent -o user:20=,ni=,supgrp:40= | tr , ' ' | xargs -n 1 | sort | xargs"),
            "15 ibscope-agent ibscope-agent ibscope-umad"
        );
    }
    assert_ne!(
        head.try_to("setpriv --reuid ibscope --regid ibscope --init-groups cat /etc/ibscope/ca/ca.key").code,
        Some(0)
    );
    let warnings = node4.sh("journalctl -u ibscope-agent -p warning..warning -o cat");
    assert!(warnings.lines().any(|line| line.starts_with("not connected to head:7473")), "{warnings}");

    let refused = play("deploy.yml --limit node3 -e {\"ibscope_agent_settings\":{\"loglevel\":\"warn\"}}");
    assert!(refused.code != Some(0) && refused.out.contains("nearest valid key is `log_level`"), "{}", refused.out);
    node3.sh("ibscope-agent config check");

    play("deploy.yml -e ibscope_daemon_renew=true").success();
    for host in &hosts {
        wait_until("the renewal", || host.sh("journalctl -u ibscope-agent").contains("using the new certificates"));
    }
    wait_until("the aggregator's", || head.sh("journalctl -u ibscope").contains("using the new certificates"));
    assert_eq!(processes(), before, "nothing has restarted, not even by its watchdog");

    crate::build_packages(&packages, 2);
    play("deploy.yml").success();
    assert!(processes().iter().zip(&before).all(|(now, before)| now != before));
    assert!(hosts.iter().all(|host| host.sh("dpkg-query -W ibscope-agent").ends_with("-2")));

    let hung = head.sh("systemctl show -P MainPID ibscope-agent");
    head.sh(&format!("kill -STOP {hung}"));
    wait_until("the watchdog", || head.sh("journalctl -u ibscope-agent").contains("Watchdog timeout"));
    head.sh(&format!("kill -KILL {hung} || true"));

    // The standby's host has a simulator of its own, with the same fabric.
    node4.start_fabric();
    hosts.iter().for_each(|host| drop(host.sh("echo 192.0.2.4 node4 >>/etc/hosts")));
    node4.run_on_ibsim("ibscope", 2);
    std::fs::write(folder.join("pair.yml"), PAIR).unwrap();
    play(&format!("deploy.yml --limit head,node4 -i {}", folder.join("pair.yml").display())).success();
    assert_eq!(status()["pair"]["partner"], "node4");
    assert!(node4.sh("ibscope status").contains("standby, following http://head:7473"));
    assert!(node4.sh("ibscope status").contains("2 connected"));
    head.sh("systemctl stop ibscope");
    wait_until("the takeover", || node4.try_to("ibscope problems").out.contains("The standby has taken over"));
    head.sh("systemctl start ibscope");
    wait_until("the handback", || node4.sh("ibscope status").contains("standby, following"));

    node3.sh("cp -r /etc/ibscope/agent-certs /root/kept; cp /usr/bin/ibscope-agent /root");
    play("remove.yml --limit node3").success();
    node3.sh("systemd-run --unit kept /root/ibscope-agent --aggregator head --certs /root/kept");
    wait_until("its refusal", || node3.sh("journalctl -u kept").contains("been revoked"));
    play(&format!("remove.yml -i {}", folder.join("pair.yml").display())).success();
    for host in &hosts {
        assert_eq!(
            host.sh("find /usr /etc -path '*ibscope*' -type f ! -path '/etc/ibscope/ca/*' ! -name ibsim.conf"),
            ""
        );
        assert_ne!(host.try_to("systemctl is-active ibscope ibscope-agent").code, Some(0));
    }
    head.sh("test -f /etc/ibscope/ca/ca.key; test -d /var/lib/ibscope/heads");
}
