//! An aggregator on a simulated fabric whose descriptions are what no topology file can hold.

use std::path::Path;

use ibscope_common::PortId;
use ibscope_common::counter::Counter;
use ibscope_sim::{Fabric, FatTree, Time};

pub fn serve(settings: &Path) {
    let mut topology = FatTree { spines: 1, leaves: 1, hosts_per_leaf: 3 }.topology();
    for (number, guid) in [FatTree::leaf(1), FatTree::host(3).guid].into_iter().enumerate() {
        let description = [b"=<img src=x id=bad>\"'\\\n\x1b[2J\xff}", number.to_string().as_bytes()].concat();
        topology.nodes.get_mut(&guid).unwrap().description = description;
    }
    let fabric = Fabric::new(topology, FatTree::host(1), Time::Real, 1);
    fabric.set_flow(PortId::new(FatTree::leaf(1), 3), Counter::SymbolErrors, 100.0);
    ibscope::testing::serve(Box::new(fabric.attach(FatTree::host(1))), settings).unwrap();
}
