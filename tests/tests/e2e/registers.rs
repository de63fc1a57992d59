use ibscope_common::PortId;
use ibscope_common::physical::Medium;
use ibscope_sim::{Fabric, FatTree, Time};
use ibscope_tests::{Process, SimSockets, ibscope, mstflint, rig, run};

#[test]
fn explore() {
    let fabric =
        Fabric::new(FatTree { spines: 1, leaves: 1, hosts_per_leaf: 4 }.topology(), FatTree::host(2), Time::Real, 1);
    fabric.fit_cables(|_| Medium::Transceiver);
    let sockets = SimSockets::serve(&fabric, mstflint::pose_as_a_quantum);
    let me = FatTree::host(1);
    let _a = Process::start(sockets.on(me, ibscope()).args(["serve", "--socket", "api.sock", "--state-dir", "state"]));
    let lid = fabric.port(PortId::new(FatTree::leaf(1), 0)).unwrap().lid;
    println!("LID {lid} {}", sockets.folder.path().display());
    std::fs::write("/tmp/w/explore", format!("{lid} {}", sockets.folder.path().display())).unwrap();
    println!("{:?}", run(sockets.on(me, rig("usr/sbin/vendstat")).args(["-N", &lid.to_string()])));
    std::thread::sleep(std::time::Duration::from_secs(900));
    let _ = mstflint::run_on(&sockets, me, "mstreg", &[]);
}
