//! A new GUID in an old place, and planning the work.

use super::rig::{Rig, TREE, host, leaf, policy_of, seconds};
use ibscope_common::counter::Counter;
use ibscope_common::topology::{Node, NodeKind, PortState};
use ibscope_common::wire::Access;
use ibscope_common::{Guid, PortId};
use ibscope_core::model::{EventKind, ProblemKind};
use ibscope_core::monitor::Request;
use ibscope_sim::FatTree;

use ibscope_core::alerts::Silence;

const NEW: Guid = Guid(0x777);

fn selected(rig: &Rig, typed: &str) -> Vec<Guid> {
    rig.monitor.select(&[typed.to_owned()]).unwrap().named().map(|(guid, _)| guid).collect()
}

#[test]
fn a_replaced_adapter_is_one_event_and_its_agent_reports_the_new_one() {
    for is_watched in [true, false] {
        let mut rig = Rig::listening();
        rig.start_agent("node005", host(5), 1, Access::Umad);
        rig.fabric.set_flow(leaf(2, 1), Counter::SymbolErrors, 50.0);
        rig.run(seconds(40));
        rig.fabric.set_flow(leaf(2, 1), Counter::SymbolErrors, 0.0);
        rig.run(seconds(20));
        assert_eq!(rig.opened(), [ProblemKind::BitErrors]);
        rig.kill_agent("node005");
        if is_watched {
            rig.fabric.set_link(host(5), PortState::Down);
            rig.run(seconds(60));
        } else {
            rig = rig.restarted();
        }
        rig.events.clear();
        rig.fabric.replace(host(5).guid, NEW, |_| true);
        rig.start_agent("node005", PortId::new(NEW, 1), 2, Access::Umad);
        rig.run(seconds(400));
        assert_eq!(
            [EventKind::Replaced, EventKind::LinkUp, EventKind::LinkDown].map(|kind| rig.happened(kind).len()),
            [1, 0, 0]
        );
        assert_eq!((rig.problems(), rig.opened(), rig.unseen(&["node005"])), (vec![], vec![], vec![]));
        assert!(
            rig.monitor.connections().is_leased(PortId::new(NEW, 1), rig.now().monotonic)
                && rig.monitor.agents().owner(host(5).guid).is_none()
        );
        let rig = rig.restarted();
        assert_eq!((selected(&rig, "node005"), &rig.monitor.names().shown(NEW)[..]), (vec![NEW], "node005 mlx5_0"));
        assert!(
            rig.monitor
                .select(&["node005".to_owned()])
                .unwrap()
                .with_predecessors(rig.monitor.subnet())
                .contains(host(5))
        );
    }
}

#[test]
fn a_replaced_switch_keeps_its_name_and_its_silence_and_only_a_cable_that_was_left_out_is_a_problem() {
    let mut rig = Rig::listening();
    let since = rig.now().wall.checked_add(seconds(100)).unwrap();
    let until = since.checked_add(seconds(1_000)).unwrap();
    rig.request(Request::AddSilence(Silence {
        select: vec!["leaf03".to_owned()],
        reason: "RMA".to_owned(),
        since,
        until,
        ..Silence::default()
    }));
    rig.fabric.set_links_of(FatTree::leaf(3), PortState::Down);
    rig.run(seconds(60));
    assert_eq!((rig.worst().kind, &rig.worst().silenced), (ProblemKind::SwitchDown, &None));
    rig.run(seconds(60));
    assert_eq!(rig.worst().silenced.as_deref(), Some("RMA"));

    rig.fabric.replace(FatTree::leaf(3), NEW, |port| port != 2);
    rig.run(seconds(400));
    assert_eq!(rig.happened(EventKind::Replaced), [[NEW, FatTree::leaf(3)].map(|node| PortId::new(node, 0))]);
    assert_eq!(
        (rig.problems(), rig.worst().silenced.as_deref()),
        (vec![(ProblemKind::LinkDown, vec![PortId::new(NEW, 2), host(10)])], Some("RMA"))
    );
    assert_eq!((selected(&rig, "leaf03/2"), rig.worst().ends[0].to_string()), (vec![NEW], "leaf03/2".to_owned()));
    rig.fabric.set_link(host(10), PortState::Active);
    rig.run(seconds(60));
    assert_eq!((rig.problems(), rig.unseen(&[]), rig.monitor.subnet().unusual_links().count()), (vec![], vec![], 0));
    assert_eq!(rig.opened(), [ProblemKind::SwitchDown, ProblemKind::LinkDown]);
}

#[test]
fn a_new_node_on_the_cable_of_one_that_is_still_there_replaces_nothing() {
    let mut topology = TREE.topology();
    topology.nodes.insert(NEW, Node::new(NodeKind::Adapter, "new HCA-1", 1));
    let mut rig = Rig::new(topology, policy_of("discover_every = '30s'"));
    rig.run(seconds(1));
    rig.fabric.cable([leaf(2, 9), host(5)], FatTree::RATE);
    rig.fabric.cable([leaf(2, 1), PortId::new(NEW, 1)], FatTree::RATE);
    rig.run(seconds(100));
    assert_eq!(
        (rig.happened(EventKind::Replaced).len(), selected(&rig, "node005"), selected(&rig, "new")),
        (0, vec![host(5).guid], vec![NEW])
    );
}

#[test]
fn without_a_switch_its_hosts_lose_all_paths_and_without_a_spine_all_hosts_lose_some() {
    let rig = Rig::started();
    let without = |switches: &[Guid]| {
        let outage = rig.monitor.subnet().without_switches(&switches.iter().copied().collect());
        (outage.apart.into_iter().collect::<std::collections::BTreeSet<_>>(), outage.rerouted.len())
    };
    assert_eq!(without(&[FatTree::leaf(1)]), ([1, 2, 3, 4].map(host).into(), 0));
    assert_eq!(without(&[FatTree::spine(1)]), ([].into(), 12));
    assert_eq!(without(&[FatTree::spine(1), FatTree::spine(2)]).0.len(), 8);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_host_that_has_moved_and_is_down_is_not_replaced_by_a_new_one_on_its_old_cable() {
        let mut topology = TREE.topology();
        topology.nodes.insert(NEW, Node::new(NodeKind::Adapter, "new HCA-1", 1));
        let mut rig = Rig::new(topology, policy_of("discover_every = '30s'"));
        rig.run(seconds(1));
        rig.fabric.cable([leaf(2, 9), host(5)], FatTree::RATE);
        rig.run(seconds(100));
        rig.fabric.set_link(host(5), PortState::Down);
        rig.run(seconds(100));
        rig.fabric.cable([leaf(2, 1), PortId::new(NEW, 1)], FatTree::RATE);
        rig.run(seconds(100));
        assert_eq!(
            (rig.happened(EventKind::Replaced).len(), rig.problems()),
            (0, vec![(ProblemKind::LinkDown, vec![leaf(2, 9), host(5)])])
        );
    }
}
