//! A host with a port on each of two subnets, which have an aggregator each.

use ibscope_common::counter::Counter;
use ibscope_common::topology::Topology;
use ibscope_common::{Guid, PortId};
use ibscope_sim::{Fabric, Time};
use ibscope_tests::topology::{self, host, host_port};
use ibscope_tests::{Ibsim, Process, Site, ibscope, run, wait_until};

#[test]
fn each_port_is_reported_to_the_aggregator_that_knows_it_whatever_the_other_does() {
    let (compute, elsewhere) = (Site::healthy(), PortId::new(Guid(0x9000), 1));
    let other_cables = topology::healthy().replace(&host(3)[2..], "0000000000009000");
    let storage = Site::on(Ibsim::start(&other_cables, &host(1), ""));
    run(ibscope().args(["certs", "issue", "--aggregator", "storage", "--dir"]).arg(compute.certs())).success();
    std::os::unix::fs::symlink(compute.certs().join("aggregators/storage"), storage.certs()).unwrap();
    assert!(!storage.certs().join("ca.key").exists());
    let (_first, second) = (compute.serve(&[]), storage.serve(&["--interval", "500ms"]));

    let (twin, other_twin) =
        (compute.twin(), Fabric::new(Topology::parse(&other_cables).unwrap(), host_port(1), Time::Real, 1));
    let count = |errors| {
        twin.count(host_port(3), Counter::RcvErrors, errors);
        other_twin.count(elsewhere, Counter::RcvErrors, 2 * errors);
        compute.show(&twin, 3);
        other_twin.write_sysfs(elsewhere.guid, "mlx5_1", &compute.ibsim.path("sys3")).unwrap();
    };
    count(0);
    let agent = Process::start(&mut compute.sysfs_agent_command(
        &twin,
        3,
        &format!("{},{}", compute.address(), storage.address()),
    ));
    let ports =
        [(&compute, host(3), "node3 mlx5_0"), (&storage, format!("H-{:016x}", elsewhere.guid.0), "node3 mlx5_1")];
    for (site, node, name) in &ports {
        wait_until("the agent", || site.port(node, 1)["source"] == "agent" && site.port(node, 1)["name"] == *name);
        site.reread(node, 1);
        let refused = site.status()["counting"]["refused_readings"].clone();
        site.reread(node, 1);
        assert_eq!(site.status()["counting"]["refused_readings"], refused, "the other port is no longer sent");
        assert_eq!(site.status()["agents"]["ports"], 1);
    }

    second.stop();
    agent.wait_for_log("not connected");
    count(5);
    wait_until("the first subnet's count", || compute.port(&ports[0].1, 1)["totals"]["rcv_errors"] == 5);
    let _second = storage.serve(&["--interval", "500ms"]);
    wait_until("the second subnet's count", || storage.port(&ports[1].1, 1)["totals"]["rcv_errors"] == 10);
    agent.stop();
}
