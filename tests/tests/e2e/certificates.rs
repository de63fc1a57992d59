//! Certificates change while both daemons run.

use std::path::Path;
use std::process::Command;

use ibscope_tests::topology::host;
use ibscope_tests::{Finished, Process, Site, ibscope, rig, run, wait_for, wait_until};
use serde_json::json;

fn certs(site: &Site, words: &str) -> Finished {
    run(ibscope().current_dir(site.ibsim.path("")).arg("certs").args(words.split(' ')).args(["--dir", "certs"]))
}

fn summaries(site: &Site) -> Vec<String> {
    let open = site.problems().into_iter().filter(|problem| problem["kind"] == "certificate");
    open.map(|problem| format!("{} {}", problem["severity"].as_str().unwrap(), problem["summary"].as_str().unwrap()))
        .collect()
}

#[test]
fn expiry_is_a_problem_long_before_and_a_renewal_ends_it_with_no_restart() {
    let site = Site::healthy();
    certs(&site, "issue node3 --valid-for 2d").success();
    certs(&site, "renew --valid-for 50d").success();
    let (_aggregator, _soon, lasting) = (site.serve(&[]), site.agent(3), site.agent(4));
    let open = wait_for("both problems", || Some(summaries(&site)).filter(|open| open.len() == 2));
    assert!(open[0].starts_with("critical The certificate of the agent node3 expires on 2"), "{open:?}");
    assert!(open[1].starts_with("warning The aggregator's certificate expires on 2"), "{open:?}");

    assert!(certs(&site, "issue node[3-4] --unless-valid-for 90d").success().starts_with("Issued 1 certificate"));
    assert!(certs(&site, "issue node[3-4] --unless-valid-for 90d").success().starts_with("No certificate"));
    certs(&site, "renew").success();
    wait_until("the renewals", || summaries(&site).is_empty());
    assert_eq!(site.reread(&host(3), 1)["source"], "agent");
    assert_eq!(lasting.log().matches("connected to").count(), 1, "{}", lasting.log());

    std::fs::write(site.certs().join("ca.crl"), "half a file").unwrap();
    wait_until("the bad file", || {
        summaries(&site).iter().any(|open| open.contains("ca.crl: it holds no revocation list"))
    });
    site.agent(5).stop();
}

#[test]
fn revoking_cuts_a_host_off_with_every_certificate_that_it_has_had() {
    let site = Site::healthy();
    let (current, stolen) = (site.certs().join("agents/node3"), site.ibsim.path("stolen"));
    run(Command::new("cp").arg("-r").args([&current, &stolen])).success();
    certs(&site, "issue node3").success();
    let (_aggregator, revoked, other) = (site.serve(&[]), site.agent(3), site.agent(4));

    assert!(certs(&site, "revoke node3,node99").err.contains("no certificate for node99"));
    assert!(certs(&site, "revoke node3").success().starts_with("Revoked 2 certificates"));
    assert!(certs(&site, "revoke node[5-6]").success().starts_with("Revoked 2 certificates"));
    revoked.wait_for_log("its certificate is no longer trusted");
    revoked.wait_for_log("has expired or been revoked");
    let thief = Process::start(site.agent_command(5).arg("--certs").arg(&stolen));
    thief.wait_for_log("has expired or been revoked");
    assert_eq!(site.status()["agents"]["names"], json!(["node4"]));
    let judged =
        openssl(&site.ibsim.path(""), "verify -crl_check -CAfile certs/ca.crt -CRLfile certs/ca.crl stolen/node.crt");
    assert!(judged.err.contains("certificate revoked"), "{judged:?}");

    certs(&site, "issue node3").success();
    wait_until("its return", || site.status()["agents"]["names"] == json!(["node3", "node4"]));
    assert!(!other.log().contains("not connected"), "{}", other.log());
}

fn openssl(folder: &Path, words: &str) -> Finished {
    run(rig("usr/bin/openssl").env("OPENSSL_CONF", "/dev/null").current_dir(folder).args(words.split(' ')))
}

#[test]
fn a_sites_own_ca_can_sign_for_us_or_issue_by_itself() {
    let site = Site::healthy();
    let folder = site.ibsim.path("");
    std::fs::remove_dir_all(site.certs()).unwrap();
    std::fs::create_dir(folder.join("outside")).unwrap();
    let make = |name: &str, files: &str, extensions: &str| {
        let words = format!(
            "req -x509 -newkey rsa:2048 -nodes -days 900 -subj /CN={name} -keyout {files}.key -out {files}.crt"
        );
        openssl(&folder, &format!("{words} -addext basicConstraints={extensions}")).success()
    };
    make("root", "root", "CA:true");
    make("fabric", "fabric", "CA:true -CA root.crt -CAkey root.key");
    let for_client = "CA:false -addext subjectAltName=DNS:node4 -addext extendedKeyUsage=clientAuth";
    make("node4", "outside/node", &format!("{for_client} -CA fabric.crt -CAkey fabric.key"));
    let chain = ["fabric.crt", "root.crt"].map(|file| std::fs::read_to_string(folder.join(file)).unwrap()).concat();
    std::fs::write(folder.join("chain.crt"), format!("\u{feff}{}", chain.replace('\n', "\r\n"))).unwrap();
    std::fs::copy(folder.join("fabric.crt"), folder.join("outside/ca.crt")).unwrap();

    let init = |files: &str| certs(&site, &format!("init --name 127.0.0.1 {files}"));
    assert!(init("--ca-cert chain.crt --ca-key root.key").err.contains("root.key: it is not the key of chain.crt"));
    assert!(init("--ca-cert outside/node.crt --ca-key outside/node.key").err.contains("not a CA's"));
    init("--ca-cert chain.crt --ca-key fabric.key").success();
    certs(&site, "issue node3").success();
    openssl(&folder, "verify -CAfile root.crt -untrusted certs/ca.crt certs/agents/node3/node.crt").success();

    let (_aggregator, _ours) = (site.serve(&[]), site.agent(3));
    let _theirs = Process::start(site.agent_command(4).args(["--certs", "outside"]));
    wait_until("both", || site.status()["agents"]["names"] == json!(["node3", "node4"]));
}

#[test]
fn hosts_that_share_an_image_go_by_their_own_names_if_it_lists_them() {
    let site = Site::healthy();
    certs(&site, "issue --image compute node[3-4]").success();
    let (_aggregator, twin) = (site.serve(&[]), site.twin());
    let boot = |number: u8, name: &str| {
        let (agent, mut command) = (site.sysfs_agent_command(&twin, number, site.address()), Command::new("unshare"));
        command.args(["--map-root-user", "--uts", "sh", "-c", "hostname \"$0\" && exec \"$@\"", name]);
        let image = site.certs().join("agents/compute");
        let own = site.certs().join(format!("agents/node{number}"));
        command
            .arg(agent.get_program())
            .args(agent.get_args().map(|word| if word == own { image.as_os_str() } else { word }));
        Process::start(command.env("IBSCOPE_AGENT_CONFIG", "/dev/null"))
    };
    let agents = [boot(3, "node3"), boot(4, "node4.cluster.example"), boot(5, "node5")];
    agents[2].wait_for_log("its host, node5, is not one of its image's: node[3-4]");
    wait_until("both names", || [3, 4].iter().all(|&n| site.port(&host(n), 1)["name"] == format!("node{n} mlx5_0")));
    assert_eq!(site.status()["agents"]["names"], json!(["node3", "node4"]));

    certs(&site, "revoke compute").success();
    wait_until("both to be cut off", || site.status()["agents"]["connected"] == 0);
}
