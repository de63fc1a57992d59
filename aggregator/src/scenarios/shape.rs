//! Leaves and hosts that are cabled unlike the others.

use ibscope_common::PortId;
use ibscope_common::topology::{PortState, Topology};
use ibscope_core::model::ProblemKind;
use ibscope_core::routing::{self, Routes};
use ibscope_sim::FatTree;

use super::rig::{Rig, host, leaf, policy, seconds};

const TREE: FatTree = FatTree { spines: 4, leaves: 4, hosts_per_leaf: 4 };

/// Each with whether a link that is down explains it.
fn findings(rig: &mut Rig) -> Vec<(ProblemKind, Vec<PortId>, bool)> {
    rig.run(seconds(30));
    let analysis = routing::analyse(&Routes::default(), rig.monitor.subnet(), rig.monitor.names());
    analysis.findings.into_iter().map(|finding| (finding.kind, finding.ends, finding.is_explained)).collect()
}

fn without(mut topology: Topology, ports: impl IntoIterator<Item = PortId>) -> Topology {
    for port in ports {
        let peer = topology.port_mut(port).unwrap().peer.take().unwrap();
        topology.port_mut(peer).unwrap().peer = None;
    }
    topology
}

#[test]
fn a_missing_uplink_is_a_finding_and_one_that_is_down_is_left_to_its_own_problem() {
    let mut rig = Rig::new(without(TREE.topology(), [leaf(2, 5)]), policy());
    assert_eq!(findings(&mut rig), [(ProblemKind::FewUplinks, vec![leaf(2, 0)], false)]);
    rig.fabric.set_link(leaf(3, 6), PortState::Down);
    assert_eq!(findings(&mut rig)[1], (ProblemKind::FewUplinks, vec![leaf(3, 0)], true));
}

#[test]
fn a_small_leaf_may_have_few_uplinks_and_a_leaf_with_twice_the_hosts_is_oversubscribed() {
    assert_eq!(
        findings(&mut Rig::new(without(TREE.topology(), [1, 2, 3, 5, 6].map(|port| leaf(2, port))), policy())),
        []
    );
    let mut crowded = without(TREE.topology(), [leaf(2, 1), leaf(2, 2), leaf(3, 1), leaf(3, 2)]);
    for (number, port) in [5, 6, 9, 10].into_iter().zip(20..) {
        crowded.connect([leaf(4, port), host(number)], Some(FatTree::RATE));
    }
    assert_eq!(findings(&mut Rig::new(crowded, policy())), [(ProblemKind::Oversubscribed, vec![leaf(4, 0)], false)]);
}

#[test]
fn a_host_with_two_rails_swapped_is_named_with_both() {
    let with_rails = |rail_of: fn(u16, u16) -> u16| {
        let mut topology = TREE.topology();
        for (on_leaf, port) in (0..4).flat_map(|on_leaf| (0..4).map(move |port| (on_leaf, port))) {
            let description = format!("gpu{port} mlx5_{}", rail_of(on_leaf, port));
            topology.nodes.get_mut(&host(4 * on_leaf + port + 1).guid).unwrap().description = description.into();
        }
        findings(&mut Rig::new(topology, policy()))
    };
    assert_eq!(with_rails(|on_leaf, _| on_leaf), []);
    let swapped = with_rails(|on_leaf, port| if port == 3 && on_leaf < 2 { 1 - on_leaf } else { on_leaf });
    assert_eq!(swapped, [(ProblemKind::OddRails, vec![host(8), host(4)], false)]);
}
