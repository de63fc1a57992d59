//! What silent switches and lost MADs cost the healthy ports, in the simulator's virtual time.

use std::time::Duration;

use ibscope::testing::Sweep;
use ibscope_common::PortId;
use ibscope_sim::{Fabric, Time};

use crate::{cluster, median};

const HOSTS: u32 = 2_500;
const ROUNDS: usize = 9;

pub fn run() {
    for latency in [200, 1_000].map(Duration::from_micros) {
        let (topology, head) = (cluster::topology(HOSTS), cluster::adapters(0)[0]);
        let fabric = Fabric::new(topology, head, Time::Virtual, 1);
        fabric.set_latency(latency);
        let topology = fabric.topology();
        let devices = topology.nodes.iter().map(|(&guid, node)| {
            let cabled = node.ports.iter().filter(|(_, port)| port.peer.is_some()).map(|(&number, _)| number);
            (PortId::new(guid, node.lid_holder(1)), node.lid_of(1).unwrap(), cabled.collect())
        });
        let (devices, sweep) = (devices.collect::<Vec<_>>(), Sweep::new(Box::new(fabric.attach(head))));
        let rounds = || -> (Vec<usize>, Vec<Duration>) {
            let round = |_| (fabric.pass(Duration::from_secs(10)), sweep.run(&devices)).1;
            (0..ROUNDS).map(round).unzip()
        };
        let healthy = median(rounds().1);

        let switches = devices.iter().filter(|(holder, ..)| holder.port == 0);
        let silent: usize = switches
            .skip(7)
            .step_by(20)
            .inspect(|(holder, ..)| fabric.set_silent(holder.guid, true))
            .map(|(.., ports)| ports.len())
            .sum();
        fabric.set_loss(0.01);
        let ((read, times), all) = (rounds(), devices.iter().map(|(.., ports)| ports.len()).sum::<usize>());
        let (first, usual) = (times[0], median(times));
        println!(
            "round trip {latency:?}: healthy {healthy:.0?}; at least {} of {} healthy ports in {usual:.0?}, {:.2} times as long \
             ({:.2} in the first such sweep); the target is 1.5",
            read.iter().min().unwrap(),
            all - silent,
            usual.div_duration_f64(healthy),
            first.div_duration_f64(healthy),
        );
    }
}
